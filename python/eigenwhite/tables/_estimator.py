"""Fitting and transforming tables: all that `PCA` and `Whitener` share."""

import math
from typing import Any, Self

import numpy as np

from .._attributes import SpectrumAttributes
from .._base import Transformer
from .._data import arguments, chunked
from .._data.layout import Layout, require_same_order
from .._data.progress import each
from .._data.table import Table, batches_of, is_stream
from .._data.values import RESULT, finite_floats
from .._engine.apply import apply
from .._engine.gains import GainRule
from .._engine.projected import whitening_of
from .._engine.scatter import moments_of
from .._engine.solvers.plan import plan_for, solve_table
from .._engine.task import SOLVERS, Task, enough
from .._engine.whitening import Whitening
from .._torch import checked_scale, torch_modules
from .._types import Array, Data, Floats, Shape
from .moments import Moments
from .state import Settings, TableState
from .stream import Stream, weights_for


def _is_tall_dask(X: Data, axis: int | None) -> bool:
    """A wide one has moments larger than itself, so it is read as any sliceable array is."""
    if not chunked.is_dask(X):
        return False
    table = Table(X, lazy=True).arrange(axis)
    return not table.rows < table.features


class TableEstimator(SpectrumAttributes, Transformer[TableState]):
    center: Any
    axis: int | None
    solver: str
    ddof: float
    half_life: float | None
    random_state: Any

    def _settings(self) -> Settings:
        """The arguments, checked."""
        raise NotImplementedError

    def _shared_settings(
        self,
        rule: GainRule,
        form: str,
        standardize: bool,
        projection: int | None = None,
        **output: Any,
    ) -> Settings:
        center = self.center
        if isinstance(center, (bool, np.bool_)):
            center = bool(center)
        else:
            center = finite_floats(center, "center").copy()
            if center.ndim == 0:
                raise TypeError(f"center must be True, False or an array, not {self.center!r}.")
        task = Task(
            rule,
            arguments.number("ddof", self.ddof),
            center,
            standardize,
            form == "standardize",
            arguments.choice("solver", self.solver, SOLVERS),
            arguments.seed(self.random_state),
            projection,
            judged=form not in ("rotate", "standardize") and rule.judges,
        )
        half_life = self.half_life
        half_life = None if half_life is None else arguments.positive("half_life", half_life)
        return Settings(task, form, arguments.axis(self.axis), half_life, **output)

    @property
    def _whitening(self) -> Whitening:
        return self._fitted.solved()

    def fit(
        self, X: Data, y: Data = None, *, sample_weight: Data = None, progress: bool = False
    ) -> Self:
        """Learn from scratch.

        Args:
            X: Samples in an array of any real dtype and layout, a DataFrame, a sparse matrix, a
                Dask array, anything else that can be sliced, an iterator of batches, or `Moments`.
            y: Ignored.
            sample_weight: How many times each sample counts.
            progress: Show a bar for each pass over the samples.
        """
        self._fit(X, sample_weight, progress)
        return self

    def _fit(self, X: Data, sample_weight: Data, progress: bool) -> Table | None:
        """Returns the samples as a table, unless they could be read only once."""
        settings = self._settings()
        if is_stream(X):
            X = each(batches_of(X), progress)
        if self._is_read_once(X) or _is_tall_dask(X, settings.axis):
            state = self._streamed(settings, None, X, sample_weight)
            enough(state.scatter if state else None, settings.task.ddof)
            assert state is not None
            state.solved()
            self._state = state
            return None
        table, task = Table(X).arrange(settings.axis).showing(progress), settings.task
        plan = None if task.projection else plan_for(task, table)
        layout = Layout.of(table, settings.axis)
        weights, _ = weights_for(table, sample_weight, settings.half_life)
        rows = table.rows if weights is None else max(table.rows, weights.values.sum())
        settings.adapt(layout, rows if rows > settings.task.ddof else math.inf)
        if task.projection is None:
            spectrum, scatter = solve_table(task, table, weights, plan)
            solution = Whitening.of(spectrum, task.rule, settings.form, layout.labels)
        else:
            scatter = moments_of(table, weights, basis=task.basis(table.features))
            solution = whitening_of(
                enough(scatter, task.ddof), task, settings.form, None, table, weights
            )
        state = TableState(settings, Stream(layout, scatter), solution)
        state.forward.prepare(RESULT[table.dtype])
        self._state = state
        return table

    def partial_fit(self, X: Data, y: Data = None, *, sample_weight: Data = None) -> Self:
        """Add a batch of any size. The decomposition waits until a result is needed.

        This continues an earlier `fit` too, unless its solver never formed the covariance, as
        with few samples or few components. `solver="covariance"` always does.
        """
        settings, state = self._settings(), self._state
        if state is not None:
            state.require_continues(settings)
            settings.task.seed = state.settings.task.seed  # and so the same random projection
        stream = state.stream if state else None
        self._state = self._streamed(settings, stream, X, sample_weight)
        return self

    def _streamed(
        self, settings: Settings, stream: Stream | None, X: Data, sample_weight: Data
    ) -> TableState | None:
        stream = Stream.extended(
            stream,
            X,
            sample_weight,
            type(self).__name__,
            axis=settings.axis,
            half_life=settings.half_life,
            task=settings.task,
        )
        if stream is None:
            return None
        settings.adapt(stream.layout, math.inf)
        return TableState(settings, stream)

    def transform(self, X: Data, *, out: Any = None, progress: bool = False) -> Any:
        """Apply the fitted map.

        Args:
            X: Samples shaped as in `fit`, or flat rows, or one image with no batch axis.
            out: A float32 or float64 array to write to, in any layout. It may be `X` itself, a
                memory map or an HDF5 data set.
            progress: Show a bar.

        Returns:
            `out`, or a new array: float32 for float32 and for types of 16 bits or fewer, and
            otherwise float64. A Dask array gives a lazy one.
        """
        state = self._fitted
        if type(X) is np.ndarray:
            if out is None and not progress and (result := state.few_rows(X)) is not None:
                return self._in_container(result, X)
        elif chunked.is_dask(X):
            return self._lazily(X, state.layout.sample_shape, "transform", out)
        table, unbatched = state.layout.admit(X, type(self).__name__)
        table.progress = progress
        return self._transform(state, table, unbatched, X, out)

    def _lazily(self, X: Any, sample_shape: Shape, method: str, out: Any) -> Any:
        table = Table(X, lazy=True)
        unbatched = self._fitted.layout.arrange(table, sample_shape, type(self).__name__)
        axes = [] if unbatched else table.sample_axes
        return chunked.deliver(chunked.lazy_map(X, getattr(self._snapshot(), method), axes), out)

    def _transform(
        self, state: TableState, table: Table, unbatched: bool, X: Data, out: Any
    ) -> Any:
        affine = state.forward
        shape = table.sample_shape if state.keeps_shape else (affine.last.outputs,)
        result = apply(affine, table, shape, out, unbatched)
        return self._in_container(result, X) if out is None else result

    def fit_transform(
        self,
        X: Data,
        y: Data = None,
        *,
        sample_weight: Data = None,
        out: Any = None,
        progress: bool = False,
    ) -> Any:
        """`fit(X).transform(X)`."""
        return self._fit_then_transform(X, out=out, sample_weight=sample_weight, progress=progress)

    @staticmethod
    def _is_read_once(data: Data) -> bool:
        return isinstance(data, Moments) or is_stream(data)

    def _both_steps(self, X: Data, *, out: Any = None, **options: Any) -> Any:
        table = self._fit(X, **options)
        if table is None or chunked.is_dask(X):
            return self.transform(X, out=out)
        return self._transform(self._fitted, table, False, X, out)

    def inverse_transform(self, X: Data, *, out: Any = None) -> Any:
        """Map results back to the samples' own space. Dropped directions come back as the mean."""
        layout, whitening = self._fitted.layout, self._whitening
        shape = layout.sample_shape if whitening.keeps_shape else (whitening.outputs,)
        if chunked.is_dask(X):
            return self._lazily(X, shape, "inverse_transform", out)
        table = Table(X)
        if table.labels is not None and layout.axis != 0:
            require_same_order(tuple(self.get_feature_names_out()), table.labels)
        unbatched = layout.arrange(table, shape, type(self).__name__)
        shape = table.sample_shape if whitening.keeps_shape else layout.sample_shape
        return apply(whitening.backward, table, shape, out, unbatched)

    def to_torch(self, *, input_scale: float | None = None, channels_first: bool = False) -> Any:
        """`transform` as a frozen float32 `torch.nn.Module`.

        Args:
            input_scale: What tensors are multiplied by to reach the training scale: 255 for values
                in [0, 1] and a model of 8-bit pixels, which must be told.
            channels_first: Take and give (N, C, H, W), for a model fitted on channels-last images.
        """
        state = self._fitted
        layout = state.layout
        scale = checked_scale(input_scale, layout.eight_bit)
        axis = None if layout.axis is None else layout.axis % layout.ndim - layout.ndim
        return torch_modules().Table(
            state.forward, layout.sample_shape, state.keeps_shape, axis, channels_first, scale
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def n_features_in_(self) -> int:
        """D, the number of values in a sample."""
        return self._fitted.layout.features

    @property
    def feature_names_in_(self) -> Array:
        """The columns of the training DataFrame, if they were all strings."""
        layout = self._fitted.layout
        if not layout.named:
            raise AttributeError("feature_names_in_ needs a DataFrame whose columns are strings.")
        return np.array(layout.labels, dtype=object)

    @property
    def n_samples_seen_(self) -> float:
        """N so far. Unlike `n_samples_`, it needs no decomposition."""
        state = self._fitted
        if state.solution is not None:
            return self.n_samples_
        return arguments.whole(state.scatter.count) if state.scatter else 0

    @property
    def scale_(self) -> Floats | None:
        """(D,) The deviations that the features are divided by, or None if they aren't."""
        scale = self._whitening.spectrum.scale
        return None if scale is None else 1 / np.where(scale > 0, scale, 1)

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """The input's names where each output belongs to a feature, or else numbered ones."""
        names = self._fitted.layout.names(input_features)
        whitening = self._whitening
        return names if whitening.keeps_shape else self._numbered_names(whitening.outputs)
