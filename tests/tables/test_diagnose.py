import eigenwhite as ew
import numpy as np
import pandas as pd
import pytest
from support import correlated, with_spectrum


def test_the_spectrum(rng):
    report = ew.diagnose(with_spectrum(rng, 3000, [100, 50, 20, *np.linspace(0.11, 0.1, 30)]))
    assert (report.rank, report.worthwhile) == (33, True)
    assert report.condition_number == pytest.approx(1000)
    assert report.components_for == {0.9: 3, 0.95: 3, 0.99: 17}
    assert report.suggested_eps == pytest.approx(0.11)
    assert report.constant_features == report.dependent_features == report.outliers == []
    assert not ew.diagnose(with_spectrum(rng, 100, [9.9, 1])).worthwhile


def test_constant_and_dependent_features_in_mixed_units(rng):
    X = correlated(rng, 200, 8)
    X[:, 1], X[:, 3], X[:, 6] = 7, X[:, 0] - X[:, 2], X[:, 4]
    report = ew.diagnose(X * np.geomspace(1e-5, 1e5, 8))
    assert (report.rank, report.constant_features, report.dependent_features) == (5, [1], [3, 6])


@pytest.mark.filterwarnings("ignore::eigenwhite.AmplificationWarning")
@pytest.mark.parametrize("rows", [60, 150, 2000])
def test_amplification_predicts_unseen_data(rng, rows):
    X, unseen = np.split(correlated(rng, rows + 5000, 100), [rows])
    model = ew.Whitener(eps=0).fit(X)
    actual = np.square(model.transform(unseen)).mean() / np.square(model.transform(X)).mean()
    assert ew.diagnose(X).amplification == pytest.approx(actual, rel=0.35)


def test_outliers(rng):
    X = correlated(rng, 2000, 10)
    X[[5, 900]] += [[30], [90]]
    assert ew.diagnose(X).outliers == [900, 5]


@pytest.mark.parametrize("X", [np.ones((5, 3)), np.eye(2), np.eye(6)], ids=len)
def test_degenerate_data(X):
    assert "nan" not in str(ew.diagnose(X))


def test_names_stay_text(rng):
    frame = pd.DataFrame({"x": rng.random(50), "<script>\x1b": 1.0})
    report = ew.diagnose(frame)
    assert r"Constant features   '<script>\x1b'" in str(report)
    assert "&lt;script&gt;" in report._repr_html_()
    assert "<script>" not in report._repr_html_()
