"""Float32 samples that are rounded to 16 bits, and the bound that the error check relies on."""

import numpy as np
import pytest
from eigenwhite import _native
from eigenwhite._engine.operand import Operand
from eigenwhite._engine.precision import INT16_PRODUCT_ERROR
from support import LAYOUTS, assert_close, correlated


def errors_and_bounds(X, weights=None):
    """For each direction of the exact whitening."""
    total = len(X) if weights is None else weights.sum()
    mean, _, matrix, spread, finite, *_ = _native.moments(
        Operand(X), weights, total, "int16", False
    )
    assert finite
    assert (matrix == matrix.T).all()
    wide = X.astype("f8")
    centred = wide - np.average(wide, 0, weights)
    assert_close((mean - np.average(wide, 0, weights)) / wide.std(0) + 1, np.ones_like(mean), 1e-6)
    exact = centred.T * (1 if weights is None else weights) @ centred
    units = exact.diagonal() ** -0.5
    values, vectors = np.linalg.eigh(exact * np.outer(units, units))
    rows = (vectors / np.sqrt(values)).T * units
    errors = np.abs(rows @ matrix @ rows.T - np.eye(len(rows)))
    bounds = np.sqrt(1e-4 * rows**2 @ (spread * INT16_PRODUCT_ERROR))
    return errors, np.maximum.outer(bounds, bounds)


def with_a_spike(rng, X):
    X[700] += 300 * rng.standard_normal(X.shape[1])
    return X


DATA = {
    "plain": lambda rng, X: X,
    "binary": lambda rng, X: X > 1,
    "rare": lambda rng, X: X > 2,
    "few levels": lambda rng, X: (X * 2).round(),
    "repeated rows": lambda rng, X: X[np.arange(len(X)) // 50],
    "periodic": lambda rng, X: X[np.arange(len(X)) % 64],
    "near copies": lambda rng, X: X[:, :1] + 3e-3 * X,
    "heavy tails": lambda rng, X: X * rng.standard_cauchy((len(X), 1)),
    "spike": with_a_spike,
    "units": lambda rng, X: X * np.geomspace(1e-25, 1e12, X.shape[1]),
    "offset": lambda rng, X: X + 1e3,
}


@pytest.mark.parametrize("kind", DATA)
def test_the_bound_holds_whatever_the_values(rng, kind):
    errors, bounds = errors_and_bounds(DATA[kind](rng, correlated(rng, 6001, 27)).astype("f4"))
    assert (errors < bounds).all()


def test_the_bound_is_not_far_above_the_error(rng):
    errors, bounds = errors_and_bounds(correlated(rng, 6000, 27, "f4"))
    assert bounds.max() < 1e-4
    assert (errors / bounds).max() > 0.2


@pytest.mark.parametrize("layout", ["C", "Fortran", "strided", "unaligned"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(3, 1), (259, 17), (2301, 50), (700, 203)])
def test_shapes_and_weights(rng, threads, shape, weighted, layout):
    X = LAYOUTS[layout](correlated(rng, *shape, "f4"))
    errors, bounds = errors_and_bounds(X, rng.uniform(0, 3, len(X)) if weighted else None)
    assert (errors < bounds).all()


def test_no_sum_overflows():
    X = np.tile(np.float32([[1, -1, 0], [-1, 1, 0]]), (512, 1))
    X[[5, 6], 2] = 1, -1
    matrix = _native.moments(Operand(X), None, len(X), "int16", False)[2]
    assert_close(matrix, X.T @ X, 1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_what_float32_cannot_square_is_reported(rng, value):
    X = correlated(rng, 900, 20, "f4")
    X[517, 3] = value
    assert not _native.moments(Operand(X), None, len(X), "int16", False)[4]
