"""Every call to LAPACK, and the choice between it and Eigen."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import threadpoolctl

from .. import _native
from .._types import Floats
from .operand import product, weighted_outer

# Eigen's solver has the least overhead, but is unblocked.
EIGEN_LIMIT = 120
# Up to here, one call for all the vectors beats the stages.
_ONE_CALL_LIMIT = 200
# After a threaded call OpenBLAS spins for 0.1 s on cores that our kernels need, so only work
# that gains more than that gets its threads.
_THREADED_FLOPS = 1500**3
_REFLECTOR_BLOCK = 128
# LAPACK counts its workspace, n² + 4n + 1 values for an eigenproblem, in 32 bits.
MAX_ORDER = 46338
# Beyond this ratio of column scales, only a Jacobi SVD keeps the small singular values.
_GRADED = 1e4


class _BlasThreads:
    """Limits the BLAS libraries' threads until the last of any overlapping users has left."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._original: dict[str, tuple[Any, int]] = {}

    @contextlib.contextmanager
    def limit(self, flops: float) -> Iterator[None]:
        most = _native.get_num_threads() if flops > _THREADED_FLOPS else 1
        with self._lock:
            self._users += 1
            for library in _blas_libraries(_scipy_lapack.cache_info().currsize):
                if (threads := library.num_threads) > most:
                    self._original.setdefault(library.filepath, (library, threads))
                    library.set_num_threads(most)
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore()

    def _restore(self) -> None:
        while self._original:
            library, threads = self._original.popitem()[1]
            library.set_num_threads(threads)

    def after_fork(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._restore()


@functools.cache
def _scipy_lapack() -> Any:
    from scipy.linalg import lapack

    return lapack


@functools.cache
def _blas_libraries(with_scipy: int) -> list[Any]:
    """The search is slow, so it is repeated only once SciPy has brought its own library."""
    return list(threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers)


_threads = _BlasThreads()
os.register_at_fork(after_in_child=_threads.after_fork)


def _require_success(info: int) -> None:
    if info != 0:
        raise np.linalg.LinAlgError(f"LAPACK did not converge (info={info}).")


def eigh(
    matrix: Floats, wanted: Callable[[Floats], int] = len, solver: str = "auto"
) -> tuple[Floats, Floats]:
    """All eigenvalues, descending, and as rows the first `wanted(eigenvalues)` eigenvectors.

    The matrix may be overwritten.
    """
    if len(matrix) <= {"auto": EIGEN_LIMIT, "eigen": len(matrix), "lapack": 1}[solver]:
        values, vectors = _native.eigh(matrix)
        return values, vectors[: wanted(values)]
    if len(matrix) > _ONE_CALL_LIMIT:
        return _eigh_in_stages(matrix, wanted)
    with _threads.limit(0):
        values, columns = np.linalg.eigh(-matrix)  # negated, so that the eigenvalues descend
    values = 0 - values
    return values, np.ascontiguousarray(columns.T[: wanted(values)])


def _eigh_in_stages(matrix: Floats, wanted: Callable[[Floats], int]) -> tuple[Floats, Floats]:
    """dsyevd's three stages, with the last on our kernels and for the wanted vectors alone."""
    lapack, order = _scipy_lapack(), len(matrix)
    with _threads.limit(order**3):
        reflectors, diagonal, off_diagonal, factors, _ = lapack.dsytrd(
            matrix.T, lower=1, lwork=64 * order, overwrite_a=1
        )
        # Negated, so that the eigenvalues descend.
        values, columns, info = lapack.dstevd(-diagonal, -off_diagonal)
    _require_success(info)
    values = 0 - values
    count = wanted(values)
    vectors = columns.T if count == order else columns.T[:count].copy()
    _apply_reflectors(reflectors.T, factors, vectors)
    return values, vectors


def _apply_reflectors(reflectors: Floats, factors: Floats, vectors: Floats) -> None:
    """Multiply each row by H₀H₁⋯, where Hᵢ = I − factors[i]·vᵢvᵢᵀ and vᵢ is in row i."""
    for first in reversed(range(0, len(factors), _REFLECTOR_BLOCK)):
        tau = factors[first : first + _REFLECTOR_BLOCK]
        block = np.triu(reflectors[first : first + len(tau), first + 1 :], 1)
        np.fill_diagonal(block, 1)
        # The block's product is I − VᵀTV, where T = (I + diag(τ)·triu(VVᵀ, 1))⁻¹·diag(τ).
        overlaps = np.triu(weighted_outer(block.T), 1) * tau[:, None]
        with _threads.limit(0):
            inverse, _ = _scipy_lapack().dtrtri(overlaps, unitdiag=1)
        np.fill_diagonal(inverse, 1)
        part = vectors[:, first + 1 :]
        product(product(product(part, block.T), (inverse * -tau).T), block, onto=part)


def svd(matrix: Floats, column_scales: Floats | None = None) -> tuple[Floats, Floats, Floats]:
    """The thin SVD (Q, Σ, U), with matrix = Q·diag(Σ)·U.

    Given the scales of a wide matrix's columns, small singular values keep their relative
    accuracy however much those differ.
    """
    flops = 4 * matrix.size * min(matrix.shape)
    if column_scales is None or column_scales.max() <= _GRADED * column_scales.min():
        with _threads.limit(flops):
            right, values, left = np.linalg.svd(matrix.T, full_matrices=False)
        return left.T, values, np.ascontiguousarray(right.T)
    lapack = _scipy_lapack()
    with _threads.limit(flops):
        # Job "F" allows for scaled rows and columns; "N" keeps every singular value unperturbed.
        values, right, left, work, _, info = lapack.dgejsv(matrix.T, joba=2, jobr=0, jobp=0)
    _require_success(info)
    return left, values * (work[0] / work[1]), np.ascontiguousarray(right.T)


def triangular_factor(matrix: Floats) -> Floats:
    """R in matrix = QR."""
    with _threads.limit(matrix.size * min(matrix.shape)):
        return np.asarray(np.linalg.qr(matrix, mode="r"))


def orthonormal_rows(rows: Floats) -> Floats:
    """An orthonormal basis of the rows' span, each vector built from the rows up to its own."""
    with _threads.limit(rows.size * len(rows)):
        return np.ascontiguousarray(np.linalg.qr(rows.T)[0].T)


def invert_lower(triangle: Floats) -> Floats:
    lapack = _scipy_lapack()
    with _threads.limit(len(triangle) ** 3 / 4):
        inverse, info = lapack.dtrtri(triangle.T)
    _require_success(info)
    return np.asarray(inverse.T)
