"""2D PCA and nearest neighbours, for stacks of shape (N, H, W)."""

import numpy as np
from numpy.typing import ArrayLike

from .tables import Array, as_floats, eigh


def _centred(images: ArrayLike, center: bool = True) -> Array:
    stack = as_floats(images)
    return stack - stack.mean(axis=0) if center else stack


def _row_scatter(stack: Array) -> Array:
    rows = stack.reshape(-1, stack.shape[-1])
    return rows.T @ rows


def _times(stack: Array, matrix: Array) -> Array:
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:-1], -1)


def g_matrix(images: ArrayLike) -> Array:
    """Σ(A − Ā)ᵀ(A − Ā)/(N − 1). Colour channels, which come last, are summed over."""
    stack = _centred(images)
    return _row_scatter(np.moveaxis(stack, 3, 1) if stack.ndim == 4 else stack) / (len(stack) - 1)


def twod_pca(
    images: ArrayLike, left: int | None, right: int | None, rounds: int = 0, center: bool = True
) -> tuple[Array, Array | None, Array | None]:
    """Lᵀ(A − Ā)R, then L and R as columns. A count of None leaves that side alone."""
    stack = _centred(images, center)

    def basis(lines: Array, count: int | None) -> Array | None:
        return None if count is None else eigh(_row_scatter(lines))[1][:, :count]

    before, after = basis(stack.swapaxes(1, 2), left), basis(stack, right)
    for _ in range(rounds):
        assert after is not None
        before = basis(_times(stack, after).swapaxes(1, 2), left)
        assert before is not None
        after = basis(before.T @ stack, right)
    result = stack if after is None else _times(stack, after)
    return result if before is None else before.T @ result, before, after


def kernel_twod_pca(images: ArrayLike, count: int, kernel: str = "rbf") -> Array:
    """Exact kernel PCA of the centred rows, with the default gamma, degree and coef0."""
    stack = _centred(images)
    rows = stack.reshape(-1, stack.shape[-1])
    inner = rows @ rows.T / rows.var(axis=0).sum()
    lengths = inner.diagonal()
    matrix = np.exp(2 * inner - lengths - lengths[:, None]) if kernel == "rbf" else (inner + 1) ** 3
    matrix = matrix - matrix.mean(axis=0)
    values, vectors = eigh(matrix - matrix.mean(axis=1, keepdims=True))
    return (vectors[:, :count] * np.sqrt(values[:count])).reshape(*stack.shape[:2], count)


def distances(queries: Array, gallery: Array, metric: str) -> Array:
    """(queries, gallery), for features that are vectors or matrices."""
    if metric == "cosine":
        near, far = (part.reshape(len(part), -1) for part in (queries, gallery))
        return 1 - near @ far.T / np.outer(*(np.linalg.norm(x, axis=1) for x in (near, far)))
    lengths = np.linalg.norm(queries[:, None] - gallery, axis=2).reshape(
        len(queries), len(gallery), -1
    )
    return lengths.sum(axis=2) if metric == "columns" else np.linalg.norm(lengths, axis=2)
