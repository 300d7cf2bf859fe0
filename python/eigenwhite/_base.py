"""scikit-learn's estimator protocol, without importing scikit-learn."""

import copy
import functools
import inspect
import sys
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np

from ._data import arguments, frames
from ._data.table import is_stream
from ._errors import not_fitted
from ._io import Savable
from ._io.records import Record
from ._sklearn import Routing
from ._types import Array, Data

State = TypeVar("State")


@dataclass
class Recipe(Record, tag="recipe"):
    """An estimator that is another's argument. It is saved unfitted."""

    kind: str
    params: dict[str, Any]

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Record:
        return Record.registry[fields["kind"]](**fields["params"])


class Estimator(Savable, Routing, Generic[State]):
    """`__init__` only stores its arguments. All that a fit learns is one object, `_state`.

    A fit replaces that object as its last step, so one that fails changes nothing.
    """

    _state: State | None = None

    @property
    def _fitted(self) -> State:
        if self._state is None:
            raise not_fitted(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._state

    def _fit_then_transform(self, X: Data, **options: Any) -> Any:
        """`fit_transform`, which changes nothing if either step fails."""
        if self._is_read_once(X):
            raise TypeError(
                "fit_transform must read the samples twice. Call fit, then transform each batch."
            )
        before = self._state
        try:
            return self._both_steps(X, **options)
        except BaseException:
            self._state = before
            raise

    _is_read_once = staticmethod(is_stream)

    def _both_steps(self, X: Data, **options: Any) -> Any:
        return self.fit(X, **options).transform(X)  # type: ignore[attr-defined]

    def _snapshot(self) -> Self:
        """This model as it is now, giving plain arrays, for work that runs later."""
        twin = copy.copy(self)
        vars(twin)["_sklearn_output_config"] = {"transform": "default"}
        return twin

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: entry.default for name, entry in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments. `deep` adds nested estimators' as `name__argument`."""
        params = {name: getattr(self, name) for name in self._defaults()}
        for name, value in list(params.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                params.update({f"{name}__{key}": item for key, item in value.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Change constructor arguments. They take effect at the next fit."""
        known = self._defaults()
        for key in params:
            if key.partition("__")[0] not in known:
                raise ValueError(
                    f"Invalid parameter {key!r} for {type(self).__name__}. "
                    f"Choose from {', '.join(known)}."
                )
        for key in sorted(params, key=lambda key: "__" in key):
            name, _, nested = key.partition("__")
            if nested:
                getattr(self, name).set_params(**{nested: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    def __repr__(self) -> str:
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        defaults = self._defaults()
        changed = (f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def _saved_params(self) -> dict[str, Any]:
        params = self.get_params(deep=False)
        if "random_state" in params and not arguments.is_integer(params["random_state"]):
            params["random_state"] = None  # a generator; whatever it drew is in the state
        for name, value in params.items():
            if isinstance(value, Estimator):
                params[name] = Recipe(value.tag, value._saved_params())
        return params

    def _saved_fields(self) -> dict[str, Any]:
        params = self._saved_params()
        output = getattr(self, "_sklearn_output_config", None)
        return {"params": params, "state": self._fitted, "output": output}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        estimator = cls(**fields["params"])
        estimator._state = fields["state"]
        if fields["output"] is not None:
            vars(estimator)["_sklearn_output_config"] = fields["output"]
        return estimator


class Transformer(Estimator[State]):
    """An estimator with `transform`, whose output can be a DataFrame."""

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        tags.input_tags.three_d_array = True
        return tags

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` return a `"pandas"` or `"polars"` DataFrame, or the `"default"`."""
        if transform is not None:
            container = arguments.choice("transform", transform, ("default", "pandas", "polars"))
            # scikit-learn's clone() carries over the attribute of this name.
            self._sklearn_output_config = {"transform": container}
        return self

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        raise NotImplementedError

    def _numbered_names(self, count: int) -> Array:
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{i}" for i in range(count)], dtype=object)

    def _in_container(self, result: Array, original: Data) -> Any:
        """`result` as `set_output`, or else scikit-learn's global setting, asks for it."""
        config = self.__dict__.get("_sklearn_output_config")
        if config:
            container = config["transform"]
        elif sklearn := sys.modules.get("sklearn"):
            container = sklearn.get_config()["transform_output"]
        else:
            return result
        if container == "default":
            return result
        return frames.to_frame(container, result, self.get_feature_names_out(), original)
