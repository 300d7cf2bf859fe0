import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference
from sklearn.covariance import oas
from support import (
    DTYPES,
    LAYOUTS,
    assert_close,
    correlated,
    result_dtype,
    values,
    whiteness,
    with_spectrum,
)

METHODS = ["zca", "pca", "zca-cor", "pca-cor", "cholesky", "standardize"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("solver", ["auto", "covariance", "gram", "svd"])
@pytest.mark.parametrize(
    "options",
    [{}, {"eps": 0.1}, {"eps": 0.1, "eps_mode": "floor"}, {"shrinkage": 0.2, "eps": 0.01}],
    ids=str,
)
def test_matches_the_definition_on_unseen_rows(rng, method, solver, options):
    X, unseen = np.split(correlated(rng, 300, 9) * np.arange(1, 10), 2)
    model = ew.Whitener(method, solver=solver, **options).fit(X)
    assert model.solver_ == (
        "diagonal" if method == "standardize" else solver.replace("auto", "covariance")
    )
    matrix = reference.whitening_matrix(reference.covariance(X), method, **options)
    assert_close(model.whitening_, matrix)
    assert_close(model.coloring_ @ matrix, np.eye(9))
    assert_close(model.transform(unseen), (unseen - X.mean(axis=0)) @ matrix.T)
    assert_close(model.inverse_transform(model.transform(unseen)), unseen)


@pytest.mark.parametrize("method", METHODS[:4])
@pytest.mark.parametrize("shape", [(400, 12), (400, 90), (30, 40), (30, 200), (900, 170)], ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_truncation(rng, method, shape, dtype):
    X = correlated(rng, *shape, dtype)
    expected = reference.whiten(X.astype("f8"), method, 5, shrinkage=0.1)
    Z = ew.Whitener(method, 5, shrinkage=0.1).fit_transform(X)
    assert_close(Z, expected, 1e-3 if dtype == "f4" else 1e-10)


@pytest.mark.parametrize("method", ["zca", "zca-cor", "cholesky"])
@pytest.mark.parametrize("features", [30, 120])
@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_regularised_wide_data_drops_nothing(rng, method, features, dtype):
    X, unseen = np.split(values(rng, (40, features), dtype), 2)
    matrix = reference.whitening_matrix(np.cov(X.T), method, shrinkage=0.1)
    model = ew.Whitener(method, shrinkage=0.1).fit(X)
    assert_close(model.transform(unseen), (unseen - X.mean(axis=0)) @ matrix.T, dtype)
    assert_close(model.whitening_, matrix)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes_and_layouts(rng, dtype, layout):
    X = LAYOUTS[layout](values(rng, (200, 3, 4), dtype))
    before = X.copy()
    model = ew.Whitener()
    Z = model.fit_transform(X)
    assert Z.dtype == result_dtype(dtype)
    assert model.whitening_.dtype == model.mean_.dtype == np.float64
    assert_close(Z, reference.whiten(X.astype("f8")), dtype)
    assert (model.transform(X) == Z).all()
    assert (before == X).all()


def test_truncated_cholesky_factors_the_truncated_covariance(rng):
    X = correlated(rng, 300, 6)
    model, pca = ew.Whitener("cholesky", 3).fit(X), ew.PCA(3).fit(X)
    factor = model.coloring_
    assert_close(factor, np.tril(factor))
    assert_close(factor @ factor.T, pca.components_.T * pca.explained_variance_ @ pca.components_)
    assert whiteness(model.transform(X)) < 1e-12


def test_truncated_standardize_keeps_the_largest_variances(rng):
    Z = ew.Whitener("standardize", 2).fit_transform(rng.standard_normal((300, 3)) * [5, 1, 3])
    assert_close(Z.var(axis=0, ddof=1), [1, 0, 1])


def test_auto_method(rng):
    X = correlated(rng, 100, 6).reshape(100, 2, 3)
    assert ew.Whitener().fit_transform(X).shape == (100, 2, 3)
    assert ew.Whitener(n_components=4).fit_transform(X).shape == (100, 4)
    assert ew.Whitener("zca", 4).fit_transform(X).shape == (100, 2, 3)


def test_flat_rows_and_one_image(rng):
    X = correlated(rng, 100, 6).reshape(100, 2, 3)
    model = ew.Whitener().fit(X)
    Z = model.transform(X)
    assert_close(model.transform(X.reshape(100, 6)), Z.reshape(100, 6))
    assert_close(model.transform(X[0]), Z[0])
    assert_close(model.inverse_transform(Z[0]), X[0])
    assert model.transform(X[:0]).shape == (0, 2, 3)


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
@pytest.mark.parametrize("count", [None, 2])
def test_axis(rng, axis, count):
    rows = correlated(rng, 120, 5)
    X = np.moveaxis(rows.reshape(10, 12, 5), -1, axis).copy()
    model = ew.Whitener(n_components=count, axis=axis)
    expected = ew.Whitener(n_components=count).fit_transform(rows).reshape(10, 12, -1)
    assert_close(model.fit_transform(X), np.moveaxis(expected, -1, axis))
    assert model.inverse_transform(model.transform(X)).shape == X.shape


@pytest.mark.parametrize("shape", [(200, 6), (12, 60)], ids=str)
@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_weights_count_repeats(rng, shape, dtype):
    X, counts = values(rng, shape, dtype), rng.integers(0, 4, shape[0])
    weighted = ew.Whitener(shrinkage=0.1).fit(X, sample_weight=counts)
    repeated = ew.Whitener(shrinkage=0.1).fit(np.repeat(X, counts, axis=0))
    assert weighted.n_samples_ == counts.sum()
    assert_close(weighted.whitening_, repeated.whitening_)


@pytest.mark.parametrize("shape", [(200, 6), (12, 60)], ids=str)
@pytest.mark.parametrize("ddof", [0, 1])
def test_center(rng, shape, ddof):
    X = correlated(rng, *shape)
    for center, mean in [(False, 0), (np.full(shape[1], 0.5), 0.5)]:
        second_moment = (X - mean).T @ (X - mean) / (len(X) - ddof)
        expected = (X - mean) @ reference.whitening_matrix(second_moment, eps=0.1)
        assert_close(ew.Whitener(center=center, ddof=ddof, eps=0.1).fit_transform(X), expected)


def test_clip_then_normalize(rng):
    X = correlated(rng, 100, 20)
    clipped = np.clip(ew.Whitener().fit_transform(X), -1, 1)
    assert_close(ew.Whitener(clip=1).fit_transform(X), clipped)
    model = ew.Whitener(clip=1, normalize=True).fit(X)
    assert_close(model.transform(X), clipped / np.linalg.norm(clipped, axis=1, keepdims=True))
    assert np.isfinite(model.transform(model.mean_[None])).all()


def test_oas_is_scikit_learns(rng):
    X = correlated(rng, 40, 25)
    assert ew.Whitener(shrinkage="oas").fit(X).shrinkage_ == pytest.approx(oas(X)[1])


def test_eps_rules(rng):
    X = with_spectrum(rng, 3000, [100, 50, 20, *np.linspace(0.11, 0.09, 30)])
    assert ew.Whitener(eps="auto").fit(X).eps_ == 0
    assert ew.Whitener(eps="0.5%").fit(X).eps_ == pytest.approx(0.5)
    assert ew.Whitener(eps="plateau").fit(X).eps_ == pytest.approx(0.11)
    few = ew.Whitener(eps="auto").fit(X[:40])
    variances = few.explained_variance_
    assert (variances / (variances + few.eps_)).sum() == pytest.approx(20)


def test_rcond_drops_directions_whatever_eps_is(rng):
    X = with_spectrum(rng, 300, [4, 2, 1e-3, 1e-4])
    assert whiteness(ew.Whitener(rcond=0.01).fit_transform(X), 2) < 1e-9
    assert np.linalg.matrix_rank(ew.Whitener(rcond=0.01, eps=1).fit(X).whitening_) == 2


def test_standardize_gives_zero_for_a_constant_column(rng):
    X = np.column_stack([rng.standard_normal(50), np.full(50, 7.0)])
    assert not ew.Whitener("standardize", eps=0.1).fit(X).transform(X + 1)[:, 1].any()


def test_cholesky_names_the_dependent_column(rng):
    X = correlated(rng, 100, 5)
    X[:, 3] = X[:, 0] - X[:, 2]
    with pytest.raises(ValueError, match="column 3"):
        ew.Whitener("cholesky").fit(X)


@pytest.mark.parametrize("method", METHODS[:5])
def test_whiteness(rng, method):
    X, unseen = np.split(correlated(rng, 400, 6), 2)
    model = ew.Whitener(method).fit(X)
    assert model.whiteness(X) < 1e-12
    assert model.whiteness(unseen) == pytest.approx(whiteness(model.transform(unseen)))


def test_whiteness_leaves_out_null_directions(rng):
    X = correlated(rng, 400, 6)[:, [0, 1, 2, 3, 3]]
    assert ew.Whitener(ddof=0).fit(X).whiteness(X) < 1e-12


@pytest.mark.parametrize("shape", [(300, 16), (20, 100)], ids=str)
def test_out(rng, shape, tmp_path):
    X = correlated(rng, *shape, "f4")
    model = ew.Whitener(shrinkage=0.1).fit(X)
    expected = model.transform(X)
    on_disk = np.memmap(tmp_path / "out", "f4", "w+", shape=shape)
    for out in (np.empty(shape, "f8"), np.empty(shape, "f4", order="F"), on_disk):
        assert model.transform(X, out=out) is out
        assert_close(expected, out, X.dtype)
    overlapping = np.concatenate([X, X[:1]])
    assert_close(model.transform(overlapping[:-1], out=overlapping[1:]), expected, X.dtype)
    assert_close(model.transform(X, out=X), expected, X.dtype)
