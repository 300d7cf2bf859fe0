"""The reweighted minimum covariance determinant (Rousseeuw and Van Driessen, 1999).

Each step fits the half of the samples that is nearest under the last fit, which can only shrink the
determinant. The starts are deterministic, after Hubert, Rousseeuw and Verdonck (2012).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._data.table import Table
from .._types import Array, Floats
from .affine import Affine
from .apply import squared_lengths
from .eigensolver import eigh
from .gains import GainRule
from .operand import product, reciprocal, squared_norms, weighted_outer
from .scatter import Weights
from .solvers.plan import decompose
from .task import Task
from .whitening import Whitening

_KEPT = 0.975  # of Gaussian samples, within the distance that marks an outlier
_SEARCHED, _SEARCHED_EACH = 1500, 20  # samples on which the starts compete: at least, and a feature
_MOST_STEPS, _FINAL_STEPS, _REWEIGHTINGS = 30, 3, 30
_OFF_SUBSPACE = 100  # the gain on a null direction, which leaves any rounding small
_FILL_SIZE = 99
_SETTLED = 1e-3  # a fall in the logarithm of the determinant, for each feature


class _Fit(NamedTuple):
    whitening: Affine
    distances: Floats  # squared, of every sample
    samples: float
    rank: int
    volume: float  # the logarithm of the determinant


def _fit(table: Table, weights: Weights | None, chosen: Array) -> _Fit:
    """Of the chosen samples. A sample that leaves the subspace in which they lie is far away."""
    task = Task(GainRule(rcond=0), 0, standardize=True, form="pca")
    spectrum = decompose(task, table, Weights.only(chosen, weights))[1]
    found, scale = spectrum.eigenvalues, spectrum.scale
    assert scale is not None
    gains = task.rule.gains(found)
    gains.values[found.rank :] = _OFF_SUBSPACE
    whitening = Whitening(spectrum, gains, "pca").forward
    volume = np.log(found.values[: found.rank]).sum() - 2 * np.log(scale[scale > 0]).sum()
    return _Fit(
        whitening, np.ravel(squared_lengths(whitening, table)), found.samples, found.rank, volume
    )


def _quantile(values: Floats, share: float, weights: Weights | None) -> float:
    if weights is None:
        place = min(len(values) - 1, int(share * len(values)))
        return float(np.partition(values, place)[place])
    return float(np.quantile(values, min(share, 1), weights=weights.values, method="inverted_cdf"))


def _concentrated(
    table: Table, weights: Weights | None, distances: Floats, share: float, steps: int
) -> _Fit:
    fit = _fit(table, weights, distances <= _quantile(distances, share, weights))
    for _ in range(steps):
        last = fit
        fit = _fit(table, weights, last.distances <= _quantile(last.distances, share, weights))
        if fit.rank == last.rank and last.volume - fit.volume < _SETTLED * fit.rank:
            break
    return fit


def _standardised(values: Floats) -> Floats:
    """By each column's median and its median deviation, or its mean one where that is zero."""
    centred = values - np.median(values, axis=0)
    sizes = np.median(np.abs(centred), axis=0)
    return centred * reciprocal(np.where(sizes > 0, sizes, np.abs(centred).mean(axis=0)))


def _starts(z: Floats) -> Iterator[Floats]:
    """Distances that rank standardised samples, in ways that different outliers can't all fool."""
    yield (lengths := squared_norms(z))
    for bounded in (np.tanh(z), z * reciprocal(np.sqrt(lengths))[:, None]):
        yield squared_norms(_standardised(product(z, eigh(weighted_outer(bounded))[1].T)))
    centred = z - z.mean(axis=0)
    values, vectors = eigh(weighted_outer(centred))
    real = values > 1e-12 * values[0]
    white = product(centred, (vectors[real] / np.sqrt(values[real, None])).T)
    yield (lengths := squared_norms(white))
    # A cluster that the plain covariance has absorbed still skews the samples along its direction.
    direction = product(lengths[None], white)
    for _ in range(8):
        along = product(white, direction.T * reciprocal(np.sqrt(squared_norms(direction))))
        direction = product(along.T**2, white)
    yield squared_norms(_standardised(along))


def _spread_samples(table: Table, weights: Weights | None) -> Floats:
    """All of them, or some from throughout the table, by their weights."""
    ends = np.cumsum(np.ones(table.rows) if weights is None else weights.values)
    most = max(_SEARCHED, _SEARCHED_EACH * table.features)
    if weights is None and table.rows <= most:
        picks = np.arange(table.rows)
    else:  # golden-ratio steps, which no period in the data can follow
        picks = np.searchsorted(
            ends, np.sort(np.arange(most) * 0.6180339887498949 % 1) * ends[-1], "right"
        )
    parts = [
        values[picks[(rows.start <= picks) & (picks < rows.stop)] - rows.start]
        for rows, values in table.flat_blocks()
    ]
    return np.concatenate(parts, dtype=float)


def _without_discrete(table: Table, values: Floats) -> tuple[Table, Array]:
    """With zeros for the features in which most samples agree, there and in the spread `values`.

    Such flags and sparse counts would make every other value an outlier. The exception, whose
    samples are returned, is a feature whose only other value is large enough to be a fill value.
    """
    modes = np.median(values, axis=0)
    discrete, filled = (values == modes).mean(axis=0) >= 0.5, np.zeros(table.rows, bool)
    if not discrete.any():
        return table, filled
    others = [np.unique(values[values[:, j] != modes[j], j]) for j in np.flatnonzero(discrete)]
    fills = [x[0] if len(x) == 1 and abs(x[0]) >= _FILL_SIZE else np.nan for x in others]
    for rows, block in table.flat_blocks():
        filled[rows] = (block[:, discrete] == fills).any(axis=1)
    values[:, discrete] = 0
    return table.edited(lambda _, block: block * ~discrete), filled


def _search(table: Table, values: Floats, share: float) -> Floats:
    """Every sample's distance under the best fit to a spread of them."""
    some = Table(values).arrange(None)
    some.dtype, some.roundoff = table.dtype, table.roundoff
    z = _standardised(values)
    reach = np.median(squared_norms(z))

    def badness(fit: _Fit) -> tuple[bool, int, float]:
        # A distant mass of equal samples has a small determinant too, but pulls the centre away.
        half = fit.distances <= _quantile(fit.distances, share, None)
        return bool(np.square(z[half].mean(axis=0)).sum() > reach), fit.rank, fit.volume

    best = min(
        (_concentrated(some, None, start, share, _MOST_STEPS) for start in _starts(z)), key=badness
    )
    return np.ravel(squared_lengths(best.whitening, table))


def inliers(table: Table, weights: Weights | None) -> tuple[Array, float]:
    """The samples within the 97.5% point, and the factor on their covariance."""
    from scipy.special import betaincinv, chdtr, chdtri, fdtri

    count = table.rows if weights is None else np.count_nonzero(weights.values)
    features = table.features - len(table.layout.absent)
    if count <= 2 * features:
        raise ValueError(
            f"robust=True needs more than twice as many samples as features, but there are {count} "
            f"of {features}. Give more samples, or reduce the features first."
        )
    table.require_finite()
    share = (count + features + 1) / (2 * count)
    table, filled = _without_discrete(table, spread := _spread_samples(table, weights))
    fit = _concentrated(table, weights, _search(table, spread, share), share, _FINAL_STEPS)
    if fit.rank == 0:
        return ~filled, 1.0
    factor = _quantile(fit.distances, 0.5, weights) / chdtri(fit.rank, 0.5)
    chosen = (fit.distances <= factor * chdtri(fit.rank, 1 - _KEPT)) & ~filled
    for turn in range(_REWEIGHTINGS):
        fit = _fit(table, weights, kept := chosen)
        d, m = max(1, fit.rank), max(fit.samples, fit.rank + 2)
        # What cutting a Gaussian at that point takes from its variance.
        factor = _KEPT / chdtr(d + 2, chdtri(d, 1 - _KEPT))
        # A sample in the fit has a beta distribution, and one outside it an F (Cerioli, 2010).
        inside = (m - 1) * betaincinv(d / 2, (m - d - 1) / 2, _KEPT)
        outside = (m + 1) * d / (m - d) * fdtri(d, m - d, _KEPT)
        limits = np.maximum(
            factor * np.where(kept, inside, outside), _quantile(fit.distances, share, weights)
        )
        # Later turns only take samples back, or heavy tails would be peeled away without end.
        chosen = ((fit.distances <= limits) | (kept & (turn > 0))) & ~filled
        if np.count_nonzero(chosen != kept) <= _SETTLED * m:
            break
    return chosen, float(factor)
