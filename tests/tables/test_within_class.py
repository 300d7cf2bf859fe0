import dask.array as da
import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support import assert_close, correlated, reloaded


def classes(rng, rows, features, count=4):
    y = np.minimum(rng.integers(0, count + 2, rows), count - 1)
    return correlated(rng, rows, features) + 2 * rng.standard_normal((count, features))[y], y


def unsigned(rows):
    return rows * np.sign(rows[:, :1])


@pytest.mark.parametrize("method", ["zca", "zca-cor", "cholesky", "standardize"])
@pytest.mark.parametrize("form", [np.asarray, da.from_array])
def test_the_pooled_covariance_is_whitened(rng, method, form):
    X, y = classes(rng, 300, 6)
    names = np.array(list("abcd"))[y]
    model = reloaded(ew.Whitener(method, within_class=True).fit(form(X), names))
    expected = reference.whitening_matrix(reference.class_covariances(X, y)[0], method)
    assert_close(model.transform(X), (X - X.mean(axis=0)) @ expected.T)


@pytest.mark.parametrize("method", ["pca", "pca-cor"])
@pytest.mark.parametrize("count", [2, 5, None])
def test_discriminant_analysis(rng, method, count):
    X, y = classes(rng, 300, 6)
    model = ew.Whitener(method, count, within_class=True)
    Z, model = model.fit_transform(X, y), reloaded(model)
    within, between = reference.class_covariances(Z, y)
    assert_close(within, np.eye(count or 6))
    assert_close(between, np.diag(model.explained_variance_))
    assert_close(unsigned(model.whitening_[:2]), unsigned(reference.discriminants(X, y, 2)), 1e-9)
    theirs = LinearDiscriminantAnalysis().fit(X, y)
    ours, expected = (unsigned((a / a.std(axis=0)).T[:2]) for a in (Z, theirs.transform(X)))
    assert_close(ours, expected, 1e-9)  # its divisor depends on its version
    assert_close(model.explained_variance_ratio_[:2], theirs.explained_variance_ratio_[:2], 1e-9)
    assert_close(model.transform(model.inverse_transform(Z)), Z)
    assert_close(model.truncated(1).transform(X), Z[:, :1])


def test_a_wide_table_with_shrinkage(rng):
    X, y = classes(rng, 40, 90)
    model = ew.Whitener(n_components=3, shrinkage=0.2, within_class=True).fit(X, y)
    expected = reference.discriminants(X, y, 3, shrinkage=0.2)
    assert_close(unsigned(model.whitening_), unsigned(expected), 1e-9)


def test_fisherfaces(real_data):
    faces = real_data("orl")
    X, y, first = faces["images"], faces["labels"], np.arange(400) % 10 < 5
    reducer = ew.Whitener(n_components=39, shrinkage=0.5, within_class=True)
    fisher, eigen = (
        ew.Recognizer(r).fit(X[first], y[first]).score(X[~first], y[~first])
        for r in (reducer, ew.PCA(39))
    )
    assert fisher > eigen


def test_weights_gaps_and_a_map_of_labels(rng):
    X, y = classes(rng, 300, 6)
    weights = rng.integers(0, 3, 300)
    expected = ew.Whitener(n_components=2, within_class=True).fit(
        X.repeat(weights, 0), y.repeat(weights)
    )
    X[weights == 0, 1] = np.nan
    model = ew.Whitener(n_components=2, within_class=True, missing="drop", axis=-1)
    model.fit(X.reshape(20, 15, 6), y.reshape(20, 15), sample_weight=np.maximum(weights, 1))
    assert_close(model.whitening_, expected.whitening_)


def test_rounding_beside_distant_classes_is_null(rng):
    X, y = classes(rng, 300, 6)
    X += 1e3 * (y[:, None] - y.mean())
    X[:, 5] = X[:, :5].sum(axis=1)
    assert ew.Whitener(within_class=True).fit(X.astype("f4"), y).rank_ == 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X, y: model.fit(X), "requires y"),
        (lambda model, X, y: model.fit(X, y[:9]), "y has shape"),
        (lambda model, X, y: model.fit(X, np.arange(50)), "nothing varies within"),
        (lambda model, X, y: model.partial_fit(X, y), "more than once"),
        (lambda model, X, y: model.set_params(center=False).fit(X, y), "its own mean"),
    ],
)
def test_refuses(rng, call, message):
    with pytest.raises(ValueError, match=message):
        call(ew.Whitener(within_class=True), *classes(rng, 50, 3))
