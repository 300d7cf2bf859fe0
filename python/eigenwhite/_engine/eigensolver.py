"""Symmetric eigenproblems. Our kernels reduce the matrix, and Eigen or LAPACK solves the rest."""

from collections.abc import Callable

import numpy as np

from .. import _native
from .._types import Floats
from . import lapack

Wanted = Callable[[Floats], int]

# Up to here Eigen's whole solver has the least overhead.
_ONE_CALL_LIMIT = 32
# Up to here its iteration is about as fast as LAPACK's, and spares the import of SciPy.
_EIGEN_LIMIT = 128
# Inverse iteration pays for up to this share of the vectors.
_FEW = 1 / 5
# It needs their eigenvalues this far apart, relative to the largest.
_DISTINCT = 1e-10


def eigh(matrix: Floats, wanted: int | Wanted = len, solver: str = "auto") -> tuple[Floats, Floats]:
    """All eigenvalues, descending, and the leading eigenvectors as rows.

    `wanted` is their number, or finds it from the eigenvalues, and may be asked about rough ones
    first. The matrix may be overwritten.
    """
    order, count_of = len(matrix), wanted if callable(wanted) else lambda _: wanted
    if order <= {"auto": _ONE_CALL_LIMIT, "eigen": order, "lapack": 1}[solver]:
        values, vectors = _native.eigh(matrix)
        return values, vectors[: count_of(values)]
    lapack.require_order(order)
    matrix = np.ascontiguousarray(matrix)
    diagonal, off_diagonal, unit, factors = _native.tridiagonalize(matrix)
    if solver == "auto" and order <= _EIGEN_LIMIT:
        values, vectors = _native.tridiagonal_eigh(diagonal, off_diagonal)
    else:
        values, vectors = _by_lapack(diagonal, off_diagonal, lambda values: count_of(values * unit))
    values *= unit
    count = count_of(values)
    vectors = vectors if count == len(vectors) else vectors[:count].copy()
    _native.apply_reflectors(matrix, factors, vectors)
    return values, vectors


def eigenvalues_of(matrix: Floats) -> Floats:
    """Descending. The matrix may be overwritten."""
    return eigh(matrix, 0)[0]


def _by_lapack(diagonal: Floats, off_diagonal: Floats, wanted: Wanted) -> tuple[Floats, Floats]:
    few = _FEW * len(diagonal)
    negated = -diagonal, -off_diagonal  # so that the eigenvalues descend
    if wanted(np.sort(diagonal)[::-1]) <= few:
        values = 0 - lapack.tridiagonal_eigenvalues(*negated)
        count = wanted(values)
        if count == 0:
            return values, np.empty((0, len(values)))
        if count <= few and -np.diff(values[: count + 1]).max() > _DISTINCT * np.abs(values).max():
            return values, lapack.tridiagonal_eigenvectors(*negated, -values[:count])
    values, vectors = lapack.tridiagonal_eigenpairs(*negated)
    return 0 - values, vectors
