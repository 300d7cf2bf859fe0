"""Data that is wide, sparse, streamed, on disk or on a cluster."""

import functools
import subprocess
import sys
import time

import eigenwhite as ew
import numpy as np
import pytest
import scipy.sparse
from eigenwhite import reference

from . import inputs
from .errors import variance_error, whiteness
from .race import OURS, REST_SECONDS, first_call


@functools.cache
def documents():
    """Unit rows of tf-idf, from 200 topics that each have their own Zipf law."""
    rng, rows, words = np.random.default_rng(0), np.repeat(np.arange(100_000), 80), 50_000
    ranks = (words ** rng.random(len(rows))).astype(int)
    topics = rng.zipf(1.3, 100_000)[rows] % 200 * (rng.random(len(rows)) < 0.4)
    X = scipy.sparse.csr_array((np.ones(len(rows)), (rows, (ranks + 241 * topics) % words)))
    X.data = np.log1p(X.data) * np.log(1e5 / np.bincount(X.indices)[X.indices])
    X.data /= np.repeat(np.sqrt((X * X).sum(axis=1)), np.diff(X.indptr))
    return scipy.sparse.csr_array((X.data, X.indices.astype("i4"), X.indptr.astype("i4")))


@pytest.mark.parametrize("contender", [OURS, "scikit-learn ARPACK"])
def test_sparse(race, contender):
    X, decomposition = documents(), pytest.importorskip("sklearn.decomposition")
    model = ew.PCA(100) if contender == OURS else decomposition.PCA(100, svd_solver="arpack")
    model.set_params(whiten=True)
    race("sparse 100k×50k to 100", lambda: model.fit_transform(X), whiteness, 1)


@pytest.mark.parametrize("contender", [OURS, "IncrementalPCA"])
def test_stream(race, contender):
    X, decomposition = (
        inputs.table(200_000, 256, "f4"),
        pytest.importorskip("sklearn.decomposition"),
    )
    exact = reference.eigh(reference.covariance(X.astype("f8")))[0][:32]

    def run():
        model = ew.PCA(32) if contender == OURS else decomposition.IncrementalPCA(32)
        for batch in np.split(X, 200):
            model.partial_fit(batch)
        return model.explained_variance_

    race("200 batches of 1000×256 to 32", run, lambda values: np.abs(values / exact - 1).max(), 5)


@pytest.mark.parametrize("contender", [OURS, "dask-ml"])
def test_cluster(race, contender):
    distributed = pytest.importorskip("dask.distributed")
    import dask.array

    X = inputs.table(1_000_000, 128, "f4")
    exact = reference.eigh(reference.covariance(X.astype("f8")))[0][:32]
    kind = ew.PCA if contender == OURS else pytest.importorskip("dask_ml.decomposition").PCA
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=ew.get_num_threads(), **options) as client:
        chunks = client.scatter(np.split(X, 16))
        parts = [dask.array.from_delayed(chunk, (62_500, 128), X.dtype) for chunk in chunks]
        rows = dask.array.concatenate(parts)
        race(
            "fit on a Dask cluster, 1M×128 to 32",
            lambda: kind(32).fit(rows).explained_variance_,
            lambda values: np.abs(values / exact - 1).max(),
            3,
        )


def cost(run):
    time.sleep(REST_SECONDS)

    def timed():
        start = time.perf_counter()
        return run(), f"{time.perf_counter() - start:.2f} s"

    (result, seconds), peak = first_call(timed)
    return result, seconds, peak


def test_factored_zca(remark, tmp_path):
    images = inputs.cifar(1000).repeat(7, axis=1).repeat(7, axis=2)
    images ^= np.random.default_rng(0).integers(0, 8, images.shape, np.uint8)
    model = ew.Whitener(shrinkage=0.01)

    def run():
        whitened = model.fit_transform(images)
        model.save(tmp_path / "model")
        return whitened, model.inverse_transform(whitened)

    (whitened, restored), seconds, peak = cost(run)
    remark(
        f"ZCA of 1000 224×224×3 images, fitted, applied, saved and inverted: {seconds}, "
        f"{(peak - 2 * whitened.nbytes) / 1e9:.2f} GB beyond the input and outputs, round trip "
        f"within {np.abs(restored[::10] - images[::10]).max():.0e} of 255"
    )


@pytest.mark.parametrize("shape", [(10**6, 64), (10**7, 64), (10**5, 128), (10**5, 1280)], ids=str)
def test_growth(remark, shape):
    X = inputs.table(*shape, "f4")
    ew.Whitener().fit(X[:5000])
    _, seconds, peak = cost(lambda: ew.Whitener().fit(X))
    remark(f"fit on {shape} float32: {seconds}, {peak / 1e6:.0f} MB")


@pytest.mark.parametrize("kind", ["images", "flat spectrum"])
def test_approximate_solvers(remark, kind):
    X = inputs.cifar(10_000).reshape(10_000, -1)
    X = X if kind == "images" else np.random.default_rng(0).standard_normal(X.shape, "f4")
    exact = ew.PCA(64).fit(X).explained_variance_
    error = variance_error(ew.PCA(64, solver="randomized").fit_transform(X), exact)
    kept = ew.Whitener("pca", 64, random_projection=512).fit(X)
    share = np.square(kept.inverse_transform(kept.transform(X)) - X).mean() / X.var(axis=0).mean()
    remark(
        f"64 of 10k×3072, {kind}: randomized eigenvalues within {error:.0e}; reconstruction after "
        f"random_projection=512 keeps {1 - share:.0%} of the variance, against "
        f"{exact.sum() / X.var(axis=0, ddof=1).sum():.0%}"
    )


UNDER_A_CAP = """
import resource, sys, time, h5py, numpy as np, eigenwhite as ew
resource.setrlimit(resource.RLIMIT_DATA, (400_000_000,) * 2)
with h5py.File(sys.argv[1], "w") as file:
    X, Z = (file.create_dataset(name, (4_000_000, 128), "f4") for name in "XZ")
    for start in range(0, len(X), 50_000):
        steps = np.random.default_rng(start).random((50_000, 128), "f4")
        X[start : start + 50_000] = steps.cumsum(axis=1)
    start = time.perf_counter()
    ew.Whitener().fit_transform(X, out=Z)
    print(f"{time.perf_counter() - start:.1f} s", end=", ")
    print(f"whiteness {np.abs(ew.kernels.covariance(Z) - np.eye(128)).max():.0e}")
"""


def test_a_file_larger_than_memory(remark, tmp_path):
    pytest.importorskip("h5py")
    command = [sys.executable, "-c", UNDER_A_CAP, tmp_path / "data.h5"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    (tmp_path / "data.h5").unlink()
    remark(f"whiten a 2 GB HDF5 data set into another, under a 0.4 GB memory cap: {output}")
