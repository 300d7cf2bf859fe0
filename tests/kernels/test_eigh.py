import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference
from eigenwhite._engine.eigensolver import eigh
from support import assert_close, orthonormal

SOLVERS = ["auto", "eigen", "lapack"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("order", [1, 2, 3, 17, 33, 34, 121, 201, 257, 258])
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


def tridiagonal(diagonal, beside):
    return np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)


def rotated(rng, spectrum):
    axes = orthonormal(rng, len(spectrum), len(spectrum))
    return axes * spectrum @ axes.T


def graded(rng, order):
    units = np.geomspace(1, 1e-170, order)
    return rotated(rng, np.linspace(1, 2, order)) * np.outer(units, units)


# Each is known to trouble some eigensolver.
HARD = {
    "diagonal": lambda rng, n: np.diag(rng.permutation(n) + 1.0),
    "blocks": lambda rng, n: np.kron(np.diag(np.arange(n // 10) + 1.0), rotated(rng, range(10))),
    "equal blocks": lambda rng, n: np.kron(np.eye(2), rotated(rng, range(n // 2))),
    "ones": lambda rng, n: np.ones((n, n)),
    "zero diagonal": lambda rng, n: tridiagonal(np.zeros(n), np.ones(n - 1)),
    "Wilkinson": lambda rng, n: tridiagonal(np.abs(np.arange(n) - n // 2), np.ones(n - 1)),
    "decaying": lambda rng, n: rotated(rng, np.geomspace(1, 1e-30, n)),
    "close": lambda rng, n: rotated(rng, 1 + 2e-10 * np.arange(n)),
    "pairs": lambda rng, n: rotated(rng, np.arange(n) // 2 + 1e-7 * (np.arange(n) % 2)),
    "graded": graded,
}


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize(("order", "count"), [(70, 70), (70, 0), (230, 230), (230, 13), (230, 0)])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_hard_matrices(rng, kind, order, count, scale):
    matrix = HARD[kind](rng, order)
    matrix = (matrix + matrix.T) / 2
    expected = np.linalg.eigvalsh(matrix)[::-1]
    values, vectors = eigh(matrix * scale, lambda _: count)
    assert_close(values / scale, expected, 1e-13)
    assert_close(vectors @ vectors.T, np.eye(count), 1e-12)
    assert_close(vectors @ matrix, expected[:count, None] * vectors, 1e-13)


@pytest.mark.parametrize("kind", [*HARD, "power law", "two clusters"])
def test_orders_at_which_far_poles_are_interpolated(rng, kind):
    spectra = {"power law": np.arange(1, 761) ** -2.0, "two clusters": rng.random(760) * 1e-9}
    spectra["two clusters"][::2] += 1
    matrix = HARD[kind](rng, 760) if kind in HARD else rotated(rng, spectra[kind])
    matrix = (matrix + matrix.T) / 2
    values, vectors = eigh(matrix)
    assert_close(values, np.linalg.eigvalsh(matrix)[::-1], 1e-13)
    assert_close(vectors @ vectors.T, np.eye(760), 1e-13)
    assert_close(vectors @ matrix, values[:, None] * vectors, 1e-13)


@pytest.mark.parametrize("count", [701, 50])
def test_a_reduction_on_several_threads(rng, threads, count):
    spectrum = np.linspace(3, -1, 701)
    matrix = rotated(rng, spectrum)
    values, vectors = eigh(matrix.copy(), lambda _: count)
    assert_close(values, spectrum, 1e-13)
    assert_close(vectors @ matrix, spectrum[:count, None] * vectors, 1e-13)
    assert (eigh(matrix, lambda _: count)[1] == vectors).all()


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
