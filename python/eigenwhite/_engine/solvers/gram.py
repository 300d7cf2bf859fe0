"""The Gram solver, for N < D: the axes are combinations of the samples."""

import numpy as np

from ... import _native
from ..._types import Array, Floats
from ..eigensolver import eigenvalues_of, eigh
from ..operand import Operand, product
from ..precision import FLOAT64_ERROR, exact_origin, products
from ..problem import Declined, Problem
from ..rank import count_clear, threshold
from ..spectrum import Spectrum

# The axes are only as orthogonal as the whitening is exact, so float32 data gets no more leeway.
_LOOSEST = 1e-6


def by_gram(problem: Problem) -> Spectrum | Declined:
    assert problem.table is not None
    array = problem.table.whole()
    roots = problem.weights and np.sqrt(problem.weights.values)
    matrix, error = _inner_products(problem, array, roots)
    most_floor = (problem.promise.floor * float(problem.sizes.max())) ** 2

    def rank_of(values: Floats) -> int:
        return count_clear(values, threshold(error + FLOAT64_ERROR * values[0], most_floor))

    def wanted(values: Floats) -> int:
        count = problem.rule.examined(values, problem.total)
        return count if count <= rank_of(values) else len(values)

    values, mixtures = eigh(matrix, wanted)
    del matrix
    rank = rank_of(values)
    if roots is not None:
        mixtures = mixtures * roots
    if len(mixtures) > rank:
        rest = product(mixtures[rank:], problem.samples(array, problem.inverse_sizes()))
        if _largest_square(rest) >= problem.divisor * problem.promise.floor**2:
            return "the faintest directions may not be null"
        values[rank:] = 0
    eigenvalues = problem.eigenvalues(np.maximum(values[: problem.features], 0), rank)
    kept = min(rank, len(mixtures), problem.rule.count(eigenvalues))
    if kept:
        bound = min(_LOOSEST, problem.promise.whiteness(values[0], values[rank - 1]))
        if error + FLOAT64_ERROR * values[0] > bound * values[kept - 1]:
            return "the weakest kept direction is too inexact"
    lengths = np.sqrt(values[:kept, None] * problem.divisor)
    axes = product(mixtures[:kept] / lengths, problem.samples(array))
    spectrum = problem.spectrum(eigenvalues, axes, None, "gram", signed=lengths)
    if roots is None:
        problem.table.projected = axes, (mixtures[:kept] * lengths).T
    return problem.unless_cliff(spectrum)


def _largest_square(rows: Floats) -> float:
    """The largest squared singular value."""
    return float(eigenvalues_of(_native.gram(Operand(rows), "float64"))[0])


def _inner_products(problem: Problem, array: Array, roots: Floats | None) -> tuple[Floats, float]:
    """√wᵢ·√wⱼ·(yᵢ·yⱼ)/(N − ddof), and a bound on its eigenvalues' error."""
    samples = problem.samples(array)
    as_stored = problem.centre is problem.scatter.mean and problem.scale is None and roots is None
    if products(array.dtype, as_stored) == "exact":
        shift = np.full(problem.features, exact_origin(array.dtype))
        matrix = _native.gram(Operand(array, samples.split, shift), "exact")
        # Centring on the first sample is exact, and leaves little for the mean to cancel.
        matrix -= matrix[0].copy()
        matrix -= matrix[:, :1].copy()
        size = float(matrix.diagonal().max()) * np.sqrt(len(matrix))
        matrix -= matrix.mean(axis=0)
        matrix -= matrix.mean(axis=1, keepdims=True)
    else:
        matrix = _native.gram(samples, "float64")
        if roots is not None:
            matrix *= roots
            matrix *= roots[:, None]
        size = float(matrix.diagonal().max())
    matrix /= problem.divisor
    return matrix, FLOAT64_ERROR * size / problem.divisor
