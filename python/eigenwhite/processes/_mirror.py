"""A matrix that is its own mirror image, as a stationary kernel's is on a symmetric grid.

Each of its eigenvectors is even or odd, so two problems of half the order give them all, for a
quarter of the arithmetic.
"""

import math

import numpy as np

from .._engine.eigensolver import Wanted, eigh
from .._types import Floats

# Below this order, the halves' overhead is more than they save.
_FEWEST = 64
# What the rounding of the points leaves of the symmetry, relative to the largest entry.
_SLACK = 1e-13
_ROOT_HALF = math.sqrt(0.5)


def eigh_by_halves(matrix: Floats, wanted: Wanted) -> tuple[Floats, Floats] | None:
    """As `eigh`, or None if the matrix lacks that symmetry.

    `wanted` is asked about each half's eigenvalues, and must want no fewer for seeing only those.
    """
    order = len(matrix)
    if order < _FEWEST:
        return None
    pairs, half = order // 2, (order + 1) // 2
    top, mirrored = matrix[:half], matrix[::-1, ::-1][:half]
    slack = _SLACK * matrix.diagonal().max()
    if any(np.abs(top[:n] - mirrored[:n]).max() > slack for n in (1, half)):
        return None
    top = (top + mirrored) / 2
    near, far = top[:, :half], top[:, ::-1][:, :half]
    even, odd = near + far, near[:pairs, :pairs] - far[:pairs, :pairs]
    even[pairs:] *= _ROOT_HALF  # a middle point is its own mirror image
    even[:, pairs:] *= _ROOT_HALF
    (even_values, evens), (odd_values, odds) = eigh(even, wanted), eigh(odd, wanted)

    values = np.concatenate([even_values, odd_values])
    ranking = np.argsort(-values, kind="stable")
    values = values[ranking]
    ranking = ranking[: wanted(values)]
    is_even = ranking < half
    vectors = np.zeros((len(ranking), order))
    vectors[is_even, :half] = evens[ranking[is_even]]
    vectors[~is_even, :pairs] = odds[ranking[~is_even] - half]
    vectors[:, :pairs] *= _ROOT_HALF
    vectors[:, half:] = vectors[:, pairs - 1 :: -1] * np.where(is_even, 1.0, -1.0)[:, None]
    return values, vectors
