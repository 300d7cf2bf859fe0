"""Whitening and PCA of tables as a good user of each other library would write them.

They have no checks, fix no signs, and work in float32 where the input allows.
"""

import functools

import numpy as np
import pytest


@functools.cache
def _torch():
    return pytest.importorskip("torch")


def tensor(array):
    """Of the same memory, unless that runs backwards."""
    return _torch().from_numpy(array if min(array.strides) >= 0 else array.copy())


def floats(X):
    X = np.asarray(X)
    return X.astype(np.result_type(X, np.float32), copy=False).reshape(len(X), -1)


def _whitened(library, rows, count, shrinkage, zca):
    """In NumPy or PyTorch, for one table or a stack of them."""
    centred = rows - rows.mean(-2)[..., None, :]
    values, vectors = library.linalg.eigh(centred.mT @ centred / (rows.shape[-2] - 1))
    if shrinkage:
        values = (1 - shrinkage) * values + shrinkage * values.mean(-1)[..., None]
    if count:
        values, vectors = values[..., -count:], vectors[..., -count:]
    scaled = vectors / library.sqrt(values)[..., None, :]
    return centred @ (scaled @ vectors.mT if zca else scaled)


def _principal(library, rows, count, project):
    """The axes, and the samples' coordinates on them if asked. N < D goes by the Gram matrix."""
    centred = rows - rows.mean(0)
    if len(rows) >= rows.shape[1]:
        axes = library.linalg.eigh(centred.T @ centred)[1][:, -count:].T
        return axes, centred @ axes.T if project else None
    values, mixtures = library.linalg.eigh(centred @ centred.T)
    roots, mixtures = library.sqrt(values[-count:]), mixtures[:, -count:]
    return (mixtures / roots).T @ centred, mixtures * roots if project else None


def numpy_whiten(rows, count=None, shrinkage=0.0, zca=False):
    return _whitened(np, rows, count, shrinkage, zca)


def torch_whiten(rows, count=None, shrinkage=0.0, zca=False):
    return _whitened(_torch(), tensor(rows), count, shrinkage, zca).numpy()


def torch_eigh(C):
    return _torch().linalg.eigh(tensor(C))


def numpy_axes(X, count):
    return _principal(np, floats(X), count, False)[0]


def torch_axes(X, count):
    return _principal(_torch(), tensor(floats(X)), count, False)[0]


def numpy_pca(X, count):
    return _principal(np, floats(X), count, True)[1][:, ::-1]


def torch_pca(X, count):
    return _principal(_torch(), tensor(floats(X)), count, True)[1].numpy()[:, ::-1]


def torch_randomized_pca(X, count):
    """With the settings of scikit-learn's randomized solver."""
    left, values, _ = _torch().pca_lowrank(tensor(X), count + 10, niter=7)
    return (left * values)[:, :count].numpy()


def faiss_model(X, count, power):
    faiss = pytest.importorskip("faiss")
    model = faiss.PCAMatrix(X.shape[1], count or X.shape[1], power)
    model.max_points_per_d = len(X)  # or it would subsample
    model.train(X)
    return model


def faiss_pca(X, count):
    rows = floats(X)
    return faiss_model(rows, count, 0).apply(rows)


def sklearn_pca(count, **options):
    return pytest.importorskip("sklearn.decomposition").PCA(count, **options)


def kornia_whiten(X):
    return pytest.importorskip("kornia").enhance.zca_whiten(tensor(X), eps=0.0).numpy()


def opencv_pca(X, count):
    cv2, rows = pytest.importorskip("cv2"), floats(X)
    return cv2.PCAProject(rows, *cv2.PCACompute(rows, None, maxComponents=count))


def inverse_root(C):
    values, vectors = np.linalg.eigh(C)
    return vectors / np.sqrt(values) @ vectors.T


def sklearn_robust(X):
    """The whitening matrix."""
    estimate = pytest.importorskip("sklearn.covariance").MinCovDet(random_state=0).fit(X)
    return inverse_root(estimate.covariance_)


def sklearn_impute(X):
    """The whitened samples and their matrix, after three rounds of `IterativeImputer`."""
    pytest.importorskip("sklearn.experimental.enable_iterative_imputer")
    filled = pytest.importorskip("sklearn.impute").IterativeImputer(max_iter=3).fit_transform(X)
    filled -= filled.mean(axis=0)
    matrix = inverse_root(filled.T @ filled / (len(X) - 1))
    return filled @ matrix, matrix
