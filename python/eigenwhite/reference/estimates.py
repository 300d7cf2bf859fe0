"""Means and covariances of tables with gaps, outliers or classes."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .tables import Array, covariance, eigh, whitening_matrix


def mahalanobis(X: ArrayLike, mean: ArrayLike, C: ArrayLike) -> Array:
    """Each row's squared distance."""
    centred = np.asarray(X) - np.asarray(mean)
    return np.asarray(
        (centred.conj() * np.linalg.solve(np.asarray(C), centred.T).T).sum(axis=1).real
    )


def ledoit_wolf(X: ArrayLike) -> float:
    """The shrinkage."""
    centred = np.asarray(X, float) - np.asarray(X, float).mean(axis=0)
    count, features = centred.shape
    C = centred.T @ centred / count
    distance = np.square(C - np.eye(features) * C.trace() / features).sum()
    noise = (np.square(np.square(centred).sum(axis=1)).mean() - np.square(C).sum()) / count
    return float(min(1, noise / distance))


def _conditioned(X: Array, mean: Array, C: Array) -> tuple[Array, Array]:
    """The filled rows, and the sum of the gaps' conditional covariances."""
    filled, unsure = X.copy(), np.zeros_like(C)
    for row in filled:
        gaps = np.isnan(row)
        if gaps.any():
            slopes = np.linalg.solve(C[~gaps][:, ~gaps], C[~gaps][:, gaps]).T
            row[gaps] = mean[gaps] + slopes @ (row - mean)[~gaps]
            unsure[np.ix_(gaps, gaps)] += C[gaps][:, gaps] - slopes @ C[~gaps][:, gaps]
    return filled, unsure


def impute(X: ArrayLike, mean: ArrayLike, C: ArrayLike) -> Array:
    """Each NaN replaced by its Gaussian mean, given the rest of its row."""
    return _conditioned(np.asarray(X, float), np.asarray(mean), np.asarray(C))[0]


def expectation_maximisation(
    X: ArrayLike, n_components: int | None = None, steps: int = 200
) -> tuple[Array, Array]:
    """The mean, and the covariance with divisor N − 1. With a count, those of probabilistic PCA."""
    rows = np.asarray(X, float)
    mean, C = np.nanmean(rows, axis=0), np.diag(np.nanvar(rows, axis=0))
    for _ in range(steps):
        filled, unsure = _conditioned(rows, mean, C)
        mean = filled.mean(axis=0)
        C = ((filled - mean).T @ (filled - mean) + unsure) / len(rows)
        if n_components:
            values, vectors = eigh(C)
            values[n_components:] = values[n_components:].mean()
            C = vectors * values @ vectors.T
    return mean, C * len(rows) / (len(rows) - 1)


def _chi_squared(x: float, freedom: int) -> float:
    """The distribution function, by the series of the incomplete gamma function."""
    orders = freedom / 2 + np.arange(int(x) + 200)
    logs = orders * math.log(x / 2) - x / 2 - np.array([math.lgamma(a + 1) for a in orders])
    return float(np.exp(logs).sum())


def _chi_squared_point(share: float, freedom: int) -> float:
    low, high = 0.0, 3.0 * freedom + 20
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if _chi_squared(middle, freedom) < share else (low, middle)
    return high


def robust_covariance(X: ArrayLike, steps: int = 30) -> tuple[Array, Array, Array]:
    """The reweighted minimum covariance determinant's mean, covariance and outliers.

    Its one start is the half of the rows that is nearest the medians.
    """
    rows = np.asarray(X, float)
    count, features = rows.shape
    centred = rows - np.median(rows, axis=0)
    distances = np.square(centred / np.median(np.abs(centred), axis=0)).sum(axis=1)
    for _ in range(steps):
        half = rows[np.argsort(distances)[: (count + features + 1) // 2]]
        distances = mahalanobis(rows, half.mean(axis=0), covariance(half))
    distances *= _chi_squared_point(0.5, features) / np.median(distances)
    limit = _chi_squared_point(0.975, features)
    for _ in range(3):
        kept = rows[distances <= limit]
        mean, C = kept.mean(axis=0), covariance(kept) * 0.975 / _chi_squared(limit, features + 2)
        distances = mahalanobis(rows, mean, C)
    return mean, C, distances > limit


def class_covariances(X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    """Within the classes, with divisor N − classes, and between them, weighted by their sizes."""
    rows, (classes, codes) = np.asarray(X, float), np.unique(y, return_inverse=True)
    means = np.array([rows[codes == code].mean(axis=0) for code in range(len(classes))])[codes]
    within, between = rows - means, means - rows.mean(axis=0)
    return within.T @ within / (len(rows) - len(classes)), between.T @ between / len(rows)


def discriminants(X: ArrayLike, y: ArrayLike, n_components: int, **options: Any) -> Array:
    """Linear discriminant analysis's weights, as rows. The options are `whitening_matrix`'s."""
    within, between = class_covariances(X, y)
    whitening = whitening_matrix(within, **options)
    return np.asarray(eigh(whitening @ between @ whitening.T)[1][:, :n_components].T @ whitening)
