import eigenwhite as ew
import numpy as np
import pytest
from support import assert_close, correlated, values, whiteness


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
@pytest.mark.parametrize("method", ["zca", "pca-cor", "standardize"])
def test_batches_of_any_size_equal_one_fit(rng, dtype, method):
    X = values(rng, (300, 7), dtype)
    model = ew.Whitener(method)
    for batch in np.split(X, [1, 1, 8]):
        model.partial_fit(batch)
    assert model.n_samples_seen_ == 300
    assert_close(model.whitening_, ew.Whitener(method).fit(X).whitening_, 1e-10)


def test_results_wait_for_enough_samples(rng):
    X = correlated(rng, 2, 3)
    model = ew.PCA().partial_fit(X[:0]).partial_fit(X[:1])
    with pytest.raises(ew.NotFittedError, match="1 sample"):
        model.transform(X)
    assert model.partial_fit(X[1:]).rank_ == 1


def test_partial_fit_continues_a_fit(rng):
    X = correlated(rng, 300, 7)
    model = ew.Whitener().fit(X[:100]).partial_fit(X[100:])
    assert_close(model.whitening_, ew.Whitener().fit(X).whitening_)
    with pytest.raises(ValueError, match="never formed the covariance"):
        ew.PCA().fit(X[:5]).partial_fit(X[5:])


def test_a_stream_with_a_large_offset_is_white(rng):
    X = correlated(rng, 3000, 5) + 1e9
    assert whiteness(ew.Whitener().fit(iter(np.split(X, 100))).transform(X)) < 1e-9


def test_moments_add_up(rng):
    X, counts = correlated(rng, 300, 7), rng.integers(0, 3, 300)
    parts = [ew.Moments().update(X[i::3], counts[i::3]) for i in range(3)]
    total = sum([*parts, ew.Moments()])
    assert total.count == counts.sum()
    assert parts[0].count == counts[::3].sum()
    assert_close(total.mean, np.average(X, axis=0, weights=counts))
    assert_close(total.covariance(ddof=0), np.cov(X.T, fweights=counts, ddof=0))
    expected = ew.PCA().fit(X, sample_weight=counts).components_
    assert_close(ew.PCA().fit(total).components_, expected)


def test_moments_of_other_features_do_not_add(rng):
    with pytest.raises(ValueError, match="can't be merged"):
        ew.Moments().update(np.ones((2, 3))) + ew.Moments().update(np.ones((2, 4)))


@pytest.mark.parametrize("cuts", [[], [1, 2, 2, 150]], ids=str)
def test_half_life_whatever_the_batching(rng, cuts):
    X = correlated(rng, 300, 4)
    weights = 2.0 ** (-np.arange(300)[::-1] / 40)
    model = ew.PCA(half_life=40).fit(iter(np.split(X, cuts)) if cuts else X)
    assert_close(model.get_covariance(), np.cov(X.T, aweights=weights))
    assert model.n_samples_ == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


def test_a_saved_stream_resumes_exactly(rng, tmp_path):
    X = correlated(rng, 300, 4, "f4")
    model = ew.Whitener(half_life=100).partial_fit(X[:120])
    model.save(tmp_path / "stream")
    resumed = ew.load(tmp_path / "stream").partial_fit(X[120:])
    assert (resumed.whitening_ == model.partial_fit(X[120:]).whitening_).all()


def test_short_batches_of_many_features(rng, tmp_path):
    X, model = values(rng, (900, 300), "f4"), ew.Whitener(shrinkage=0.1)
    buffer = np.empty_like(X[:30])
    for i, batch in enumerate(np.split(X, 30)):
        buffer[...] = batch
        model.partial_fit(buffer)
        if i == 4:
            assert model.n_samples_seen_ == 150
        if i == 17:
            model.save(tmp_path / "stream")
    resumed = ew.load(tmp_path / "stream").partial_fit(X[540:])
    columns = ew.Whitener(shrinkage=0.1, axis=0).fit(iter(np.split(X.T, 30, axis=1)))
    assert_close(columns.whitening_, resumed.whitening_)
    buffer[3, 4] = np.nan
    with pytest.raises(ValueError, match="NaN at row 3"):
        model.partial_fit(buffer)
    assert_close(model.whitening_, resumed.whitening_)
    assert_close(model.whitening_, ew.Whitener(shrinkage=0.1).fit(X).whitening_)


@pytest.mark.parametrize("half_life", [None, 70])
@pytest.mark.parametrize("features", [3, 90])
def test_short_batches_with_and_without_weights(rng, half_life, features):
    X, counts = correlated(rng, 400, features), rng.integers(0, 4, 400).astype(float)
    model, reused = ew.PCA(half_life=half_life), np.empty(10)
    for i, rows in enumerate(np.split(np.arange(400), 40)):
        reused[...] = counts[rows] = counts[rows] if i % 3 else 1
        model.partial_fit(X[rows], sample_weight=reused if i % 3 else None)
    whole = ew.PCA(half_life=half_life).fit(X, sample_weight=counts)
    assert_close(model.get_covariance(), whole.get_covariance())
    assert model.n_samples_ == pytest.approx(whole.n_samples_)


def test_a_new_half_life_leaves_earlier_batches_alone(rng):
    X, model = correlated(rng, 30, 3), ew.PCA()
    model.partial_fit(X[:10]).partial_fit(X[10:20]).set_params(half_life=5).partial_fit(X[20:])
    weights = 2.0 ** (-np.minimum(np.arange(30)[::-1], 10) / 5)
    assert_close(model.get_covariance(), np.cov(X.T, aweights=weights))


@pytest.mark.parametrize("features", [3, 300])
def test_a_short_batch_out_of_range_is_refused_at_once(rng, features):
    X = rng.standard_normal((20, features))
    moments = ew.Moments().update(X[:10]).update(X[10:])
    with pytest.raises(ValueError, match="too large"):
        moments.update(X * 1e200)
    assert_close(moments.covariance(), np.cov(X.T))


def test_a_feature_may_be_minute_in_some_batches(rng):
    X = rng.standard_normal((400, 3))
    X[:200, 2], X[7, 2] = 0, 1e-200
    assert_close(ew.PCA().fit(iter(np.split(X, 2))).get_covariance(), np.cov(X.T))


@pytest.mark.parametrize("silent", [1, 3])
def test_features_that_stop_changing_fade_away(rng, silent):
    X = rng.standard_normal((2000, 3))
    X[50:, :silent] = 0
    assert ew.PCA(half_life=2).fit(iter(np.split(X, 20))).rank_ == 3 - silent


def test_a_short_batch_too_far_from_the_earlier_ones_is_refused_at_once(rng):
    X = rng.standard_normal((200, 3))
    model = ew.PCA().partial_fit(X * [0, 1, 1] + [1e200, 0, 0])
    with pytest.raises(ValueError, match="too large"):
        model.partial_fit(X[:5])
    assert model.rank_ == 2
