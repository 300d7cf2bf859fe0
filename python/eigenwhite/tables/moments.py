"""`Moments`: a mean and covariance that grow by batches, and add up across machines."""

from typing import Self

from .._data import arguments
from .._engine.scatter import Scatter
from .._engine.task import enough
from .._errors import not_fitted
from .._io import Savable
from .._types import Data, Floats
from .stream import Stream, Summarised


class Moments(Summarised, Savable, tag="Moments"):
    """The count, mean and covariance of samples that are seen once.

    Products are formed in float64, or exactly for 8-bit data, and an offset costs no digits.
    `a + b` holds the samples of both, and `PCA` and `Whitener` can be fitted on the result.

    Args:
        axis: The axis of the features, with every other counting samples. None takes the first
            axis as samples, and flattens the rest.

    >>> both = Moments().update([[0, 0], [2, 2]]) + Moments().update([[4, 1]])
    >>> both.count, both.mean.tolist(), both.covariance().round(9).tolist()
    (3, [2.0, 1.0], [[4.0, 1.0], [1.0, 1.0]])
    """

    def __init__(self, *, axis: int | None = None) -> None:
        self.axis = arguments.axis(axis)
        self._stream = None

    def update(self, X: Data, sample_weight: Data = None) -> Self:
        """Add a batch of any size, or an iterator of batches. Weights count repeats."""
        self._stream = Stream.extended(self._stream, X, sample_weight, "Moments", axis=self.axis)
        return self

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        total = Moments(axis=self.axis if self._stream else other.axis)
        total._stream = Stream.merged(self._stream, other._stream)
        return total

    def __radd__(self, other: int) -> "Moments":
        """Lets `sum` start from its 0."""
        return (
            self + Moments(axis=self.axis)
            if isinstance(other, int) and other == 0
            else NotImplemented
        )

    def _scatter(self, ddof: float) -> Scatter:
        return enough(self._stream.scatter if self._stream else None, ddof, not_fitted)

    @property
    def count(self) -> float:
        """The number of samples: the sum of their weights."""
        return (
            arguments.whole(self._stream.scatter.count)
            if self._stream and self._stream.scatter
            else 0
        )

    @property
    def mean(self) -> Floats:
        """The mean, of shape (D,)."""
        return self._scatter(0).mean.copy()

    def covariance(self, ddof: float = 1) -> Floats:
        """The (D, D) covariance, with divisor `count − ddof`."""
        ddof = arguments.number("ddof", ddof)
        scatter = self._scatter(ddof)
        return scatter.matrix / scatter.divisor(ddof)

    def __repr__(self) -> str:
        shape = f" of shape {self._stream.layout.sample_shape}" if self._stream else ""
        return f"<Moments of {self.count} samples{shape}>"

    def _saved_fields(self) -> dict[str, object]:
        return {"axis": self.axis, "stream": self._stream}

    @classmethod
    def _from_fields(cls, fields: dict[str, Data]) -> "Moments":
        moments = cls(axis=fields["axis"])
        moments._stream = fields["stream"]
        return moments
