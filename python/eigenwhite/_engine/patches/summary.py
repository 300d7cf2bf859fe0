"""The moments of patches, and of their channels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ... import _limits
from ..._data.images import Stack
from ..._data.values import RESULT, roundoff_of
from ..._types import FLOAT32, Array, Floats, Shape
from .. import survey
from ..operand import Operand, Preparation
from ..scatter import NonFiniteError, Scatter, Weights, accumulate, merge
from . import lags
from .geometry import windows
from .selection import Patches, Selection

_BAND_PIXELS = 1 << 18


def require_room(features: int) -> None:
    _limits.require(
        8 * 8 * features**2, "The covariance of patches of {} values", "Use smaller ones.", features
    )


@dataclass
class PatchSummary:
    # Of the raw patches, since the preparation is linear; but after it if contrast is normalised.
    scatter: Scatter | None = None
    pixels: Scatter | None = None  # of the channels, if they are standardised
    contrast_eps: float | None = None
    batches: int = 0

    def preparation(self, size: Shape, center: bool) -> Preparation:
        shift = scale = None
        if self.pixels is not None:
            mean, deviations = standardization(self.pixels)
            places = size[0] * size[1]
            shift, scale = np.tile(mean, places), np.tile(1 / deviations, places)
        return Preparation(shift, scale, center, self.contrast_eps)

    def __add__(self, later: "PatchSummary") -> "PatchSummary":
        pixels = merge(self.pixels, later.pixels)
        return replace(self, scatter=merge(self.scatter, later.scatter), pixels=pixels)


def moments_in(
    stack: Stack, samples: Operand, weights: Floats | None = None, **options: bool
) -> Scatter | None:
    """The moments of samples that are taken from the stack, under relative weights."""
    # Equal weights are a factor on the result, which keeps 8-bit products exact.
    factor = None if weights is None or weights.min() < weights.max() else weights.item(0)
    relative = Weights.relative(weights) if weights is not None and factor is None else None
    try:
        scatter = accumulate(samples, relative, roundoff=roundoff_of(stack.pixels.dtype), **options)
    except NonFiniteError as error:
        stack.require_finite()
        raise ValueError(*error.args) from None
    return scatter if scatter is None or factor is None else scatter.decayed(factor)


def patch_moments(
    selection: Iterable[Patches],
    size: Shape,
    preparation: Preparation | None = None,
    *,
    diagonal: bool = False,
    rounded: bool = False,
) -> Scatter | None:
    """`rounded` allows float32 products, for dtypes that give float32."""
    total, surveyed = None, None
    for stack, picks, weights in selection:
        pixels, part = stack.pixels, None
        if picks is None and preparation is None and not diagonal and lags.pays(pixels, size):
            part = lags.scatter_of_all(pixels, size, roundoff_of(pixels.dtype))
        if part is None:
            samples = Operand(windows(pixels, size), 3, picks=picks, preparation=preparation)
            single = rounded and RESULT[pixels.dtype] is FLOAT32
            part = moments_in(
                stack, samples, weights, diagonal=diagonal, rounded=single, single=single
            )
        if part is not None and stack is not surveyed:
            part.survey, surveyed = _survey_of(pixels, size, preparation is None), stack
        total = merge(total, part)
    return total


def _survey_of(pixels: Array, size: Shape, raw: bool) -> Floats | None:
    """Each place in a patch has its channel's survey. Normalised patches have other spreads."""
    channels = survey.survey_of(Operand(pixels, 3), None, roundoff_of(pixels.dtype))
    channels = channels if raw else survey.decayed(channels, 0)
    return None if channels is None else np.tile(channels, size[0] * size[1])


def pixel_moments(selection: Selection) -> Scatter | None:
    """Each channel's mean and variance, over the pixels that aren't excluded."""
    total, exclude = None, selection.weights.exclude
    for stack in selection.images.stacks():
        pixels = stack.pixels
        if exclude is None:
            total = merge(total, moments_in(stack, Operand(pixels, 3), diagonal=True))
            continue
        planes = exclude.of(stack)
        for start in range(0, planes.size, _BAND_PIXELS):
            picks = start + np.flatnonzero(planes.flat[start : start + _BAND_PIXELS] == 0)
            total = merge(total, moments_in(stack, Operand(pixels, 3, picks=picks), diagonal=True))
    return total


def standardization(pixels: Scatter) -> tuple[Floats, Floats]:
    """Each channel's mean and deviation. A flat channel is left unscaled."""
    deviations = np.sqrt(pixels.diagonal / pixels.weight)
    return pixels.mean, np.where(deviations > 0, deviations, 1)
