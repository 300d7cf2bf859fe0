"""The one-call whitening, on problems that it must solve itself."""

import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference
from support import DTYPES, LAYOUTS, assert_close, correlated, result_dtype, values, whiteness

METHODS = ["zca", "pca", "zca-cor", "pca-cor", "cholesky", "standardize"]


@pytest.fixture(autouse=True)
def _without_the_estimator(monkeypatch):
    monkeypatch.setattr(ew.Whitener, "fit_transform", None)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", [{}, {"shrinkage": 0.2, "eps": 0.03}])
@pytest.mark.parametrize("features", [1, 2, 3, 16, 25, 65])
@pytest.mark.parametrize("problems", [(), (1,), (11,)])
def test_matches_the_reference(rng, threads, problems, features, method, options):
    X = correlated(rng, 140 * int(np.prod(problems)), features).reshape(*problems, 140, features)
    options = {"batch_axes": len(problems), **options}
    assert_close(ew.whiten(X, method, **options), reference.whiten(X, method, **options), 1e-10)


@pytest.mark.parametrize("method", ["auto", "zca", "pca-cor"])
def test_components(rng, method):
    X = correlated(rng, 2 * 3 * 20, 12).reshape(2, 3, 20, 3, 4)
    expected = reference.whiten(X, method, 5, batch_axes=2)
    assert_close(ew.whiten(X, method, 5, batch_axes=2), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_dtype_and_layout(rng, dtype, layout):
    X = values(rng, (2, 3, 45, 5), dtype)
    Z = ew.whiten(LAYOUTS[layout](X), batch_axes=2)
    assert Z.dtype == result_dtype(dtype)
    assert_close(Z, reference.whiten(X.astype("f8"), batch_axes=2), dtype)


@pytest.mark.parametrize("offset", [0, 1e3, 1e9])
def test_covariances_that_trouble_an_eigensolver(rng, offset):
    noise = rng.standard_normal((64, 8))
    white = np.linalg.qr(noise - noise.mean(axis=0))[0]
    signs = np.eye(8).repeat(4, axis=0)
    blocks = np.kron(np.eye(2), rng.standard_normal((4, 4)))
    roots = [np.eye(8), np.diag(np.arange(1.0, 9)), blocks, np.eye(8) + 3, np.tri(8)]
    X = np.stack([white @ root + offset for root in roots] + [np.vstack([signs, -signs])])
    assert max(map(whiteness, ew.whiten(X, batch_axes=1))) < 1e-9


@pytest.mark.parametrize("rows", [6, 100])
def test_regularised_problems_of_low_rank(rng, rows):
    X = rng.standard_normal((5, rows, 8))
    X -= X.mean(axis=2, keepdims=True)
    options = {"shrinkage": 0.1, "batch_axes": 1}
    assert_close(ew.whiten(X, **options), reference.whiten(X, **options))
