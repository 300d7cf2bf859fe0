"""Whitening and PCA of tables. Each job is a fit and a transform, unless its name says not."""

import functools

import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference

from . import inputs, peers
from .errors import relative_error, variance_error, whiteness
from .peers import floats
from .race import OURS

# Each takes the table, the number of components, and whether the result must be ZCA's.
WHITENERS = {
    OURS: lambda X, k, zca: ew.Whitener("zca" if zca else "pca", k, eps=0).fit_transform(X),
    "NumPy": lambda X, k, zca: peers.numpy_whiten(X, k, zca=zca),
    "PyTorch": lambda X, k, zca: peers.torch_whiten(X, k, zca=zca),
    "scikit-learn": lambda X, k, zca: peers.sklearn_pca(k, whiten=True).fit_transform(X),
    "faiss": lambda X, k, zca: peers.faiss_model(X, k, -0.5).apply(X),
    "kornia": lambda X, k, zca: peers.kornia_whiten(X),
}


@pytest.mark.parametrize("contender", WHITENERS)
@pytest.mark.parametrize(
    ("name", "shape", "dtype", "count", "target"),
    [
        ("whiten 2M×16 float32", (2_000_000, 16), "f4", None, 2),
        ("whiten 1M×64 float32", (1_000_000, 64), "f4", None, 2),
        ("whiten 1M×64 float64", (1_000_000, 64), "f8", None, 2),
        ("embeddings, 100k×768 float32 to 256", (100_000, 768), "f4", 256, 1.5),
        ("ZCA of 200k×384 float32", (200_000, 384), "f4", None, 1.6),
        ("whiten 4000×2048 float32", (4000, 2048), "f4", None, 1.3),
        ("whiten 5000×768 float64", (5000, 768), "f8", None, 1.6),
        ("whiten 150×4, by the estimator", (150, 4), "f8", None, None),
    ],
    ids=["2Mx16", "1Mx64", "1Mx64-float64", "embeddings", "200kx384", "square", "5000x768", "tiny"],
)
def test_whiten(race, contender, name, shape, dtype, count, target):
    zca = name.startswith("ZCA")
    unable = {"faiss": dtype == "f8" or zca, "scikit-learn": zca, "kornia": count}
    if unable.get(contender):
        pytest.skip("the peer doesn't do this job")
    X = inputs.table(*shape, dtype)
    # faiss leaves a variance of 1/N, which isn't held against it.
    unit = np.sqrt(len(X) - 1) if contender == "faiss" else 1
    race(name, lambda: WHITENERS[contender](X, count, zca), lambda Z: whiteness(Z * unit), target)


@functools.cache
def exact_zca():
    return peers.numpy_whiten(floats(inputs.cifar(50_000)).astype(float), None, 0.01, True)[
        :2000
    ].copy()


ZCA = {
    OURS: lambda X: ew.Whitener(shrinkage=0.01).fit_transform(X),
    "NumPy": lambda X: peers.numpy_whiten(floats(X), None, 0.01, zca=True),
    "PyTorch": lambda X: peers.torch_whiten(floats(X), None, 0.01, zca=True),
}


@pytest.mark.parametrize("contender", ZCA)
def test_zca_of_images(race, contender):
    X, exact = inputs.cifar(50_000), exact_zca()
    name = "ZCA of 50k×3072 uint8 images" + inputs.label("CIFAR")
    race(name, lambda: ZCA[contender](X), lambda Z: relative_error(Z, exact), 1.5)


REDUCERS = {
    OURS: lambda X, k: ew.PCA(k).fit_transform(X),
    "NumPy": peers.numpy_pca,
    "PyTorch": peers.torch_pca,
    "scikit-learn": lambda X, k: peers.sklearn_pca(k).fit_transform(floats(X)),
    "faiss": peers.faiss_pca,
    "OpenCV": peers.opencv_pca,
}


@pytest.mark.parametrize("contender", REDUCERS)
def test_eigenfaces(race, contender):
    X = inputs.faces(400)
    exact = reference.pca(X.astype(np.float64), 100)[1]
    name = "eigenfaces, 400×10304 uint8 to 100" + inputs.label("ORL")
    race(name, lambda: REDUCERS[contender](X, 100), lambda Z: variance_error(Z, exact), 1.6)


@functools.cache
def wide_table(kind):
    rng = np.random.default_rng(0)
    X = (
        floats(inputs.cifar(20_000))
        if kind == "images"
        else rng.standard_normal((20_000, 3072), "f4")
    )
    return X, np.linalg.eigvalsh(reference.covariance(X.astype("f8")))[:-65:-1]


@pytest.mark.parametrize("contender", [OURS, "NumPy", "scikit-learn", "PyTorch"])
@pytest.mark.parametrize(("kind", "target"), [("images", 4), ("flat spectrum", 2)])
def test_leading(race, contender, kind, target):
    X, exact = wide_table(kind)
    run = {**REDUCERS, "PyTorch": peers.torch_randomized_pca}[contender]
    name = f"leading 64 of 20k×3072 float32, {kind}"
    race(name, lambda: run(X, 64), lambda Z: variance_error(Z, exact), target, "scikit-learn")


@pytest.mark.parametrize("contender", [OURS, "NumPy", "PyTorch"])
@pytest.mark.parametrize("order", [500, 1000, 2000, 3072])
def test_eigh(race, contender, order):
    C = reference.covariance(inputs.table(2 * order, order, "f8"))
    solve = {OURS: ew.kernels.eigh, "NumPy": np.linalg.eigh, "PyTorch": peers.torch_eigh}[contender]

    def residual(result):
        values, vectors = map(np.asarray, result)
        return relative_error(vectors * values, C @ vectors)

    race(f"kernels.eigh, order {order}", lambda: solve(C), residual, 1.6)


@pytest.mark.parametrize("contender", [OURS, "in one unit"])
def test_mixed_units(race, contender):
    X = inputs.table(4000, 600, "f8")
    if contender == OURS:
        X = X * np.random.default_rng(0).permutation(np.geomspace(1e-3, 1e3, 600))
    name = "whiten 4000×600 in units from 1e-3 to 1e3"
    race(name, lambda: ew.Whitener().fit_transform(X), whiteness, 0.4, "in one unit")
