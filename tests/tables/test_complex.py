import dask.array as da
import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference
from support import LAYOUTS, assert_close, correlated, reloaded

METHODS = ["zca", "pca", "zca-cor", "pca-cor", "cholesky", "standardize"]


def signals(rng, rows, features, dtype="c16"):
    """Not circular, and off centre."""
    return correlated(rng, rows, 2 * features).view(complex).astype(dtype)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", [{}, {"shrinkage": 0.1, "eps": 0.01, "power": 0.3}], ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [("c8", "f4"), ("c16", "f8")])
def test_matches_the_reference(rng, method, options, dtype, tolerance):
    X = signals(rng, 300, 5, dtype)
    model = reloaded(ew.Whitener(method, **options).fit(X))
    Z = model.transform(X)
    assert Z.dtype == dtype
    assert_close(Z, reference.whiten(X.astype(complex), method, **options), tolerance)
    assert_close(Z, (X - model.mean_) @ model.whitening_.T, tolerance)
    assert_close(model.inverse_transform(Z), X, tolerance)
    assert_close(Z @ model.coloring_.T + model.mean_, X, tolerance)


@pytest.mark.parametrize("shape", [(300, 5), (900, 150), (12, 90)])
@pytest.mark.parametrize("count", [None, 3, 0.7])
def test_pca(rng, shape, count):
    X = signals(rng, *shape)
    model, (values, vectors) = ew.PCA(count), reference.eigh(np.cov(X.T))
    Z, kept = model.fit_transform(X), min(model.n_components_, shape[0] - 1)
    wanted = np.searchsorted(values.cumsum() / values.sum(), 0.7) + 1
    assert model.n_components_ == Z.shape[1] == {None: min(shape), 3: 3, 0.7: wanted}[count]
    assert_close(model.explained_variance_[:kept], values[:kept])
    assert_close(model.components_[:kept], vectors.T[:kept].conj(), 1e-9)
    assert_close(model.components_ @ model.components_.conj().T, np.eye(len(Z.T)))
    assert_close(Z, (X - model.mean_) @ model.components_.T)
    assert (model.n_samples_, model.n_features_in_) == shape
    assert model.rank_ == min(shape[0] - 1, shape[1])
    assert model.explained_variance_ratio_[0] == pytest.approx(values[0] / values.sum())
    assert_close(model.singular_values_[:2], np.linalg.svd(X - X.mean(0), compute_uv=False)[:2])
    errors = model.reconstruction_error(X).sum() / (len(X) - 1)
    assert errors == pytest.approx(model.truncation_error_, abs=1e-9)
    assert_close(model.truncated(2).transform(X), Z[:, :2])


@pytest.mark.parametrize("spectrum", [[1] * 6, [2, 2, 2, 1, 1, 0], 1 + 1e-7 * np.arange(6)])
@pytest.mark.parametrize("count", [None, 2])
def test_repeated_eigenvalues(rng, spectrum, count):
    noise = signals(rng, 50, 6)
    X = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(spectrum) @ np.linalg.qr(noise[:6])[0]
    model = ew.Whitener("pca", count).fit(X)
    expected = np.diag(np.arange(count or 6) < model.rank_)
    assert_close(np.cov(model.transform(X).T), expected)
    assert model.whiteness(X) < 1e-9


def test_units_and_an_offset(rng):
    X = (signals(rng, 300, 6) + 1e5j) * np.logspace(-8, 8, 6)
    for method in ("zca", "pca"):
        assert_close(np.cov(ew.whiten(X, method).T), np.eye(6), 1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_axes_and_out(rng, layout):
    X = signals(rng, 60, 3)
    cube, expected = (a.reshape(6, 10, 3).transpose(0, 2, 1) for a in (X, ew.whiten(X)))
    out = np.empty(cube.shape, "c8", "F")
    ew.Whitener(axis=1).fit_transform(LAYOUTS[layout](cube), out=out)
    assert_close(out, expected, "f4")
    assert_close(ew.Whitener().fit_transform(X, out=X), expected.transpose(0, 2, 1).reshape(60, 3))


@pytest.mark.parametrize("shape", [(300, 5), (12, 90)])
def test_streams_weights_and_dask(rng, shape):
    X, weights = signals(rng, *shape), rng.integers(1, 4, shape[0])
    expected = ew.PCA(3).fit(X.repeat(weights, axis=0)).transform(X)
    stream = ew.PCA(3)
    for rows in np.split(np.arange(len(X)), 3):
        stream = reloaded(stream.partial_fit(X[rows], sample_weight=weights[rows]))
    assert_close(stream.transform(X), expected)
    lazy = da.from_array(X, chunks=(5, -1))
    assert_close(ew.PCA(3).fit_transform(lazy, sample_weight=weights).compute(), expected)
    moments = ew.Moments().update(X, weights)
    assert_close(moments.covariance(), np.cov(X.T, fweights=weights))
    assert_close(moments.mean, np.average(X, 0, weights))


def test_the_other_calls(rng):
    X = signals(rng, 300, 4)
    model = ew.Whitener().fit(X)
    assert_close(model.mahalanobis(X), reference.mahalanobis(X, X.mean(0), np.cov(X.T)))
    assert_close(model.transform(X.real), model.transform(X.real + 0j))
    assert_close(ew.whiten(np.stack([X, X]), batch_axes=1)[1], model.transform(X))
    assert_close(ew.Whitener("pca", 2, skip=1).fit_transform(X), ew.whiten(X, "pca")[:, 1:3])
    Z = reloaded(ew.Whitener(center=1 + 2j).fit(X)).transform(X)
    assert_close(Z.T @ Z.conj() / 299, np.eye(4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: ew.PCA().fit(X.real).transform(X), "Complex data not supported"),
        (lambda X: ew.PCA(robust=True).fit(X), "separate features"),
        (lambda X: ew.Whitener(clip=1).fit(X), "separate features"),
        (lambda X: ew.PCA().fit(X).score(X), "for real samples"),
        (lambda X: ew.PCA(center=1j).fit(X.real), "center is complex"),
        (lambda X: ew.PCA(4).fit(X), "n_components=4 is more"),
        (lambda X: ew.PCA().fit(X).transform(X, out=X.real.copy()), "must be complex64"),
        (lambda X: ew.PCA().fit(np.where(X[3, 1] == X, complex(0, np.nan), X)), "row 3, column 1"),
        (lambda X: ew.Moments().update(X) + ew.Moments().update(X.real), "Make both complex"),
    ],
)
def test_refuses(rng, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(signals(rng, 30, 3))
