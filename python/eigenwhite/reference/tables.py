"""Covariance, PCA and whitening of tables."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def as_floats(values: ArrayLike) -> Array:
    array = np.asarray(values)
    return array.astype(np.result_type(array.dtype, np.float32), copy=False)


def _rows(X: ArrayLike) -> Array:
    array = as_floats(X)
    return array.reshape(len(array), -1)


def _oriented(columns: Array) -> Array:
    """Each column with the first of its largest entries positive."""
    size = np.abs(columns)
    first = np.argmax(size >= size.max(axis=0) - 1e-5, axis=0)
    return np.asarray(columns * np.sign(columns[first, np.arange(columns.shape[1])]).conj())


def covariance(X: ArrayLike) -> Array:
    """The covariance of the samples, with divisor N − 1."""
    rows = _rows(X)
    centred = rows - rows.mean(axis=0)
    return np.asarray(centred.T @ centred.conj() / (len(rows) - 1))


def eigh(C: ArrayLike, solver: str = "auto") -> tuple[Array, Array]:
    """Eigenvalues, descending, and eigenvectors as columns. Every `solver` is NumPy's."""
    values, vectors = np.linalg.eigh(as_floats(C))
    return values[::-1], _oriented(vectors[:, ::-1])


def _centred(rows: Array, weights: ArrayLike | None = None) -> tuple[Array, Array]:
    """The mean, and rows whose scatter is the covariance times (their number − 1)."""
    if weights is None:
        return (mean := rows.mean(axis=0)), rows - mean
    counts = np.asarray(weights, rows.dtype)
    mean = counts @ rows / counts.sum()
    return mean, (rows - mean) * np.sqrt(counts * (len(rows) - 1) / (counts.sum() - 1))[:, None]


def _axes(centred: Array, n_components: int | None) -> tuple[Array, Array]:
    """The eigenvalues and the components, by the Gram matrix if N < D."""
    count, features = centred.shape
    if count >= features:
        values, vectors = eigh(centred.T @ centred / (count - 1))
        vectors = vectors[:, :n_components]
    else:
        values, mixtures = eigh(centred @ centred.T / (count - 1))
        vectors = centred.T @ mixtures[:, : n_components or count - 1]
        vectors = _oriented(vectors / np.linalg.norm(vectors, axis=0))
    return values[: vectors.shape[1]], vectors.T


def fit_pca(
    X: ArrayLike, n_components: int | None = None, sample_weight: ArrayLike | None = None
) -> tuple[Array, Array, Array]:
    """The mean, the eigenvalues and the components."""
    mean, centred = _centred(_rows(X), sample_weight)
    return mean, *_axes(centred, n_components)


def pca(X: ArrayLike, n_components: int | None = None) -> tuple[Array, Array, Array]:
    """The projected samples, the eigenvalues and the components."""
    _, centred = _centred(_rows(X))
    values, components = _axes(centred, n_components)
    return centred @ components.T, values, components


def whitening_matrix(
    C: ArrayLike,
    method: str = "zca",
    n_components: int | None = None,
    *,
    eps: float = 0.0,
    eps_mode: str = "add",
    shrinkage: float = 0.0,
    power: float = 0.5,
    skip: int = 0,
) -> Array:
    """W for the covariance C, such that Z = (X − mean) @ W.T."""
    matrix = as_floats(C)
    variances = matrix.diagonal().real
    if method.endswith("-cor"):
        scale = 1 / np.sqrt(variances)
        options: dict[str, Any] = {"eps": eps, "eps_mode": eps_mode, "shrinkage": shrinkage}
        options |= {"power": power, "skip": skip}
        correlation = matrix * np.outer(scale, scale)
        return np.asarray(
            whitening_matrix(correlation, method[:3], n_components, **options) * scale
        )

    def regularised(values: Array) -> Array:
        values = (1 - shrinkage) * np.maximum(values, 0) + shrinkage * variances.mean()
        return values + eps if eps_mode == "add" else np.maximum(values, eps)

    if method == "standardize":
        return np.diag(regularised(variances) ** -power)
    values, vectors = eigh(matrix)
    kept = slice(skip, n_components and skip + n_components)
    values, vectors = regularised(values[kept]) ** (2 * power), vectors[:, kept]
    if method == "cholesky":
        return np.linalg.inv(np.linalg.cholesky(vectors * values @ vectors.conj().T))
    scaled = vectors / np.sqrt(values)
    return np.asarray(scaled.conj().T if method == "pca" else scaled @ vectors.conj().T)


def whiten(
    X: ArrayLike,
    method: str = "auto",
    n_components: int | None = None,
    *,
    batch_axes: int = 0,
    **options: Any,
) -> Array:
    """Fit and transform, for data of full rank. The options are `whitening_matrix`'s."""
    array = as_floats(X)
    if batch_axes:
        options["batch_axes"] = batch_axes - 1
        return np.stack([whiten(part, method, n_components, **options) for part in array])
    if method == "auto":
        method = "zca" if n_components is None else "pca"
    rows = _rows(array)
    matrix = whitening_matrix(covariance(rows), method, n_components, **options)
    whitened = (rows - rows.mean(axis=0)) @ matrix.T
    return np.asarray(whitened if method.startswith("pca") else whitened.reshape(array.shape))
