"""Where the patches of an image lie."""

import numpy as np

from ..._types import Array, Shape


def grid_of(image: Shape, size: Shape, stride: Shape) -> tuple[int, int]:
    """How many patches fit down and across an image of this size."""
    return (image[0] - size[0]) // stride[0] + 1, (image[1] - size[1]) // stride[1] + 1


def positions(pixels: Array, size: Shape, stride: Shape = (1, 1)) -> tuple[int, int]:
    return grid_of(pixels.shape[1:], size, stride)


def windows(pixels: Array, size: Shape, stride: Shape = (1, 1)) -> Array:
    """A view of a stack's patches, as (image, down, across, row, column, channel)."""
    image, row, column, channel = pixels.strides
    shape = (len(pixels), *positions(pixels, size, stride), *size, pixels.shape[3])
    strides = (image, row * stride[0], column * stride[1], row, column, channel)
    return np.lib.stride_tricks.as_strided(pixels, shape, strides)


def covering_grid(length: int, size: int, stride: int) -> Array:
    """The starts 0, stride, 2·stride, …, and a last one flush with the border."""
    return np.minimum(np.arange(0, length - size + stride, stride), length - size)


def require_no_gaps(stride: Shape, size: Shape) -> None:
    if stride[0] > size[0] or stride[1] > size[1]:
        raise ValueError(f"stride={stride} would leave gaps. Keep it within the size, {size}.")
