"""Symmetric eigenproblems: Eigen's solver for small orders, and ours for the rest."""

from collections.abc import Callable

import numpy as np

from .. import _native
from .._types import Floats

Wanted = Callable[[Floats], int]


def eigh(matrix: Floats, wanted: int | Wanted = len, solver: str = "auto") -> tuple[Floats, Floats]:
    """All eigenvalues, descending, and the leading eigenvectors as rows.

    `wanted` is their number, or finds it from the eigenvalues.
    """
    count_of = wanted if callable(wanted) else lambda _: wanted
    if solver == "eigen" or len(matrix) <= _native.EIGEN_LIMIT:
        values, vectors = _native.eigh(matrix)
        return values, vectors[: count_of(values)]
    return _native.decompose(np.ascontiguousarray(matrix), count_of)


def eigenvalues_of(matrix: Floats) -> Floats:
    """Descending."""
    return eigh(matrix, 0)[0]
