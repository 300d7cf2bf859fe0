import numpy as np
import pytest
from eigenwhite import _native
from eigenwhite._engine.operand import Operand
from support import LAYOUTS


def bit_counts(X):
    """From each value's fraction: the first four rows of a survey."""
    columns = []
    for column in np.abs(X.astype("f8")).T:
        values = column[column > 0]
        ratios = [value.as_integer_ratio() for value in values.tolist()]
        odd = [top // (top & -top) for top, _ in ratios]
        steps = [(top & -top) / bottom for top, bottom in ratios]
        columns.append([max(odd).bit_length(), values.max(), -values.min(), -min(steps)])
    return np.array(columns).T


@pytest.mark.parametrize("shape", [(2, 1), (15, 3), (130, 65), (4000, 9)], ids=str)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("layout", ["C", "Fortran", "strided", "unaligned"])
def test_counts_bits(rng, threads, shape, dtype, layout):
    X = rng.standard_normal(shape) * 8
    X[:, ::2] = np.ceil(np.abs(X[:, ::2]) * 4) / 4
    X[2::7] = 0
    X = LAYOUTS[layout](X.astype(dtype))
    survey, settled = _native.survey(Operand(X), None)
    assert settled == (len(X) < 16)
    if not settled:
        _native.count_bits(Operand(X), None, survey)
    assert (survey[:4] == bit_counts(X)).all()


def test_samples_without_weight_are_passed_over(rng):
    X, weights = rng.integers(1, 9, (1000, 3)) / 2, 1.0 * (rng.random(1000) < 0.5)
    X[weights == 0] = np.pi * 1e30
    survey, _ = _native.survey(Operand(X), weights)
    assert survey[1].max() <= 4
    _native.count_bits(Operand(X), weights, survey)
    assert (survey[:4] == bit_counts(X[weights > 0])).all()


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
def test_the_usual_spread_ignores_wild_samples(rng, dtype):
    deviations = np.geomspace(10, 1e4, 11)
    X = rng.standard_normal((5000, 11)) * deviations
    X[rng.random(5000) < 0.4], X[0] = -1e9, 1e9
    logs, weight = _native.survey(Operand(X.astype(dtype)), None)[0][4:]
    assert np.abs(logs / weight - np.log2(deviations * 2.5)).max() < 1.5


def test_minute_columns_keep_float32_products(rng, threads):
    scales = np.array([1, 1e-20, 1e-33, 1e3, 1e-37])
    X = ((rng.standard_normal((3000, 5)) @ rng.standard_normal((5, 5)) + 2) * scales).astype("f4")
    mean, _, matrix, spread, finite, *_ = _native.moments(Operand(X), None, 3000, "float32", False)
    alike = X / scales
    assert finite
    np.testing.assert_allclose(mean / scales, alike.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(matrix / np.outer(scales, scales) / 2999, np.cov(alike.T), atol=2e-5)
    assert (spread < matrix.diagonal()).all()
