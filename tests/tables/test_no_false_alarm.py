"""Ordinary tables keep every real direction, and get no warning."""

import eigenwhite as ew
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_digits
from support import correlated, photo

ROWS = 3000


def dollars(rng, columns=140):
    return (rng.lognormal(10, 1, (ROWS, 1)) * rng.lognormal(0, 0.5, (ROWS, columns))).round(2)


def units(rng):
    return correlated(rng, ROWS, 150) * np.geomspace(1e-6, 1e6, 150), 150


def dollars_and_flags(rng):
    return np.column_stack([dollars(rng), rng.random((ROWS, 4)) < [0.5, 0.1, 0.01, 0.001]]), 144


def dollars_and_rates(rng):
    rates = np.column_stack([rng.uniform(0.02, 0.05, ROWS), rng.choice([0.0525, 0.0535], ROWS)])
    return np.column_stack([dollars(rng), rates]), 142


def year_price_flag(rng):
    years, prices = rng.integers(1990, 2025, ROWS), dollars(rng, 1)
    return np.column_stack([years, prices, rng.random(ROWS) < 0.3]), 3


def timestamps(rng):
    start = 1.7e9 + rng.uniform(0, 3e7, ROWS)
    return np.column_stack(
        [start, start + rng.uniform(0, 600, ROWS), correlated(rng, ROWS, 20)]
    ), 22


def ledger(rng):
    """Opening + paid in − paid out − closing is a small fee, which is real."""
    opening, paid_in, closing = 1e4 * rng.standard_normal((3, ROWS))
    paid_in += closing / 2 - opening / 2
    paid_out = opening + paid_in - closing - rng.exponential(1, ROWS)
    return np.column_stack([opening, paid_in, paid_out, closing, correlated(rng, ROWS, 20)]), 24


def pressures(rng):
    X = (101325 + 20 * rng.standard_normal((ROWS, 5))).astype("f4")
    return np.column_stack([X, X.mean(axis=1)]), 5


def half_degrees(rng):
    weather = 30 * rng.standard_normal((ROWS, 1))
    return np.round(2 * (weather + 0.1 * rng.standard_normal((ROWS, 6)))).clip(-255, 255) / 2, 6


def quarters_and_round_sums(rng):
    """Eight bits, and a wide span, yet exact: the second column adds a rare quarter."""
    amounts = rng.integers(0, 255, ROWS) / 4
    fees = (rng.random(ROWS) < 0.2) / 4
    amounts[::10], fees[::10] = 512, 0
    return np.column_stack([amounts, amounts + fees]), 2


def pixels_over_256(rng):
    shade = rng.integers(0, 254, (ROWS, 1))
    return ((shade + rng.integers(0, 2, (ROWS, 16))) / 256).astype("f4"), 16


def polynomials(rng):
    return rng.uniform(0, 1, (ROWS, 1)) ** np.arange(1, 9), 8


def heavy_tails_with_a_total(rng):
    X = rng.lognormal(0, 3, (ROWS, 4))
    return np.column_stack([X, X.sum(axis=1)]).astype("f4"), 4


def confident_probabilities(rng):
    return softmax(30 * rng.standard_normal((ROWS, 10)), axis=1).astype("f4"), 9


def two_probabilities(rng):
    return softmax(60 * rng.standard_normal((ROWS, 2)), axis=1), 1


def one_hot(rng):
    return np.eye(200)[np.r_[np.arange(200), rng.zipf(1.5, ROWS) % 200]], 199


def digits(rng):
    return load_digits().data, 61


def cell_measurements(rng):
    return load_breast_cancer().data, 30


TABLES = [units, dollars_and_flags, dollars_and_rates, year_price_flag, timestamps, ledger]
TABLES += [pressures, half_degrees, quarters_and_round_sums, pixels_over_256, polynomials]
TABLES += [heavy_tails_with_a_total, confident_probabilities, two_probabilities, one_hot]
TABLES += [digits, cell_measurements]
# These have a real direction under the floor of data seen once.
FAINT = [timestamps, ledger, polynomials]


@pytest.mark.parametrize("table", TABLES)
def test_arrays(rng, table):
    X, rank = table(rng)
    assert ew.Whitener().fit(X).rank_ == rank
    report = ew.diagnose(X)
    assert (report.rank, report.dead_features, report.cliff_directions) == (rank, [], 0)


@pytest.mark.parametrize("table", [table for table in TABLES if table not in FAINT])
def test_streams(rng, table):
    X, rank = table(rng)
    assert ew.Whitener().fit(iter(np.array_split(X, 7))).rank_ == rank


@pytest.mark.parametrize("table", [year_price_flag, half_degrees, quarters_and_round_sums])
def test_a_row_at_a_time(rng, table):
    (X, rank), model = table(rng), ew.Whitener()
    for row in X[:500]:
        model.partial_fit(row[None])
    assert model.rank_ == rank


@pytest.mark.parametrize("dtype", ["u2", "f4", "f8"])
def test_the_hyperspectral_cube(real_data, dtype):
    cube = real_data("indian_pines")["cube"].astype(dtype)
    assert ew.Whitener(axis=-1).fit(cube).rank_ == 200


def test_a_twin_of_the_cube(rng):
    spectra = rng.standard_normal((5, 200)).cumsum(axis=1)
    cube = 3000 + 30 * rng.standard_normal((60, 60, 5)) @ spectra + rng.normal(0, 8, (60, 60, 200))
    assert ew.Whitener(axis=-1).fit(cube.astype("u2")).rank_ == 200


@pytest.mark.parametrize("width", [0.1, 0.03, 0.01])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_peaked_curves_are_not_wild_samples(rng, width, dtype):
    X = 100 * np.exp(-(((np.linspace(0, 1, 200) - rng.random((2000, 1))) / width) ** 2) / 2)
    for data in X.astype(dtype), iter([X.astype(dtype)]):
        assert ew.PCA().fit(data).rank_ > 1 / width


@pytest.mark.parametrize("seed", range(10))
def test_heavy_tails_are_not_wild_samples(seed):
    rng = np.random.default_rng(seed)
    amounts, prices = rng.lognormal(5, 2.5, 50_000), rng.lognormal(3, 4, (3000, 3))
    X = np.column_stack([amounts, amounts + rng.uniform(0, 10, 50_000), rng.random(50_000)])
    assert ew.PCA().partial_fit(X).rank_ == 2
    assert ew.PCA().fit(np.column_stack([prices, 0.92 * prices[:, 0]])).rank_ == 3


def test_a_lamp_in_a_photo(rng):
    image = np.exp(photo(rng, (160, 160, 3), "f4") / 85)
    image[50:60, 50:60] = 6e4
    assert np.isfinite(ew.PatchWhitener(8).fit_transform(image)).all()


def test_rare_pixels_are_not_another_unit():
    X = np.tile(load_digits().data / 16, (20, 1))
    X[0, 0] = 1 / 255
    assert ew.Whitener(shrinkage=0.1).fit(X).rank_ == 62
