"""Karhunen-Loève expansions, and recolouring."""

import time

import eigenwhite as ew
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.linalg
from eigenwhite import reference

from . import inputs
from .errors import relative_error
from .race import OURS


@pytest.mark.parametrize("contender", [OURS, "NumPy", "SciPy eigsh"])
def test_modes(race, contender):
    points, kernel = np.linspace(0, 1, 4000), ew.covariances.Exponential(0.2)

    def eigsh():
        roots = np.sqrt(np.r_[0.5, np.ones(3998), 0.5] / 3999)
        matrix = scipy.linalg.toeplitz(kernel(0, points))
        matrix *= roots
        matrix *= roots[:, None]
        return scipy.sparse.linalg.eigsh(matrix, 50)[0][::-1]

    runs = {
        OURS: lambda: ew.KLExpansion.from_kernel(kernel, points, 50).eigenvalues_,
        "NumPy": lambda: reference.kl_expansion(kernel, points)[0][:50],
        "SciPy eigsh": eigsh,
    }
    exact = eigsh()
    name = "50 KL modes of a stationary kernel, 4000 even points"
    race(name, runs[contender], lambda values: np.abs(values / exact - 1).max(), 10)


@pytest.mark.parametrize("contender", [OURS, "multivariate_normal", "Cholesky"])
def test_paths(race, contender):
    points, kernel = np.linspace(0, 1, 2000), ew.covariances.Gaussian(0.1)
    rng = np.random.default_rng(0)

    def matrix():
        return scipy.linalg.toeplitz(kernel(0, points))

    def cholesky():
        factor = scipy.linalg.cholesky(matrix() + 1e-9 * np.eye(2000), lower=True)
        noise = rng.standard_normal((10_000, 2000)).T
        return scipy.linalg.blas.dtrmm(1.0, factor, noise, lower=True, overwrite_b=True).T

    runs = {
        OURS: lambda: ew.KLExpansion.from_kernel(kernel, points).sample(10_000, rng),
        "multivariate_normal": lambda: rng.multivariate_normal(
            np.zeros(2000), matrix(), 10_000, check_valid="ignore", method="eigh"
        ),
        "Cholesky": cholesky,
    }
    # The error is that of a sample of 10k.
    exact, name = matrix()[::40, ::40], "10k paths of 2000 points, with the set-up"
    race(name, runs[contender], lambda paths: relative_error(np.cov(paths[:, ::40].T), exact), 3)


@pytest.mark.parametrize("shape", [(100_000,), (256, 256)], ids=str)
def test_large_grids(remark, shape):
    axes, start = tuple(np.linspace(0, 1, n) for n in shape), time.perf_counter()
    ew.KLExpansion.from_kernel(ew.covariances.Exponential(0.2), axes, 100)
    remark(f"100 KL modes on a grid of {shape}: {time.perf_counter() - start:.1f} s")


@pytest.mark.parametrize("contender", [OURS, "NumPy"])
def test_recolor(race, contender):
    X, like = inputs.photo().reshape(-1, 3), inputs.cifar(1000).reshape(-1, 3)
    exact, run = reference.recolor(X.astype("f8"), like.astype("f8")), ew.recolor
    run = run if contender == OURS else reference.recolor
    race(
        "recolour a photo like 1M pixels", lambda: run(X, like), lambda Z: relative_error(Z, exact)
    )
