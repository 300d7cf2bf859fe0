"""The covariance solver: decompose, judge the result, and work harder only if it falls short."""

import math

import numpy as np

from ..._types import Floats
from .. import lapack
from ..eigensolver import eigenvalues_of, eigh
from ..operand import largest, product, smallest
from ..precision import CLEARANCE, FLOAT64_ERROR
from ..problem import Problem
from ..spectrum import Spectrum
from .rescaled import refined, spectrum_from_scaled

_NAME = "covariance"


def solve_directly(problem: Problem) -> Spectrum | None:
    """The plain eigendecomposition, or None if that can't be shown to keep the promise."""
    covariance, sizes, uncertainty = problem.covariance(), problem.sizes, problem.uncertainty()
    if problem.varying is not None:
        covariance, sizes, uncertainty = map(problem.restricted, (covariance, sizes, uncertainty))
    floor = problem.promise.floor**2
    # The most that any direction's error and floor can be. They settle most cases on their own.
    most_error, most_floor = largest(uncertainty), floor * largest(sizes) ** 2

    def surely_clear(values: Floats) -> float:
        return CLEARANCE * (most_error + FLOAT64_ERROR * values.item(0)) + most_floor

    def wanted(values: Floats) -> int:
        count = problem.rule.examined(values, problem.total)
        settled = count == len(values) or values[count - 1] > surely_clear(values)
        return count if settled else len(values)

    values, vectors = eigh(covariance, wanted)
    top, clear = values.item(0), surely_clear(values)
    solver_error = FLOAT64_ERROR * top
    rank, errors = len(values), None
    if values[-1] <= clear:
        rank = int(np.count_nonzero(values > clear))
        if len(vectors) > rank:
            errors, floors = product(vectors**2, np.array([uncertainty, floor * sizes**2]).T).T
            is_clear = values > CLEARANCE * (errors + solver_error) + floors
            rank = int(np.count_nonzero(is_clear))
            if not is_clear[:rank].all():
                return None
            if rank < len(values) and problem.rule.examined(values, problem.total) > rank:
                if not _all_null(problem, vectors[rank:] * sizes, values[rank] + solver_error):
                    return None
                values[rank:] = 0
        np.maximum(values, 0, out=values)

    eigenvalues = problem.eigenvalues(values, rank)
    kept = min(rank, len(vectors), problem.rule.count(eigenvalues))
    if kept:
        bound = problem.promise.whiteness(top, values.item(rank - 1))
        # No gain is above 1/√λ, so the first test needs none of them.
        if most_error + solver_error > bound * values[kept - 1]:
            if errors is None:
                errors = product(vectors[:kept] ** 2, uncertainty[:, None])[:, 0]
            gains = problem.rule.gains(eigenvalues)
            squares = gains.values[:kept] ** 2
            if gains.active < (rank if gains.complete else len(values)):
                # Which directions are kept depends on λ itself, however small their gains are.
                squares = (squares > 0) / values[:kept]
            if ((errors[:kept] + solver_error) * squares).max() > bound:
                return None
    axes = problem.embedded(vectors[:kept])
    return problem.unless_cliff(problem.spectrum(eigenvalues, axes, None, _NAME))


def _all_null(problem: Problem, directions: Floats, most_variance: float) -> bool:
    """Whether all of these rows' span, in the scaled space, is under the floor.

    `most_variance` bounds the computed variance of an unscaled unit vector in that span.
    """
    sizes = problem.restricted(problem.sizes)
    floor = problem.promise.floor**2
    error = CLEARANCE * largest(problem.restricted(problem.uncertainty()) / sizes**2)
    if problem.table is None:
        # Kept float32 products can't resolve the usual floor, and there is no going back.
        floor = max(floor, 2 * error)
    if most_variance / smallest(sizes) ** 2 + error < floor:
        return True
    if problem.table is None:
        return False
    if len(directions) == 1:  # the usual case, which needs no call to LAPACK
        basis = directions / math.hypot(*directions[0].tolist())
    else:
        basis = lapack.orthonormal_rows(directions)
    measured = problem.measure(problem.embedded(basis / sizes))
    return bool(measured.trace() < floor or eigenvalues_of(measured)[0] < floor)


def solve_rescaled(problem: Problem) -> Spectrum:
    """Decompose with the features scaled alike, and go back to the data for faint directions."""
    sizes = problem.restricted(problem.sizes)
    scaled = problem.restricted(problem.covariance()) / sizes / sizes[:, None]
    values, vectors = eigh(scaled)
    error = float((problem.restricted(problem.uncertainty()) / sizes**2).max())
    error += FLOAT64_ERROR * float(values[0])
    floor = problem.promise.floor**2
    trusted = int(np.count_nonzero(values > error / problem.promise.loose))
    if problem.table is None:
        floor = max(floor, CLEARANCE * error)
    elif trusted < len(values):
        # In the scaled space the bound on a unit vector is the eigenvalue itself.
        most_variance = (values[trusted] + error) * float(sizes.min()) ** 2
        if _all_null(problem, vectors[trusted:], most_variance):
            values[trusted:] = 0
        else:
            values, vectors = refined(problem, np.maximum(values, error), vectors)
    rank = int(np.count_nonzero(values > floor))
    return spectrum_from_scaled(problem, values[:rank], vectors[:rank], _NAME)
