"""Products with sparse rows, which are centred only implicitly."""

from typing import Any

import numpy as np

from .. import _native
from .._types import FLOAT32, FLOAT64, Floats
from .operand import Operand, materialize

_STEP = 8  # kSparseStep
_LINE = 64
_PILOT_ROWS = 16
_OFFSET = 100  # a shift this many times what it leaves would cancel too many digits


def _aligned_zeros(rows: int, width: int) -> Floats:
    """Rows start on cache lines, since each is fetched by itself."""
    store = np.zeros(rows * width + _STEP)
    start = -store.ctypes.data % _LINE // 8
    return store[start : start + rows * width].reshape(rows, width)


def padded(dense: Operand) -> Floats:
    """The matrix with zero columns added, up to the kernel's step."""
    matrix = _aligned_zeros(dense.rows, -(-dense.features // _STEP) * _STEP)
    matrix[:, : dense.features] = materialize(dense)
    return matrix


def with_float_values(matrix: Any) -> Any:
    """The matrix with values that the kernel reads."""
    return matrix if matrix.dtype in (FLOAT32, FLOAT64) else matrix.astype(FLOAT64)


def sparse_product(matrix: Any, dense: Floats) -> Floats:
    """matrix @ dense in float64, for a CSR matrix and what `padded` or this function gave."""
    values = np.ascontiguousarray(with_float_values(matrix).data)
    starts = np.ascontiguousarray(matrix.indptr, matrix.indices.dtype)
    out = _aligned_zeros(matrix.shape[0], dense.shape[1])
    _native.sparse_product(values, np.ascontiguousarray(matrix.indices), starts, dense, out)
    return out


def shifted(matrix: Any, shift: Floats | None, low: Floats | None) -> tuple[Any, Floats]:
    """matrix − shift − low, as a sparse matrix and the shift that is still to be taken from it.

    Only columns with a large offset are shifted now. Those have few zeros to fill.
    """
    if shift is None:
        return matrix, np.zeros(matrix.shape[1])
    rows, starts = matrix.shape[0], matrix.indptr
    pilot = range(0, rows, max(1, rows // _PILOT_ROWS))
    entries = np.concatenate([np.arange(starts[row], starts[row + 1]) for row in pilot])
    columns = matrix.indices[entries]
    near = np.abs(matrix.data[entries] - shift[columns]) * _OFFSET < np.abs(shift[columns])
    if len(columns := np.unique(columns[near])):
        places = np.tile(columns, rows), np.arange(rows + 1) * len(columns)
        matrix = matrix - type(matrix)((np.tile(shift[columns], rows), *places), matrix.shape)
        shift = shift.copy()
        shift[columns] = 0
    return matrix, shift if low is None else shift + low


@np.errstate(all="ignore")
def squared_rows(matrix: Any, shift: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """‖(row − shift)·scale‖² for each row, and the size of the terms that it is the sum of."""
    columns, blank = matrix.indices, np.square(shift * scale)
    changes = np.square((matrix.data - shift[columns]) * scale[columns]) - blank[columns]
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    squares = blank.sum() + np.bincount(rows, changes, matrix.shape[0])
    return squares, squares + blank.sum()


@np.errstate(all="ignore")
def column_moments(
    matrix: Any, weights: Floats | None, total: float
) -> tuple[Floats, Floats, Floats]:
    """Each column's weighted mean in two parts, and its sum of squares about that."""
    columns, width = matrix.indices.astype(np.intp), matrix.shape[1]
    each = None if weights is None else np.repeat(weights, np.diff(matrix.indptr))

    def sums(values: Any) -> Floats:
        return np.bincount(columns, values if each is None else values * each, width).astype(float)

    full = np.bincount(columns, minlength=width)
    unstored = np.where(full == matrix.shape[0], 0, total - (full if each is None else sums(1)))
    mean = sums(matrix.data) / total
    gaps = matrix.data - mean[columns]
    drift = (sums(gaps) - unstored * mean) / total  # the rounding of the first pass
    squares = sums(gaps * gaps) + unstored * mean * mean - total * drift * drift
    rounded = mean + drift
    return rounded, drift - (rounded - mean), np.maximum(squares, 0)
