"""Whitening and PCA of tables. Each job is a fit and a transform, unless its name says not."""

import functools

import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference

from . import inputs
from .errors import relative_error, variance_error, whiteness
from .race import OURS


def floats(X):
    return reference.tables.as_floats(X).reshape(len(X), -1)


def faiss_model(X, count, power):
    faiss = pytest.importorskip("faiss")
    model = faiss.PCAMatrix(X.shape[1], count or X.shape[1], power)
    model.max_points_per_d = len(X)  # or it would subsample
    model.train(X)
    return model


def sklearn_pca(count, **options):
    return pytest.importorskip("sklearn.decomposition").PCA(count, **options)


def torch_whiten(X, count, shrinkage=0.0, zca=False):
    torch = pytest.importorskip("torch")
    rows = torch.from_numpy(floats(X))
    centred = rows - rows.mean(0)
    values, vectors = torch.linalg.eigh(centred.T @ centred / (len(rows) - 1))
    scaled = vectors * ((1 - shrinkage) * values + shrinkage * values.mean()).rsqrt()
    return (centred @ (scaled @ vectors.T if zca else scaled[:, -(count or 0) :])).numpy()


def kornia_whiten(X):
    kornia, torch = pytest.importorskip("kornia"), pytest.importorskip("torch")
    return kornia.enhance.zca_whiten(torch.from_numpy(X), eps=0.0).numpy()


WHITENERS = {
    OURS: lambda X, k: ew.Whitener(n_components=k).fit_transform(X),
    "NumPy": lambda X, k: reference.whiten(X, "pca", k),
    "scikit-learn": lambda X, k: sklearn_pca(k, whiten=True).fit_transform(X),
    "faiss": lambda X, k: faiss_model(X, k, -0.5).apply(X),
    "PyTorch": torch_whiten,
    "kornia": lambda X, k: kornia_whiten(X),
}


@pytest.mark.parametrize("contender", WHITENERS)
@pytest.mark.parametrize(
    ("name", "shape", "dtype", "count", "target", "against"),
    [
        ("whiten 2M×16 float32", (2_000_000, 16), "f4", None, 2, None),
        ("whiten 1M×64 float32", (1_000_000, 64), "f4", None, 2, None),
        ("whiten 1M×64 float64", (1_000_000, 64), "f8", None, 2, None),
        ("embeddings, 100k×768 float32 to 256", (100_000, 768), "f4", 256, 1.25, None),
        ("whiten 150×4", (150, 4), "f8", None, 5, "scikit-learn"),
    ],
    ids=["2Mx16", "1Mx64", "1Mx64-float64", "embeddings", "150x4"],
)
def test_whiten(race, contender, name, shape, dtype, count, target, against):
    if (contender == "faiss" and dtype == "f8") or (contender == "kornia" and count):
        pytest.skip("the peer doesn't do this job")
    X = inputs.table(*shape, dtype)
    # faiss leaves a variance of 1/N, which isn't held against it.
    unit = np.sqrt(len(X) - 1) if contender == "faiss" else 1
    race(
        name, lambda: WHITENERS[contender](X, count), lambda Z: whiteness(Z * unit), target, against
    )


@functools.cache
def exact_zca():
    return reference.whiten(inputs.cifar(50_000).astype(np.float64), shrinkage=0.01)[:2000].copy()


ZCA = {
    OURS: lambda X: ew.Whitener(shrinkage=0.01).fit_transform(X),
    "NumPy": lambda X: reference.whiten(X, shrinkage=0.01),
    "NumPy float64": lambda X: reference.whiten(X.astype(np.float64), shrinkage=0.01),
    "PyTorch": lambda X: torch_whiten(X, None, 0.01, zca=True),
}


@pytest.mark.parametrize("contender", ZCA)
def test_zca_of_images(race, contender):
    X, exact = inputs.cifar(50_000), exact_zca()
    name = "ZCA of 50k×3072 uint8 images" + inputs.label("CIFAR")
    race(name, lambda: ZCA[contender](X), lambda Z: relative_error(Z, exact), 1.4)


def faiss_pca(X, count):
    rows = floats(X)
    return faiss_model(rows, count, 0).apply(rows)


def opencv_pca(X, count):
    cv2, rows = pytest.importorskip("cv2"), floats(X)
    return cv2.PCAProject(rows, *cv2.PCACompute(rows, None, maxComponents=count))


REDUCERS = {
    OURS: lambda X, k: ew.PCA(k).fit_transform(X),
    "NumPy": lambda X, k: reference.pca(X, k)[0],
    "scikit-learn": lambda X, k: sklearn_pca(k).fit_transform(floats(X)),
    "faiss": faiss_pca,
    "OpenCV": opencv_pca,
}


@pytest.mark.parametrize("contender", REDUCERS)
def test_eigenfaces(race, contender):
    X = inputs.faces(400)
    exact = reference.pca(X.astype(np.float64), 100)[1]
    name = "eigenfaces, 400×10304 uint8 to 100" + inputs.label("ORL")
    race(name, lambda: REDUCERS[contender](X, 100), lambda Z: variance_error(Z, exact), 3)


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

    def torch_pca(X, count):
        torch = pytest.importorskip("torch")
        # The settings of scikit-learn's randomized solver.
        left, values, _ = torch.pca_lowrank(torch.from_numpy(X), count + 10, niter=7)
        return (left * values)[:, :count].numpy()

    run = {**REDUCERS, "PyTorch": torch_pca}[contender]
    name = f"leading 64 of 20k×3072 float32, {kind}"
    race(name, lambda: run(X, 64), lambda Z: variance_error(Z, exact), target, "scikit-learn")


@pytest.mark.parametrize("contender", [OURS, "NumPy", "scikit-learn", "faiss"])
def test_one_row(race, contender):
    X = inputs.table(5000, 768, "f4")
    row = X[:1]
    if contender == "faiss":
        transform = faiss_model(X, 256, -0.5).apply
    elif contender == "scikit-learn":
        transform = sklearn_pca(256, whiten=True, svd_solver="covariance_eigh").fit(X).transform
    elif contender == "NumPy":
        mean = X.mean(axis=0)
        matrix = reference.whitening_matrix(reference.covariance(X), "pca", 256).T.copy()

        def transform(rows):
            return (rows - mean) @ matrix
    else:
        transform = ew.Whitener(n_components=256).fit(X).transform
    error = whiteness(transform(X) * (np.sqrt(len(X) - 1) if contender == "faiss" else 1))
    race("transform one row, 768 to 256", lambda: transform(row), lambda _: error, 1)
