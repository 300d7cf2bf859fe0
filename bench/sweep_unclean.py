"""The sweep's jobs for gaps, outliers, classes, complex values and the other options of a table."""

import eigenwhite as ew
import numpy as np
from eigenwhite import reference
from sklearn import covariance, decomposition, discriminant_analysis

from . import peers
from .race import OURS
from .sweep_cases import log_uniform, random_table


def unclean_tables(rng):
    features = log_uniform(rng, 4, 200)
    rows, dtype = log_uniform(rng, 10 * features, 4e6 / features), rng.choice(["f4", "f8"])
    X, count = random_table(rng, rows, features, dtype, False), log_uniform(rng, 1, features - 1)
    y, signals = rng.integers(0, count + 1, rows), X + 1j * X[::-1]
    holed = np.where(rng.random(X.shape) < 0.3 / features, np.nan, X)
    model, C, mean = ew.PCA().fit(X), np.cov(X.T), X.mean(axis=0)
    root = reference.whitening_matrix(C).astype(dtype)
    lda = discriminant_analysis.LinearDiscriminantAnalysis(
        "eigen", n_components=min(count, len(set(y)) - 1)
    )

    def distances():
        white = (X - mean) @ root
        return np.einsum("ij,ij->i", white, white)

    def dropping():
        whole, result = ~np.isnan(holed).any(axis=1), np.full_like(X, np.nan)
        result[whole] = peers.numpy_whiten(holed[whole], zca=True)
        return result

    def hermitian():
        centred = signals - signals.mean(axis=0)
        values, vectors = np.linalg.eigh(centred.T @ centred.conj() / (rows - 1))
        return centred @ (vectors.conj() / np.sqrt(values) @ vectors.T)

    jobs = {
        "mahalanobis": (lambda: model.mahalanobis(X), "NumPy", distances),
        'missing="drop"': (
            lambda: ew.Whitener(missing="drop").fit_transform(holed),
            "NumPy",
            dropping,
        ),
        "complex input": (lambda: ew.whiten(signals), "NumPy", hermitian),
        "power and skip": (
            lambda: ew.Whitener(power=0.25, skip=1).fit_transform(X),
            "NumPy",
            lambda: reference.whiten(X, power=0.25, skip=1),
        ),
        "Ledoit and Wolf's rule": (
            lambda: ew.Whitener(shrinkage="ledoit-wolf").fit(X),
            "scikit-learn",
            lambda: np.linalg.eigh(covariance.ledoit_wolf(X)[0]),
        ),
        "within_class": (
            lambda: ew.Whitener(n_components=count, within_class=True).fit_transform(X, y),
            "scikit-learn",
            lambda: lda.fit_transform(X, y),
        ),
        "from_covariance, and a fit": (
            lambda: ew.Whitener().fit(ew.Moments.from_covariance(C, rows)).whitening_,
            "NumPy",
            lambda: peers.inverse_root(C),
        ),
        "truncated": (
            lambda: model.truncated(count),
            "NumPy, refitting",
            lambda: peers.numpy_axes(X, count),
        ),
        "eigenwhite.sklearn.PCA": (
            lambda: ew.sklearn.PCA(count).fit_transform(X),
            "scikit-learn",
            lambda: decomposition.PCA(count).fit_transform(X),
        ),
        "eigenwhite.sklearn.IncrementalPCA": (
            lambda: ew.sklearn.IncrementalPCA(count).fit_transform(X),
            "scikit-learn",
            lambda: decomposition.IncrementalPCA(count).fit_transform(X),
        ),
        "impute": (
            lambda: model.impute(holed[:2000]),
            "NumPy",
            lambda: reference.impute(holed[:2000], mean, C),
        ),
    }
    if features <= 40 and rows <= 20_000:  # beyond which the peers take many seconds
        jobs['missing="impute"'] = (
            lambda: ew.Whitener(missing="impute").fit_transform(holed),
            "scikit-learn",
            lambda: peers.sklearn_impute(holed),
        )
        jobs["robust"] = (
            lambda: ew.Whitener(robust=True).fit(X),
            "scikit-learn",
            lambda: peers.sklearn_robust(X),
        )
    for operation, (ours, peer, theirs) in jobs.items():
        yield (
            operation,
            f"{rows}×{features} {X.dtype}, {count} components",
            {OURS: ours, peer: theirs},
        )
