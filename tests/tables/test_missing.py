import dask.array as da
import eigenwhite as ew
import numpy as np
import pandas as pd
import polars as pl
import pytest
from eigenwhite import reference
from scipy import sparse
from support import assert_close, correlated, reloaded, whiteness


def gappy(rng, X, share):
    return np.where(rng.random(X.shape) < share, np.nan, X).astype(X.dtype)


FORMS = {
    "array": lambda X: X,
    "Fortran": np.asfortranarray,
    "masked": lambda X: np.ma.array(np.nan_to_num(X, nan=-999), mask=np.isnan(X)),
    "pandas": lambda X: pd.DataFrame(X).astype("Float64"),
    "polars": lambda X: pl.DataFrame(X).fill_nan(None),
    "Dask": lambda X: da.from_array(X, chunks=(70, 2)),
    "sparse": sparse.csr_array,
    "list": lambda X: np.where(np.isnan(X), None, X).tolist(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("method", ["zca", "pca-cor", "cholesky", "standardize"])
def test_drop(rng, form, method):
    X = gappy(rng, correlated(rng, 200, 5), 0.05)
    whole = ~np.isnan(X).any(axis=1)
    model = reloaded(ew.Whitener(method, missing="drop").fit(form(X)))
    Z = np.asarray(model.transform(form(X)))
    assert_close(Z[whole], ew.whiten(X[whole], method))
    assert np.isnan(Z[~whole]).all()
    back = model.inverse_transform(Z)
    assert_close(back[whole], X[whole])
    assert np.isnan(back[~whole]).all()
    assert (np.isnan(model.mahalanobis(form(X))) == ~whole).all()
    assert model.n_samples_ == whole.sum()


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_impute_finds_the_maximum_likelihood(rng, form):
    X = gappy(rng, correlated(rng, 200, 5), 0.15)
    mean, C = reference.expectation_maximisation(X, steps=60)
    model = reloaded(ew.Whitener(missing="impute").fit(form(X)))
    assert_close(model.mean_, mean, 1e-4)
    assert_close(model.whitening_, reference.whitening_matrix(C), 1e-4)
    filled = np.asarray(model.impute(form(X)))
    assert_close(filled, reference.impute(X, mean, C), 1e-4)
    assert (filled == X)[~np.isnan(X)].all()
    assert_close(model.transform(form(X)), model.transform(filled))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_complete_data_comes_out_white(rng, dtype):
    X = correlated(rng, 5000, 24, dtype, condition=1e3)
    model = ew.Whitener(missing="impute").fit(gappy(rng, X, 0.15))
    assert model.transform(X).dtype == dtype
    assert whiteness(model.transform(X)) < 0.06


@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize("shape", [(200, 5), (20, 90)])
def test_complete_data_is_fitted_as_ever(rng, missing, shape):
    X = correlated(rng, *shape)
    model = ew.PCA(3, missing=missing)
    assert_close(model.fit_transform(X), ew.PCA(3).fit_transform(X))
    assert np.isfinite(model.impute(gappy(rng, X, 0.2))).all()


@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize(("shape", "count"), [((150, 5), None), ((30, 70), 3)])
def test_weights_count_repeats(rng, missing, shape, count):
    X = gappy(rng, correlated(rng, *shape, condition=1e6), 0.3 / shape[1])
    weights, model = rng.integers(0, 3, len(X)), ew.PCA(count, missing=missing)
    expected = model.fit(X.repeat(weights, axis=0)).explained_variance_
    assert_close(model.fit(X, sample_weight=weights).explained_variance_, expected, 1e-4)


def test_units_offsets_and_dependent_columns(rng):
    X = correlated(rng, 2000, 7)
    X[:, 5], X[:, 6] = X[:, :3].sum(axis=1), 4
    X = (X + 1e6) * np.logspace(-9, 9, 7)
    holed = gappy(rng, X, 0.05)
    model = ew.Whitener("pca-cor", missing="impute").fit(holed)
    assert model.rank_ == 5
    assert whiteness(model.transform(X), 5) < 0.03
    alone = np.isnan(holed).sum(axis=1) == 1
    errors = (model.impute(holed) - X)[alone] / np.logspace(-9, 9, 7)
    assert np.abs(errors[:, [0, 1, 2, 5, 6]]).max() < 1e-3


@pytest.mark.parametrize("standardize", [False, True])
def test_probabilistic_pca(rng, standardize):
    X = rng.standard_normal((25, 2)) * [3, 2] @ rng.standard_normal((2, 40))
    X = gappy(rng, X + rng.standard_normal(X.shape), 0.2)
    units = np.nanstd(X, axis=0) if standardize else 1
    mean, C = reference.expectation_maximisation(X / units, 2, steps=80)
    model = reloaded(ew.PCA(2, missing="impute", standardize=standardize).fit(X))
    assert model.solver_ == "em"
    assert_close(model.get_covariance(), C * np.outer(units, units), 1e-4)
    assert_close(model.impute(X), reference.impute(X / units, mean, C) * units, 1e-4)


@pytest.fixture
def maps(rng):
    """Months of an ocean's temperature, and its land."""
    waves = np.cos(
        np.arange(1, 6)[:, None, None] * (np.add.outer(range(60), range(0, 160, 2)) / 40)
    )
    months = np.tensordot(rng.standard_normal((90, 5)), waves, 1) + 15
    return (months + 0.05 * rng.standard_normal(months.shape)).astype("f4"), rng.random(
        (60, 80)
    ) < 0.3


def test_wide_maps_with_land_and_clouds(rng, maps):
    months, land = maps
    seen = np.where(land, np.nan, gappy(rng, months, 0.3))
    model = reloaded(ew.PCA(5, missing="impute").fit(seen))
    for result in (model.impute(seen), model.inverse_transform(model.transform(seen))):
        assert (np.isnan(result) == land).all()
        assert (result - months)[:, ~land].std() < 0.06
    assert model.noise_variance_ > 0
    assert np.isfinite(model.score(seen))
    with pytest.raises(ValueError, match="Give n_components as a count"):
        ew.PCA(missing="impute").fit(seen)
    with pytest.raises(ValueError, match=r"Only 0 of the 90 samples have no gap.*'impute'"):
        ew.PCA(5, missing="drop").fit(seen)


@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize("options", [{"n_components": 5}, {"shrinkage": 0.1}, {"shrinkage": "oas"}])
def test_land_is_left_out(maps, missing, options):
    months, land = maps
    model = ew.Whitener(missing=missing, **options)
    Z = model.fit_transform(np.ma.array(months, mask=np.broadcast_to(land, months.shape)))
    assert_close(Z[:, ~land] if Z.ndim == 3 else Z, ew.whiten(months[:, ~land], **options), "f4")
    assert_close(model.transform(months), Z, "f4")


def test_clouds_in_a_real_cube(rng, real_data):
    cube = real_data("indian_pines")["cube"][:48, :48, ::4].astype("f4")
    holed = gappy(rng, cube, 0.1)
    errors = ew.PCA(missing="impute", axis=-1).fit(holed).impute(holed) - cube
    rows = cube.reshape(-1, 50)
    best = reference.impute(holed.reshape(-1, 50), rows.mean(axis=0), np.cov(rows.T)) - rows
    assert errors.std() < 1.05 * best.std()  # which knows the complete covariance


def test_a_stream_drops(rng):
    X = gappy(rng, correlated(rng, 300, 6), 0.03)
    X[:, 2] = np.nan
    model = ew.PCA(missing="drop")
    for batch in np.split(X, 6):
        model = reloaded(model.partial_fit(batch))
    assert_close(model.components_, ew.PCA(missing="drop").fit(X).components_)
    assert model.n_components_ == 5
    with pytest.raises(ValueError, match=r"Column\(s\) 2 had no value in the first batch"):
        model.partial_fit(np.ones((3, 6)))
    with pytest.raises(ValueError, match=r"more than once.*missing='drop'"):
        ew.PCA(missing="impute").fit(iter([X]))


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_out_may_be_the_input(rng, missing):
    X = gappy(rng, correlated(rng, 200, 5), 0.05)
    model = ew.Whitener(missing=missing).fit(X)
    expected = model.transform(X)
    np.testing.assert_array_equal(model.transform(X, out=X), expected)


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_infinity_is_always_an_error(rng, missing):
    X = gappy(rng, correlated(rng, 200, 5), 0.05)
    model = ew.PCA(missing=missing).fit(X)
    X[7, :2] = np.nan, np.inf
    for call in (model.fit, model.transform, model.impute):
        with pytest.raises(ValueError, match="infinity at row 7, column 1"):
            call(X)


@pytest.mark.parametrize("form", ["array", "masked", "pandas"])
def test_the_default_names_the_other_two(rng, form):
    X = correlated(rng, 20, 3)
    X[4, 1] = np.nan
    with pytest.raises(ValueError, match=r"row 4, column 1.*missing='impute' or missing='drop'"):
        ew.PCA().fit(FORMS[form](X))


@pytest.mark.parametrize("rows", [350, 385, 800])
def test_few_samples_are_not_overfitted(rng, real_data, rows):
    features = real_data("embeddings")["dinov2"]
    holed = gappy(rng, features[1100:], 0.1)
    model = ew.PCA(20, solver="covariance").fit(features[:rows])
    errors = (model.impute(holed) - features[1100:])[np.isnan(holed)]
    assert errors.std() < 0.8 * (features - features.mean(axis=0)).std()


@pytest.mark.parametrize("rows", [90, 100, 400])
def test_em_does_not_collapse_with_few_complete_samples(rng, rows):
    model = ew.Whitener(missing="impute").fit(gappy(rng, rng.standard_normal((rows, 40)), 0.1))
    unseen = rng.standard_normal((500, 40))
    holed = gappy(rng, unseen, 0.1)
    assert model.rank_ == 40
    assert (model.impute(holed) - unseen)[np.isnan(holed)].std() < 1.1
    assert model.transform(unseen).var() < 2.5


def test_an_absent_feature_has_no_weight(rng):
    X = correlated(rng, 50, 4)
    model = ew.Whitener(missing="drop", eps=0.1).fit(X * [1, np.nan, 1, 1])
    assert_close((X - model.mean_) @ model.whitening_.T, model.transform(X))
