"""SciPy's sparse matrices, as rows that can be sliced."""

from typing import Any

import numpy as np

from .._types import Array, Data
from .values import readable_dtype


def is_sparse(data: Data) -> bool:
    return hasattr(data, "tocsr") and hasattr(data, "nnz")


class SparseRows:
    """A slice is dense, so only the steps with no sparse form take slices, a few MB at a time."""

    def __init__(self, matrix: Any, name: str) -> None:
        self.dtype = (
            matrix.dtype if matrix.dtype.kind == "c" else readable_dtype(matrix.dtype, name)
        )
        self.matrix = (
            matrix.tocsr() if matrix.dtype == self.dtype else matrix.tocsr().astype(self.dtype)
        )
        if not self.matrix.has_canonical_format:
            self.matrix = self.matrix.copy()
            self.matrix.sum_duplicates()
        self.shape = matrix.shape

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        return np.asarray(self.matrix[key[0] if len(key) == 1 else key].toarray())

    def rows(self, rows: slice) -> Any:
        """These rows, still sparse."""
        return self.matrix if rows.stop - rows.start == self.shape[0] else self.matrix[rows]

    def first_bad_row(self) -> int | None:
        """The first that holds a NaN or an infinity."""
        finite = np.isfinite(self.matrix.data)
        if finite.all():
            return None
        return int(np.searchsorted(self.matrix.indptr, np.argmin(finite), "right")) - 1
