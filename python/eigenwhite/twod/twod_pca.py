"""`TwoDPCA`: principal components of images taken as matrices."""

import functools
import math
from typing import Any, Self

import numpy as np

from .._attributes import frozen
from .._data import arguments, chunked
from .._data.table import Table, is_stream
from .._engine.apply import refuse
from .._engine.gains import GainRule
from .._engine.operand import Operand, materialize
from .._engine.scatter import Weights
from .._engine.task import enough
from .._torch import checked_scale, torch_modules
from .._types import Array, Data, Floats
from ._estimator import StackTransformer
from ._sides import BLOCK_VALUES, Bases, Source, run_steps
from ._summary import rounds, sides_for
from .stacks import StackLayout
from .state import TwoDSettings, TwoDState, accumulated


class TwoDPCA(StackTransformer[TwoDState], tag="TwoDPCA"):
    """Projects each image A on the eigenvectors of G = Σ(A − Ā)ᵀ(A − Ā)/(N − ddof).

    G is only as wide as an image, so few images estimate it well (Yang and others, 2004). Colour
    channels share the bases, and keep their axis.

    Args:
        n_components: A count, a share of the variance, or None for all. For "both", one such value
            or (left, right).
        side: "right" gives (A − Ā)R, of shape (H, d). "left" gives Lᵀ(A − Ā), of shape (d, W).
            "auto" takes the smaller G. "both" gives Lᵀ(A − Ā)R.
        max_iter: For "both", the most rounds of refining L and R in turn (Ye, 2005). 0 takes them
            straight from the two G matrices.
        tol: Stop refining when a step cuts the error by less than this share of the variance.
        center: Whether to subtract the mean image.
        image_shape: An image's shape, to fit on flat rows.
        flatten: Return flat rows, for a scikit-learn pipeline.
        channel_axis: 0, 1 or -3 for channels first. None or -1 for channels last.
        ddof: G's divisor is N − ddof.

    >>> faces = np.random.default_rng(0).random((20, 12, 10))
    >>> TwoDPCA(3).fit_transform(faces).shape
    (20, 12, 3)
    >>> TwoDPCA((4, 3), side="both").fit_transform(faces).shape
    (20, 4, 3)
    """

    def __init__(
        self,
        n_components: Any = 0.95,
        *,
        side: str = "right",
        max_iter: int = 20,
        tol: float = 1e-8,
        center: bool = True,
        image_shape: tuple[int, ...] | None = None,
        flatten: bool = False,
        channel_axis: int | None = None,
        ddof: float = 1,
    ) -> None:
        self.n_components = n_components
        self.side = side
        self.max_iter = max_iter
        self.tol = tol
        self.center = center
        self.image_shape = image_shape
        self.flatten = flatten
        self.channel_axis = channel_axis
        self.ddof = ddof

    def _settings(self) -> TwoDSettings:
        side = arguments.choice("side", self.side, ("right", "left", "auto", "both"))
        wanted = self.n_components
        if not isinstance(wanted, (tuple, list)):
            wanted = (wanted, wanted)
        elif side != "both" or len(wanted) != 2:
            raise ValueError(f"n_components={wanted!r} must be (left, right), with side='both'.")
        left, right = (GainRule(arguments.components(value)) for value in wanted)
        return TwoDSettings(
            {"left": left, "right": right},
            side,
            arguments.flag("center", self.center),
            arguments.number("ddof", self.ddof),
            arguments.flag("flatten", self.flatten),
            self.image_shape,
            self.channel_axis,
        )

    def fit(
        self, X: Data, y: Data = None, *, sample_weight: Data = None, progress: bool = False
    ) -> Self:
        """Learn from a stack or list of images, flat rows, a Dask array, or an iterator of batches.

        An iterator is read once, so "both" sides are then not refined.
        """
        settings = self._settings()
        most, tol = (
            arguments.integer("max_iter", self.max_iter),
            arguments.number("tol", self.tol),
        )
        rounded = False
        if is_stream(X) or chunked.is_dask(X):
            X, moments = accumulated(settings, None, X, sample_weight, progress)
        else:
            moments, table = settings.moments_of(
                None, True, X, sample_weight, progress, rounded=True
            )
            rounded = moments.pixels is not None and rounds(table, moments.pixels)
            X = table.data
        pixels = enough(moments.pixels if moments else None, settings.ddof)
        assert moments is not None
        state = TwoDState(settings, moments)
        bases = state.solved()
        if settings.side == "both" and X is not None:
            weights = [
                w if w is None else Weights.repeats(w) for w in chunked.weights(X, sample_weight)
            ]
            source = Source(X, moments.layout, weights, rounded)
            state.bases = bases.refined(source, pixels.divisor(settings.ddof), most, tol)
        self._state = state
        return self

    def partial_fit(self, X: Data, y: Data = None, *, sample_weight: Data = None) -> Self:
        """Add a batch of any size, exactly.

        For "both" sides the result is that of `max_iter=0`, since refining rereads the images.
        """
        settings, earlier = self._settings(), self._state.moments if self._state else None
        needed = sides_for(settings.side, earlier.layout.planes) if earlier else ()
        if earlier and earlier.pixels and not set(needed) <= set(earlier.sides):
            raise ValueError("partial_fit can't add another side. Call fit to start again.")
        _, moments = accumulated(settings, earlier, X, sample_weight, False)
        self._state = TwoDState(settings, moments) if moments else None
        return self

    def fit_transform(self, X: Data, y: Data = None, *, sample_weight: Data = None) -> Any:
        """`fit(X).transform(X)`."""
        return self._fit_then_transform(X, sample_weight=sample_weight)

    @property
    def _layout(self) -> StackLayout:
        return self._fitted.moments.layout

    @property
    def _bases(self) -> Bases:
        return self._fitted.solved()

    @property
    def _result_size(self) -> tuple[int, int]:
        return self._bases.size()

    @property
    def _flattens(self) -> bool:
        return self._fitted.settings.flatten

    def _run(self, table: Table, unbatched: bool, inverse: bool, out: Any) -> Any:
        steps = self._bases.backward if inverse else self._bases.forward
        image, result = self._layout.table.sample_shape, self._layout.shape_of(*self._result_size)
        shapes = (result, image) if inverse else (image, result)
        values = None if len(steps) == 1 else BLOCK_VALUES * table.features // self.n_features_in_
        return self._map(table, unbatched, shapes, values, functools.partial(run_steps, steps), out)

    def _encode(self, table: Table, unbatched: bool, out: Any) -> Any:
        return self._run(table, unbatched, False, out)

    def inverse_transform(self, X: Data, *, out: Any = None) -> Any:
        """The reconstructed images, as flat rows if `flatten` is set."""
        shape = self._layout.shape_of(*self._result_size)
        if chunked.is_dask(X):
            return self._lazily(X, shape, "inverse_transform", out)
        table = Table(X)
        return self._run(table, self._layout.table.arrange(table, shape, "TwoDPCA"), True, out)

    def reconstruction_error(self, X: Data) -> Any:
        """Each image's squared Frobenius distance from its reconstruction."""
        layout, bases = self._layout, self._bases
        table, unbatched = layout.table.admit(X, "TwoDPCA")
        errors, mean = np.empty(table.rows), np.ascontiguousarray(bases.mean).ravel()
        for rows, planes in layout.blocks(table, BLOCK_VALUES // 8):
            kept = np.empty((*planes.shape[:2], *bases.size()))
            if not run_steps(bases.forward, planes, kept):
                refuse(table, kept.dtype)
            centred, kept = (
                materialize(Operand(planes, 1, mean)),
                kept.reshape(len(kept), math.prod(kept.shape[1:])),
            )
            errors[rows] = np.einsum("ij,ij->i", centred, centred) - np.einsum(
                "ij,ij->i", kept, kept
            )
        return np.maximum(errors[0] if unbatched else errors, 0)

    def to_torch(self, *, input_scale: float | None = None, channels_first: bool = False) -> Any:
        """`transform` as a frozen float32 `torch.nn.Module`. The arguments are as for `PCA`."""
        shape = self._layout.table.sample_shape
        scale = checked_scale(input_scale, self._layout.table.eight_bit)
        last = len(shape) == 3 and not self._layout.channels_first
        bases = {"left": self.left_components_, "right": self.right_components_}
        return torch_modules().TwoD(
            shape, last, self._flattens, channels_first, scale, self.mean_, **bases
        )

    def _each_side(self, value_of: Any) -> Any:
        values = tuple(value_of(basis) for _, basis in sorted(self._bases.sides.items()))
        return values if len(values) == 2 else values[0]

    def _components(self, side: str) -> Floats | None:
        basis = self._bases.sides.get(side)
        return frozen(basis.components) if basis else None

    @property
    def mean_(self) -> Array:
        """The image that is subtracted from each."""
        mean, layout = self._bases.mean, self._layout
        if len(layout.table.sample_shape) == 2:
            return frozen(mean[0])
        return frozen(mean if layout.channels_first else mean.transpose(1, 2, 0))

    @property
    def right_components_(self) -> Floats | None:
        """(d, W) Rᵀ, or None if only the left side is used."""
        return self._components("right")

    @property
    def left_components_(self) -> Floats | None:
        """(d, H) Lᵀ, or None if only the right side is used."""
        return self._components("left")

    @property
    def n_components_(self) -> Any:
        """d, or (left, right)."""
        return self._each_side(lambda basis: len(basis.components))

    @property
    def explained_variance_(self) -> Any:
        """G's eigenvalues, or (left, right). Refined ones count only what the other side keeps."""
        return self._each_side(lambda basis: basis.variances.copy())

    @property
    def explained_variance_ratio_(self) -> Any:
        """Their shares of the total variance."""
        return self._each_side(lambda basis: basis.variances / (basis.total or 1.0))

    @property
    def n_iter_(self) -> int:
        """The rounds of refining that were run."""
        return self._bases.rounds
