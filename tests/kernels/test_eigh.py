import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference
from support import assert_close, orthonormal

SOLVERS = ["auto", "eigen", "lapack"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("order", [1, 2, 3, 17, 121, 201, 257, 258])
def test_matches_the_reference(rng, order, solver):
    axes = orthonormal(rng, order, order)
    matrix = axes * np.linspace(-1, 2, order) @ axes.T
    before = matrix.copy()
    for actual, expected in zip(
        ew.kernels.eigh(matrix, solver), reference.eigh(matrix), strict=True
    ):
        assert_close(actual, expected)
    assert (matrix == before).all()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("spectrum", [[0] * 200, [1] * 200, [3] * 90 + [0] * 110])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_repeated_eigenvalues_at_any_scale(rng, spectrum, scale, solver):
    axes = orthonormal(rng, 200, 200)
    matrix = axes * spectrum @ axes.T * scale
    values, vectors = ew.kernels.eigh(matrix, solver)
    assert_close(matrix @ vectors, vectors * values)
    assert_close(vectors.T @ vectors, np.eye(200))


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.ones((2, 3)), "square"),
        (np.ones((0, 0)), "square"),
        ([[1, 2], [0, 1]], "not symmetric"),
        ([[1, np.nan], [np.nan, 1]], "NaN at row 0, column 1"),
    ],
)
def test_refuses(matrix, message):
    with pytest.raises(ValueError, match=message):
        ew.kernels.eigh(matrix)
