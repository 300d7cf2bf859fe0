"""An image as non-overlapping blocks, with a ragged edge padded by repeating it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._types import Array, Shape
from .geometry import windows

_SMALL_VALUES = 1 << 18


def grid(shape: Shape, size: Shape) -> tuple[int, int]:
    return -(-shape[0] // size[0]), -(-shape[1] // size[1])


def regions(pixels: Array, size: Shape) -> Iterator[tuple[Any, Array]]:
    """The whole blocks and each ragged edge, as (their place in the grid, a view of the pixels)."""

    def parts(length: int, side: int) -> Iterator[tuple[slice, slice]]:
        whole = length // side
        if pixels.size < _SMALL_VALUES:  # copying it whole costs less than more calls
            yield slice(None), slice(None)
            return
        if whole:
            yield slice(0, whole), slice(0, whole * side)
        if length % side:
            yield slice(whole, whole + 1), slice(whole * side, length)

    for down, rows in parts(pixels.shape[1], size[0]):
        for across, columns in parts(pixels.shape[2], size[1]):
            yield np.s_[:, down, across], pixels[:, rows, columns]


def padded_shape(region: Array, size: Shape) -> Shape:
    count, height, width, channels = region.shape
    return count, height + -height % size[0], width + -width % size[1], channels


def blocks_of(region: Array, size: Shape) -> Array:
    """A region as (image, down, across, row, column, channel). Only a ragged one is copied."""
    (height, width), shape = region.shape[1:3], padded_shape(region, size)
    if shape == region.shape:
        return windows(region, size, size)
    padded = np.empty(shape, region.dtype)
    padded[:, :height, :width], padded[:, :height, width:] = region, region[:, :, -1:]
    padded[:, height:] = padded[:, height - 1 : height]
    return windows(padded, size, size)


def band_rows(shape: Shape, size: Shape) -> int:
    """How many of a stack's rows make a few MB, in whole blocks."""
    return max(1, (1 << 20) // (size[0] * shape[2] * shape[3])) * size[0]
