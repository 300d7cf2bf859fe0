"""The moments of all the patches of a stack, from the products of each pixel with its neighbours.

Moving a pair of pixels one step within the patch changes their sum of products only by the
patches that enter at one border and leave at the other. So one column of the scatter, with the
scatter of thin strips along the borders, gives all the rest.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from ... import _native
from ..._types import Array, Floats, Shape
from .. import precision
from ..operand import Operand
from ..scatter import Scatter
from .geometry import positions, windows

if TYPE_CHECKING:
    from ..._native import Products

_PILOT_PIXELS = 16
# With fewer, multiplying all the patches takes less time than assembling the matrix.
_FEWEST_PRODUCTS = 1e7
_GATHERING = 40  # products that take as long as gathering a value


def pays(pixels: Array, size: Shape) -> bool:
    """Whether there are many patches, and enough more than the strips have."""
    down, across = positions(pixels, size)
    strips = 2 * (across * (size[0] > 1) + down * (size[1] > 1))
    features = size[0] * size[1] * pixels.shape[3]
    products = len(pixels) * down * across * features * (features + _GATHERING)
    return (
        size[0] * size[1] > 4
        and down * across > 2 * strips
        and across >= 8
        and products > _FEWEST_PRODUCTS
    )


def channel_levels(pixels: Array) -> Floats:
    """Each channel's mean over a sample of the pixels: exact if the channel is flat."""
    steps = [max(1, length // _PILOT_PIXELS) for length in pixels.shape[:3]]
    sample = pixels[:: steps[0], :: steps[1], :: steps[2]].reshape(-1, pixels.shape[3])
    with np.errstate(all="ignore"):
        return sample[0] + np.subtract(sample, sample[0], dtype=float).mean(axis=0)


def _change(
    pixels: Array, size: Shape, axis: int, shift: Floats, products: "Products"
) -> tuple[Floats, Floats]:
    """What a step along this axis adds to the products and sums of the pixels that can take it."""
    thinner = (size[0] - (axis == 0), size[1] - (axis == 1))
    shape = (*thinner, pixels.shape[3])
    if 0 in thinner:
        return np.zeros(shape + shape), np.zeros(shape)
    strips = windows(pixels, thinner).swapaxes(0, axis + 1)
    shifts = np.tile(shift, thinner[0] * thinner[1])
    entering, leaving = (
        _native.scatter(Operand(strips[end], 2, shifts), None, products) for end in (-1, 0)
    )
    return (
        (entering[0] - leaving[0]).reshape(shape + shape),
        (entering[1] - leaving[1]).reshape(shape),
    )


@np.errstate(all="ignore")
def scatter_of_all(pixels: Array, size: Shape, roundoff: float) -> Scatter | None:
    """The patches' moments, or None where the values are beyond what this route can vouch for."""
    (height, width), channels = size, pixels.shape[3]
    products = precision.products(pixels.dtype, as_stored=True)
    if products == "exact":
        shift = np.full(channels, precision.exact_origin(pixels.dtype))
    else:
        shift = channel_levels(pixels)
    seeds, column_sums = _native.lags(pixels, height, width, shift, products)
    down, _ = _change(pixels, size, 0, shift, products)
    across, across_sums = _change(pixels, size, 1, shift, products)

    shape = (height, width, channels)
    matrix = np.empty(shape + shape)
    column, down = matrix[:, 0], down[:, 0]
    column[:, :, -1], column[:, :, 0] = seeds[:, :, 1], seeds[:, :, 0]
    for i in range(1, height):
        column[i:, :, i] = column[i - 1 : -1, :, i - 1] + down[i - 1 :, :, i - 1]
    for i in range(height - 2, 0, -1):
        column[:i, :, i] = column[1 : i + 1, :, i + 1] - down[:i, :, i]
    matrix[:, 1:, :, :, 0] = column[:, :, :, 1:].transpose(2, 3, 4, 0, 1)
    for j in range(1, width):
        np.add(matrix[:, j - 1, :, :, :-1], across[:, j - 1], out=matrix[:, j, :, :, 1:])
    sums = np.concatenate([column_sums[:, None], across_sums], axis=1).cumsum(axis=1).ravel()

    count = float(len(pixels) * math.prod(positions(pixels, size)))
    offset, shifts = sums / count, np.tile(shift, height * width)
    matrix = matrix.reshape(len(sums), -1)
    matrix -= np.outer(sums, offset)
    matrix = (matrix + matrix.T) / 2
    low, high = precision.FLOAT64_VARIANCES
    variances = matrix.diagonal() / count
    if not ((variances < high).all() and (products == "exact" or (variances > low).all())):
        return None
    np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), 0))
    mean = shifts + offset
    return Scatter(count, count, mean, offset - (mean - shifts), matrix, None, False, roundoff)
