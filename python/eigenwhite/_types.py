"""Type names, and the cached property, that are used throughout."""

from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Shape: TypeAlias = tuple[int, ...]
# Arrays, DataFrames, tensors and nested lists share no type.
Data: TypeAlias = Any

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)


Value = TypeVar("Value")


class cached(Generic[Value]):
    """Like `functools.cached_property` from Python 3.12 on.

    In 3.11 that holds one lock for all instances, which makes threads take turns at separate
    models, and can leave a forked child waiting for ever.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value


class Uncached:
    """Leaves caches out of pickles. Packed weights suit only the instruction set that made them."""

    def __getstate__(self) -> dict[str, Any]:
        kind = type(self)
        return {n: v for n, v in vars(self).items() if type(getattr(kind, n, None)) is not cached}
