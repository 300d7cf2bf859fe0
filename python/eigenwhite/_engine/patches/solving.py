"""From the moments of patches to their whitening and its map.

Scaling the channels and centring each patch are linear, so they are applied to the moments and
folded into the map. Normalising the contrast isn't, so those moments are of prepared patches.
"""

import math
from dataclasses import replace

import numpy as np

from ..._errors import not_fitted
from ..._types import Array, Shape
from .. import precision
from ..fitting import whitening_of
from ..operand import NO_CLIP, Preparation
from ..problem import Problem
from ..scatter import Scatter
from ..solvers.covariance import directly
from ..spectrum import Spectrum
from ..swamping import require_unswamped
from ..task import Task
from ..whitening import Whitening
from .patch_map import PatchMap


def _centred_rows(matrix: Array) -> Array:
    """The matrix less each column's mean. A second pass removes the rounding of the first."""
    matrix = matrix - matrix.mean(axis=0)
    matrix -= matrix.mean(axis=0)
    return matrix


def _prepared(raw: Scatter, how: Preparation) -> Scatter:
    """The moments that the patches would have had after a preparation that is linear."""
    matrix, mean, scale = raw.matrix, raw.mean, 1.0 if how.scale is None else how.scale
    if how.shift is not None:
        matrix, mean = matrix * np.outer(scale, scale), (mean - how.shift + raw.mean_low) * scale
    elif not how.center:
        return raw
    variances = matrix.diagonal() / raw.weight
    noise = raw.rounding() * scale
    if how.center:
        matrix, mean = _centred_rows(_centred_rows(matrix).T), _centred_rows(mean)
        matrix = (matrix + matrix.T) / 2
        np.fill_diagonal(matrix, np.abs(matrix.diagonal()))
        noise = np.hypot(noise, math.sqrt(precision.FLOAT64_ERROR * 8 * variances.max()))
    return replace(raw, mean=mean, mean_low=np.zeros_like(mean), matrix=matrix).rounded_by(noise)


def whitening(raw: Scatter | None, how: Preparation, task: Task) -> Whitening:
    if raw is None or raw.count <= task.ddof:
        raise not_fitted(
            f"Found {raw.count if raw else 0:g} patch(es) to fit on, which is not above ddof. "
            "Give more images or larger ones, or exclude less."
        )
    scatter = _prepared(raw, how) if how.eps is None else raw
    solution = whitening_of(scatter, task)
    found = solution.spectrum.eigenvalues
    lacking = found.rank < found.features - 1  # centring takes one
    if scatter is not raw and lacking and not task.rule.evens_out(found):
        require_unswamped(Problem(raw, task))
    return solution


def may_round(how: Preparation, task: Task) -> bool:
    """Whether to try float32 products on normalised patches."""
    return not (task.projection or task.diagonal) and precision.fits_float32((how.eps or 0) ** 0.5)


def rounded_whitening(scatter: Scatter | None, task: Task) -> Whitening | None:
    """None unless these moments have float32 products in them, and are accurate enough."""
    if scatter is None or scatter.error is None or scatter.count <= task.ddof:
        return None
    problem = Problem(scatter, task)
    found = problem.total > 0 and directly(problem)
    return Whitening.of(found, task) if isinstance(found, Spectrum) else None


def patch_map(
    solution: Whitening, raw: Scatter, how: Preparation, size: Shape, clip: float | None
) -> PatchMap:
    matrix, float64 = solution.matrix.T, solution.forward.float64
    if how.eps is not None:
        float64 = float64 or not precision.fits_float32(how.eps**0.5)
        return PatchMap(size, matrix, solution.mean, how, float64, clip or NO_CLIP)
    matrix = _centred_rows(matrix) if how.center else matrix
    matrix = matrix if how.scale is None else matrix * how.scale[:, None]
    # Centring cancels terms as large as the raw patches' deviations.
    terms = np.linalg.norm(matrix * np.sqrt(raw.diagonal / raw.weight)[:, None], axis=0)
    float64 = float64 or precision.cancels_in_float32(float(terms.max()))
    return PatchMap(size, matrix, raw.mean, None, float64, clip or NO_CLIP)
