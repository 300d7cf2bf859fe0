"""Regularised maps follow their formula, whatever the columns' scales."""

import functools

import eigenwhite as ew
import mpmath
import numpy as np
import pytest
from support import WHITENESS, assert_close, correlated

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*zca-cor:UserWarning", "ignore::eigenwhite.AmplificationWarning"
)

FEATURES, KEPT = 7, 3
METHODS = ["zca", "pca", "zca-cor", "pca-cor", "cholesky", "standardize"]
SOLVERS = ["auto", "covariance", "gram", "svd", "krylov", "randomized", "stream"]
KINDS = {
    "eps": {"eps": 0.01},
    "floor": {"eps": 0.01, "eps_mode": "floor"},
    "share": {"eps": "0.1%"},
    "shrinkage": {"shrinkage": 0.1},
    "both": {"shrinkage": 0.01, "eps": 1e-6},
    "rcond": {"rcond": 1e-6},
}
SEEDS = range(8)


def exact_spectrum(X, standardized):
    """Eigenvalues and axes from 130 digits, which hold a range of variances of 1e92."""
    with mpmath.workdps(130):
        rows, ones = mpmath.matrix(X.astype("f8").tolist()), mpmath.ones(len(X), 1)
        rows -= ones * (ones.T * rows / len(X))
        matrix = rows.T * rows / (len(X) - 1)
        if standardized:
            scale = mpmath.diag([matrix[j, j] ** -0.5 for j in range(matrix.rows)])
            matrix = scale * matrix * scale
        values, vectors = (np.array(part.tolist(), float) for part in mpmath.eigsy(matrix))
    return values.ravel()[::-1].clip(0), vectors.T[::-1]


@functools.cache
def case(seed):
    """Samples with columns from 1e-40 to 1e6, and their exact spectra. Some have N < D."""
    rng = np.random.default_rng(seed)
    decades = np.r_[-40, rng.uniform(-40, 0, 2), rng.uniform(-2, 1, 3), 6 if seed % 2 else 1]
    X = correlated(rng, 5 if seed % 4 == 3 else 60, FEATURES) * 10 ** rng.permutation(decades)
    X = X.astype("f4" if seed % 3 == 2 else "f8")
    return X, {standardized: exact_spectrum(X, standardized) for standardized in (False, True)}


def gains_of(values, count, eps=0.0, eps_mode="add", shrinkage=0.0, rcond=None):
    eps = float(eps[:-1]) / 100 * values.max() if isinstance(eps, str) else eps
    shrunk = (1 - shrinkage) * values + shrinkage * values.mean()
    shrunk = shrunk + eps if eps_mode == "add" else np.maximum(shrunk, eps)
    kept = values >= np.sort(values)[::-1][(count or len(values)) - 1]
    if rcond:
        kept &= values > rcond * values.max()
    return np.where(kept, shrunk, np.inf) ** -0.5


def assert_follows(model, X, axes, gains, scale=1.0):
    """WᵀW is the same for every method, and it fixes the length of every result."""
    weights, tolerance = model.whitening_ / scale, WHITENESS[X.dtype][1]
    assert np.abs(weights).max() <= gains.max() * (1 + tolerance)
    sphering = axes * gains[:, None]
    assert np.abs(weights.T @ weights - sphering.T @ sphering).max() < tolerance * gains.max() ** 2
    expected = (X - X.mean(axis=0, dtype="f8")) * scale @ sphering.T
    Z = model.transform(X).astype("f8")
    assert np.abs(Z @ Z.T - expected @ expected.T).max() < tolerance * (expected**2).sum(1).max()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("method", METHODS)
def test_the_formula_holds_at_any_scale(method, solver, kind):
    count, options = KEPT if solver in ("gram", "krylov", "randomized") else None, KINDS[kind]
    ran = set()
    for X, spectra in map(case, SEEDS):
        variances, standardized = X.var(axis=0, ddof=1, dtype="f8"), method.endswith("-cor")
        diagonal = variances, np.eye(FEATURES)
        values, axes = diagonal if method == "standardize" else spectra[standardized]
        # With N < D, PCA's outputs would include an arbitrary one of the null directions.
        wanted = count or (len(X) - 1 if len(X) < FEATURES and "pca" in method else None)
        gains = gains_of(values, wanted, **options)
        model = ew.Whitener(method, wanted, solver=solver.replace("stream", "auto"), **options)
        data = iter(np.array_split(X, 3)) if solver == "stream" else X
        if method == "cholesky" and np.count_nonzero(gains) < (count or FEATURES):
            with pytest.raises(ValueError, match="singular"):
                model.fit(data)
        else:
            assert_follows(model.fit(data), X, axes, gains, variances**-0.5 if standardized else 1)
            ran.add(model.solver_)
    # A solver hands over the cases that it can't resolve, but not all of them.
    asked = "covariance" if solver in ("auto", "stream") else solver
    assert not ran or ("diagonal" if method == "standardize" else asked) in ran


@pytest.mark.parametrize("method", ["zca", "pca", "cholesky"])
@pytest.mark.parametrize("eps", [1e-20, 1e-50])
@pytest.mark.parametrize("seed", [0, 1, 2, 5])
def test_a_minute_eps_still_whitens_the_columns_above_it(method, eps, seed):
    X, spectra = case(seed)
    values, axes = spectra[False]
    assert_follows(ew.Whitener(method, eps=eps).fit(X), X, axes, gains_of(values, None, eps))


@pytest.mark.parametrize("eps", ["auto", "plateau", 0.01])
@pytest.mark.parametrize("solver", ["auto", "covariance", "gram", "svd"])
@pytest.mark.parametrize("shape", [(70, 60), (30, 60), (300, 200)], ids=str)
def test_weights_are_bounded_beside_dependent_columns(rng, shape, solver, eps):
    X = correlated(rng, *shape)
    X[:, 1] = X[:, 0] + X[:, 2]
    X *= 10 ** rng.uniform(-40, 6, shape[1])
    model = ew.Whitener(eps=eps, solver=solver).fit(X)
    assert np.linalg.norm(model.whitening_, 2) <= model.eps_**-0.5 * (1 + 1e-9)


def test_patches_with_a_minute_channel(rng):
    image = rng.standard_normal((60, 60, 3)) * [1, 1e-30, 1]
    model = ew.PatchWhitener(3, center_patches=False, shrinkage=0, eps=0.01).fit(image)
    assert np.abs(model.whitening_).max() == pytest.approx(10)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{"shrinkage": 0.1}, {"eps": 1e-12}], ids=str)
def test_regularising_mixed_units_warns(rng, options):
    X = correlated(rng, 2000, 12) * np.repeat([1e-5, 1e-13], 6)  # volts and teslas
    with pytest.warns(UserWarning, match=r'6, 7, 8, 9, 10, 11 .*method="zca-cor"'):
        model = ew.Whitener(**options).fit(X)
    assert_close(model.whitening_, ew.reference.whitening_matrix(np.cov(X.T), **options), 1e-9)
    assert ew.Whitener("zca-cor", **options).fit_transform(X).var(axis=0).min() > 0.1
