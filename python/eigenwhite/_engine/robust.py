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
from .operand import product, reciprocal, weighted_outer
from .scatter import Weights
from .solvers.plan import decompose
from .task import Task
from .whitening import Whitening

_KEPT = 0.975  # of Gaussian samples, within the distance that marks an outlier
_SEARCHED, _SEARCHED_EACH = 1500, 20  # samples on which the starts compete: at least, and a feature
_MOST_STEPS, _FINAL_STEPS, _REWEIGHTINGS = 30, 3, 3
_SETTLED = 1e-3  # a fall in the logarithm of the determinant, for each feature


class _Fit(NamedTuple):
    whitening: Affine
    distances: Floats  # squared, of every sample
    rank: int
    volume: float  # the logarithm of the determinant


def _fit(table: Table, weights: Weights | None, chosen: Array) -> _Fit:
    """Of the chosen samples. Directions in which those don't vary add no distance."""
    task = Task(GainRule(rcond=0), 0, standardize=True, form="pca")
    spectrum = decompose(task, table, Weights.only(chosen, weights))[1]
    found, scale = spectrum.eigenvalues, spectrum.scale
    assert scale is not None
    whitening = Whitening(spectrum, task.rule.gains(found), "pca").forward
    volume = np.log(found.values[: found.rank]).sum() - 2 * np.log(scale[scale > 0]).sum()
    return _Fit(whitening, np.ravel(squared_lengths(whitening, table)), found.rank, volume)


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
        last, fit = (
            fit,
            _fit(table, weights, fit.distances <= _quantile(fit.distances, share, weights)),
        )
        if fit.rank < last.rank:  # half of the samples share a value, and the rest aren't outliers
            return last
        if fit.rank == last.rank and last.volume - fit.volume < _SETTLED * fit.rank:
            break
    return fit


def _standardised(values: Floats) -> Floats:
    """By each column's median and its median deviation, or its mean one where that is zero."""
    centred = values - np.median(values, axis=0)
    sizes = np.median(np.abs(centred), axis=0)
    return centred * reciprocal(np.where(sizes > 0, sizes, np.abs(centred).mean(axis=0)))


def _lengths(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


def _starts(z: Floats) -> Iterator[Floats]:
    """Distances that rank standardised samples, in ways that different outliers can't all fool."""
    yield (lengths := _lengths(z))
    for bounded in (np.tanh(z), z * reciprocal(np.sqrt(lengths))[:, None]):
        yield _lengths(_standardised(product(z, eigh(weighted_outer(bounded))[1].T)))
    centred = z - z.mean(axis=0)
    values, vectors = eigh(weighted_outer(centred))
    real = values > 1e-12 * values[0]
    white = product(centred, (vectors[real] / np.sqrt(values[real, None])).T)
    yield (lengths := _lengths(white))
    # A cluster that the plain covariance has absorbed still skews the samples along its direction.
    direction = product(lengths[None], white)
    for _ in range(8):
        along = product(white, direction.T * reciprocal(np.sqrt(_lengths(direction))))
        direction = product(along.T**2, white)
    yield _lengths(_standardised(along))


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


def _search(table: Table, weights: Weights | None, share: float) -> Floats:
    """Every sample's distance under the best fit to a spread of them."""
    some = Table(values := _spread_samples(table, weights)).arrange(None)
    some.dtype, some.roundoff = table.dtype, table.roundoff
    z = _standardised(values)
    reach = np.median(_lengths(z))

    def badness(fit: _Fit) -> tuple[bool, int, float]:
        # A distant mass of equal samples has a small determinant too, but pulls the centre away.
        half = fit.distances <= _quantile(fit.distances, share, None)
        return bool(np.square(z[half].mean(axis=0)).sum() > reach), -fit.rank, fit.volume

    best = min(
        (_concentrated(some, None, start, share, _MOST_STEPS) for start in _starts(z)), key=badness
    )
    return np.ravel(squared_lengths(best.whitening, table))


def inliers(table: Table, weights: Weights | None) -> tuple[Array, Array, float]:
    """The samples to fit, the outliers under that fit, and the factor on its covariance."""
    from scipy.special import chdtr, chdtri

    count, features = (
        table.rows if weights is None else np.count_nonzero(weights.values),
        table.features - len(table.layout.absent),
    )
    if count <= 2 * features:
        raise ValueError(
            f"robust=True needs more than twice as many samples as features, but there are {count} "
            f"of {features}. Give more samples, or reduce the features first."
        )
    table.require_finite()
    share = (count + features + 1) / (2 * count)
    fit = _concentrated(table, weights, _search(table, weights, share), share, _FINAL_STEPS)
    rank = max(1, fit.rank)
    factor = _quantile(fit.distances, 0.5, weights) / chdtri(rank, 0.5)
    chosen = fit.distances <= factor * chdtri(rank, 1 - _KEPT)
    for _ in range(_REWEIGHTINGS):
        fit = _fit(table, weights, kept := chosen)
        rank = max(1, fit.rank)
        # What cutting a Gaussian at that distance takes from its variance.
        factor = _KEPT / chdtr(rank + 2, limit := chdtri(rank, 1 - _KEPT))
        chosen = fit.distances <= factor * limit
    return kept, ~chosen, float(factor)
