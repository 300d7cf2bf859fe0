import dask.array as da
import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference
from sklearn.covariance import MinCovDet
from support import assert_close, correlated, orthonormal, reloaded


def error(estimate, mixing):
    """The largest distortion of a variance, as a logarithm."""
    inverse = np.linalg.inv(mixing)
    return np.abs(np.log(np.linalg.eigvalsh(inverse.T @ estimate @ inverse))).max()


# Each replaces some white samples, or those samples once they are mixed.
OUTLIERS = {
    "cluster": lambda rng, Z, mixing: (Z + 12 * orthonormal(rng, len(mixing), 1).T) @ mixing,
    "tight cluster": lambda rng, Z, mixing: (Z / 2 + 20 * np.eye(len(mixing))[0]) @ mixing,
    "along the weakest axis": lambda rng, Z, mixing: (Z + 15 * np.eye(len(mixing))[-1]) @ mixing,
    "scattered": lambda rng, Z, mixing: Z @ mixing * 10,
    "fill value": lambda rng, Z, mixing: Z * 0 - 9999,
    "one column filled": lambda rng, Z, mixing: np.where(np.eye(len(mixing))[1], -9999, Z @ mixing),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:The covariance matrix")
@pytest.mark.parametrize("kind", OUTLIERS)
@pytest.mark.parametrize("share", [0.02, 0.3])
@pytest.mark.parametrize("features", [3, 20])
def test_as_accurate_as_scikit_learn(rng, features, share, kind):
    mixing = np.geomspace(1, 0.03, features)[:, None] * orthonormal(rng, features, features)
    Z, wild = rng.standard_normal((2000, features)), rng.random(2000) < share
    X = Z @ mixing
    X[wild] = OUTLIERS[kind](rng, Z[wild], mixing)
    model = ew.PCA(robust=True).fit(X)
    ours = error(model.get_covariance(), mixing)
    assert ours < 1.5 * error(np.cov(X[~wild].T), mixing) + 0.05
    assert model.outliers_[wild].mean() > 0.95
    assert 0.01 < model.outliers_[~wild].mean() < 0.05
    if features == 3:
        assert ours < error(MinCovDet(random_state=0).fit(X).covariance_, mixing) + 0.05


def test_it_is_consistent_for_gaussian_data(rng):
    model = ew.Whitener(robust=True).fit(rng.standard_normal((200_000, 2)))
    assert_close(model.whitening_, np.eye(2), 0.01)
    assert model.outliers_.mean() == pytest.approx(0.025, abs=0.002)


@pytest.fixture
def spoiled(rng):
    X = correlated(rng, 600, 4)
    X[::10] += 30
    return X


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, da.from_array])
def test_matches_the_reference(spoiled, form):
    mean, C, outliers = reference.robust_covariance(spoiled)
    model = reloaded(ew.Whitener(robust=True).fit(form(spoiled)))
    assert_close(model.mean_, mean, 0.01)
    assert_close(model.coloring_ @ model.coloring_.T, C, 0.02)
    assert (model.outliers_ != outliers).mean() < 0.01
    distances = model.mahalanobis(spoiled)  # of which 11.14 is the 97.5% point, as N grows
    assert distances[~model.outliers_].max() < 11.2 < distances[model.outliers_].min() * 1.02
    assert model.n_samples_ == (~model.outliers_).sum()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_units_a_constant_and_a_total(spoiled, dtype):
    X = np.column_stack([spoiled, spoiled.sum(axis=1), np.ones(600)]) * np.logspace(-6, 6, 6)
    X[1::10] = -999999
    model = ew.Whitener("zca-cor", robust=True).fit(X.astype(dtype))
    assert model.rank_ == 4
    assert model.outliers_[::10].all()
    assert model.outliers_[1::10].all()
    assert model.outliers_.mean() < 0.25


def test_a_column_that_is_mostly_zero(rng, spoiled):
    X = np.column_stack([spoiled, rng.random(600) < 0.3])
    model = ew.Whitener(robust=True).fit(X)
    assert model.rank_ == 5
    assert model.outliers_[::10].all()
    assert model.outliers_.mean() < 0.15


def test_weights_gaps_and_an_axis(rng, spoiled):
    weights = np.ones(600)
    weights[5::10] = 0
    expected = ew.PCA(robust=True).fit(spoiled[weights > 0]).explained_variance_
    assert_close(
        ew.PCA(robust=True).fit(spoiled, sample_weight=weights).explained_variance_, expected, 0.02
    )
    spoiled[5::10, 1] = np.nan
    model = ew.PCA(robust=True, missing="drop", axis=-1).fit(spoiled.reshape(60, 10, 4))
    assert_close(model.explained_variance_, expected, 0.02)
    assert model.outliers_[:, 0].all()
    assert not model.outliers_[:, 5].any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: ew.PCA(robust=True).fit(X[:8]), "more than twice as many samples"),
        (lambda X: ew.PCA(robust=True).partial_fit(X), "more than once"),
        (lambda X: ew.PCA(robust=True).fit(ew.Moments().update(X)), "more than once"),
        (lambda X: ew.PCA(robust=True, missing="impute").fit(X), "doesn't go with"),
        (lambda X: ew.PCA(robust=True).fit(X * np.nan), "NaN at row 0"),
    ],
)
def test_refuses(spoiled, call, message):
    with pytest.raises(ValueError, match=message):
        call(spoiled)
    assert not hasattr(ew.PCA().fit(spoiled), "outliers_")


@pytest.mark.parametrize("shape", [(50, 5), (300, 50), (1000, 100)])
def test_few_clean_samples_are_not_outliers(rng, shape):
    shares = [ew.PCA(robust=True).fit(rng.standard_normal(shape)).outliers_.mean() for _ in "12345"]
    assert np.mean(shares) < 0.07


@pytest.mark.parametrize("share", [0.03, 0.1, 0.45])
def test_a_flag_is_kept_and_a_fill_value_is_not(rng, share):
    X, odd = rng.standard_normal((600, 6)), rng.random(600) < share
    X[:, 0] = odd
    model = ew.Whitener(robust=True).fit(X)
    assert (model.rank_, model.outliers_.mean() < 0.06) == (6, True)
    X[:, 0] *= -9999
    assert model.fit(X).outliers_[odd].all()


def test_samples_that_break_an_identity(rng):
    X = correlated(rng, 600, 5)
    X[:, 4] = X[:, :4].sum(axis=1)
    X[::10, 4] += 0.5
    model = ew.PCA(robust=True).fit(X)
    assert model.rank_ == 4
    assert model.outliers_[::10].all()


def test_heavy_tails_leave_at_least_half(rng):
    X = rng.standard_normal((3000, 20)) * np.exp(2 * rng.standard_normal((3000, 1)))
    assert 0.2 < ew.PCA(robust=True).fit(X).outliers_.mean() <= 0.5
