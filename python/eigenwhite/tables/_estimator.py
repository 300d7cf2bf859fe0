"""Fitting and transforming tables: all that `PCA` and `Whitener` share."""

from typing import Any, ClassVar, Self

import numpy as np

from .._attributes import SpectrumAttributes
from .._base import TableTransformer
from .._data import arguments
from .._data.frames import row_labels
from .._data.layout import Layout, require_same_order
from .._data.source import Source
from .._data.table import Table
from .._data.value_scale import EIGHT_BIT
from .._data.values import RESULT, finite_floats
from .._data.writer import mapped
from .._engine.affine import Affine, diagonal_map
from .._engine.apply import apply
from .._engine.fitting import require_fine_enough, whitening_of, whitening_of_table
from .._engine.tally import Tally, weights_for
from .._engine.task import Task
from .._engine.whitening import Whitening
from .._io.parts import TALLY, WHITENING
from .._torch import checked_scale, torch_modules
from .._types import Array, Data, Floats, cached
from .moments import Moments, Summed

_FEW_VALUES = 1 << 14


def checked_center(name: str, value: Any) -> Any:
    if isinstance(value, (bool, np.bool_)):
        return bool(value)
    if finite_floats(value, name).ndim == 0:
        raise TypeError(f"center must be True, False or an array, not {value!r}.")
    return value.copy() if row_labels(value) else finite_floats(value, name).copy()


class TableEstimator(SpectrumAttributes, TableTransformer[Whitening]):
    center: Any
    axis: int | None
    solver: str
    ddof: float
    half_life: float | None
    random_state: Any

    _fixed: ClassVar[tuple[str, ...]] = ("axis",)
    _schema: ClassVar = {"summary": TALLY, "solution": WHITENING}
    _basis: Floats | None = None  # the random projection

    def _task_with(self, **options: Any) -> Task:
        """The decomposition that the arguments ask for."""
        raise NotImplementedError

    @cached
    def _task(self) -> Task:
        center = self.center
        center = center if type(center) is bool else finite_floats(center, "center").reshape(-1)
        return self._task_with(
            ddof=self.ddof, center=center, solver=self.solver, seed=self.random_state
        )

    def _source(self, data: Data, layout: Layout | None, start: int | None, shown: bool) -> Source:
        if isinstance(data, Moments):
            if self.half_life is not None:
                raise ValueError("half_life needs the samples in order, and Moments has none.")
            return Summed(data, layout)
        source = super()._source(data, layout, start, shown)
        # A wide table has moments larger than itself, and half_life needs the samples in order.
        wide = source.lazy and start is None and source.piece.rows < source.piece.features
        unordered = source.lazy and self.half_life and self.axis is not None
        return source.gathered() if wide or unordered else source

    def _require_suits(self, layout: Layout) -> None:
        if type(self.center) is not bool:
            require_same_order(layout.labels, row_labels(self.center))
            if self.center.shape not in (layout.sample_shape, (layout.features,)):
                raise ValueError(
                    f"center has shape {self.center.shape}. Give it a sample's: "
                    f"{layout.sample_shape}."
                )

    def _summarise(self, table: Table, sample_weight: Data = None) -> Tally:
        task = self._task
        if not (task.diagonal or task.projection):
            return Tally.of(table, sample_weight, self.half_life)
        if self._basis is None:
            self._basis = task.basis(table.features)
        return Tally.multiplied(table, sample_weight, self.half_life, task.diagonal, self._basis)

    def _add(self, source: Source, **per_sample: Data) -> None:
        super()._add(source, **per_sample)
        if source.layout is not None:
            self._require_suits(source.layout)
            self._task.require_components(source.layout.features)

    def _fit(self, source: Source, **per_sample: Data) -> None:
        """Samples that can be read again allow more solvers, and a lower floor."""
        if not source.whole:
            return self._add(source, **per_sample)
        table = source.piece
        self._require_suits(table.layout)
        weights = weights_for(table, per_sample["sample_weight"], self.half_life)
        self._solved, scatter = whitening_of_table(table, weights, self._task)
        self._summary = scatter and Tally(scatter)

    def _solve(self) -> Whitening:
        return whitening_of(self._summary.scatter, self._task, self._layout.labels)

    def _continues(self, earlier: Self) -> None:
        if earlier._summary is None:
            raise ValueError(
                f"partial_fit can't continue this fit: the {earlier.solver_} solver never formed "
                "the covariance. Fit with solver='covariance', or use partial_fit from the first "
                "batch."
            )
        super()._continues(earlier)
        if (scatter := earlier._summary.folded) is not None:
            self._basis = scatter.basis
            require_fine_enough(scatter, earlier._task, self._task)
            if scatter.matrix.ndim == 1 and scatter.basis is None and not self._task.diagonal:
                raise ValueError(
                    "partial_fit can't continue after a change away from method='standardize', "
                    "which keeps no covariance. Call fit to start again."
                )

    @cached
    def _forward(self) -> Affine:
        return self._solution.quickest

    def _map(self, table: Table, out: Any) -> Any:
        affine, whitening = self._forward, self._solution
        shape = table.sample_shape if whitening.keeps_shape else (affine.last.outputs,)
        if (
            table.projected
            and table.axis is None
            and (known := whitening.from_coordinates(*table.projected)) is not None
        ):
            table = Table(known.astype(RESULT[table.dtype])).arrange(None)
            affine = diagonal_map(np.ones(shape))._replace(
                clip=affine.clip, normalize=affine.normalize
            )
        return apply(affine, table, shape, out)

    @cached
    def _projectors(self) -> dict[Any, Any]:
        """By the dtype and the shape of a row."""
        return {}

    def _projector_for(self, data: Array) -> Any:
        layout = self._layout
        plain = data.ndim == 2 and layout.axis is None and data.shape[1:] == layout.sample_shape
        if plain and layout.scale != EIGHT_BIT and data.dtype in RESULT:
            self._projectors[data.dtype, data.shape[1:]] = found = self._forward.projector(data)
            return found

    def _transform(self, data: Data, out: Any, shown: bool) -> Any:
        """A few plain rows go straight to the kernel. Any fault is left to the full way."""
        if type(data) is np.ndarray and data.size < _FEW_VALUES and out is None and not shown:
            fitted = self._fitted
            project = fitted._projectors.get((data.dtype, data.shape[1:]))
            project = project or fitted._projector_for(data)
            if project and (result := project(data)) is not None:
                return self._delivered(fitted, result, data, None)
        return super()._transform(data, out, shown)

    @property
    def _outputs(self) -> int | None:
        return None if self._solution.keeps_shape else self._solution.outputs

    def inverse_transform(self, X: Data, *, out: Any = None) -> Any:
        """Map results back to the samples' own space. Dropped directions come back as the mean."""
        fitted = self._fitted
        layout, whitening = fitted._layout, fitted._solution
        shape = layout.sample_shape if whitening.keeps_shape else (whitening.outputs,)

        def run(table: Table, out: Any) -> Any:
            if table.labels is not None:
                require_same_order(tuple(self.get_feature_names_out()), table.labels)
            sample_shape = table.sample_shape if whitening.keeps_shape else layout.sample_shape
            return apply(whitening.backward, table, sample_shape, out)

        owner = type(self).__name__
        return mapped(X, lambda data: layout.arrange(Table(data), shape, owner), run, out, False)

    def to_torch(self, *, input_scale: float | None = None, channels_first: bool = False) -> Any:
        """`transform` as a frozen float32 `torch.nn.Module`.

        Args:
            input_scale: What tensors are multiplied by to reach the training scale: 255 for values
                in [0, 1] and a model of 8-bit pixels, which must be told.
            channels_first: Take and give (N, C, H, W), for a model fitted on channels-last images.
        """
        fitted = self._fitted
        layout = fitted._layout
        scale = checked_scale(input_scale, layout)
        axis = None if layout.axis is None else layout.axis % layout.ndim - layout.ndim
        return torch_modules().Table(
            fitted._forward,
            layout.sample_shape,
            fitted._outputs is None,
            axis,
            channels_first,
            scale,
        )

    @property
    def n_samples_seen_(self) -> float:
        """N so far. Unlike `n_samples_`, it needs no decomposition."""
        fitted = self._fitted
        if fitted._summary is None:
            return fitted.n_samples_
        return arguments.whole(fitted._summary.scatter.count) if fitted._summary.scatter else 0

    @property
    def scale_(self) -> Floats | None:
        """(D,) The deviations that the features are divided by, or None if they aren't."""
        scale = self._solution.spectrum.scale
        return None if scale is None else 1 / np.where(scale > 0, scale, 1)
