import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite._data.table import Table
from eigenwhite._engine.gains import GainRule
from eigenwhite._engine.problem import Problem
from eigenwhite._engine.scatter import Weights, moments_of
from eigenwhite._engine.solvers.krylov import by_krylov
from eigenwhite._engine.task import Task
from scipy import sparse
from support import assert_close, correlated, peak_bytes, promised, whiteness, with_spectrum


def decaying(rng, rows, features, dtype="f8"):
    X = rng.standard_normal((rows, features)) / np.arange(1, features + 1) ** 0.7
    return (np.fft.fft(X).real + np.fft.fft(X).imag + 50).astype(dtype)


@pytest.mark.parametrize("shape", [(40, 7), (600, 200), (90, 700)], ids=str)
@pytest.mark.parametrize("dtype", ["u2", "f4", "f8"])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}], ids=str)
@pytest.mark.parametrize("count", [5, 0.6])
def test_krylov_is_exact(rng, shape, dtype, options, count):
    X, weights = np.abs(decaying(rng, *shape)).astype(dtype), rng.integers(0, 3, shape[0])
    model = ew.PCA(count, solver="krylov", **options).fit(X, sample_weight=weights)
    exact = ew.PCA(count, solver="svd", **options).fit(X, sample_weight=weights)
    assert model.solver_ == "krylov"
    tolerance = 1e-7 if dtype == "f8" else 2e-4
    assert_close(model.components_, exact.components_, tolerance)
    assert_close(model.explained_variance_ratio_, exact.explained_variance_ratio_, tolerance)
    assert model.truncation_error_ == pytest.approx(exact.truncation_error_, rel=tolerance)


def test_krylov_restarts_on_a_flat_spectrum(rng):
    X = rng.standard_normal((1500, 700))
    model = ew.PCA(10, solver="krylov").fit(X)
    assert model.solver_ == "krylov"
    assert_close(model.components_, ew.PCA(10, solver="covariance").fit(X).components_, 1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("decades", [0, 2, 6])
def test_krylov_keeps_the_promise(rng, dtype, decades):
    X = correlated(rng, 500, 12) * np.geomspace(1, 10.0**-decades, 12)
    X = np.column_stack([X, X[:, :3], np.ones((500, 60))]).astype(dtype)
    for count, rank in [(10, 10), (20, 12)]:
        model = ew.Whitener("pca", count, solver="krylov")
        assert whiteness(model.fit_transform(X), rank) < promised(model, dtype)
        # It hands over where a wanted direction is null, or too faint for float64's promise.
        resolved = count == rank and (decades < 6 or dtype == "f4")
        assert model.solver_ == ("krylov" if resolved else "covariance")


def test_randomized_is_close_on_a_decaying_spectrum(rng):
    X = decaying(rng, 1000, 400)
    model, exact = ew.PCA(10, solver="randomized", whiten=True).fit(X), ew.PCA(10).fit(X)
    assert model.solver_ == "randomized"
    assert_close(model.explained_variance_, exact.explained_variance_, 1e-6)
    assert whiteness(model.transform(X)) < 1e-9


@pytest.mark.parametrize(
    ("shape", "count", "solver"),
    [((3000, 20), 2, "covariance"), ((100, 2000), 5, "gram"), ((4000, 2000), 5, "krylov")],
)
def test_auto_reports_its_choice(rng, shape, count, solver):
    X = decaying(rng, *shape, "f4")
    model = ew.PCA(count, whiten=True).fit(X)
    assert model.solver_ == solver
    assert whiteness(model.transform(X)) < 1e-4


def test_a_stream_can_use_krylov(rng):
    X = decaying(rng, 600, 100)
    model = ew.PCA(4, solver="krylov").fit(iter([X]))
    assert_close(model.components_, ew.PCA(4).fit(X).components_, 1e-7)
    with pytest.raises(ValueError, match="every eigenvalue"):
        ew.Whitener("pca", 4, shrinkage="oas", solver="krylov").fit(X)


@pytest.mark.parametrize("method", ["zca", "pca", "pca-cor", "cholesky"])
def test_random_projection(rng, tmp_path, method):
    X = decaying(rng, 400, 3000) + 1e6
    model = ew.Whitener(method, random_projection=20)
    assert peak_bytes(lambda: model.fit(X)) < 5e6
    Z = model.transform(X)
    assert Z.shape == (400, 20)
    assert whiteness(Z) < 1e-9
    assert model.whiteness(X) < 1e-9
    assert_close(Z, (X - model.mean_) @ model.whitening_.T, 1e-8)
    assert_close(model.transform(model.inverse_transform(Z)), Z, 1e-8)
    ew.Whitener(method, random_projection=20).partial_fit(X[:150]).save(tmp_path / "model")
    assert_close(ew.load(tmp_path / "model").partial_fit(X[150:]).transform(X), Z, 1e-8)


def test_random_projection_of_moments(rng):
    X, model = correlated(rng, 200, 30), ew.Whitener(random_projection=5)
    assert_close(model.fit(ew.Moments().update(X)).whitening_, model.fit(X).whitening_)


def counts(rng, rows, features, per_row=20):
    """Word counts, with a few words far commoner than the rest."""
    words = (features ** rng.random(rows * per_row)).astype(int) - 1
    where = (np.repeat(np.arange(rows), per_row), words)
    return sparse.coo_array((np.ones(len(words)), where), (rows, features))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("dtype", ["i8", "f4", "f8"])
@pytest.mark.parametrize("solver", ["auto", "krylov"])
@pytest.mark.parametrize("method", ["pca", "pca-cor"])
def test_sparse_equals_dense(rng, form, dtype, solver, method):
    X, weights = form(counts(rng, 500, 80).astype(dtype)), rng.integers(0, 3, 500)
    model = ew.Whitener(method, 4, solver=solver, clip=2, normalize=True)
    exact = ew.Whitener(method, 4, clip=2, normalize=True)
    expected = exact.fit_transform(X.toarray(), sample_weight=weights)
    Z = model.fit_transform(X, sample_weight=weights)
    assert (Z.dtype, model.solver_) == (expected.dtype, solver.replace("auto", "covariance"))
    assert_close(Z, expected, 1e-3 if dtype == "f4" else 1e-6)


def test_sparse_input_is_never_made_dense(rng):
    X, model = counts(rng, 30_000, 20_000).tocsr(), ew.PCA(5, whiten=True)
    assert peak_bytes(lambda: model.fit_transform(X)) < 80e6
    assert whiteness(model.transform(X)) < 1e-9
    X.data[X.indptr[777]] = np.nan
    for call in (model.fit, model.transform):
        with pytest.raises(ValueError, match="NaN at row 777"):
            call(X)


def test_a_flat_sparse_spectrum_stays_sparse(rng):
    X = sparse.random_array((20_000, 5000), density=0.002, rng=rng)
    assert ew.PCA(5).fit(X).solver_ == "krylov"
    assert peak_bytes(lambda: ew.PCA(5).fit(X)) < 50e6


def test_sparse_scores_and_an_offset_column(rng):
    X = counts(rng, 300, 40).toarray()
    X[:, 7] += 1e6
    model = ew.PCA(3, solver="krylov").fit(sparse.csr_array(X))
    assert model.solver_ == "krylov"
    assert_close(model.components_, ew.PCA(3).fit(X).components_, 1e-6)
    assert_close(model.score_samples(sparse.csr_array(X)), model.score_samples(X), 1e-8)


@pytest.mark.parametrize("offset", [1e9, 1e11, -1e13])
@pytest.mark.parametrize(
    ("method", "count", "solver"),
    [("zca", None, "covariance"), ("pca", 5, "covariance"), ("pca", 5, "krylov")],
)
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix])
def test_a_sparse_offset_costs_no_digits(rng, offset, method, count, solver, form):
    X = counts(rng, 3000, 40).toarray()[:, :39]
    X[:, 7] += offset + 3 * rng.standard_normal(3000)
    model = ew.Whitener(method, count, solver=solver)
    Z = model.fit_transform(form(X))
    assert model.solver_ == solver
    assert whiteness(Z) < 1e-9
    assert np.abs(Z.mean(axis=0)).max() < 1e-9
    X[5, 7] = 0  # which is not stored
    assert_close(model.transform(form(X))[6:], Z[6:])
    assert_close(model.transform(form(X)), model.transform(X))


@pytest.mark.parametrize("scale", [1e-120, 1, 1e120])
def test_krylov_at_any_scale_and_effective_count(rng, scale):
    X = decaying(rng, 300, 100) * scale
    krylov, exact = (ew.PCA(20, half_life=5, solver=s).partial_fit(X) for s in ("krylov", "svd"))
    assert krylov.n_samples_ < 20
    assert (krylov.solver_, exact.solver_) == ("krylov", "covariance")
    assert_close(krylov.explained_variance_, exact.explained_variance_)


def test_krylov_alone_refuses_units_that_it_cannot_resolve(rng):
    seconds = sparse.csr_array(1.7e9 + rng.uniform(0, 3e8, (50_000, 1)))
    X = sparse.hstack([counts(rng, 50_000, 50_000, 3), seconds])
    with pytest.raises(ValueError, match="standardize=True"):
        ew.PCA(3).fit(X)


def test_random_projection_finds_the_rank(rng):
    model = ew.Whitener(random_projection=10)
    X = rng.standard_normal((2000, 20)) * np.r_[1e5, np.ones(19)]
    assert whiteness(model.fit_transform(X)) < 1e-6
    X = rng.standard_normal((2000, 3)) @ rng.standard_normal((3, 20)) + 1e5
    assert model.fit(X.astype("f4")).rank_ == 3


@pytest.mark.parametrize("shape", [(3000, 600), (60, 17_000)], ids=str)
def test_each_float32_operator_with_weights(rng, shape):
    """The first forms the covariance, and the second is too wide for one pass."""
    X = (rng.standard_normal(shape) * np.r_[9, 7, 5, np.ones(shape[1] - 3)]).astype("f4")
    weights = rng.integers(1, 4, len(X))
    repeated = np.repeat(X.astype("f8"), weights, axis=0)
    expected = np.linalg.svd(repeated - repeated.mean(axis=0), compute_uv=False)[:3] ** 2
    table, task = Table(X).arrange(None), Task(GainRule(3))
    counts = Weights.repeats(weights.astype("f8"))
    scatter = moments_of(table, counts, diagonal=shape[0] < shape[1], rounded=True)
    spectrum = by_krylov(Problem(scatter, task, table, counts))
    assert_close(spectrum.eigenvalues.values, expected / (len(repeated) - 1), 1e-6)


@pytest.mark.parametrize(("dtype", "gap"), [("f8", 1.5e-10), ("f4", 1.5e-6)])
def test_krylov_finds_all_of_a_cluster_wider_than_its_block(rng, dtype, gap):
    variances = np.r_[1 + gap * np.arange(17)[::-1], 0.5 * 0.6 ** np.arange(183) + 1e-5]
    X = with_spectrum(rng, 300, variances).astype(dtype)
    for seed in range(20):
        model = ew.PCA(17, solver="krylov", random_state=seed).fit(X)
        assert model.solver_ == "krylov"
        assert_close(model.explained_variance_, variances[:17], 1e-5)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_scores_of_sparse_rows_are_those_of_dense_ones(rng, standardize, dtype):
    X = rng.random((300, 120)) * (rng.random((300, 120)) < 0.05)
    X[:, 0], X[:, 1] = X[:, 0] + 1e4, 0
    model = ew.PCA(4, standardize=standardize).fit(X)
    X[:20] = model.inverse_transform(model.transform(X[:20]))  # whose terms cancel
    X[:20, 5] += 1e-4
    X = X.astype(dtype)
    rows, wide = sparse.csr_array(X), X.astype("f8")
    ratios = model.reconstruction_error(rows) / model.reconstruction_error(wide)
    assert_close(ratios, np.ones(300), 1e-9)
    assert_close(model.explained_variance_score(rows), model.explained_variance_score(wide), dtype)
    if not standardize:
        assert_close(model.score_samples(rows), model.score_samples(wide), dtype)


def test_scores_of_sparse_rows_expand_none(rng, monkeypatch):
    X = sparse.random_array((2000, 5000), density=0.002, rng=rng, format="csr")
    model = ew.PCA(5).fit(X)
    monkeypatch.setattr(sparse.csr_array, "toarray", None)
    assert_close(model.reconstruction_error(X).sum() / 1999, model.truncation_error_, 1e-9)
    assert_close(model.explained_variance_score(X), model.explained_variance_ratio_.sum(), 1e-9)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
@pytest.mark.parametrize(
    "model",
    [
        ew.PCA(),
        ew.PCA(7, center=False),
        ew.Whitener("pca-cor", 9, eps=0.5, clip=1, normalize=True),
        ew.Whitener("pca", shrinkage=0.1),
    ],
    ids=repr,
)
def test_a_wide_table_is_projected_by_its_gram_matrix(rng, monkeypatch, model, dtype):
    X = (rng.random((30, 90)) * 255).astype(dtype)
    with monkeypatch.context() as patched:
        patched.setattr(ew._native, "pack", None)  # which the axes would need
        Z = model.fit_transform(X)
    assert Z.dtype == model.transform(X).dtype
    assert_close(Z, model.transform(X.astype("f8")), dtype)
