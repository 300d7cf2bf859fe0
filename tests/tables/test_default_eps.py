"""`eps=None` is exact wherever exact whitening generalises, and "auto" elsewhere."""

import eigenwhite as ew
import numpy as np
import pytest
from support import assert_close, correlated


def test_it_is_exact_from_twice_the_rank(rng):
    X = correlated(rng, 40, 20)
    assert ew.Whitener().fit(X).eps_ == 0
    assert ew.Whitener().fit(np.tile(X, 3)).eps_ == 0
    with pytest.warns(ew.AmplificationWarning, match="eps=0 is exact"):
        assert ew.Whitener().fit(X[:39]).eps_ > 0


@pytest.mark.parametrize("method", ["zca", "pca", "zca-cor"])
@pytest.mark.parametrize("shape", [(30, 20), (20, 90)], ids=str)
@pytest.mark.parametrize("streamed", [False, True])
def test_it_is_the_least_that_halves_the_samples(rng, method, shape, streamed):
    X = correlated(rng, *shape)
    with pytest.warns(ew.AmplificationWarning) as caught:
        model = ew.Whitener(method).fit(iter([X]) if streamed else X)
    assert f"eps={model.eps_:.3g} " in str(caught[0].message)
    assert model.transform(X).var(axis=0, ddof=1).sum() == pytest.approx(len(X) / 2)
    assert_close(model.whitening_, ew.Whitener(method, eps=model.eps_).fit(X).whitening_, 1e-8)


@pytest.mark.filterwarnings("ignore:.*will amplify:eigenwhite.AmplificationWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"eps": 0},
        {"n_components": 18},
        {"n_components": 1.0},
        {"shrinkage": 0.01},
        {"shrinkage": "oas"},
        {"rcond": 1e-9},
        {"method": "standardize"},
        {"method": "cholesky"},
    ],
    ids=str,
)
def test_it_is_zero_where_the_user_has_chosen(rng, options):
    assert ew.Whitener(**options).fit(correlated(rng, 25, 20)).eps_ == 0


def test_rcond_of_zero_is_no_choice_and_pca_stays_exact(rng):
    X = correlated(rng, 25, 20)
    with pytest.warns(ew.AmplificationWarning):
        assert ew.Whitener(rcond=0).fit(X).eps_ > 0
    with pytest.warns(ew.AmplificationWarning):
        assert_close(np.cov(ew.PCA(whiten=True).fit_transform(X).T), np.eye(20))


def test_small_weights_do_not_make_the_samples_few(rng):
    X, weights = correlated(rng, 1000, 20), rng.random(1000) / 100
    assert ew.Whitener().fit(X, sample_weight=weights).eps_ == 0
    model = ew.Whitener()
    for rows in np.split(np.arange(1000), 100):
        model.partial_fit(X[rows], sample_weight=weights[rows])
    assert model.eps_ == 0
    assert ew.Whitener().fit(X[:25], sample_weight=2).eps_ == 0
