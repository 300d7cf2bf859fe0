"""The accuracy promise, on inputs that cross offsets, units, dependent columns and weights."""

import eigenwhite as ew
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, correlated, promised, whiteness

seeds = st.integers(0, 2**32 - 1)
dtypes = st.sampled_from(["f4", "f8"])


@st.composite
def tables(draw):
    """Samples and their rank."""
    rng = np.random.default_rng(draw(seeds))
    rank, dependent = draw(st.integers(1, 24)), draw(st.integers(0, 3))
    rows = draw(st.sampled_from([60, 333, 20_000]))
    X = correlated(rng, rows, rank, condition=draw(st.sampled_from([1, 1e2, 1e4])))
    X = np.column_stack([X, X @ rng.standard_normal((rank, dependent))])
    X += draw(st.sampled_from([0, 10])) * rng.standard_normal(X.shape[1])
    X *= 10.0 ** (draw(st.sampled_from([0, 2, 6])) * rng.uniform(-1, 1, X.shape[1]))
    return rng.permutation(X, axis=1).astype(draw(dtypes)), rank


@given(tables(), st.sampled_from(["zca", "pca", "zca-cor"]), st.sampled_from(["auto", "svd"]))
def test_rank_and_whiteness(table, method, solver):
    X, rank = table
    model = ew.Whitener(method, solver=solver).fit(X)
    assert (model.rank_, model.solver_) == (rank, solver.replace("auto", "covariance"))
    assert whiteness(model.transform(X), rank) < promised(model, X.dtype)
    assert_close(model.components_ @ model.components_.T, np.eye(X.shape[1]))
    assert (np.diff(model.explained_variance_) <= 0).all()


@given(tables(), seeds)
def test_weighted_batches(table, seed):
    (X, rank), rng = table, np.random.default_rng(seed)
    counts, model = rng.integers(1, 4, len(X)), ew.Whitener("pca")
    for rows in np.split(np.arange(len(X)), np.sort(rng.integers(0, len(X), 4))):
        model.partial_fit(X[rows], sample_weight=counts[rows])
    assert model.rank_ == rank
    assert whiteness(model.transform(X), rank, counts) < promised(model, X.dtype)


@given(seeds, st.integers(2, 40), st.integers(41, 300), dtypes, st.sampled_from([0, 3, 6]))
def test_wide_tables(seed, rows, features, dtype, decades):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((rows, features)) + 5) * 10 ** rng.uniform(-decades, decades, features)
    X = X.astype(dtype)
    model = ew.PCA(rows - 1, whiten=True)
    Z = model.fit_transform(X)
    assert whiteness(Z) < promised(model, X.dtype)
    assert model.rank_ == rows - 1


@given(seeds, st.floats(1e-3, 1), st.floats(-8, 8))
def test_shrinkage_is_free_of_the_scale(seed, shrinkage, decades):
    X, model = correlated(np.random.default_rng(seed), 50, 8), ew.Whitener(shrinkage=shrinkage)
    assert_close(model.fit_transform(X * 10**decades), model.fit_transform(X))
