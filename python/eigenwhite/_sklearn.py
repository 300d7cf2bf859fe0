"""scikit-learn's protocol for arguments and metadata, without importing scikit-learn."""

import copy
import functools
import inspect
from typing import Any, Self

_METHODS = ("fit", "partial_fit", "score")
_METADATA = ("sample_weight", "mask", "exclude")


class Protocol:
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

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def get_metadata_routing(self) -> Any:
        """Which arguments a pipeline passes on, under `enable_metadata_routing`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if "_metadata_request" in vars(self):  # the name that clone() carries over
            return copy.deepcopy(vars(self)["_metadata_request"])
        request = MetadataRequest(owner=type(self).__name__)
        for method in _METHODS:
            for name in self._metadata_of(method):
                getattr(request, method).add_request(param=name, alias=None)
        return request

    def _metadata_of(self, method: str) -> list[str]:
        taken = inspect.signature(getattr(self, method, lambda: None)).parameters
        return [name for name in _METADATA if name in taken]

    def _requesting(self, method: str, aliases: dict[str, Any]) -> Self:
        request = self.get_metadata_routing()
        for name, alias in aliases.items():
            if name not in self._metadata_of(method):
                raise TypeError(f"{type(self).__name__}.{method} takes no metadata {name!r}.")
            getattr(request, method).add_request(param=name, alias=alias)
        vars(self)["_metadata_request"] = request
        return self

    def set_fit_request(self, **aliases: bool | str | None) -> Self:
        """Ask a pipeline for an argument of `fit`, as in `sample_weight=True`."""
        return self._requesting("fit", aliases)

    def set_partial_fit_request(self, **aliases: bool | str | None) -> Self:
        """The same for `partial_fit`."""
        return self._requesting("partial_fit", aliases)

    def set_score_request(self, **aliases: bool | str | None) -> Self:
        """The same for `score`."""
        return self._requesting("score", aliases)
