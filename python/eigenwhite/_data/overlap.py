"""Whether writing to `out` changes the input, in memory or through a mapped file."""

import enum
import mmap
import os
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .._types import Array
from .table import Table

# Memory that belongs to another library's object, which could itself be a map.
_BORROWED = "borrowed"


class Overlap(enum.Enum):
    NONE = "a kernel can write while it reads"
    SAME = "each result lands on its own sample"
    SHIFTED = "a result may land on another sample"
    UNKNOWN = "either is a data set or the like, which may be the other"


def _place(array: Array) -> tuple[Any, int]:
    """The file or the allocation that an array lies in, and where in that it starts."""
    root = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    if not isinstance(getattr(root.base, "obj", root.base), mmap.mmap):
        return id(root) if root.base is None else _BORROWED, array.ctypes.data
    name = getattr(root, "filename", None)
    # Maps whose file isn't known may all be of one file.
    file = os.stat(name)[1:3] if name and os.path.exists(name) else "a file"
    return file, getattr(root, "offset", 0) + array.ctypes.data - root.ctypes.data


def overlap_of(table: Table, out: Any) -> Overlap:
    if not isinstance(out, np.ndarray) or out.size == 0:
        return Overlap.UNKNOWN
    resident = isinstance(table.data, np.ndarray)
    data = table.data if resident else next(iter(table.parts()))
    (place, start), (out_place, out_start) = _place(data), _place(out)
    if place == out_place and resident:
        low, high = np.subtract(byte_bounds(data), data.ctypes.data - start)
        first, last = np.subtract(byte_bounds(out), out.ctypes.data - out_start)
        shared = low < last and first < high
    else:
        shared = place == out_place != _BORROWED or np.may_share_memory(data, out)
    if shared:
        aligned = (start, data.strides) == (out_start, out.strides)
        return Overlap.SAME if aligned else Overlap.SHIFTED
    maybe_one_file = place == _BORROWED and type(out_place) is not int
    return Overlap.NONE if resident and not maybe_one_file else Overlap.UNKNOWN
