"""The `out` argument."""

import math
from typing import Any

import numpy as np

from .. import _memory
from .._types import FLOAT32, FLOAT64, Shape


def checked_output(out: Any, shape: Shape, dtype: np.dtype[Any]) -> Any:
    """`out` if it can take a result of this shape and dtype, or a new array for None."""
    if out is None:
        size = dtype.itemsize * math.prod(shape)
        _memory.require(size, "The result", "Pass a memory map as out=, or work in batches.")
        return np.empty(shape, dtype)
    if not isinstance(getattr(out, "dtype", None), np.dtype) or not hasattr(out, "__setitem__"):
        raise TypeError(f"out must be an array, not {type(out).__name__}.")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}.")
    if out.dtype not in (FLOAT32, FLOAT64):
        raise TypeError(f"out has dtype {out.dtype}, but must be float32 or float64.")
    if isinstance(out, np.ndarray):
        if not out.flags.writeable:
            raise ValueError("out is read-only. Pass a writeable array.")
        if out.size and any(s == 0 and n > 1 for s, n in zip(out.strides, shape, strict=True)):
            raise ValueError("out is a broadcast view. Pass an array with its own memory.")
    return out
