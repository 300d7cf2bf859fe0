"""The leading eigenpairs of a symmetric operator, by block Lanczos with thick restarts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ... import _limits
from ..._types import Floats
from .. import lapack
from ..eigensolver import eigh
from ..operand import Operand, product, weighted_outer

_MOST_STEPS = 5000
# Values within this many tolerances may pass as converged while another of them is still unseen.
_CLUSTER = 10


@dataclass(eq=False, repr=False)
class Search:
    """What to find. Vectors are rows."""

    apply: Callable[[Floats], Floats]  # the operator, on a block of vectors
    order: int
    wanted: Callable[[Floats], int]  # how many pairs, given estimates of the leading values
    block: int
    tolerance: float  # for a residual, relative to its own eigenvalue
    noise: float  # the operator's error, relative to the largest eigenvalue
    steps: int | None = None  # stop after this many, converged or not
    # Whether to go on, given the estimates and how many vectors have been multiplied.
    promising: Callable[[Floats, int], bool] = lambda values, spent: True


def leading_pairs(search: Search, rng: "np.random.Generator") -> tuple[Floats, Floats] | None:
    """The wanted eigenvalues, descending, and their vectors, or None if the search was given up."""
    block = min(search.block, search.order)
    while found := _iterate(search, block, rng):
        # A block sees only as many copies of a repeated eigenvalue as it has vectors. More copies
        # matter unless they would come last.
        values = found[0]
        close = search.tolerance * values + search.noise * values[0]
        firsts = slice(0, max(0, len(values) - block))
        repeated = values[firsts] - values[block - 1 : -1] <= _CLUSTER * close[firsts]
        matters = values[firsts] - values[-1] > close[firsts]
        if search.steps or not (repeated & matters).any():
            break
        block = min(2 * block, search.order)
    return found


def _iterate(
    search: Search, block: int, rng: "np.random.Generator"
) -> tuple[Floats, Floats] | None:
    order = search.order
    basis, projected = np.empty((0, order)), np.empty((0, 0))  # V, and the lower half of V·A·Vᵀ
    fresh = rng.standard_normal((block, order))
    fresh = _orthonormal(fresh) if 4 * block < order else lapack.orthonormal_rows(fresh)
    size = spent = coupled = 0
    next_look = 2 * block
    room, rounding, unit = 8 * block, 0.0, 0.0
    for step in range(1, _MOST_STEPS):
        if size + len(fresh) > len(basis):
            basis, projected = _grown(
                basis, projected, size, min(order, max(room, size + 2 * block))
            )
        newest, size, spent = slice(size, size + len(fresh)), size + len(fresh), spent + len(fresh)
        basis[newest] = fresh
        rest = np.ascontiguousarray(search.apply(fresh))
        # Products are kept near 1, so that their squares stay in range.
        unit = unit or float(np.abs(rest).max()) or 1.0
        rest /= unit
        # Only rounding links the product to the vectors before `coupled`.
        projected[newest, :coupled] = 0
        projected[newest, coupled:size] = _remove(basis[coupled:size], rest)
        coupled, rounding = (
            newest.start,
            max(rounding, search.noise * np.abs(projected[newest, :size]).max()),
        )

        last = size == order or step == search.steps
        full = size + block > room and not search.steps
        if last or full or spent >= next_look:
            lower = np.tril(projected[:size, :size])
            values, mixtures = eigh(lower + np.tril(lower, -1).T)
            count = search.wanted(values * unit)
            ends = np.ascontiguousarray(mixtures[:count, newest])
            squares = (product(ends, weighted_outer(rest.T)) * ends).sum(axis=1)
            allowed = search.tolerance * np.abs(values[:count]) + search.noise * abs(values[0])
            unsettled = int(np.count_nonzero(squares > allowed**2))
            # A look costs size³, and each unsettled pair needs at least one more vector.
            next_look = spent + unsettled
            if last or (count < size and not unsettled):
                return values[:count] * unit, product(mixtures[:count], basis[:size])
            if not search.promising(values * unit, spent):
                return None
            room = max(room, 3 * count + 6 * block)
            if size + block > room and not search.steps:
                fresh = _next_block(basis[:size], rest, block, rounding, rng)
                kept = count + (size - count) // 3
                basis[:kept] = product(mixtures[:kept], basis[:size])
                projected[:kept, :kept], size, coupled = np.diag(values[:kept]), kept, 0
                continue
        fresh = _next_block(basis[:size], rest, block, rounding, rng)
    raise np.linalg.LinAlgError("The Krylov solver did not converge. Try solver='randomized'.")


def _grown(basis: Floats, projected: Floats, size: int, room: int) -> tuple[Floats, Floats]:
    order = basis.shape[1]
    _limits.require(
        8 * room * (1.5 * order + 5 * room),
        f"A Krylov basis of {room} vectors of {order} values",
        "Ask for fewer n_components.",
    )
    larger, square = np.empty((room, order)), np.zeros((room, room))
    larger[:size], square[:size, :size] = basis[:size], projected[:size, :size]
    return larger, square


def _remove(basis: Floats, rows: Floats) -> Floats:
    """Take the basis's span out of the rows, in place, and give their coordinates in it."""
    coordinates = product(basis, rows.T).T
    product(Operand(coordinates, scale=np.full(len(basis), -1.0)), basis, onto=rows)
    return coordinates


def _next_block(
    basis: Floats, rest: Floats, block: int, rounding: float, rng: "np.random.Generator"
) -> Floats:
    """An orthonormal block beyond the basis, which spans `rest` as far as there is room."""
    count = min(block, basis.shape[1] - len(basis))
    values, rotation = eigh(weighted_outer(rest.T))
    if count == len(rest) and values[-1] > max(1e-10 * values[0], (100 * rounding) ** 2):
        rows = product(rotation / np.sqrt(values)[:, None], rest)
    else:
        # Where the space has closed on itself, noise at the level of rounding opens a new one.
        noise = (
            rng.standard_normal((count, rest.shape[1]))
            * (1e-3 * rounding or 1)
            / rest.shape[1] ** 0.5
        )
        rows = lapack.orthonormal_rows(product(rotation[:count], rest, onto=noise))
        _remove(basis, rows)
        rows = lapack.orthonormal_rows(rows)
    _remove(basis, rows)
    return _orthonormal(rows)


def _orthonormal(rows: Floats) -> Floats:
    """A basis of rows that are far from dependent."""
    values, rotation = eigh(weighted_outer(rows.T))
    return product(rotation / np.sqrt(values)[:, None], rows)
