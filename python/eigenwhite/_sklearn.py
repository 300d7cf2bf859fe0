"""scikit-learn's metadata routing. Only scikit-learn and its users call this, which imports it."""

import copy
import inspect
from typing import Any, Self

_METHODS = ("fit", "partial_fit", "score")
_METADATA = ("sample_weight", "mask", "exclude")


class Routing:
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
