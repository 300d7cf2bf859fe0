"""The Krylov solver: a few leading components, from products with the data or its covariance."""

import math
from collections.abc import Callable

import numpy as np

from ... import _native
from ..._types import Floats
from .. import precision
from ..operand import Operand, product
from ..problem import Declined, Problem
from ..rank import count_clear, threshold
from ..sparse import padded, shifted, sparse_product, with_float_values
from ..spectrum import Spectrum
from .lanczos import Search, leading_pairs

Operator = Callable[[Floats], Floats]

_SPARSE_BLOCK = 8
_FLOAT32_NOISE = 2 * precision.ROUNDOFF32
_OVERSAMPLING, _RANDOMIZED_PASSES = 10, 4
_BLOCK_ROWS = 1 << 16
# Beyond this, the rows that each thread holds for both products would outgrow the caches.
_ONE_PASS_FEATURES = 1 << 14
# A spectrum whose wanted end is under this many times the rest's mean converges slowly.
_FLAT = 2.5
_FLAT_VECTORS = 40  # what each wanted vector may then cost


def block_for(wanted: int | float | None) -> int:
    """Vectors multiplied at once. Small blocks need fewer in all, but more passes over the data."""
    if not isinstance(wanted, int) or wanted > 48:
        return 24
    return 16 if wanted > 24 else 8


def _on_covariance(problem: Problem, float64: bool) -> Operator:
    covariance = problem.covariance()
    if float64:
        return lambda rows: product(covariance, rows.T).T
    unit = np.full(problem.features, 1 / problem.total)
    packed = _native.pack(Operand(covariance, scale=unit), False)
    shape = np.broadcast_to(0.0, covariance.shape)
    return lambda rows: np.multiply(
        product(rows, shape, float64=False, packed=packed), problem.total, dtype=float
    )


def _on_samples(problem: Problem, float64: bool) -> Operator:
    """Yᵀ·W·Y·v, with each product scaled to unit size so that float32 has the range."""
    unit = np.full(problem.features, 1 / math.sqrt(problem.total))

    def apply(rows: Floats) -> Floats:
        total, directions = np.zeros(rows.shape), Operand(rows.T)
        for array, weights in problem.blocks(_BLOCK_ROWS):
            samples = problem.samples(array, unit)
            shares = None if weights is None else weights / problem.divisor
            if problem.features <= _ONE_PASS_FEATURES:
                total += _native.scatter_times(samples, shares, directions, float64).T
            else:
                along = product(samples, directions, float64=float64)
                total += product(Operand(along.T, scale=shares), samples, float64=float64)
        return total * (problem.total if problem.weights else problem.total / problem.divisor)

    return apply


def _on_sparse_rows(problem: Problem) -> tuple[Operator, float]:
    """The operator, and the size of the terms that its centring cancels, over the data's own."""
    assert problem.table is not None
    matrix = with_float_values(problem.table.data.matrix)
    matrix, centre = shifted(matrix, problem.centre, problem.centre_low)
    transposed = matrix.T.tocsr()
    scale = problem.samples(np.empty(0), np.ones(problem.features)).scale
    assert scale is not None

    def apply(rows: Floats) -> Floats:
        directions = padded(Operand((rows * scale).T))
        along = sparse_product(matrix, directions)
        along -= product(centre[None], directions)
        if problem.weights is not None:
            along *= problem.weights.values[:, None]
        result = sparse_product(transposed, along)
        product(-centre[:, None], product(np.ones((1, len(along))), along), onto=result)
        return result[:, : len(rows)].T * (scale / problem.divisor)

    return apply, math.sqrt(np.square(centre * scale).sum() / problem.total)


def _require_nothing_left(problem: Problem, values: Floats, axes: Floats, lost: bool) -> None:
    """Directions that were lost in rounding are null only if the others explain every feature."""
    if lost and (np.einsum("i,ij,ij->j", values, axes, axes) < 0.999 * problem.deviations**2).any():
        raise ValueError(
            f"Only {len(values)} component(s) can be resolved, since the features' units differ "
            "too much. Rescale the largest, or use standardize=True or method='pca-cor'."
        )


def _beyond_float32(values: Floats, count: int, tolerance: float) -> bool:
    """Whether eigenvalue number `count` looks too faint for float32 products.

    The first third of the estimates is taken as settled, and continued as a power law.
    """
    known = min(count, len(values) // 3)
    if known < 2 or not values[known - 1] > 0:
        return False
    slope = math.log(values[known - 1] / values[known // 2 - 1]) / math.log(known / (known // 2))
    return bool(
        _FLOAT32_NOISE * values[0] > tolerance * values[known - 1] * (count / known) ** slope
    )


def by_krylov(
    problem: Problem,
    *,
    randomized: bool = False,
    budget: float = math.inf,
    last_resort: bool = False,
) -> Spectrum | Declined:
    """The leading spectrum.

    It declines when more than `budget` vectors look likely, or when a wanted direction is too faint
    to tell from rounding. As a `last_resort`, such directions count as null.
    """
    rule, features, single = problem.rule, problem.features, problem.scatter.single
    most = min(features, problem.table.rows) if problem.table else features
    formed = problem.scatter.matrix.ndim == 2
    sparse = not formed and problem.table is not None and problem.table.is_sparse
    block = _SPARSE_BLOCK if sparse else block_for(rule.n_components)
    fixed = rule.n_components if isinstance(rule.n_components, int) else None
    if randomized and fixed is None:
        raise ValueError("solver='randomized' needs n_components as a count.")

    too_faint = False

    def promising_in_float32(values: Floats, spent: int) -> bool:
        nonlocal too_faint
        if not promising(values, spent):
            return False
        too_faint = fixed is not None and _beyond_float32(values, fixed, problem.promise.tight)
        return not too_faint

    def promising(values: Floats, spent: int) -> bool:
        settled = min(fixed or len(values), len(values) - block)
        ample = budget > _FLAT_VECTORS * ((fixed or spent) + block)
        if ample or formed or settled <= 0 or len(values) >= most:
            return spent <= budget
        rest = (problem.total - values.sum()) / (most - len(values))
        return bool(spent <= budget and values[settled - 1] > _FLAT * rest)

    factor = (1 if problem.scale is None else problem.scale.max()) / math.sqrt(problem.total)
    in_range = precision.fits_float32(1, math.sqrt(factor))
    rounded = problem.is_rounded if formed else single and in_range and not sparse
    for float64 in (False, True) if rounded else (True,):
        noise = precision.FLOAT64_ERROR if float64 else _FLOAT32_NOISE
        if formed:
            operator = _on_covariance(problem, float64)
        elif sparse:
            operator, cancelled = _on_sparse_rows(problem)
            noise *= 1 + cancelled
        else:
            operator = _on_samples(problem, float64)
        search = Search(
            operator,
            features,
            lambda values: min(most, rule.examined(values, problem.total)),
            (fixed or 0) + _OVERSAMPLING if randomized else block,
            1e-5 if single else 1e-9,
            2 * noise,
            _RANDOMIZED_PASSES if randomized else None,
            promising if float64 else promising_in_float32,
        )
        found = leading_pairs(search, np.random.default_rng(problem.task.seed))
        if found is None:
            if too_faint and not float64:
                continue
            return "it converges too slowly"
        values, axes = found
        errors, floors = product(
            axes**2,
            np.stack([problem.uncertainty(), (problem.promise.floor * problem.sizes) ** 2], 1),
        ).T
        errors += noise * values[0]
        rank = count_clear(values, threshold(errors, floors))
        white = rank and (errors <= problem.promise.whiteness(values[0], values[-1]) * values).all()
        # The dropped variance is a difference, which float32 products may leave too rough.
        white = white and (
            float64 or errors.sum() <= problem.promise.tight * (problem.total - values.sum())
        )
        if (white and rank == len(values)) or (float64 and last_resort):
            _require_nothing_left(problem, values[:rank], axes[:rank], rank < len(values))
            values[rank:] = 0
            eigenvalues = problem.eigenvalues(values, rank)
            eigenvalues.partial = True
            if problem.varying is not None:
                axes *= problem.varying
            name = "randomized" if randomized else "krylov"
            spectrum = problem.spectrum(eigenvalues, axes, None, name)
            return spectrum if last_resort else problem.unless_cliff(spectrum)
    return "a wanted direction is too faint"
