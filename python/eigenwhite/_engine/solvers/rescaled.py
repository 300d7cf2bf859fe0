"""The solver for hard cases: the features scaled alike, and then back to their own units."""

import numpy as np

from ..._types import Floats
from .. import graded, lapack
from ..eigensolver import eigh
from ..operand import product, weighted_outer
from ..precision import FLOAT64_ERROR, ROUNDOFF64
from ..problem import Problem
from ..rank import above_cliff, count_clear, least_resolved
from ..spectrum import Spectrum
from .costs import Size
from .covariance import all_null


def rescaled(problem: Problem) -> Spectrum:
    """Decompose with the features scaled alike, and go back to the data for faint directions."""
    sizes = problem.restricted(problem.sizes)
    Size(problem.count, len(sizes), None).require_room("rescaled")
    values, vectors = eigh(problem.restricted(problem.covariance()) / sizes / sizes[:, None])
    error = float((problem.restricted(problem.uncertainty()) / sizes**2).max())
    error += FLOAT64_ERROR * float(values[0])
    floor = problem.promise.floor**2
    trusted = count_clear(values, error / problem.promise.loose)
    if problem.table is None:
        floor = least_resolved(problem.promise.floor, error)
    elif trusted < len(values):
        # In the scaled space the bound on a unit vector is the eigenvalue itself.
        most_variance = (values[trusted] + error) * float(sizes.min()) ** 2
        if all_null(problem, vectors[trusted:], most_variance):
            values[trusted:] = 0
        else:
            values, vectors = refined(problem, np.maximum(values, error), vectors)
    rank = count_clear(values, floor)
    return spectrum_from_scaled(problem, values[:rank], vectors[:rank], "covariance")


def svd_suffices(problem: Problem, deviations: Floats) -> bool:
    """Whether an SVD's error, which follows the largest value, is harmless to the faintest kept."""
    faintest = deviations[deviations > problem.promise.floor].min(initial=1)
    return bool(FLOAT64_ERROR * deviations[0] <= problem.promise.loose * faintest)


def refined(problem: Problem, values: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """Measure the data roughly whitened, where a pass is accurate in every direction."""
    roots, sizes = np.sqrt(values), problem.restricted(problem.sizes)
    variances, rotation = eigh(problem.measure(problem.embedded(vectors / roots[:, None] / sizes)))
    spreads = np.sqrt(np.maximum(variances, ROUNDOFF64))[:, None]
    factor = spreads * rotation * roots
    _, deviations, mixtures = lapack.svd(factor)
    if not svd_suffices(problem, deviations):
        # With factor = Q·Σ·M, M is both Σ⁻¹·Qᵀ·factor and Σ·Qᵀ·factor⁻ᵀ. Each entry comes from
        # the form that shrinks Q's rounding, so that no strong direction leaks into a faint one.
        turn, deviations, _ = graded.svd(factor, deviations)
        left = turn()
        ratios = roots / deviations[:, None]
        down, up = product(left.T, rotation * spreads), product(left.T, rotation / spreads)
        mixtures = np.where(ratios <= 1, down * ratios, up / ratios)
    return deviations**2, product(mixtures, vectors)


def spectrum_from_scaled(
    problem: Problem, values: Floats, vectors: Floats, solver: str
) -> Spectrum:
    """The spectrum of C = S·VᵀΛV·S, given the non-null Λ and V over the varying features."""
    above_floor, variances = len(values), np.zeros(problem.features)
    if above_floor == 0:
        axes = np.empty((0, problem.features))
        return problem.spectrum(problem.eigenvalues(variances, 0), axes, None, solver)
    sizes = problem.restricted(problem.sizes)
    if problem.judged:
        stretch = sizes / problem.restricted(problem.deviations)
        values, vectors = above_cliff(values, vectors, stretch, problem.scatter.samples)
    rank = len(values)
    roots = np.sqrt(values)[:, None]
    factor = roots * vectors * sizes
    rotation, deviations, axes = graded.svd(factor, sizes)
    variances[:rank] = deviations**2
    duals = None
    if not _axes_suffice(problem, axes / deviations[:, None], factor, vectors, sizes):
        # Λ^−½·V·S⁻¹ whitens, and so does any rotation of it, however inexact.
        duals = problem.embedded(product((rotation() * deviations).T, vectors / roots / sizes))
    eigenvalues = problem.eigenvalues(variances, rank)
    spectrum = problem.spectrum(eigenvalues, problem.embedded(axes), duals, solver)
    spectrum.cliff = above_floor - rank
    return spectrum


def _axes_suffice(
    problem: Problem, whitening: Floats, factor: Floats, vectors: Floats, sizes: Floats
) -> bool:
    """Whether whitening by the axes is well within the promise, with what null directions leak."""
    bound = problem.promise.loose / 100
    error = weighted_outer(product(factor, whitening.T)) - np.eye(len(factor))
    if np.abs(error).max() > bound:
        return False
    if len(vectors) == len(sizes):
        return True
    outside = whitening * sizes
    product(-product(outside, vectors.T), vectors, onto=outside)
    return bool(np.square(outside * problem.promise.floor).sum(axis=1).max() <= 10 * bound)
