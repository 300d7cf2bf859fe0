"""Patch whitening, block coding, denoising and contrast, on an explicit patch matrix.

Images are (rows, columns, channels), or stacks of those, unless a function says otherwise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from .tables import Array, as_floats, covariance, eigh, whitening_matrix

Pair = int | tuple[int, int]


def _pair(value: Pair) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else value


def patches(images: ArrayLike, size: Pair, stride: Pair = 1) -> Array:
    """(…, rows, columns, D): the patches at 0, stride, 2·stride, …"""
    down, across = _pair(stride)
    view = sliding_window_view(as_floats(images), _pair(size), axis=(-3, -2))
    view = np.moveaxis(view[..., ::down, ::across, :, :, :], -3, -1)
    return view.reshape(*view.shape[:-3], -1)


def project_patches(images: ArrayLike, filters: ArrayLike, stride: Pair = 1) -> Array:
    """Each filter's dot product with each patch. Grey images and filters need no channel axis."""
    pixels, bank = as_floats(images), np.asarray(filters)
    if bank.shape[3:] in ((), (1,)) and (pixels.ndim == 2 or pixels.shape[-1] != 1):
        pixels = pixels[..., None]
    rows = patches(pixels, bank.shape[1:3], stride)
    matrix = bank.reshape(len(bank), -1).T.astype(rows.dtype)
    return (rows.reshape(-1, len(matrix)) @ matrix).reshape(*rows.shape[:-1], len(bank))


def prepare(rows: Array, center: bool = True, contrast_eps: float | None = None) -> Array:
    """Remove each patch's own mean, and with an eps, normalise its contrast."""
    if center:
        rows = rows - rows.mean(axis=-1, keepdims=True)
    if contrast_eps is None:
        return rows
    if center:
        variances = np.einsum("...i,...i", rows, rows)[..., None] / rows.shape[-1]
    else:
        variances = rows.var(axis=-1, keepdims=True)
    return rows / np.sqrt(variances + contrast_eps)


def fit_patches(
    rows: Array, weights: Array | None = None, method: str = "zca", **options: Any
) -> tuple[Array, Array]:
    """The mean and whitening matrix of prepared patches. The options are `whitening_matrix`'s."""
    rows = rows.reshape(-1, rows.shape[-1])
    if weights is None:
        mean = rows.mean(axis=0)
        centred = rows - mean
        matrix = centred.T @ centred / (len(rows) - 1)
    else:
        mean = np.average(rows, axis=0, weights=weights.ravel())
        matrix = np.cov(rows.T, aweights=weights.ravel())
    return mean, whitening_matrix(matrix, method, **{"shrinkage": 0.05, **options})


def _grid(length: int, size: int, stride: int) -> Array:
    return np.unique([*range(0, length - size, stride), length - size])


def _covering(images: Array, size: Pair, stride: Pair) -> tuple[Array, Array, Array]:
    """The patches on the stride's grid and flush with the far borders, and where they start."""
    tops, lefts = map(_grid, images.shape[-3:-1], _pair(size), _pair(stride))
    rows = patches(images, size)
    return rows if _pair(stride) == (1, 1) else rows[..., tops[:, None], lefts, :], tops, lefts


def _average(rows: Array, tops: Array, lefts: Array, window: Array, weights: Any = None) -> Array:
    rows = rows.reshape(*rows.shape[:-1], *window.shape, -1)
    height, width = tops[-1] + window.shape[0], lefts[-1] + window.shape[1]
    total = np.zeros((*rows.shape[:-5], height, width, rows.shape[-1]), rows.dtype)
    cover = np.zeros((height, width, 1), rows.dtype)
    dense = (len(tops) - 1, len(lefts) - 1) == (tops[-1], lefts[-1])
    for (i, j), share in np.ndenumerate(window.astype(rows.dtype)):
        at: Any = np.s_[..., tops[:, None] + i, lefts + j, :]
        if dense:
            at = np.s_[..., i : i + len(tops), j : j + len(lefts), :]
        weight = share if weights is None else share * weights
        total[at] += weight * rows[..., i, j, :]
        cover[at] += weight
    return total / cover


def map_patches(
    images: ArrayLike,
    size: Pair,
    change: Callable[[Array], Array],
    stride: Pair = 1,
    window: str = "hann",
) -> Array:
    """Each pixel as the window-weighted mean of the changed patches over it."""
    rows, tops, lefts = _covering(as_floats(images), size, stride)
    changed = change(rows.reshape(-1, rows.shape[-1])).reshape(rows.shape)
    tapers = [np.hanning(n + 2)[1:-1] if window == "hann" else np.ones(n) for n in _pair(size)]
    return _average(changed, tops, lefts, np.outer(*tapers))


def block_klt(image: ArrayLike, size: Pair, n_components: int) -> tuple[Array, Array]:
    """One image's coefficients in its own basis, and its reconstruction."""
    pixels, (height, width) = as_floats(image), _pair(size)
    padding = [(0, -len(pixels) % height), (0, -pixels.shape[1] % width), (0, 0)]
    padded = np.pad(pixels, padding, mode="edge")
    blocks = patches(padded, size, size)
    rows = blocks.reshape(-1, blocks.shape[-1])
    mean, basis = rows.mean(axis=0), eigh(covariance(rows))[1][:, :n_components]
    coefficients = (rows - mean) @ basis
    rebuilt = (coefficients @ basis.T + mean).reshape(*blocks.shape[:2], height, width, -1)
    rebuilt = rebuilt.swapaxes(1, 2).reshape(padded.shape)
    return coefficients.reshape(*blocks.shape[:2], -1), rebuilt[: len(pixels), : pixels.shape[1]]


def denoise(image: ArrayLike, sigma: float, patch_size: Pair = 8) -> Array:
    """One image, by hard thresholds and then by Wiener gains from that first estimate."""
    pixels, size = as_floats(image), _pair(patch_size)
    every = patches(pixels, size)
    every = every.reshape(-1, every.shape[-1])
    mean, basis = every.mean(axis=0), eigh(covariance(every))[1]

    def estimate(guide: Array, gains_of: Callable[[Array], Array], overlap: int) -> Array:
        stride = (-(-size[0] // overlap), -(-size[1] // overlap)) if min(size) > 1 else 1
        rows, tops, lefts = _covering(pixels, size, stride)
        gains = gains_of((_covering(guide, size, stride)[0] - mean) @ basis).astype(rows.dtype)
        weights = 1 / (1 + (gains**2).sum(axis=-1, keepdims=True))
        window = np.outer(*(np.kaiser(n, 2) for n in size))
        shrunk = ((rows - mean) @ basis * gains) @ basis.T + mean
        return _average(shrunk, tops, lefts, window, weights)

    first = estimate(pixels, lambda c: np.abs(c) > 2.7 * sigma, 3)
    return estimate(first, lambda c: c**2 / (c**2 + sigma**2), 4)


def normalize_contrast(images: ArrayLike, window: Pair | None = None) -> Array:
    """Each whole image, or each pixel by its window, with 0.1% of the image's variance as eps."""
    pixels, axes = as_floats(images), (-3, -2, -1)
    pixels = pixels - pixels.mean(axis=axes, keepdims=True)
    variance = np.square(pixels).mean(axis=axes, keepdims=True)
    if window is None:
        return pixels / np.sqrt(variance)

    def local_mean(values: Array) -> Array:
        values = values.mean(axis=-1, keepdims=True, dtype=float)
        for axis, size in zip((-3, -2), _pair(window), strict=True):
            sums = np.insert(values.cumsum(axis), 0, 0, axis).swapaxes(axis, -1)
            starts = np.arange(values.shape[axis]) - size // 2
            low, high = np.clip([starts, starts + size], 0, values.shape[axis])
            values = ((sums[..., high] - sums[..., low]) / (high - low)).swapaxes(axis, -1)
        return values

    mean = local_mean(pixels)
    deviation = np.sqrt(local_mean(pixels**2) - mean**2 + 1e-3 * variance)
    return (pixels - mean.astype(pixels.dtype)) / deviation.astype(pixels.dtype)
