"""Every call to LAPACK. SciPy, which is slow to import, loads on the first that needs it."""

import functools
from typing import Any

import numpy as np

from .._types import Floats
from . import blas_threads

# LAPACK counts its workspace, n² + 4n + 1 values for an eigenproblem, in 32 bits.
MAX_ORDER = 46338
_MAX_JACOBI_ORDER = 32766  # for 2n² + 6n
# Beyond this ratio of column scales, only a Jacobi SVD keeps the small singular values.
_GRADED = 1e4


@functools.cache
def _scipy_lapack() -> Any:
    with blas_threads.limit(0):  # which keeps a fork from catching the import half done
        from scipy.linalg import lapack

        blas_threads.search_again()
    return lapack


def _require_success(info: int) -> None:
    if info != 0:
        raise np.linalg.LinAlgError(f"LAPACK did not converge (info={info}).")


def require_order(order: int, most: int = MAX_ORDER) -> None:
    if order > most:
        raise ValueError(f"A matrix of order {order} is beyond LAPACK's limit of {most}.")


def eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues, descending, and their vectors as rows."""
    with blas_threads.limit(len(matrix) ** 3):
        values, columns = np.linalg.eigh(matrix)
    return values[::-1].copy(), columns.T[::-1].copy()


def svd(matrix: Floats, column_scales: Floats | None = None) -> tuple[Floats, Floats, Floats]:
    """The thin SVD (Q, Σ, U), with matrix = Q·diag(Σ)·U.

    Given the scales of a wide matrix's columns, small singular values keep their relative
    accuracy however much those differ.
    """
    flops = 4 * matrix.size * min(matrix.shape)
    if column_scales is None or column_scales.max() <= _GRADED * column_scales.min():
        with blas_threads.limit(flops):
            right, values, left = np.linalg.svd(matrix.T, full_matrices=False)
        return left.T, values, np.ascontiguousarray(right.T)
    lapack = _scipy_lapack()
    require_order(len(matrix), _MAX_JACOBI_ORDER)
    with blas_threads.limit(flops):
        # Job "F" allows for scaled rows and columns; "N" keeps every singular value unperturbed.
        values, right, left, work, _, info = lapack.dgejsv(matrix.T, joba=2, jobr=0, jobp=0)
    _require_success(info)
    return left, values * (work[0] / work[1]), np.ascontiguousarray(right.T)


def triangular_factor(matrix: Floats) -> Floats:
    """R in matrix = QR."""
    with blas_threads.limit(matrix.size * min(matrix.shape)):
        return np.asarray(np.linalg.qr(matrix, mode="r"))


def orthonormal_rows(rows: Floats) -> Floats:
    """An orthonormal basis of the rows' span, each vector built from the rows up to its own."""
    with blas_threads.limit(rows.size * len(rows)):
        return np.ascontiguousarray(np.linalg.qr(rows.T)[0].T)


def invert_lower(triangle: Floats) -> Floats:
    lapack = _scipy_lapack()
    with blas_threads.limit(len(triangle) ** 3 / 4):
        inverse, info = lapack.dtrtri(triangle.T)
    _require_success(info)
    return np.asarray(inverse.T)
