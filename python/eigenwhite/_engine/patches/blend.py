"""Rebuilds images as the weighted mean of overlapping patches, a tile at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from ... import _native
from ..._types import Array, Floats, Shape
from .geometry import covering_grid, positions

# Writes the new patches for these flat numbers, and may return a weight for each.
Rebuild = Callable[[Array, Array], Array | None]

WINDOWS = ("hann", "uniform")
_TILE_VALUES = 1 << 19
_BLOCK_VALUES = 1 << 19


def tapers(window: str, size: Shape) -> tuple[Floats, Floats]:
    """The window down a patch, and across it."""
    down, across = (np.hanning(n + 2)[1:-1] if window == "hann" else np.ones(n) for n in size)
    return down, across


def _spans(
    wanted: range, length: int, size: int, stride: int, most: int
) -> Iterator[tuple[slice, Array]]:
    """Near-equal parts of `wanted`, each with the starts of the patches that touch it."""
    grid, count = covering_grid(length, size, stride), -(-len(wanted) // most)
    for i in range(count):
        start, stop = (wanted.start + len(wanted) * j // count for j in (i, i + 1))
        yield slice(start, stop), grid[slice(*np.searchsorted(grid, [start - size + 1, stop]))]


def blend(
    rebuild: Rebuild,
    window: Floats,
    stride: Shape,
    out: Array,
    rows: range | None = None,
    columns: range | None = None,
) -> bool:
    """Fill out[:, rows, columns], and say whether it is finite.

    Patches are numbered as in `windows(out, window.shape)`.
    """
    count, height, width, channels = out.shape
    size, features = window.shape, window.size * channels
    down, across = positions(out, size)
    rows, columns = rows or range(height), columns or range(width)
    tall = min(len(rows), max(8 * size[0], int((_TILE_VALUES / channels) ** 0.5)))
    wide = max(8 * size[1], min(_TILE_VALUES // channels // tall, _BLOCK_VALUES // features))
    block = np.empty(0, out.dtype)
    for row_part, tops in _spans(rows, height, size[0], stride[0], tall):
        for column_part, lefts in _spans(columns, width, size[1], stride[1], wide):
            band = max(1, _BLOCK_VALUES // (features * len(lefts)))
            together = max(1, band // len(tops))
            top, left = tops[0], lefts[0]
            extent = (tops[-1] + size[0] - top, lefts[-1] + size[1] - left)
            inside = np.s_[
                :,
                row_part.start - top : row_part.stop - top,
                column_part.start - left : column_part.stop - left,
            ]
            for first in range(0, count, together):
                images = np.arange(first, min(first + together, count))[:, None, None]
                coverage = np.zeros((len(images), *extent), out.dtype)
                canvas = np.zeros((*coverage.shape, channels), out.dtype)
                for start in range(0, len(tops), band):
                    some = tops[start : start + band]
                    picks = ((images * down + some[:, None]) * across + lefts).ravel()
                    if len(block) < len(picks) * features:
                        block = np.empty(len(picks) * features, out.dtype)
                    patches = block[: len(picks) * features].reshape(-1, features)
                    weights = rebuild(picks, patches)
                    _native.overlap_add(
                        patches, weights, window, some - top, lefts - left, canvas, coverage
                    )
                if not np.isfinite(canvas).all():
                    return False
                target = out[first : first + together, row_part, column_part]
                for channel in range(channels):
                    np.divide(canvas[inside][..., channel], coverage[inside], target[..., channel])
    return True
