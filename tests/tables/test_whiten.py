"""`ew.whiten` gives what `Whitener` does, however unsound a problem is."""

import warnings

import eigenwhite as ew
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from support import assert_close, correlated


def centred_rows(X):
    return X - X.mean(axis=1, keepdims=True)


def with_column(X, column):
    return np.column_stack([X[:, :-1], column])


FAULTS = [
    lambda X: X,
    lambda X: X * 0,
    lambda X: X * 1e-20,
    lambda X: X * 1e18,
    lambda X: X + 1e5,
    lambda X: X * np.geomspace(1e-6, 1e6, X.shape[1]),
    lambda X: with_column(X, np.full(len(X), 3.0)),
    lambda X: with_column(X, X[:, 0]),
    lambda X: with_column(X, X[:, 0] + 1e-3 * X[:, -1]),
    lambda X: with_column(X, X[:, 0] + 1e-6 * X[:, -1]),
    centred_rows,
    lambda X: centred_rows(X).astype("f2"),
    lambda X: (centred_rows(X) + 2).astype(ml_dtypes.bfloat16),
    lambda X: centred_rows(X).round(4),
]
OPTIONS = [
    {},
    {"method": "pca"},
    {"method": "zca-cor"},
    {"method": "standardize"},
    {"method": "cholesky", "shrinkage": 0.05, "eps": 0.01},
    {"method": "cholesky", "n_components": 3, "eps": 1.0},
    {"n_components": 3},
    {"method": "zca", "n_components": 0.9},
    {"shrinkage": 0.1},
    {"shrinkage": "oas"},
    {"eps": 1e-3},
    {"eps": "1%"},
    {"rcond": 0.05},
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(200, 20), (30, 20), (12, 20)])
def test_each_problem_is_as_from_the_estimator(rng, shape, dtype, options):
    X = np.array([fault(correlated(rng, *shape)).astype(dtype) for fault in FAULTS])
    for problem, Z in zip(X, ew.whiten(X, batch_axes=1, **options), strict=True):
        expected = ew.Whitener(**options).fit_transform(problem)
        assert Z.dtype == expected.dtype
        assert_close(Z, expected, dtype)
        assert_close(ew.whiten(problem, **options), expected, dtype)


@pytest.mark.parametrize("name", ["eeg", "dinov2"])
def test_real_recordings_and_features(real_data, name):
    X = real_data("sensors" if name == "eeg" else "embeddings")[name][:1200, :72]
    windows = X.reshape(4, 300, 72)
    with warnings.catch_warnings(action="ignore"):
        for options in ({}, {"shrinkage": 0.05}):
            expected = [ew.Whitener(**options).fit_transform(window) for window in windows]
            assert_close(ew.whiten(windows, batch_axes=1, **options), expected, X.dtype)


def test_the_estimators_warnings_are_given(rng):
    with pytest.warns(ew.AmplificationWarning):
        ew.whiten(correlated(rng, 30, 20))


def test_other_containers(rng):
    X = correlated(rng, 60, 4)
    assert_close(ew.whiten(pd.DataFrame(X)), ew.whiten(X))
    assert_close(ew.whiten([X, 2 * X], batch_axes=1), [ew.whiten(X)] * 2)


def test_an_empty_stack():
    assert ew.whiten(np.empty((0, 9, 3), "u1"), "pca", 2, batch_axes=1).shape == (0, 9, 2)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((5, 9), {"batch_axes": 1}, "needs an axis of samples"),
        ((5, 9, 3), {"batch_axes": -1}, "batch_axes must be at least 0"),
        ((5, 9, 3), {"batch_axes": 1, "n_components": 0.9}, "its own number of columns"),
        ((5, 9, 3), {"batch_axes": 1, "n_components": 4}, r"In X\[0\]: n_components=4 is more"),
        ((5, 1, 3), {"batch_axes": 1}, "Found 1 sample"),
        ((9, 3), {"method": "white"}, "method must be"),
        ((9, 3), {"eps": [1]}, "eps must be a number"),
        ((9, 3), {"n_components": True}, "n_components must be"),
    ],
)
def test_refuses(rng, shape, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ew.whiten(rng.random(shape), **options)


def test_says_where_a_nan_is(rng):
    X = rng.random((4, 30, 3))
    X[2, 17, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN at index \(2, 17, 1\)"):
        ew.whiten(X, batch_axes=1)
