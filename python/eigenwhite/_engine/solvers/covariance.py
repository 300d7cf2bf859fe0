"""The covariance solver: one plain eigendecomposition, if that can be shown to be enough."""

import math

import numpy as np

from ..._types import Floats
from .. import lapack
from ..eigensolver import eigenvalues_of, eigh
from ..operand import largest, product, smallest
from ..precision import FLOAT64_ERROR
from ..problem import Declined, Problem
from ..rank import CLEARANCE, count_clear, threshold
from ..spectrum import Spectrum


def directly(problem: Problem) -> Spectrum | Declined:
    if _too_graded(problem):
        return "the features' units differ too much"
    covariance, sizes, uncertainty = problem.covariance(), problem.sizes, problem.uncertainty()
    if problem.varying is not None:
        covariance, sizes, uncertainty = map(problem.restricted, (covariance, sizes, uncertainty))
    floor = problem.promise.floor**2
    # The most that any direction's error and floor can be. They settle most cases on their own.
    most_error, most_floor = largest(uncertainty), floor * largest(sizes) ** 2

    def surely_clear(values: Floats) -> float:
        return threshold(most_error + FLOAT64_ERROR * values.item(0), most_floor)

    def wanted(values: Floats) -> int:
        count = problem.rule.examined(values, problem.total)
        settled = count == len(values) or values[count - 1] > surely_clear(values)
        return count if settled else len(values)

    values, vectors = eigh(covariance, wanted)
    top, clear = values.item(0), surely_clear(values)
    solver_error = FLOAT64_ERROR * top
    rank, errors = len(values), None
    if values[-1] <= clear:
        rank = count_clear(values, clear)
        if len(vectors) > rank:
            errors, floors = product(vectors**2, np.array([uncertainty, floor * sizes**2]).T).T
            limits = threshold(errors + solver_error, floors)
            if (values > limits)[(rank := count_clear(values, limits)) :].any():
                return "a null direction is stronger than a real one"
            if rank < len(values) and problem.rule.examined(values, problem.total) > rank:
                if not all_null(problem, vectors[rank:] * sizes, values[rank] + solver_error):
                    return "the faintest directions may not be null"
                values[rank:] = 0
        else:  # none of them is kept, so they need only be counted
            error = most_error * problem.scatter.null_share + solver_error
            rank = count_clear(values, threshold(error, most_floor))
        np.maximum(values, 0, out=values)

    eigenvalues = problem.eigenvalues(values, rank)
    kept = min(rank, len(vectors), problem.rule.count(eigenvalues))
    if kept:
        bound = problem.promise.whiteness(top, values.item(rank - 1))
        # No gain is above 1/√λ, so the first test needs none of them.
        if most_error + solver_error > bound * values[kept - 1]:
            if errors is None:
                errors = product(vectors[:kept] ** 2, uncertainty[:, None])[:, 0]
            gains = problem.rule.whitening_gains(eigenvalues)
            squares = gains.values[:kept] ** 2
            if gains.active < (rank if gains.complete else len(values)):
                # Which directions are kept depends on λ itself, however small their gains are.
                squares = (squares > 0) / values[:kept]
            if ((errors[:kept] + solver_error) * squares).max() > bound:
                return "the weakest kept direction is too inexact"
    axes = problem.embedded(vectors[:kept])
    return problem.unless_cliff(problem.spectrum(eigenvalues, axes, None, "covariance"))


def _too_graded(problem: Problem) -> bool:
    """Whether all directions are wanted exactly, and the faintest feature is lost in rounding."""
    rule, deviations = problem.rule, problem.restricted(problem.deviations)
    if rule.n_components is not None or rule.eps or rule.shrinkage or rule.rcond:
        return False
    least, most = smallest(deviations), largest(deviations)
    # The eigenvalues always differ more than the variances, and seldom by under ten times more.
    return 10 * FLOAT64_ERROR * most * most > problem.promise.loose * least * least


def all_null(problem: Problem, directions: Floats, most_variance: float) -> bool:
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
