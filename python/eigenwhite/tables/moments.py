"""`Moments`: a mean and covariance that grow by batches, and add up across machines."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .. import chunked
from .._cached import cached
from .._types import Array, Data, Floats
from ..engine.moments import Scatter, Weights, merge, moments_of
from ..engine.solve import Task, shortage
from ..errors import not_fitted
from ..inputs import parameters
from ..inputs.layout import Layout
from ..inputs.table import Table, batches_of, is_stream
from ..inputs.values import repeat_counts
from ..storage import Savable
from ..storage.records import Record

_FEWEST_WAITING = 256


def weights_for(
    table: Table, sample_weight: Data, half_life: float | None
) -> tuple[Weights | None, float]:
    """The samples' weights, and the factor by which they age all that came before."""
    counts = None if sample_weight is None else repeat_counts(sample_weight, table.batch_shape)
    if half_life is None:
        return None if counts is None else Weights.repeats(counts), 1.0
    counts = np.ones(table.rows) if counts is None else counts
    return Weights.decaying(counts, half_life), 2.0 ** (-float(counts.sum()) / half_life)


@dataclass
class Stream(Record, tag="stream"):
    """The moments of the batches so far, and what later batches must look like."""

    layout: Layout
    folded: Scatter | None
    # Copies of short batches, which wait until they repay a pass over the D×D matrix.
    waiting: tuple[Array, ...] = ()

    @cached
    def scatter(self) -> Scatter | None:
        if not self.waiting:
            return self.folded
        return merge(
            self.folded, moments_of(Table(np.concatenate(self.waiting)).arrange(None), None)
        )

    def _saved_fields(self) -> dict[str, Any]:
        return {"layout": self.layout, "folded": self.scatter}

    def _holding(self, table: Table, layout: Layout) -> "Stream | None":
        """The stream with this batch waiting, if it is short enough to."""
        if "scatter" in vars(self) and self.waiting:  # they have been folded in for a result
            return Stream(layout, self.scatter)._holding(table, layout)
        held, features = sum(map(len, self.waiting)), table.features
        alike = all(batch.dtype == table.dtype for batch in self.waiting[:1])
        plain = table.in_memory and table.labels is None and table.axis is None and alike
        if not plain or features < _FEWEST_WAITING or not 0 < table.rows <= features - held:
            return None
        table.require_finite()
        return Stream(layout, self.folded, (*self.waiting, table.data.reshape(-1, features).copy()))

    @staticmethod
    def extended(
        stream: "Stream | None",
        data: Data,
        sample_weight: Data,
        owner: str,
        *,
        axis: int | None,
        half_life: float | None = None,
        task: Task | None = None,
    ) -> "Stream | None":
        """A new stream with `data` added: one batch, an iterator of them, or `Moments`."""
        if isinstance(data, Moments) or is_stream(data):
            if sample_weight is not None:
                raise ValueError(
                    "sample_weight needs an array of samples. Pass it with each batch, to "
                    "partial_fit or to Moments.update."
                )
            if isinstance(data, Moments):
                if half_life is not None:
                    raise ValueError("half_life needs the samples in order, and Moments has none.")
                return Stream.merged(stream, data._stream)
            for batch in batches_of(data):
                stream = Stream.extended(
                    stream, batch, None, owner, axis=axis, half_life=half_life, task=task
                )
            return stream
        if chunked.is_dask(data) and (axis is None or (sample_weight is None and not half_life)):
            return _with_chunks(stream, data, sample_weight, owner, axis, half_life, task)
        if stream is None:
            table = Table(data).arrange(axis)
            layout, earlier = Layout.of(table, axis), None
        else:
            table, _ = stream.layout.admit(data, owner)
            layout, whole = stream.layout.including(table), stream.folded
            unweighted = sample_weight is None and half_life is None
            if (
                unweighted
                and whole
                and whole.matrix.ndim == 2
                and (held := stream._holding(table, layout))
            ):
                return held
            earlier = stream.scatter
        weights, ageing = weights_for(table, sample_weight, half_life)
        if earlier is not None and ageing != 1:
            earlier = earlier.decayed(ageing)
        basis = stream.scatter.basis if stream and stream.scatter else None
        diagonal = False
        if task is not None:
            basis, diagonal = task.basis(table.features) if basis is None else basis, task.diagonal
        batch = moments_of(table, weights, diagonal=diagonal, basis=basis)
        return Stream(layout, merge(earlier, batch))

    @staticmethod
    def merged(first: "Stream | None", second: "Stream | None") -> "Stream | None":
        if first is None or second is None:
            return first or second
        return Stream(first.layout.merged(second.layout), merge(first.scatter, second.scatter))


def _with_chunks(
    stream: Stream | None,
    data: Any,
    sample_weight: Data,
    owner: str,
    axis: int | None,
    half_life: float | None,
    task: Task | None,
) -> Stream | None:
    """`Stream.extended` for a Dask array. A summary is a stream, and how it ages earlier ones."""
    table = Table(data, lazy=True)
    if stream is None:
        table.arrange(axis)
    elif stream.layout.arrange(table, stream.layout.sample_shape, owner):
        return Stream.extended(
            stream, data.compute(), sample_weight, owner, axis=axis, half_life=half_life, task=task
        )
    empty = stream and Stream(stream.layout, None)

    def summarise(chunk: Array, counts: Floats | None) -> tuple[Stream | None, float]:
        part = Stream.extended(
            empty, chunk, counts, owner, axis=axis, half_life=half_life, task=task
        )
        seen = chunk.shape[0] if counts is None else counts.sum()
        return part, 2.0 ** (-seen / half_life) if half_life else 1.0

    def in_order(first: Any, second: Any) -> tuple[Stream | None, float]:
        earlier = first[0]
        if earlier and earlier.scatter and second[1] != 1:
            earlier = Stream(earlier.layout, earlier.scatter.decayed(second[1]))
        return Stream.merged(earlier, second[0]), first[1] * second[1]

    data = chunked.whole_samples(data, table.sample_axes)
    total = chunked.fold(data, summarise, in_order, chunked.weights(data, sample_weight))
    return in_order((stream, 1.0), total)[0]


class Moments(Savable, tag="Moments"):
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
        self.axis = parameters.axis(axis)
        self._stream: Stream | None = None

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
        scatter = self._stream.scatter if self._stream else None
        if message := shortage(scatter, ddof):
            raise not_fitted(message)
        assert scatter is not None
        return scatter

    @property
    def count(self) -> float:
        """The number of samples: the sum of their weights."""
        return (
            parameters.whole(self._stream.scatter.count)
            if self._stream and self._stream.scatter
            else 0
        )

    @property
    def mean(self) -> Floats:
        """The mean, of shape (D,)."""
        return self._scatter(0).mean.copy()

    def covariance(self, ddof: float = 1) -> Floats:
        """The (D, D) covariance, with divisor `count − ddof`."""
        ddof = parameters.number("ddof", ddof)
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
