"""`denoise`: shrinks the coefficients of overlapping patches in the image's own basis."""

import math
from typing import Any

import numpy as np

from .. import _native
from .._types import Array, Data, Floats, Shape
from ..engine import accuracy, lapack
from ..engine.affine import Affine, Linear
from ..inputs import parameters
from ..inputs.images import Images, Stack, is_collection, require_size
from ..inputs.values import as_array
from .blend import blend
from .geometry import windows
from .patch_moments import patch_moments, require_room
from .selection import Patches

# Noise alone puts 0.7% of the coefficients above this many deviations.
_THRESHOLD = 2.7


def denoise(
    image: Data,
    sigma: float | None = None,
    *,
    patch_size: int | tuple[int, int] = 8,
    channel_axis: int | None = None,
) -> Any:
    """Remove white noise from an image or a 1-D signal.

    A first estimate zeroes the coefficients that noise could explain. It then sets Wiener gains
    for a second. Overlapping patches are averaged, with more weight for those that keep less noise.

    Args:
        image: A signal, an image, a stack or a list. Each image gets its own basis.
        sigma: The noise's deviation, on the image's scale. None reads it off the flat tail of the
            patches' spectrum.
        patch_size: One length, or for images (rows, columns).
        channel_axis: 0, 1 or -3 for channels first. None or -1 for channels last.

    Returns:
        Floats on the input's scale and in its form. They are not clipped to its dtype's range.

    >>> clean = np.sin(np.arange(4000) / 30)
    >>> noisy = clean + 0.2 * np.random.default_rng(0).standard_normal(4000)
    >>> bool(np.std(denoise(noisy) - clean) < 0.1)
    True
    """
    noise = parameters.optional(parameters.number, "sigma", sigma)
    if not is_collection(image) and (signal := as_array(image, "image")).ndim == 1:
        length = parameters.integer("patch_size", patch_size, 1)
        if len(signal) < length:
            raise ValueError(
                f"The signal's {len(signal)} values are fewer than patch_size={length}."
            )
        return denoise(signal[np.newaxis], noise, patch_size=(1, length))[0]
    size = parameters.pair("patch_size", patch_size)

    def fill(stack: Stack, out: Array) -> None:
        require_size(stack, size)
        require_room(math.prod(size) * out.shape[3])
        for i in range(len(out)):
            _denoise(Stack(stack.first + i, stack.pixels[i : i + 1]), size, noise, out[i : i + 1])

    return Images(image, channel_axis).map(fill)


def noise_variance(values: Floats) -> float:
    """The mean of the longest tail of the spectrum that is flat: no higher than its median.

    The rule is from Chen, Zhu and Heng, "An efficient statistical method for image noise level
    estimation" (2015).
    """
    lengths = np.arange(len(values), 0, -1)
    means = np.cumsum(values[::-1])[::-1] / lengths
    medians = (values[-(lengths // 2) - 1] + values[-((lengths + 1) // 2)]) / 2
    return float(means[np.argmax(means <= medians)])


def _denoise(image: Stack, size: Shape, sigma: float | None, out: Array) -> None:
    scatter = patch_moments([Patches(image, None, None)], size)
    assert scatter is not None
    values, basis = lapack.eigh(scatter.matrix / scatter.weight)
    values = np.maximum(values, 0)
    if sigma is None:
        sigma = math.sqrt(noise_variance(values[: max(1, int(scatter.count) - 1)]))
    if sigma <= accuracy.ROUNDOFF32 * math.sqrt(values[0]) or values[0] == 0:
        out[...] = image.pixels
        return
    # Coefficients are in units of sigma, which keeps their squares in range.
    low, high = accuracy.FLOAT32_RANGE
    wide = not low < sigma < high
    analyse = Affine(Linear(basis.T / sigma), shift=scatter.mean, wide=wide)
    synthesise = Affine(Linear(basis * sigma), bias=scatter.mean, wide=wide)
    noisy, window = windows(image.pixels, size), np.outer(*(np.kaiser(n, 2) for n in size))

    def estimate(pilot: Array | None, level: float, result: Array, overlap: int) -> None:
        def rebuild(picks: Array, patches: Array) -> Array:
            coefficients = np.empty_like(patches)
            analyse.apply(noisy, 3, coefficients, picks)
            if pilot is not None:
                analyse.apply(pilot, 3, patches, picks)
            weights = _native.shrink(coefficients, None if pilot is None else patches, level)
            synthesise.apply(coefficients, 1, patches)
            return weights

        # Denser patches gain under 0.1 dB on photos. A signal has too few to spare any.
        stride = tuple(-(-n // overlap) if min(size) > 1 else 1 for n in size)
        if not blend(rebuild, window, stride, result):
            image.refuse()

    first = np.empty(out.shape, out.dtype)
    estimate(None, _THRESHOLD, first, 3)
    estimate(windows(first, size), 1.0, out, 4)
