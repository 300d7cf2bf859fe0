"""What counts as null. Each real data set has a synthetic twin with the same fault."""

import contextlib
import warnings

import dask.array as da
import eigenwhite as ew
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import spearmanr
from support import WHITENESS, assert_close, correlated, orthonormal, photo, whiteness

DEAD = [127, 223, 319]


def layer_normed(rng, rows, features):
    X = correlated(rng, rows, features, condition=400)
    X -= X.mean(axis=1, keepdims=True)
    return X / X.std(axis=1, keepdims=True) * rng.uniform(1, 3, features) + rng.random(features)


def sentence_twins(rng):
    """Unit vectors with three dead columns, and pairs of them at known similarities."""
    X = correlated(rng, 2920, 384, condition=400) - 1
    X[:, DEAD] *= [1e-32, 1e-32, 1e-7]
    train, left, other = np.split(X / np.linalg.norm(X, axis=1, keepdims=True), [2000, 2460])
    share = rng.random((460, 1))
    right = share * left + (1 - share) * other
    return *(part.astype("f4") for part in (train, left, right)), share[:, 0]


@pytest.fixture(params=["real", "twin"])
def sentences(request, rng, real_data):
    if request.param == "twin":
        return sentence_twins(rng)
    data = real_data("embeddings")
    return [data[name] for name in ("minilm", "minilm_left", "minilm_right", "similarity")]


@pytest.fixture(params=["real", "twin"])
def features(request, rng, real_data):
    if request.param == "twin":
        return layer_normed(rng, 1200, 384).astype("f4")
    return real_data("embeddings")["dinov2"]


@pytest.fixture(params=["real", "twin"])
def eeg(request, rng, real_data):
    if request.param == "real":
        return real_data("sensors")["eeg"]
    X = (1e-5 * (correlated(rng, 2048, 72, condition=1e4) - 1)).astype("f4")
    return (X - X.mean(axis=1, keepdims=True)).astype("f8")


def as_bfloat16(X):
    """Rounded to 8 significant bits, and held as float32."""
    fractions, exponents = np.frexp(X)
    return np.ldexp(np.round(fractions * 256) / 256, exponents).astype("f4")


def bfloat16_tensor(X):
    return pytest.importorskip("torch").from_numpy(X).bfloat16()


STORAGE = {
    "float32": lambda X: X,
    "float64": lambda X: X.astype("f8"),
    "float16": lambda X: X.astype("f2"),
    "float16 as float32": lambda X: X.astype("f2").astype("f4"),
    "float16 as float64": lambda X: X.astype("f2").astype("f8"),
    "bfloat16": bfloat16_tensor,
    "bfloat16 as float32": as_bfloat16,
    "four decimals": lambda X: X.astype("f8").round(4),
}


def in_batches(X, model):
    for start in range(0, len(X), 50):
        model.partial_fit(X[start : start + 50])
    return model


ROUTES = {
    "array": lambda X, model: model.fit(X),
    "svd": lambda X, model: model.set_params(solver="svd").fit(X),
    "batches": in_batches,
    "moments": lambda X, model: model.fit(ew.Moments().update(X[:7]) + ew.Moments().update(X[7:])),
    "dask": lambda X, model: model.fit(da.from_array(X, chunks=(500, -1))),
}


@contextlib.contextmanager
def judging():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ew.RankWarning)
        yield


def cosines(left, right):
    return (left * right).sum(axis=1) / np.linalg.norm(left, axis=1) / np.linalg.norm(right, axis=1)


def test_sentence_embeddings(sentences, rng):
    X, left, right, similarity = sentences
    with pytest.warns(ew.RankWarning, match=r"127, 223, 319 .*Whitener\(rcond=0\)"):
        model = ew.Whitener().fit(X)
    assert (model.rank_, model.eps_) == (381, 0)
    assert np.abs(model.whitening_).max() < 125
    assert not model.whitening_[:, DEAD].any()
    assert whiteness(model.transform(X), 381) < WHITENESS[X.dtype][0]
    assert model._state._summary.scatter.error is not None  # the products stayed in float32
    moved = left + 2e-7 * rng.standard_normal(left.shape, "f4")
    agreements = [
        spearmanr(cosines(model.transform(queries), model.transform(right)), similarity)[0]
        for queries in (left, moved)
    ]
    assert agreements[0] > 0.795
    assert agreements[1] == pytest.approx(agreements[0], abs=1e-4)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("storage", [name for name in STORAGE if name != "bfloat16"])
def test_dead_columns_in_any_storage(sentences, storage, route):
    with judging():
        assert ROUTES[route](STORAGE[storage](sentences[0]), ew.Whitener()).rank_ == 381


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("storage", STORAGE)
def test_a_layer_norm_takes_one_direction(features, storage, route):
    if (storage, route) == ("bfloat16", "dask"):
        return pytest.skip("Dask holds no tensors")
    with judging():
        model = ROUTES[route](STORAGE[storage](features), ew.Whitener())
        assert model.rank_ == 383
    assert np.abs(model.whitening_).max() < 10


@pytest.mark.parametrize("solver", ["auto", "svd"])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_an_average_reference_takes_one_direction(eeg, solver, form):
    with judging():
        model = ew.Whitener(solver=solver).fit(form(eeg))
    assert model.rank_ == 71
    assert whiteness(model.transform(eeg), 71) < WHITENESS[eeg.dtype][1]


def test_float32_values_keep_their_rounding_in_float64(rng):
    X = rng.standard_normal((2000, 8)).astype("f4")
    assert ew.PCA().fit(np.column_stack([X, X.sum(axis=1)]).astype("f8")).rank_ == 8


def test_few_samples_get_an_eps(features):
    with judging(), pytest.warns(ew.AmplificationWarning, match=r"eps=\d.*eps=0 is exact"):
        model = ew.Whitener().fit(features[:400])
    seen, unseen = np.split(model.transform(features) ** 2, [400])
    assert unseen.mean() / seen.mean() < 2.2
    with judging():
        assert model.eps_ == ew.Whitener(eps="auto").fit(features[:400]).eps_


def test_a_token_count_does_not_save_dead_columns(sentences, rng):
    X = np.column_stack([sentences[0], rng.integers(3, 128, 2000).astype("f4")])
    with pytest.warns(ew.RankWarning, match="127, 223, 319 "):
        assert ew.Whitener().fit(X).rank_ == 382


@pytest.fixture
def with_dead(rng):
    X = correlated(rng, 600, 160)
    X[:, [5, 9]] *= [1e-6, 1e-30]
    return X


@pytest.mark.parametrize(
    ("model", "rows", "solver"),
    [
        (ew.Whitener(eps=0.01), 600, "covariance"),
        (ew.Whitener(n_components=5, solver="krylov"), 600, "krylov"),
        (ew.Whitener(n_components=5), 60, "gram"),
        (ew.PCA(whiten=True), 600, "covariance"),
    ],
    ids=str,
)
def test_every_solver_names_dead_columns(with_dead, model, rows, solver):
    frame = pd.DataFrame(with_dead[:rows]).add_prefix("e")
    with pytest.warns(ew.RankWarning, match="'e5', 'e9' "):
        model.fit(frame)
    assert model.solver_ == solver
    assert not model.components_[: model.rank_, [5, 9]].any()


def test_dead_columns_of_a_sparse_matrix(with_dead):
    with pytest.warns(ew.RankWarning, match="5, 9 "):
        ew.Whitener(n_components=3, solver="krylov").fit(sparse.csr_array(with_dead))


@pytest.mark.parametrize(
    "model",
    [
        ew.Whitener(rcond=0),
        ew.Whitener("zca-cor"),
        ew.Whitener("standardize"),
        ew.PCA(),
        ew.PCA(whiten=True, standardize=True),
    ],
    ids=repr,
)
def test_models_that_keep_small_columns(with_dead, model):
    assert model.fit(with_dead).rank_ == 160


def test_the_highest_step_counts_up_to_the_limit(rng):
    X = correlated(rng, 600, 128)
    X[:, :4] *= [1e-30, 1e-18, 1e-12, 1e-6]
    assert ew.diagnose(X).dead_features == [0, 1, 2, 3]
    assert ew.diagnose(X[:, :127]).dead_features == []
    X[:, :5] = correlated(rng, 600, 5) * 1e-6
    assert ew.diagnose(X).dead_features == []


@pytest.fixture
def projected(rng):
    """A projector has removed three of 40 directions, and printing has put rounding back."""
    gone = orthonormal(rng, 40, 3)
    X = correlated(rng, 500, 40)
    return (X - X @ gone @ gone.T).round(5)


@pytest.mark.parametrize("method", ["zca", "pca", "zca-cor"])
@pytest.mark.parametrize("solver", ["auto", "gram", "svd"])
@pytest.mark.parametrize("decades", [0, 3])
def test_a_cliff(projected, method, solver, decades):
    X = projected * np.logspace(-decades, decades, 40)
    with pytest.warns(ew.RankWarning, match=r"^3 direction.*Whitener\(rcond=0\)"):
        model = ew.Whitener(method, solver=solver).fit(X)
    assert model.rank_ == 37
    assert whiteness(model.transform(X), 37) < WHITENESS[X.dtype][1]
    assert ew.Whitener(method, solver=solver, rcond=0).fit(X).rank_ == ew.PCA().fit(X).rank_ == 40


def test_a_cliff_above_the_floor_of_a_stream(rng):
    gone = orthonormal(rng, 40, 1)
    X = rng.standard_normal((500, 40))
    X = (X - X @ gone @ gone.T).round(3)
    with pytest.warns(ew.RankWarning, match="^1 direction"):
        assert in_batches(X, ew.Whitener()).rank_ == 39


def test_a_cliff_matters_only_to_components_that_reach_it(projected):
    assert ew.Whitener(n_components=30).fit(projected).rank_ >= 37
    with pytest.warns(ew.RankWarning, match="^3 direction"):
        assert not ew.Whitener(n_components=39).fit_transform(projected)[:, 37:].any()


def test_diagnose_reports_the_judgements(with_dead, projected):
    with_dead[:, 0] = 1
    report = ew.diagnose(with_dead)
    assert (report.rank, report.constant_features, report.dead_features) == (157, [0], [5, 9])
    assert "rcond=0" in str(report)
    report = ew.diagnose(projected)
    assert (report.rank, report.cliff_directions, report.dead_features) == (37, 3, [])


def test_a_bfloat16_tensor_keeps_its_precision(rng):
    """With this offset the values lie on one grid, so only their dtype shows the rounding."""
    X = rng.standard_normal((600, 8))
    tensor = bfloat16_tensor(X - X.mean(axis=1, keepdims=True) + 12)
    assert ew.Whitener().fit(tensor.float()).rank_ == 8
    assert ew.Whitener().fit(tensor).rank_ == ew.Whitener().fit(list(tensor)).rank_ == 7
    assert in_batches(tensor, ew.Whitener()).rank_ == 7
    assert ew.PatchWhitener(1, center_patches=False).fit(tensor.reshape(2, 20, 15, 8)).rank_ == 7


def test_batches_merge_their_bits_and_not_their_verdicts(rng):
    X = rng.standard_normal((400, 8))
    X = as_bfloat16(X - X.mean(axis=1, keepdims=True))
    rows = [ew.Moments().update(row[None]) for row in X]  # any one value lies on a grid
    assert ew.Whitener().fit(sum(rows)).rank_ == 7
    finer = ew.Moments().update(X[:1] * np.float32(1.0001))
    assert ew.Whitener().fit(sum(rows) + finer).rank_ == 8


def test_one_finer_value_is_found_wherever_it_is(rng):
    X = rng.standard_normal((5000, 8))
    X = (X - X.mean(axis=1, keepdims=True)).astype("f2").astype("f8")
    assert ew.PCA().fit(X).rank_ == ew.PCA().fit(sparse.csr_array(X)).rank_ == 7
    X[1234] += 1e-13
    assert ew.PCA().fit(X).rank_ == 8


@pytest.mark.parametrize("options", [{}, {"n_patches": 3000}], ids=str)
def test_patches_follow_the_rules(rng, options):
    model = ew.PatchWhitener(2, center_patches=False, shrinkage=0, **options)
    maps = rng.standard_normal((1, 60, 70, 32))
    maps -= maps.mean(axis=-1, keepdims=True)
    assert model.fit(as_bfloat16(maps)).rank_ == 124
    with pytest.warns(ew.RankWarning, match="^4 direction"):
        assert model.fit(maps.round(3)).rank_ == 124
    maps[..., 3] = 1e-8 * rng.standard_normal((60, 70))
    with pytest.warns(ew.RankWarning, match="3, 35, 67, 99 "):
        assert model.fit(maps).rank_ == 124
    assert model.set_params(rcond=0).fit(maps).rank_ == 128


def test_pixels_over_256_are_exact(rng):
    image = photo(rng, (80, 90, 3))
    exact, scaled = (ew.PatchWhitener(4).fit(pixels) for pixels in (image, image / 256))
    assert_close(scaled.whitening_ / 256, exact.whitening_, 1e-9)


def test_wide_bfloat16_keeps_its_columns(rng):
    X = as_bfloat16(rng.uniform(0.01, 1, (10, 200_000)))
    assert_close(ew.PCA().fit(X).explained_variance_.sum(), X.var(0, ddof=1, dtype="f8").sum())


@pytest.mark.parametrize("solver", ["krylov", "randomized"])
def test_an_iterative_solver_sees_a_cliff(rng, solver):
    X = rng.standard_normal((2000, 64))
    X += 3e-4 * rng.standard_normal(X.shape) - X.mean(axis=1, keepdims=True)
    with pytest.warns(ew.RankWarning, match="cliff"):
        assert ew.Whitener(n_components=64, solver=solver).fit(X).rank_ == 63
