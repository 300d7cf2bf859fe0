import mpmath
import numpy as np
import pytest
from eigenwhite._engine import graded
from support import assert_close, orthonormal


@pytest.mark.parametrize(
    "decades",
    [np.linspace(-3, 3, 14), np.linspace(-130, 130, 14), [0] * 7 + [-60] * 7, [5] + [0] * 13],
    ids=["mild", "extreme", "two units", "one large"],
)
@pytest.mark.parametrize("rows", [14, 9])
@pytest.mark.parametrize("mixed", [True, False])
def test_every_singular_value_keeps_its_digits(rng, decades, rows, mixed):
    scales = 10.0 ** rng.permutation(decades)
    matrix = (rng.standard_normal((rows, 14)) if mixed else orthonormal(rng, 14, rows).T) * scales
    left, values, right = graded.svd(matrix, scales)
    with mpmath.workdps(320):
        exact = np.array(mpmath.svd_r(mpmath.matrix(matrix.tolist()), compute_uv=False), float)
    assert_close(values / exact.ravel(), np.ones(rows), 1e-12)
    assert_close(right @ right.T, np.eye(rows), 1e-13)
    assert_close(left().T @ left(), np.eye(rows), 1e-13)
    assert_close(left() * values @ right / scales, matrix / scales, 1e-13)
