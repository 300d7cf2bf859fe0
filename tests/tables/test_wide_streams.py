"""A stream with fewer samples than features keeps them, and no square matrix."""

import eigenwhite as ew
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import assert_close, correlated, peak_bytes, reloaded


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_it_takes_the_memory_of_its_samples(rng, form):
    X, model = rng.standard_normal((200, 60_000), "f4"), ew.PCA(10)

    def run():
        for batch in np.split(X, 20):
            model.partial_fit(form(batch))
        assert (model.n_samples_seen_, model.solver_) == (200, "gram")

    assert peak_bytes(run) < 4 * X.nbytes
    assert_close(model.transform(X), ew.PCA(10).fit_transform(X), "f4")


@pytest.mark.parametrize("half_life", [None, 40])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_every_stage_is_one_fit(rng, half_life, form):
    X, weights = correlated(rng, 150, 100), rng.integers(0, 4, 150)
    model = ew.Whitener(shrinkage=0.1, half_life=half_life)
    for end in range(30, 151, 30):
        rows = slice(end - 30, end)
        model = reloaded(model.partial_fit(form(X[rows]), sample_weight=weights[rows]))
        whole = ew.Whitener(**model.get_params()).fit(X[:end], sample_weight=weights[:end])
        assert_close(model.transform(X), whole.transform(X), 1e-9)


def test_moments_of_wide_samples_add_up(rng):
    X = rng.integers(0, 256, (12, 200_000), "u1")
    total = reloaded(ew.Moments().update(X[:5]) + ew.Moments().update(X[5:].astype("f4")))
    assert total.count == 12
    assert_close(total.mean, X.mean(axis=0))
    assert_close(ew.PCA(3).fit(total).components_, ew.PCA(3).fit(X).components_, 1e-9)
    with pytest.raises(ew.TooLargeError):
        total.covariance()


def test_a_bad_batch_is_refused_at_once(rng):
    X = rng.random((4, 200_000))
    X[2, 5] = np.nan
    with pytest.raises(ValueError, match="NaN at row 2, column 5"):
        ew.PCA().partial_fit(X)
