import eigenwhite as ew
import numpy as np
import pytest
from sklearn import decomposition
from support import assert_close, correlated


@pytest.mark.parametrize("shape", [(200, 12), (25, 60)], ids=str)
@pytest.mark.parametrize("solver", ["auto", "covariance", "gram", "svd"])
@pytest.mark.parametrize("count", [1, 5, 0.8])
@pytest.mark.parametrize("whiten", [False, True])
def test_replaces_scikit_learns(rng, shape, solver, count, whiten):
    X, unseen = np.split(correlated(rng, 2 * shape[0], shape[1]), 2)
    ours = ew.PCA(count, whiten=whiten, solver=solver).fit(X)
    assert ours.solver_ == solver.replace("auto", "gram" if shape[0] < shape[1] else "covariance")
    theirs = decomposition.PCA(count, whiten=whiten, svd_solver="full").fit(X)
    names = "components explained_variance explained_variance_ratio singular_values mean"
    for name in [*names.split(), "noise_variance"]:
        assert_close(getattr(ours, f"{name}_"), getattr(theirs, f"{name}_"))
    Z = ours.transform(unseen)
    assert_close(Z, theirs.transform(unseen))
    assert_close(ours.inverse_transform(Z), theirs.inverse_transform(Z))
    theirs.whiten = False  # with it, scikit-learn scales its covariance twice
    assert_close(ours.get_covariance(), theirs.get_covariance())
    assert_close(ours.get_precision(), theirs.get_precision())
    assert_close(ours.score_samples(unseen), theirs.score_samples(unseen))


@pytest.mark.parametrize("standardize", [False, True])
def test_reconstruction_error(rng, standardize):
    X = correlated(rng, 300, 8) * np.arange(1, 9)
    model = ew.PCA(3, standardize=standardize).fit(X)
    residual = X - model.inverse_transform(model.transform(X))
    assert_close(model.reconstruction_error(X), (residual**2).sum(axis=1))


def test_truncation_error_is_the_mean_reconstruction_error(rng):
    X = correlated(rng, 300, 8)
    model = ew.PCA(3, ddof=0).fit(X)
    assert model.reconstruction_error(X).mean() == pytest.approx(model.truncation_error_)


def test_few_samples_inflate_the_explained_variance(rng):
    X, unseen = np.split(correlated(rng, 60, 100), 2)
    model = ew.PCA(0.95).fit(X)
    assert model.explained_variance_score(X) == pytest.approx(model.explained_variance_ratio_.sum())
    assert model.explained_variance_score(unseen) < 0.6


def test_standardize(rng):
    X = correlated(rng, 300, 8) * np.geomspace(1e-3, 1e3, 8)
    scaled = X / X.std(axis=0, ddof=1)
    assert_close(ew.PCA(standardize=True).fit_transform(X), ew.PCA().fit_transform(scaled))


def test_a_singular_model_has_no_density(rng):
    X = correlated(rng, 100, 3)[:, [0, 1, 2, 2]]
    for count in (None, 3):
        with pytest.raises(ValueError, match="singular"):
            ew.PCA(count).fit(X).score_samples(X)
