"""What every estimator shares: its fitted state, the fold, and the way to a result."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import fields
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from ._data import arguments, frames, value_scale
from ._data.layout import Layout, open_table
from ._data.source import Source, is_stream, source_of
from ._data.table import Table
from ._data.writer import mapped
from ._errors import NotFittedError, not_fitted
from ._io.parts import LAYOUT
from ._io.schema import Part, Savable
from ._sklearn import Protocol
from ._types import Array, Data, Uncached

Solution = TypeVar("Solution")
_NOT_ARGUMENTS = ("_state", "_locks", "_sklearn_output_config")


@functools.cache
def _overrides_fit_or_transform(kind: Any) -> bool:
    """Whether a user's subclass has its own, which `fit_transform` must then call."""
    return not all(m.__module__.startswith(f"{__package__}.") for m in (kind.fit, kind.transform))


class Model(Savable, Uncached, Generic[Solution]):
    """A dataclass of arguments, which learns by adding up summaries of its samples.

    All that it learns is held by `_state`, a *fitted copy*: an object of the same class, with the
    arguments checked, and with a layout, a summary and a solution. A fit makes a new copy and swaps
    it in as its last step, so one that fails changes nothing. Public methods go through `_fitted`.
    The methods from `_open` to `_solve` run on the copy, and are what an estimator defines.
    """

    _checks: ClassVar[dict[str, arguments.Check]] = {}  # beside `arguments.CHECKS`
    _fixed: ClassVar[tuple[str, ...]] = ()  # the arguments that can't change between batches
    _schema: ClassVar[dict[str, Any]]  # of the "summary" and the "solution" in a file

    _state: Self | None = None
    _layout: Layout
    _summary: Any = None
    _solved: Solution | None = None

    def _open(self, data: Data, layout: Layout | None, start: int | None = 0) -> Any:
        """Find the samples in one piece of data. See `source.Open`."""
        return open_table(data, layout, getattr(self, "axis", None), type(self).__name__)

    # _summarise(piece, **per_sample) gives a summary that adds with `+`, or None for no samples.
    _summarise: Callable[..., Any]

    def _add(self, source: Source, **per_sample: Data) -> None:
        """Add samples to the summary."""
        earlier, self._summary = self._summary, None  # which Dask's workers have no need of
        self._summary = source.fold(self._summarise, earlier, **per_sample)

    def _fit(self, source: Source, **per_sample: Data) -> None:
        """Learn from all the samples that there will be."""
        self._add(source, **per_sample)

    def _solve(self) -> Solution:
        """From the summary. Raises `NotFittedError` if that is of too few samples."""
        raise NotImplementedError

    @property
    def _solution(self) -> Solution:
        """Found when it is first needed. Threads that race for it find the same."""
        if self._solved is not None:
            return self._solved
        fitted = self._fitted
        if fitted._solved is None:
            if fitted._summary is None:
                raise not_fitted("Found 0 samples whose weight is above zero. Give more.")
            fitted._solved = fitted._solve()
        return fitted._solved

    @property
    def _fitted(self) -> Self:
        if (state := self._state) is not None:
            return state
        if "_layout" in self.__dict__:
            return self
        raise not_fitted(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @classmethod
    @functools.cache
    def _argument_checks(cls) -> tuple[dict[str, arguments.Check], dict[str, Any]]:
        """Each argument's check, and the defaults that their checks leave as they are."""
        every = arguments.CHECKS | cls._checks
        checks = {f.name: every[f.name] for f in fields(cls) if f.name in every}  # type: ignore[arg-type]
        if unknown := cls._checks.keys() - checks.keys():
            raise TypeError(f"{cls.__name__}._checks names {unknown}, which it doesn't take.")
        defaults = {name: getattr(cls, name) for name in checks if hasattr(cls, name)}
        return checks, {n: value for n, value in defaults.items() if checks[n](n, value) == value}

    def _checked(self) -> Self:
        """A copy with no state, and with the arguments checked."""
        (checks, sound), copy = self._argument_checks(), object.__new__(type(self))
        for name, value in self.__dict__.items():
            if value is not sound.get(name, ...) and name not in _NOT_ARGUMENTS:
                copy.__dict__[name] = checks[name](name, value) if name in checks else value
        return copy

    @property
    def _lock(self) -> threading.RLock:
        """A forked child gets its own, since the thread that held the parent's isn't there."""
        locks, process = self.__dict__.setdefault("_locks", {}), os.getpid()
        return locks.get(process) or locks.setdefault(process, threading.RLock())

    def _source(self, data: Data, layout: Layout | None, start: int | None, shown: bool) -> Source:
        return source_of(data, self._open, layout, start, shown)

    def _learned(self, data: Data, shown: bool, **per_sample: Data) -> tuple[Self, Source]:
        """A new fitted copy, solved."""
        fitted = self._checked()
        try:
            fitted._fit(source := fitted._source(data, None, None, shown), **per_sample)
            if source.layout is None:
                raise ValueError("Found 0 samples to fit on. Give more.")
            fitted._layout = source.layout
            fitted._solution  # noqa: B018
        except NotFittedError as error:
            raise ValueError(*error.args) from None
        return fitted, source

    def _adopt(self, fitted: Self) -> Self:
        self._state = fitted
        if "_locks" in self.__dict__:  # a batch that is being added must not undo this
            with self._lock:
                self._state = fitted
        return self

    def _continues(self, earlier: Self) -> None:
        """Take over from an earlier fitted copy, or refuse to."""
        if changed := [
            name for name in self._fixed if getattr(self, name) != getattr(earlier, name)
        ]:
            raise ValueError(
                f"partial_fit can't continue after a change of {' or '.join(changed)}. "
                "Call fit to start again."
            )
        self._summary = earlier._summary
        if hasattr(earlier, "random_state"):  # and so the same random projection
            vars(self)["random_state"] = earlier.random_state

    def _extend(self, data: Data, **per_sample: Data) -> Self:
        """Add a batch. Threads take turns, so that none is lost."""
        with self._lock:
            fitted, earlier = self._checked(), self._state
            if earlier is not None:
                fitted._continues(earlier)
            source = fitted._source(data, earlier._layout if earlier else None, 0, False)
            fitted._add(source, **per_sample)
            if source.layout is not None:
                fitted._layout = source.layout
                self._state = fitted
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_locks"}

    def _lengths(self) -> dict[str, int]:
        """Those that the layout and the arguments fix, by their letters in the schema."""
        return self._lengths_for(self._layout.features * (1 + self._layout.complex))

    def _lengths_for(self, features: int) -> dict[str, int]:
        return {"D": features, "M": getattr(self, "random_projection", None) or features}

    def _parameters(self) -> dict[str, Any]:
        values = super()._as_tree()["parameters"]
        if not arguments.is_integer(values.get("random_state", 0)):
            values["random_state"] = None  # a generator; the fitted copy has the seed that it gave
        for name, value in values.items():
            if isinstance(value, Model):  # which is saved unfitted
                values[name] = {"$model": value._kind, "parameters": value._parameters()}
        return values

    def _as_tree(self) -> dict[str, Any]:
        fitted, output = self._fitted, getattr(self, "_sklearn_output_config", None)
        state = {"layout": fitted._layout, "summary": fitted._summary, "solution": fitted._solved}
        learned = (schema := Part(dict, layout=LAYOUT, **self._schema)).pack(state) or {}
        schema.unpack(learned, fitted._lengths(), self._kind)  # never write what load would refuse
        learned["parameters"] = fitted._parameters()
        return {"parameters": self._parameters(), "output": output, "fitted": learned}

    @classmethod
    def _from_tree(cls, tree: dict[str, Any]) -> Self:
        model = cls(**tree["parameters"])
        if tree.get("output"):
            vars(model)["_sklearn_output_config"] = tree["output"]
        if learned := tree.get("fitted"):
            model._state = fitted = cls(**learned.pop("parameters"))._checked()
            fitted._layout = LAYOUT.unpack(learned.pop("layout"), {}, "layout")
            state = Part(dict, **cls._schema).unpack(learned, fitted._lengths(), cls._kind)
            fitted._summary, fitted._solved = state["summary"], state["solution"]
        return model


class Estimator(Model[Solution], Protocol):
    """A model that follows scikit-learn's protocol."""

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None


class Transformer(Estimator[Solution]):
    """An estimator with a map."""

    def _map(self, piece: Any, out: Any) -> Any:
        """The result for one piece, by way of `writer.write`. It runs on the fitted copy."""
        raise NotImplementedError

    def _mapped(
        self, run: Callable[[Any, Any], Any], data: Data, out: Any = None, shown: bool = False
    ) -> Any:
        """run(piece, out) for samples like the training ones. Call it on the fitted copy."""
        self._solution  # noqa: B018

        def checked(piece: Any, out: Any) -> Any:
            for table in piece.tables:
                value_scale.require(self._layout.scale, table)
            return run(piece, out)

        return mapped(data, lambda part: self._open(part, self._layout), checked, out, shown)

    def _transform(self, data: Data, out: Any, shown: bool) -> Any:
        fitted = self._fitted
        return self._delivered(fitted, fitted._mapped(fitted._map, data, out, shown), data, out)

    def _fit_transform(self, data: Data, out: Any, shown: bool, **per_sample: Data) -> Any:
        if type(data) is not np.ndarray and (is_stream(data) or isinstance(data, Model)):
            raise TypeError(
                "fit_transform must read the samples twice. Call fit, then transform each batch."
            )
        kind: Any = type(self)
        if _overrides_fit_or_transform(kind):
            given = {name: value for name, value in per_sample.items() if value is not None}
            kind.fit(self, data, **given)
            return kind.transform(self, data, **({} if out is None else {"out": out}))
        fitted, source = self._learned(data, shown, **per_sample)
        run = fitted._map
        result = fitted._mapped(run, data, out) if source.lazy else run(source.piece, out)
        result = self._delivered(fitted, result, data, out)
        self._adopt(fitted)
        return result

    def _delivered(self, fitted: Self, result: Any, data: Data, out: Any) -> Any:
        return result

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make results that are tables a `"pandas"` or `"polars"` DataFrame, or the `"default"`."""
        if transform is not None:
            container = arguments.choice("transform", transform, ("default", "pandas", "polars"))
            # scikit-learn's clone() carries over the attribute of this name.
            self._sklearn_output_config = {"transform": container}
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        tags.input_tags.three_d_array = True
        return tags


class TableTransformer(Transformer[Solution]):
    """A transformer of samples that all have one shape. It has the public methods."""

    def fit(
        self, X: Data, y: Data = None, *, sample_weight: Data = None, progress: bool = False
    ) -> Self:
        """Learn from scratch.

        Args:
            X: Samples in an array of any real dtype and layout, a DataFrame, a sparse matrix, a
                Dask array, anything else that can be sliced, or an iterator of batches. `PCA` and
                `Whitener` also take `Moments`.
            y: Each sample's class, for `Whitener(within_class=True)`. Otherwise it is ignored.
            sample_weight: How many times each sample counts.
            progress: Show a bar for each pass over the samples.
        """
        return self._adopt(self._learned(X, progress, **self._per_sample(y, sample_weight))[0])

    def partial_fit(self, X: Data, y: Data = None, *, sample_weight: Data = None) -> Self:
        """Add a batch of any size. The decomposition waits until a result is needed.

        This continues an earlier `fit` too, unless its solver never formed the covariance, as
        with few samples or few components. `solver="covariance"` always does.
        """
        return self._extend(X, sample_weight=sample_weight)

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
        return self._transform(X, out, progress)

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
        return self._fit_transform(X, out, progress, **self._per_sample(y, sample_weight))

    def _per_sample(self, y: Data, sample_weight: Data) -> dict[str, Data]:
        return {"sample_weight": sample_weight}

    def _admitted(self, data: Data) -> Table:
        """Samples for a score. Call it on the fitted copy."""
        table = self._open(data, self._layout)
        value_scale.require(self._layout.scale, table)
        return table

    def _delivered(self, fitted: Self, result: Any, data: Data, out: Any) -> Any:
        """The result as `set_output`, or else scikit-learn's global setting, asks for it."""
        if config := self.__dict__.get("_sklearn_output_config"):
            container = config["transform"]
        elif sklearn := sys.modules.get("sklearn"):
            container = sklearn.get_config()["transform_output"]
        else:
            return result
        if container == "default" or out is not None or not isinstance(result, np.ndarray):
            return result
        names = (self if self._state is fitted else fitted).get_feature_names_out()
        return frames.to_frame(container, result, names, data)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _outputs(self) -> int | None:
        """How many values a result has, or None if each belongs to one of the input's features."""
        return None

    @property
    def n_features_in_(self) -> int:
        """D, the number of values in a sample."""
        return self._fitted._layout.features

    @property
    def feature_names_in_(self) -> Array:
        """The columns of the training DataFrame, if they were all strings."""
        layout = self._fitted._layout
        if not layout.named:
            raise AttributeError("feature_names_in_ needs a DataFrame whose columns are strings.")
        return np.array(layout.labels, dtype=object)

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """The input's names where each output belongs to a feature, or else numbered ones."""
        fitted, prefix = self._fitted, type(self).__name__.lower()
        names, count = fitted._layout.names(input_features), fitted._outputs
        return names if count is None else np.array([f"{prefix}{i}" for i in range(count)], object)
