"""What counts as null, for every solver. docs/accuracy.md gives the reasons.

The rules are dead columns, the rounding of the stored values, the floor, and a cliff. The first two
give each feature a *size*, and the floor applies once the features are divided by their sizes.
"""

import math
from typing import Any

import numpy as np

from .._types import Array, Floats
from . import graded
from .operand import largest, product, smallest
from .precision import FLOAT64_ERROR, FLOAT64_VARIANCES
from .scatter import Scatter, out_of_range
from .spectrum import Spectrum
from .survey import own_roundoff, whole_numbers

# An eigenvalue this many times its error can't be a null direction's noise.
CLEARANCE = 4
_LEAST = math.sqrt(FLOAT64_VARIANCES[0])

_DEAD_FEWEST_FEATURES = 128
_DEAD_SHARE = 1 / 32
_DEAD_STEP = 1e4
_ALIKE = 1e3  # the most that the middle 90% of the other deviations may differ
# A feature that varies by more than this, or by this share of a mean above this, is a quantity in
# its own unit, such as a rate beside sums of money.
_ORDINARY = 1e-3

_CLIFF_FEWEST_DIRECTIONS = 16
_CLIFF_SPARE_SAMPLES = 10
_CLIFF_SHARE = 1 / 8
_CLIFF_DEVIATION = 1e-3
_CLIFF_STEP = 100
# An artefact is spread over many columns. What an identity among a few leaves over is real.
_CLIFF_MOST_OF_A_COLUMN = 0.4
_CLIFF_COLUMNS_EACH = 6
_NEARLY_ALIKE = 5

# Within these limits no rule can apply, and one plain decomposition keeps the promise.
# cpp/kernels/whiten.hpp says what each one limits.
PLAINLY_SOUND = {
    "condition": 0.1 / _CLIFF_DEVIATION**2,  # which is also far from a dead column or the floor
    "negligible": 1e-11,
    "clearance": 64.0,  # twice the deviation that `sized` allows for, twice over
    "fewest_bits": 8,
}


def sized(
    scatter: Scatter, deviations: Floats, floor: float, judged: bool
) -> tuple[Floats, Array | None, tuple[int, ...]]:
    """Each feature's size, which features vary (or None for all), and which are dead."""
    sizes, varying, features, samples = deviations, None, len(deviations), scatter.samples
    # A wide table has more directions to choose from than samples to average over.
    reach = 2 if features <= samples else 1 + math.sqrt(features / samples)
    roundoff, least = own_roundoff(scatter.survey, scatter.roundoff), smallest(deviations)
    # Usually the rounding is plainly under the floor for every feature.
    most = math.hypot(least, largest(np.abs(scatter.mean))) * reach
    if not (type(roundoff) is float and least > 2 * _LEAST and roundoff * most < floor * least):
        rounding = np.hypot(deviations, scatter.mean) * roundoff
        sizes = np.maximum(deviations, rounding * (reach / floor))
        if smallest(margin := beyond_rounding(deviations, rounding)) < _LEAST:
            varying = (margin > 0) & (deviations >= _LEAST)
            _require_in_range(scatter, varying, margin > 0)
            deviations = deviations * varying
    if dead := _dead(deviations, scatter) if judged and features >= _DEAD_FEWEST_FEATURES else ():
        varying = deviations > 0
        varying[list(dead)] = False
    return sizes if varying is None else sizes * varying, varying, dead


def beyond_rounding(deviations: Floats, rounding: Floats) -> Floats:
    """Positive for the features that aren't constant."""
    return deviations - 2 * rounding


def _require_in_range(scatter: Scatter, varying: Array, above_rounding: Array) -> None:
    """Refuse features that count as constant only because their variance is out of range."""
    means = np.abs(scatter.mean)
    # Single rows of minute values have no variance of their own to show.
    faint = ~varying & (above_rounding | ((means > 0) & (means < _LEAST)))
    # Under decaying weights, any feature that stops changing fades through that range.
    if scatter.weight == scatter.weight_squares and faint.any():
        raise out_of_range("small")


def threshold(error: Any, floor: Any) -> Any:
    """The variance above which a direction with this error and this floor surely isn't null."""
    return CLEARANCE * error + floor


def count_clear(values: Floats, limits: Any) -> int:
    """How many leading eigenvalues are above their limits."""
    clear = values > limits
    return len(values) if (first := int(clear.argmin())) == 0 and clear[0] else first


def least_resolved(floor: float, error: float) -> float:
    """The floor on scaled variances, for moments with this error that can't be measured again."""
    return max(floor**2, CLEARANCE * error)


def matrix_noise(order: int) -> float:
    """The rounding of an eigenvalue of a given matrix, relative to the largest."""
    return FLOAT64_ERROR * max(CLEARANCE, math.sqrt(order))


def rank_of_matrix(values: Floats, noise: float) -> int:
    """The rank of a given matrix. A negative eigenvalue shows how large its errors are."""
    return count_clear(values, max(noise * values.item(0), -values.item(-1), 0))


def _dead(deviations: Floats, scatter: Scatter) -> tuple[int, ...]:
    """The few features that are so far below all the others that they hold only rounding."""
    if scatter.survey is None or smallest(deviations) * _DEAD_STEP > largest(deviations):
        return ()
    # Whole numbers that vary at all have squares that sum to a half or more.
    never = whole_numbers(scatter.survey) | (deviations**2 * scatter.count >= 0.25)
    levels = np.abs(scatter.mean)
    never |= (deviations > _ORDINARY) | ((levels > _ORDINARY) & (deviations > _ORDINARY * levels))
    limit = deviations[never & (deviations > 0)].min(initial=np.inf)
    ascending = np.sort(deviations[deviations > 0])
    lowest = ascending[: int(_DEAD_SHARE * len(deviations)) + 1]
    steps = (lowest[1:] >= _DEAD_STEP * lowest[:-1]) & (lowest[:-1] < limit)
    for last in np.flatnonzero(steps)[::-1]:
        others = ascending[last + 1 :]
        ends = len(others) // 20
        # Mostly constant features leave too few others to set the standard.
        if others[-1 - ends] <= _ALIKE * others[ends] and len(others) > len(deviations) / 2:
            return tuple(np.flatnonzero((deviations > 0) & (deviations <= lowest[last])).tolist())
    return ()


def _cliff_sizes(values: Floats, low: float, high: float, samples: float) -> Array:
    """How many directions might lie behind a cliff, the most first.

    The correlation's eigenvalues are these `values`, each times a factor from `low` to `high`.
    """
    rank = len(values)
    few = rank < _CLIFF_FEWEST_DIRECTIONS or samples < rank + _CLIFF_SPARE_SAMPLES
    if few or values.item(-1) * low >= _CLIFF_DEVIATION**2:
        return np.empty(0, int)
    counts = np.arange(int(_CLIFF_SHARE * rank), 0, -1)
    top, above = values[rank - counts] * low, values[rank - counts - 1] * high
    return counts[(top < _CLIFF_DEVIATION**2) & (top * _CLIFF_STEP**2 <= above)]


def may_reach_cliff(spectrum: Spectrum) -> bool:
    """Whether the kept axes might include some that lie behind a cliff."""
    found, axes, deviations = spectrum.eigenvalues, spectrum.axes, spectrum.deviations
    if found.rank < _CLIFF_FEWEST_DIRECTIONS or axes is None:
        return False
    values, samples = found.values[: found.rank], found.samples
    low = largest(deviations) ** -2
    if values.item(len(axes) - 1) * low >= _CLIFF_DEVIATION**2 * len(axes):
        return False
    if not len(_cliff_sizes(values, low, deviations[deviations > 0].min() ** -2, samples)):
        return False
    # Σ ‖σ∘axis‖²/λ bounds the reciprocal of every variance that they span, with the columns alike.
    sizes = product(axes**2, deviations[:, None] ** 2)[:, 0]
    return bool((sizes / values[: len(axes)]).sum() > _CLIFF_DEVIATION**-2)


def above_cliff(
    values: Floats, vectors: Floats, stretch: Floats, samples: float
) -> tuple[Floats, Floats]:
    """An eigendecomposition without the directions that lie behind a cliff.

    Multiplying its features by `stretch` gives them unit variance.
    """
    low, high = smallest(stretch), largest(stretch)
    if not len(_cliff_sizes(values, low**2, high**2, samples)):
        return values, vectors
    deviations, axes = np.sqrt(values) * low, vectors
    if low < high:
        _, deviations, axes = graded.svd(np.sqrt(values)[:, None] * vectors * stretch, stretch)
    for count in _cliff_sizes(deviations**2, 1, 1, samples):
        shares = np.square(axes[-count:]).sum(axis=0)
        involved = np.count_nonzero(shares > _CLIFF_DEVIATION**2)
        if shares.max() <= _CLIFF_MOST_OF_A_COLUMN and involved > _CLIFF_COLUMNS_EACH * count:
            if high < _NEARLY_ALIKE * low:  # the same directions are last under either scaling
                return values[:-count], vectors[:-count]
            factor = deviations[:-count, None] * axes[:-count] / stretch
            _, deviations, axes = graded.svd(factor, stretch)
            return deviations**2, axes
    return values, vectors
