"""Many filters at every position, by a short Fourier transform along each row.

A run of results comes from one cyclic correlation. Each complex product in it takes three real
ones: (a + ib)(c + is) = c(a + b) − b(c + s) + i·[c(a + b) + a(s − c)].
"""

import numpy as np

from ... import _native
from ..._types import Array, Floats, Shape
from ..affine import Linear
from ..operand import product

_RUNS = (8, 16, 24, 32)
# Its short products run below the pace of one long one.
_OVERHEAD = 1.2


def best_run(size: Shape, channels: int, across: int) -> int | None:
    """The run that takes the fewest multiply-adds for each result, if that beats the direct way."""

    def cost(run: int) -> float:
        terms = (3 * (run + size[1] - 1) - 1) // 2
        return terms * (size[0] * channels + run) * -(-across // run) / across

    run = min(_RUNS, key=cost)
    return run if _OVERHEAD * cost(run) < size[0] * size[1] * channels else None


class FilterBank:
    def __init__(self, matrix: Floats, size: Shape, run: int) -> None:
        """`matrix` has a row for each value of a patch, and a column for each filter."""
        self._height, width = size
        span = run + width - 1
        frequencies = np.arange(span // 2 + 1)
        angles = 2 * np.pi / span * np.outer(frequencies, np.arange(span))
        paired = (frequencies > 0) & (2 * frequencies < span)
        real, cos, sin = np.cos(angles[~paired]), np.cos(angles[paired]), np.sin(angles[paired])
        self._forward = np.concatenate([real, cos - sin, cos, -sin])
        on_taps = np.concatenate([real, cos, sin - cos, cos + sin])[:, :width]
        inverse = np.concatenate([real, 2 * (cos - sin), -2 * sin, -2 * cos]) / span
        self._inverse = np.ascontiguousarray(inverse[:, :run].T)
        by_column = matrix.reshape(self._height, width, -1).transpose(1, 0, 2)
        self._weights = Linear(product(on_taps, by_column).reshape(-1, matrix.shape[1]))

    def apply(self, pixels: Array, shift: Floats, bias: Floats, clip: float, out: Array) -> bool:
        """Multiplies in out's dtype, and says whether all came out finite."""
        float64 = out.itemsize == 8
        packed = self._weights.packed(float64)
        if packed is None:
            packed = _native.pack(self._weights.operand, float64)
        return _native.filter_bank(
            pixels, self._height, shift, self._forward, packed, self._inverse, bias, clip, out
        )
