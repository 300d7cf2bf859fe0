"""From the decomposition of features scaled alike back to the axes in their own units."""

import numpy as np

from .._types import Floats
from . import lapack
from .operand import product, weighted_outer
from .problem import Problem
from .spectrum import Spectrum


def spectrum_from_scaled(
    problem: Problem, values: Floats, vectors: Floats, solver: str
) -> Spectrum:
    """The spectrum of C = S·VᵀΛV·S, given the non-null Λ and V over the varying features."""
    rank = len(values)
    variances = np.zeros(problem.features)
    if rank == 0:
        axes = np.empty((0, problem.features))
        return problem.spectrum(problem.eigenvalues(variances, 0), axes, None, solver)
    sizes = problem.restricted(problem.sizes)
    roots = np.sqrt(values)[:, None]
    factor = roots * vectors * sizes
    rotation, deviations, axes = lapack.svd(factor, sizes)
    variances[:rank] = deviations**2
    duals = None
    if not _axes_suffice(problem, axes / deviations[:, None], factor, vectors, sizes):
        # Λ^−½·V·S⁻¹ whitens, and so does any rotation of it, however inexact.
        duals = problem.embedded(product((rotation * deviations).T, vectors / roots / sizes))
    eigenvalues = problem.eigenvalues(variances, rank)
    return problem.spectrum(eigenvalues, problem.embedded(axes), duals, solver)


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
