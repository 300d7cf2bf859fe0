"""Type names used throughout."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Shape: TypeAlias = tuple[int, ...]
# Arrays, DataFrames, tensors and nested lists share no type.
Data: TypeAlias = Any

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
