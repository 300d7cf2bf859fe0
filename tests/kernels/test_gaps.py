import numpy as np
import pytest
from eigenwhite import _native, reference
from eigenwhite.reference.estimates import _conditioned
from support import assert_close, orthonormal


@pytest.mark.parametrize(("shape", "count"), [((1, 1), 0), ((9, 5), 2), ((900, 31), 7)])
@pytest.mark.parametrize("share", [0, 0.2, 1])
def test_both_forms_match_the_reference(rng, threads, shape, count, share):
    axes, excess = orthonormal(rng, shape[1], count).copy(), rng.uniform(1, 9, count)
    C = 0.3 * np.eye(shape[1]) + axes * excess @ axes.T
    X = np.where(rng.random(shape) < share, np.nan, rng.standard_normal(shape))
    weights, zero = rng.integers(0, 3, len(X)), np.zeros(shape[1])
    expected, total = reference.impute(X, zero, C), _conditioned(X.repeat(weights, 0), zero, C)[1]

    _native.fill_gaps(
        filled := X.copy(), weights * 1.0, np.linalg.inv(C), unsure := np.empty_like(C)
    )
    assert_close(filled, expected)
    assert_close(unsure, total)
    unsure = np.empty(axes.size + 1)
    _native.fill_gaps_low_rank(filled := X.copy(), weights * 1.0, axes, excess, 0.3, unsure)
    assert_close(filled, expected)
    assert_close(unsure, np.append(total @ axes, total.trace()))
