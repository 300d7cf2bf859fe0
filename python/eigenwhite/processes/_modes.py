"""The eigenpairs of √W·R·√W, by whichever route the covariance's structure allows."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _limits
from .._engine import lapack, precision
from .._engine.eigensolver import eigenvalues_of, eigh
from .._engine.gains import GainRule
from .._engine.operand import largest, product, smallest
from .._engine.rank import matrix_noise, rank_of_matrix
from .._engine.scatter import Scatter
from .._engine.solvers.lanczos import Search, leading_pairs
from .._engine.solvers.plan import solve_moments
from .._engine.spectrum import Eigenvalues
from .._engine.task import Task
from .._types import Array, Floats
from ..covariances import Covariance
from . import _banded, _operators
from ._domain import Domain
from ._mirror import eigh_by_halves

# A negative eigenvalue beyond this share of the largest isn't rounding, even of float32 values.
_INDEFINITE = 1e-6
# A variance under this share of the largest may be nothing but rounding.
_ROUNDED = 1e-10
# Through an inverse, eigenvalues are accurate only relative to the bound that it was shifted by.
_NEAR_BOUND = 0.1
_DENSE_POINTS = 300
_BLOCK = 6
_FEWER = "Ask for a number of n_components. A stationary kernel on an even grid needs no matrix."


class Modes(NamedTuple):
    values: Floats
    vectors: Floats  # orthonormal rows
    trace: float


def _require_definite(lowest: float, highest: float) -> None:
    if lowest < -_INDEFINITE * max(highest, 0):
        raise ValueError(
            f"The covariance is indefinite, not positive semi-definite: it has a variance or "
            f"eigenvalue of {lowest:.3g} beside a largest of {highest:.3g}. Check its formula."
        )


def _kept(values: Floats, vectors: Floats, trace: float, rule: GainRule) -> Modes:
    """The modes that the rule asks for. By default, all that aren't null."""
    _require_definite(values[-1], values[0])
    order = vectors.shape[1]
    rank = rank_of_matrix(values, matrix_noise(order))
    values[rank:] = 0
    wanted = rule.n_components
    count = (
        max(1, rank)
        if wanted is None
        else rule.count(Eigenvalues(values, rank, trace, order, order))
    )
    return Modes(values[:count], vectors[:count], trace)


def _decomposed(matrix: Floats, rule: GainRule) -> Modes:
    trace = float(matrix.trace())

    def wanted(values: Floats) -> int:
        if rule.n_components is None:
            return max(1, rank_of_matrix(values, matrix_noise(len(values))))
        return rule.examined(values, trace)

    return _kept(*(eigh_by_halves(matrix, wanted) or eigh(matrix, wanted)), trace, rule)


def _iterated(
    apply: Callable[[Floats], Floats],
    order: int,
    trace: float,
    rule: GainRule,
    fits: bool,
    bound: float | None = None,
) -> Modes | None:
    """None if so many modes are wanted that the dense solver is quicker, and that `fits`.

    Given a `bound`, `apply` is the product with (bound − matrix)⁻¹.
    """

    def wanted(values: Floats) -> int:
        _require_definite(values[-1], values[0])
        return rule.examined(values, trace)

    def promising(values: Floats, spent: int) -> bool:
        return not fits or spent < min(order / 2, order / 8 + 12 * wanted(values) + 150)

    search = Search(apply, order, wanted, _BLOCK, 1e-10, matrix_noise(order), promising=promising)
    found = leading_pairs(search, np.random.default_rng(0))
    if found is None:
        return None
    values, vectors = found
    return _kept(values if bound is None else bound - 1 / values, vectors, trace, rule)


def _few(rule: GainRule, order: int) -> bool:
    wanted = rule.n_components
    few = wanted < order / 8 if isinstance(wanted, int) else (wanted or 1) < 1
    return few and order > _DENSE_POINTS


def _low_rank_factor(row: Callable[[int], Floats], diagonal: Floats) -> Floats | None:
    """F with FᵀF equal to the matrix within rounding, by pivoted Cholesky, if it has few rows."""
    order, rest = len(diagonal), diagonal.copy()
    most = min(order // 4, int(math.sqrt(2e10 / order)))
    if not _limits.fits(32 * most * order):
        return None
    factor, least = np.empty((most, order)), 8 * precision.FLOAT64_ERROR * diagonal.max()
    for rank in range(most):
        pivot = int(rest.argmax())
        if rest[pivot] <= least * (1 + rank / 16):
            return factor[:rank] if rank else None
        factor[rank] = row(pivot)
        product(-factor[None, :rank, pivot], factor[:rank], onto=factor[rank : rank + 1])
        factor[rank] /= math.sqrt(rest[pivot])
        rest -= factor[rank] ** 2
    return None


def _of_factor(factor: Floats, trace: float, rule: GainRule) -> Modes:
    _, deviations, vectors = lapack.svd(factor)
    return _kept(deviations**2, vectors, trace, rule)


def _reproduces(factor: Floats, rows: Any, exact: Floats) -> bool:
    return bool(np.abs(product(factor[:, rows].T, factor) - exact).max() <= 1e-10 * exact.max())


def of_matrix(matrix: Floats, rule: GainRule, low_rank: bool = True) -> Modes:
    """The modes of a symmetric matrix, which may be of `low_rank`."""
    order, diagonal = len(matrix), matrix.diagonal()
    _require_definite(smallest(diagonal), largest(diagonal))
    trace, fits = float(diagonal.sum()), _limits.fits(32 * order**2)
    if _few(rule, order):
        if modes := _iterated(lambda rows: product(matrix, rows.T).T, order, trace, rule, fits):
            return modes
    elif low_rank and order > _DENSE_POINTS and not isinstance(rule.n_components, int):
        factor = _low_rank_factor(matrix.__getitem__, diagonal)
        if factor is not None and _reproduces(factor, slice(None), matrix):
            return _of_factor(factor, trace, rule)
    _limits.require(32 * order**2, f"Finding all the modes of {order} points", _FEWER)
    return _decomposed(matrix, rule)


def of_covariance(matrix: Floats, rule: GainRule, low_rank: bool = True) -> Modes:
    """As `of_matrix`, but variables of small variance keep their own accuracy."""
    variances = matrix.diagonal().copy()
    sizes = np.abs(variances[variances != 0])
    if len(sizes) == 0 or largest(sizes) < 1e6 * smallest(sizes):
        return of_matrix(matrix, rule, low_rank)
    modes = of_matrix(matrix, rule, low_rank)
    kept = np.einsum("i,ij,ij->j", modes.values, modes.vectors, modes.vectors)
    if rule.n_components is None:
        faithful = (np.abs(kept - variances) <= _INDEFINITE * variances).all()
    else:
        faithful = modes.values[-1] > _INDEFINITE * modes.values[0] and variances.min() >= 0
    return modes if faithful else _rescaled(matrix, rule)


def _rescaled(matrix: Floats, rule: GainRule) -> Modes:
    _limits.require(64 * matrix.size, f"Finding the modes of {len(matrix)} variables", "Use fewer.")
    variances = matrix.diagonal().copy()

    def extremes(usable: Array) -> tuple[float, float]:
        scale = 1 / np.sqrt(np.abs(variances[usable]))
        values = eigenvalues_of(matrix[np.ix_(usable, usable)] * scale * scale[:, None])
        return values[-1], values[0]

    usable = (variances > 0) | (variances < -_ROUNDED * variances.max())
    lowest, highest = extremes(usable)
    if lowest < -_INDEFINITE * highest:  # unless it is the least variances that are only rounding
        _require_definite(*extremes(usable := np.abs(variances) > _ROUNDED * variances.max()))
    count = float(len(matrix))
    matrix = matrix * (count * usable) * usable[:, None]
    spectrum = solve_moments(Task(rule, ddof=0), Scatter.of_matrix(matrix, count, count))
    found = spectrum.eigenvalues
    kept = max(1, found.rank) if rule.n_components is None else rule.count(found)
    return Modes(found.leading(kept), spectrum.components(kept), found.total)


def of_kernel(kernel: Any, domain: Domain, rule: GainRule) -> Modes:
    """The modes on the domain's points, in sorted order."""
    points, roots = domain.points[domain.order], domain.roots[domain.order]
    order, known = len(points), isinstance(kernel, Covariance)
    variances = _operators.evaluate(kernel, points, points)
    _require_definite(smallest(variances), largest(variances))
    trace = float((variances * roots**2).sum())
    fits = _limits.fits(40 * order**2)

    def vouched_for(factor: Floats) -> bool:
        probes = _operators.probed_rows(order)
        return _reproduces(
            factor, probes, _operators.matrix_between(kernel, points[probes], points)
        )

    count = rule.n_components if isinstance(rule.n_components, int) else 0
    if count and _few(rule, order) and (inverse := _banded.inverted(kernel, points, roots, count)):
        modes = _iterated(inverse[0], order, trace, rule, fits, inverse[1])
        if modes and modes.values[-1] > _NEAR_BOUND * inverse[1]:
            return modes
    if _few(rule, order) and (apply := _operators.structured(kernel, domain)):
        if modes := _iterated(lambda rows: apply(rows * roots) * roots, order, trace, rule, fits):
            return modes
    elif (kernel.smooth and order > _DENSE_POINTS) if known else order > _operators.CHECKED_WHOLE:
        factor = _low_rank_factor(
            lambda pivot: _operators.evaluate(kernel, points[pivot, None], points), variances
        )
        if factor is not None and len(factor) >= count and (known or vouched_for(factor)):
            return _of_factor(factor * roots, trace, rule)
    matrix = _operators.dense(kernel, points, 2 if _few(rule, order) else 5, _FEWER)
    matrix *= roots
    matrix *= roots[:, None]
    return of_covariance(matrix, rule, low_rank=not known)
