import pickle

import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference
from eigenwhite.covariances import Brownian, BrownianBridge, Exponential, Gaussian, Jakes, Matern
from scipy import special, stats
from support import assert_close, peak_bytes

from_kernel = ew.KLExpansion.from_kernel
LINE = np.linspace(0, 1, 101)
BROWNIAN = 1 / ((np.arange(1, 6) - 0.5) * np.pi) ** 2
EXPONENTIAL = [0.73881081, 0.13800378, 0.04508849, 0.02132893, 0.01227891]
KERNELS = [
    Exponential(0.3),
    Gaussian(0.3),
    Matern(0.2, 1.2, 3),
    Brownian(),
    BrownianBridge(),
    Jakes(4),
]


def covariance_of(kl):
    return kl.modes_.T * kl.eigenvalues_ @ kl.modes_


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (Brownian(), BROWNIAN),
        (BrownianBridge(), 1 / (np.arange(1, 6) * np.pi) ** 2),
        (Exponential(1), EXPONENTIAL),
        (lambda s, t: np.exp(-np.abs(s - t)), EXPONENTIAL),
    ],
)
def test_analytic_eigenvalues_with_no_matrix(kernel, expected):
    points, found = np.linspace(0, 1, 30_000), []
    assert peak_bytes(lambda: found.append(from_kernel(kernel, points, 5))) < 100e6
    np.testing.assert_allclose(found[0].eigenvalues_, expected, atol=1e-8)


@pytest.mark.parametrize(
    "kernel",
    [*KERNELS, lambda s, t: np.cos(s - t) + s * t],
    ids=lambda kernel: type(kernel).__name__,
)
@pytest.mark.parametrize("count", [None, 3, 0.9])
@pytest.mark.parametrize(
    "points", [LINE, np.linspace(0, 1, 500), np.linspace(0, 1, 400) ** 2], ids=len
)
def test_matches_the_reference(kernel, count, points):
    kl, (values, modes) = from_kernel(kernel, points, count), reference.kl_expansion(kernel, points)
    kept = kl.n_components_
    assert_close(kl.eigenvalues_, values[:kept])
    assert_close(kl.modes_ * kl.weights_ @ kl.modes_.T, np.eye(kept))
    assert kl.truncation_error_ == pytest.approx(values[kept:].sum(), abs=1e-11)
    assert_close(covariance_of(kl), modes[:kept].T * values[:kept] @ modes[:kept], 1e-8)
    assert_close(kl.pointwise_variance_, covariance_of(kl).diagonal())
    if count == 0.9:
        assert values[: kept - 1].sum() < 0.9 * values.sum() <= values[:kept].sum()


def test_uneven_points_as_a_kernel_and_as_paths():
    points = np.linspace(0, 1, 201) ** 2
    kl = from_kernel(Brownian(), points)
    assert kl.eigenvalues_[:3].round(4).tolist() == [0.4053, 0.0450, 0.0162]
    observed = ew.KLExpansion.from_samples(kl.sample(20_000, 0) + 5, points)
    np.testing.assert_allclose(observed.eigenvalues_[:3], BROWNIAN[:3], rtol=0.03)
    np.testing.assert_allclose(observed.mean_, 5, atol=0.03)
    assert_close(observed.modes_ * observed.weights_ @ observed.modes_.T, np.eye(200))
    assert_close(observed.eigenfunctions([0.3, 0.7])[0], kl.eigenfunctions([0.3, 0.7])[0], 0.02)


@pytest.mark.parametrize("shape", [(30, 30), (24, 31), (10, 10, 10)], ids=str)
def test_a_grid_finds_every_repeated_eigenvalue(shape):
    axes = tuple(np.linspace(0, 1, n) for n in shape)
    kl = from_kernel(Exponential(0.4), axes, 40)
    values, _ = reference.kl_expansion(
        lambda s, t: Exponential(0.4)(s, t, dim=len(shape)), kl.points_, kl.weights_
    )
    assert_close(kl.eigenvalues_, values[:40])
    assert kl.weights_.sum() == pytest.approx(1)
    fields = kl.sample(2, 0)
    assert_close(kl.transform(fields.reshape(2, *shape)), kl.transform(fields))


def test_more_copies_of_an_eigenvalue_than_a_block_has(rng):
    axes = np.linalg.qr(rng.standard_normal((600, 600)))[0]
    values = np.r_[[2] * 20, 1 / np.arange(1, 581) ** 2]
    kl = ew.KLExpansion.from_covariance(axes * values @ axes.T, 23)
    assert_close(kl.eigenvalues_, values[:23])


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("count", [4, None])
def test_the_order_of_the_points_does_not_matter(rng, dim, count):
    points = np.linspace(0, 1, 400) if dim == 1 else rng.random((400, 2))
    order = rng.permutation(400)
    kl, shuffled = (from_kernel(Matern(0.3, 1.5), p, count) for p in (points, points[order]))
    assert_close(shuffled.modes_, kl.modes_[:, order])
    assert_close(shuffled.sample(3, 7), kl.sample(3, 7)[:, order])


def test_eigenfunctions_at_new_points():
    kl, t = from_kernel(Brownian(), np.linspace(0, 1, 1001), 3), np.array([0.1234, 0.5, 0.777])
    assert_close(kl.eigenfunctions(kl.points_), kl.modes_, 1e-8)
    expected = 2**0.5 * np.sin(np.outer(np.arange(3) + 0.5, np.pi * t))
    assert_close(np.abs(kl.eigenfunctions(t)), np.abs(expected), 1e-4)


def test_zero_weights_and_repeated_points():
    weights = np.r_[np.full(50, 0.02), np.zeros(51)]
    kl = from_kernel(Exponential(1), LINE, 3, weights)
    expected = from_kernel(Exponential(1), LINE[:50], 3, weights[:50]).eigenfunctions(LINE)
    assert_close(np.abs(kl.modes_), np.abs(expected), 1e-6)
    assert from_kernel(Exponential(0.1), LINE, None, weights).n_components_ == 50
    twice = from_kernel(Exponential(1), np.r_[LINE, LINE])
    assert_close(twice.eigenvalues_, from_kernel(Exponential(1), LINE).eigenvalues_)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_paths_have_the_covariance_asked_for(kernel):
    kl = from_kernel(kernel, LINE, mean=np.sin)
    paths, expected = kl.sample(40_000, random_state=1), kernel(LINE[:, None], LINE)
    assert_close(np.cov(paths.T), expected, 0.03)
    np.testing.assert_allclose(paths.mean(axis=0), np.sin(LINE), atol=0.04)
    increments = np.diff(np.diff(expected, axis=0), axis=1).diagonal()
    np.testing.assert_allclose(np.diff(paths).var(axis=0), increments, rtol=0.04)
    coefficients = kl.transform(paths)
    assert_close(np.cov((coefficients / kl.eigenvalues_**0.5)[:, :8].T), np.eye(8), 0.03)
    assert_close(kl.inverse_transform(coefficients), paths)
    assert_close(kl.transform(paths[0]), coefficients[0])


def test_a_jakes_envelope_is_rayleigh():
    kl = from_kernel(Jakes(10, variance=2), np.linspace(0, 1, 500))
    gains = kl.sample(20_000, random_state=0, complex=True)
    for at in (0, 250, 499):
        assert stats.kstest(np.abs(gains[:, at]), "rayleigh").pvalue > 0.001
        assert abs(np.mean(gains[:, at] ** 2)) < 0.06
    assert_close((gains[:, :1].conj() * gains).mean(axis=0).real, kl.kernel(0, kl.points_), 0.03)
    assert_close(kl.inverse_transform(kl.transform(gains)).imag, gains.imag)


def test_seeds():
    kl = from_kernel(Exponential(1), LINE)
    generator = np.random.default_rng(3)
    assert (kl.sample(2, 3) == kl.sample(2, generator)).all()
    assert (kl.sample(2, 3) != kl.sample(2, generator)).all()
    assert (kl.sample(2) != kl.sample(2)).all()


def test_variables_in_small_units_keep_their_covariance(rng):
    units, factor = np.geomspace(1e-8, 1e8, 6), rng.standard_normal((6, 6))
    kl = ew.KLExpansion.from_covariance(factor @ factor.T * np.outer(units, units))
    assert_close(covariance_of(kl) / np.outer(units, units), factor @ factor.T, 1e-6)


def test_very_uneven_points_keep_their_variance():
    points = np.geomspace(1e-9, 1, 200)
    np.testing.assert_allclose(from_kernel(Brownian(), points).pointwise_variance_, points, 1e-6)


def test_a_process_with_no_variance():
    kl = ew.KLExpansion.from_covariance(np.zeros((3, 3)), mean=[1, 2, 3])
    assert kl.sample(2).tolist() == [[1, 2, 3]] * 2
    assert kl.eigenvalues_.tolist() == [0]


@pytest.mark.parametrize("nu", [0.3, 0.5, 1, 1.5, 2.5, 4.2, 20])
def test_matern(nu):
    z = np.sqrt(2 * nu) * LINE[1:] / 0.4
    expected = 2 ** (1 - nu) / special.gamma(nu) * z**nu * special.kv(nu, z)
    assert_close(Matern(0.4, nu)(0, LINE), np.r_[1, expected])


def test_a_very_smooth_matern_is_gaussian():
    assert_close(Matern(0.4, 500)(0, LINE), Gaussian(0.4)(0, LINE), 1e-3)
    assert_close(Matern(0.4, np.inf)(0, LINE), Gaussian(0.4)(0, LINE))


@pytest.mark.parametrize("kernel", [Matern(0.3, 2.5), np.minimum], ids=repr)
def test_round_trip(tmp_path, kernel):
    kl = from_kernel(kernel, LINE, 5, mean=2)
    kl.save(tmp_path / "model")
    loaded, expected = ew.load(tmp_path / "model"), kl.eigenfunctions([0.123])
    assert (loaded.sample(3, 0) == kl.sample(3, 0)).all()
    assert (pickle.loads(pickle.dumps(kl)).eigenfunctions([0.123]) == expected).all()
    if kernel is np.minimum:
        with pytest.raises(ValueError, match="kernel="):
            loaded.eigenfunctions([0.123])
    given = kernel if kernel is np.minimum else None
    assert (loaded.eigenfunctions([0.123], kernel=given) == expected).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ew.KLExpansion.from_covariance([[1, 2], [2, 1]]), "indefinite"),
        (lambda: ew.KLExpansion.from_covariance([[1, 0.5], [0, 1]]), "not symmetric"),
        (lambda: from_kernel(lambda s, t: 1.0 * (abs(s - t) < 0.2), LINE), "indefinite"),
        (lambda: from_kernel(lambda s, t: abs(s - t) < 0.2, np.linspace(0, 1, 3000), 5), "indef"),
        (lambda: from_kernel(lambda s, t: np.exp(s - t), LINE), "not symmetric"),
        (lambda: from_kernel(lambda s, t: np.sin(s - t) / (s - t), LINE), "NaN"),
        (lambda: from_kernel(lambda s, t: np.linalg.norm(s - t), LINE), "shape"),
        (lambda: from_kernel(Brownian(), LINE - 1), "negative times"),
        (lambda: from_kernel(Brownian(), LINE, weights=LINE - 0.5), "weights is negative"),
        (lambda: from_kernel(Brownian(), LINE, 102), "n_components"),
        (lambda: from_kernel(Exponential(1), np.linspace(0, 1, 10**6)), "GB.*n_components"),
        (lambda: ew.KLExpansion.from_covariance(np.diag([1e8, 1, -5])), "indefinite"),
        (lambda: ew.KLExpansion.from_covariance([[1e8, 0, 0], [0, 1, 2], [0, 2, 1]]), "indefinite"),
        (lambda: ew.KLExpansion.from_covariance([[1e8, 0, 0], [0, 1, 1], [0, 0, 1]]), "symmetric"),
        (lambda: Exponential(0), "length"),
        (lambda: from_kernel(Brownian(), LINE).transform(np.ones((2, 100))), "101 values"),
    ],
)
def test_refuses(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("count", [64, 65, 130, 201])
@pytest.mark.parametrize("kernel", [Exponential(0.05), Gaussian(0.1), Jakes(9)], ids=repr)
@pytest.mark.parametrize("wanted", [None, 1, 7, 60, 0.9, 1.0])
def test_a_symmetric_grid_gives_the_modes_of_the_whole_matrix(count, kernel, wanted, monkeypatch):
    points = np.linspace(2, 3, count)
    halves = from_kernel(kernel, points, wanted)
    monkeypatch.setattr("eigenwhite.processes._mirror._FEWEST", np.inf)
    whole = from_kernel(kernel, points, wanted)
    clear = np.count_nonzero(whole.eigenvalues_ > 1e-6 * whole.eigenvalues_[0])
    assert_close(halves.eigenvalues_[:clear], whole.eigenvalues_[:clear])
    # The two modes that cling to the ends can tie, and then any mixture of them is a mode.
    gaps = -np.diff(whole.eigenvalues_, prepend=np.inf, append=0) / whole.eigenvalues_[0]
    single = np.minimum(gaps[:-1], gaps[1:]) > 1e-6
    assert_close(halves.modes_[:clear][single[:clear]], whole.modes_[single], 1e-8)
    images = halves.modes_ * halves.weights_ @ kernel(points[:, None], points[None])
    assert_close(images, halves.eigenvalues_[:, None] * halves.modes_)
    assert_close(halves.pointwise_variance_, whole.pointwise_variance_)
    assert_close(halves.modes_ * halves.weights_ @ halves.modes_.T, np.eye(halves.n_components_))


def test_a_nearly_symmetric_matrix_is_not_taken_for_one():
    C = Exponential(0.05)(LINE[:, None], LINE[None])
    C[30, 30] += 1e-9
    kl = ew.KLExpansion.from_covariance(C)
    assert np.abs(kl.modes_.T * kl.eigenvalues_ @ kl.modes_ - C).max() < 1e-12


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(
    "kernel",
    [
        Exponential(1e-3, 3.0),
        Exponential(6e-5),
        Gaussian(4e-3),
        Matern(1e-3, 1.5),
    ],
    ids=str,
)
def test_a_short_kernel_takes_few_steps(monkeypatch, kernel, power):
    points = np.linspace(0.2, 1, 700) ** power
    orders, decompose = [], ew._native.decompose
    monkeypatch.setattr(
        ew._native, "decompose", lambda *a: orders.append(len(a[0])) or decompose(*a)
    )
    kl = ew.KLExpansion.from_kernel(kernel, points, 8)
    assert max(orders, default=0) < 100
    matrix = kernel(points[:, None], points) * kl.weights_
    assert_close(kl.eigenvalues_, np.sort(np.linalg.eigvals(matrix).real)[:-9:-1], 1e-10)
    assert_close(kl.modes_ @ matrix.T, kl.eigenvalues_[:, None] * kl.modes_, 1e-9)


def test_a_short_kernel_with_very_uneven_weights():
    points, kernel = np.linspace(0, 1, 800), Exponential(1e-3)
    weights = np.where(np.arange(800) < 5, 1.0, 1e-6)
    matrix = kernel(points[:, None], points) * np.sqrt(np.outer(weights, weights))
    found = ew.KLExpansion.from_kernel(kernel, points, 12, weights).eigenvalues_
    assert_close(found / np.linalg.eigvalsh(matrix)[:-13:-1], np.ones(12), 1e-7)
