"""`power`, `skip`, Ledoit and Wolf's rule, `mahalanobis`, `truncated` and a scalar centre."""

import dask.array as da
import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference
from scipy import sparse
from sklearn.covariance import EmpiricalCovariance, ledoit_wolf_shrinkage
from support import assert_close, correlated, photo, reloaded


@pytest.mark.parametrize("method", ["zca", "pca", "zca-cor", "pca-cor"])
@pytest.mark.parametrize("count", [None, 3])
@pytest.mark.parametrize("options", [{}, {"eps": 0.1}, {"shrinkage": 0.2}], ids=str)
@pytest.mark.parametrize(("power", "skip"), [(0, 0), (0.25, 0), (1, 1), (0.5, 2)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_power_and_skip(rng, method, count, options, power, skip, dtype):
    X, options = correlated(rng, 300, 7, dtype), {**options, "power": power, "skip": skip}
    model = reloaded(ew.Whitener(method, count, **options).fit(X))
    Z = model.transform(X)
    assert_close(Z, reference.whiten(X.astype("f8"), method, count, **options), dtype)
    assert_close(model.transform(model.inverse_transform(Z)), Z, dtype)
    if method.startswith("pca"):
        assert model.n_components_ == len(model.components_) == Z.shape[1] == (count or 7 - skip)


@pytest.mark.parametrize("method", ["cholesky", "standardize"])
def test_power_with_the_other_methods(rng, method):
    X = correlated(rng, 300, 7)
    expected = reference.whiten(X, method, power=0.3)
    assert_close(ew.Whitener(method, power=0.3).fit_transform(X), expected)


@pytest.mark.parametrize("power", [0.25, 0.5])
def test_a_wide_table(rng, power):
    X, options = rng.standard_normal((20, 60)), {"shrinkage": 0.1, "power": power, "skip": 2}
    model = ew.Whitener(**options).fit(X)
    assert_close(model.whitening_, reference.whitening_matrix(np.cov(X.T), **options))
    pca = ew.Whitener("pca", 5, **options)
    assert_close(pca.fit_transform(X), reference.whiten(X, "pca", 5, **options))


def test_what_follows_the_skipped_directions_is_white(rng):
    X = correlated(rng, 300, 7)
    for method in ("zca", "pca", "standardize"):
        whiteness = ew.Whitener(method, skip=2).fit(X).whiteness(X)
        assert (whiteness < 1e-9) == (method != "standardize")


@pytest.mark.parametrize("shape", [(500, 10), (30, 80), (40, 1)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, da.from_array])
def test_ledoit_wolf(rng, shape, form):
    X = correlated(rng, *shape) * rng.standard_t(4, (shape[0], 1))
    model = ew.Whitener(shrinkage="ledoit-wolf", eps=0).fit(form(X))
    assert model.shrinkage_ == pytest.approx(ledoit_wolf_shrinkage(X), 1e-9)
    if shape[1] > 1:
        assert model.shrinkage_ == pytest.approx(reference.ledoit_wolf(X), 1e-9)
        assert_close(model.transform(X), reference.whiten(X, shrinkage=model.shrinkage_))


def test_ledoit_wolf_with_weights_and_units(rng):
    X, counts = correlated(rng, 60, 9) * np.logspace(-4, 4, 9), rng.integers(0, 4, 60)
    model = ew.Whitener("zca-cor", shrinkage="ledoit-wolf").fit(X, sample_weight=counts)
    repeated = X.repeat(counts, axis=0)
    assert model.shrinkage_ == pytest.approx(
        ledoit_wolf_shrinkage(repeated / repeated.std(0)), 1e-9
    )


@pytest.mark.parametrize(
    "model", [ew.PCA(), ew.Whitener(clip=1, normalize=True), ew.Whitener("cholesky")], ids=repr
)
def test_mahalanobis(rng, model):
    X = correlated(rng, 300, 7)
    expected = EmpiricalCovariance().fit(X).mahalanobis(X)
    assert_close(model.set_params(ddof=0).fit(X).mahalanobis(X), expected)
    assert_close(reference.mahalanobis(X, X.mean(0), np.cov(X.T, ddof=0)), expected)


def test_mahalanobis_finds_an_anomaly_in_a_cube(real_data):
    cube = real_data("indian_pines")["cube"].copy()
    cube[40, 7] = cube[40, 7, ::-1]
    distances = ew.Whitener(axis=-1).fit(cube).mahalanobis(cube)
    assert np.unravel_index(distances.argmax(), (96, 96)) == (40, 7)
    assert distances.mean() == pytest.approx(200, 1e-3)


@pytest.mark.filterwarnings("ignore::eigenwhite.AmplificationWarning")
@pytest.mark.parametrize(
    "model",
    [
        ew.PCA(standardize=True),
        ew.Whitener(),
        ew.Whitener("zca", 9, shrinkage=0.1, clip=2),
        ew.Whitener("pca", skip=1, shrinkage="ledoit-wolf"),
        ew.Whitener("cholesky", eps=0.1),
        ew.Whitener("standardize"),
        ew.Whitener(random_projection=9),
    ],
    ids=repr,
)
@pytest.mark.parametrize("count", [4, 0.6])
@pytest.mark.parametrize("rows", [12, 300])
def test_truncated(rng, model, count, rows):
    X = correlated(rng, rows, 20)
    before = model.fit(X).transform(X)
    small = reloaded(model.truncated(count))
    expected = type(model)(**small.get_params()).fit(X)
    assert small.n_components == count
    assert_close(small.transform(X), expected.transform(X))
    assert small.truncation_error_ == pytest.approx(expected.truncation_error_)
    assert (model.transform(X) == before).all()


def test_a_truncated_model_goes_on(rng):
    X = photo(rng, (200, 4, 3, 1))
    small = ew.PCA().fit(X[:150]).truncated(3).partial_fit(X[150:])
    assert_close(small.components_, ew.PCA(3).fit(X).components_)


def test_a_scalar_centre(rng):
    X = correlated(rng, 50, 6).reshape(50, 2, 3)
    expected = ew.Whitener(center=np.full((2, 3), 0.5)).fit_transform(X)
    assert_close(reloaded(ew.Whitener(center=0.5).fit(X)).transform(X), expected)
    assert_close(ew.Whitener(center=0.5).partial_fit(X).transform(X), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: ew.Whitener(power=2).fit(X), "power must be"),
        (lambda X: ew.Whitener(skip=4).fit(X), "skip=4 leaves too few"),
        (lambda X: ew.Whitener(n_components=3, skip=2).fit(X), "skip=2 leaves too few"),
        (lambda X: ew.Whitener("cholesky", skip=1).fit(X), "no Cholesky form"),
        (lambda X: ew.Whitener(shrinkage="ledoit-wolf").partial_fit(X), "more than once.*'oas'"),
        (lambda X: ew.PatchWhitener(2, shrinkage="ledoit-wolf").fit(X), "shrinkage must be"),
        (lambda X: ew.PCA(2).fit(X).truncated(3), "only 2 components"),
        (lambda X: ew.PCA(2).fit(X).truncated(0.999), "only 2 components"),
    ],
)
def test_refuses(rng, call, message):
    with pytest.raises(ValueError, match=message):
        call(rng.random((50, 4)))
