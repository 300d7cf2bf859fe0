"""The SVD solver: the slowest, but it never squares the data, so it seldom needs a second look."""

import numpy as np

from .. import lapack
from ..operand import materialize
from ..problem import Problem
from ..rank import count_clear
from ..spectrum import Spectrum
from .costs import Size
from .rescaled import refined, spectrum_from_scaled, svd_suffices

_BLOCK_VALUES = 1 << 18


def by_svd(problem: Problem) -> Spectrum:
    assert problem.table is not None
    Size(problem.table.rows, problem.features, None).require_room("svd")
    features, inverse_sizes = problem.features, problem.inverse_sizes()
    # Tall data shrinks to a triangle a block at a time, so it is never copied whole.
    factor = np.empty((0, features))
    for array, weights in problem.blocks(max(2 * features, _BLOCK_VALUES // features)):
        block = materialize(problem.samples(array, inverse_sizes))
        if weights is not None:
            block *= np.sqrt(weights)[:, None]
        factor = np.concatenate([factor, block]) if len(factor) else block
        if len(factor) > features:
            factor = lapack.triangular_factor(factor)
    if problem.varying is not None:
        factor = factor[:, problem.varying]
    _, singular_values, vectors = lapack.svd(factor)
    values = singular_values**2 / problem.divisor
    rank = count_clear(values, problem.promise.floor**2)
    values, vectors = values[:rank], vectors[:rank]
    if rank and not svd_suffices(problem, np.sqrt(values)):
        values, vectors = refined(problem, values, vectors)
    return spectrum_from_scaled(problem, values, vectors, "svd")
