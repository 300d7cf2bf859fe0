"""Mapping every patch linearly and blending the results is one convolution.

Near the top and bottom fewer patches cover a pixel, so each of those rows has its own kernel. The
left and right borders are the same thing transposed, which leaves only the corners.
"""

import numpy as np

from ... import _native
from ..._types import Array, Floats


def _by_kind_of_row(terms: Floats, taper: Floats) -> Floats:
    """The weighted means of terms[i] over the patch rows i that can cover each kind of row."""

    def sums(values: Floats) -> Floats:
        return np.concatenate([values.cumsum(axis=0), values[:0:-1].cumsum(axis=0)[::-1]])

    taper = taper.reshape(-1, *[1] * (terms.ndim - 1))
    return np.ascontiguousarray(sums(terms * taper) / sums(taper))


def _kernels(matrix: Floats, bias: Floats, down: Floats, across: Floats) -> tuple[Floats, Floats]:
    """From matrix[output row, column, channel, input row, column, channel]."""
    height, width, channels = bias.shape
    shares = across / across.sum()
    rows = np.zeros((height, channels, height, channels, 2 * width - 1))
    for j, share in enumerate(shares):
        rows[..., width - 1 - j : 2 * width - 1 - j] += share * matrix[:, j].swapaxes(3, 4)
    placed = np.zeros((height, channels, 2 * height - 1, channels, 2 * width - 1))
    for i in range(height):
        placed[i, :, height - 1 - i : 2 * height - 1 - i] = rows[i]
    return _by_kind_of_row(placed, down), _by_kind_of_row((bias * shares[:, None]).sum(1), down)


class Convolution:
    def __init__(self, matrix: Floats, bias: Floats, down: Floats, across: Floats) -> None:
        """For the map patch @ matrix + bias, and a window that is down × across."""
        shape = (len(down), len(across), len(bias) // len(down) // len(across))
        weights, bias = matrix.T.reshape(shape + shape), bias.reshape(shape)
        self._reach = (shape[0] - 1, shape[1] - 1)
        self._upright = _kernels(weights, bias, down, across)
        self._sideways = _kernels(
            weights.transpose(1, 0, 2, 4, 3, 5), bias.swapaxes(0, 1), across, down
        )

    def apply(self, pixels: Array, shift: Floats, float64: bool, clip: float, out: Array) -> bool:
        """Fill all of `out` but its corners, and say whether that came out finite."""
        (rows, columns), (height, width) = self._reach, pixels.shape[1:3]
        middle = out[:, :, columns : width - columns]
        finite = _native.convolve(pixels, shift, *self._upright, 0, float64, clip, middle)
        for left in (0, width - columns) if columns else ():
            side = out[:, rows : height - rows, left : left + columns].swapaxes(1, 2)
            finite &= _native.convolve(
                pixels.swapaxes(1, 2), shift, *self._sideways, left, float64, clip, side
            )
        return finite
