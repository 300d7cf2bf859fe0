"""An affine map of patches, applied to images by whichever route takes the least work."""

import itertools
from typing import Any

import numpy as np

from ..._data import arguments
from ..._data.images import Images, Stack
from ..._types import FLOAT32, FLOAT64, Array, Floats, Shape, cached
from ..affine import Affine, Linear
from ..operand import NO_CLIP, Preparation, product
from .blend import blend, tapers
from .convolution import Convolution
from .filter_bank import FilterBank, best_run
from .geometry import grid_of, positions, windows

# Preparing the faster routes costs about as much as this many patches.
_FEWEST_PATCHES = 1000


class PatchMap:
    """(prepared patch − mean) @ matrix + bias, limited to ±clip."""

    def __init__(
        self,
        size: Shape,
        matrix: Floats,
        mean: Floats | None = None,
        preparation: Preparation | None = None,
        float64: bool = False,
        clip: float = NO_CLIP,
        bias: Floats | None = None,
    ) -> None:
        self.size, self.matrix = size, matrix
        self.channels = len(matrix) // (size[0] * size[1])
        self.affine = Affine(
            Linear(matrix),
            shift=mean,
            bias=bias,
            float64=float64,
            clip=clip,
            preparation=preparation,
        )
        self._banks: dict[int, FilterBank] = {}
        self._convolutions: dict[str, Convolution] = {}

    @cached
    def shift_and_bias(self) -> tuple[Floats, Floats]:
        """The shifts as one level for each channel, and a bias that makes up the rest."""
        mean = self.affine.shift
        if mean is None:
            return np.zeros(self.channels), np.zeros(self.matrix.shape[1])
        if how := self.affine.preparation:
            shift = np.zeros(self.channels) if how.shift is None else how.shift[: self.channels]
            return shift, product(-mean[None], self.matrix)[0]
        pixels = mean.reshape(-1, self.channels)
        # Rounded to float32's digits, so that the kernels subtract exactly this.
        fraction, exponent = np.frexp(pixels.mean(axis=0))
        shift = np.ldexp(fraction.astype(FLOAT32).astype(FLOAT64), exponent)
        bias = product((shift - pixels).reshape(1, -1), self.matrix)[0]
        return shift, bias if self.affine.bias is None else bias + self.affine.bias

    def _slides(self, pixels: Array, stride: Shape) -> bool:
        """Whether neighbouring patches can share their work, and there are enough to."""
        down, across = positions(pixels, self.size)
        linear = self.affine.preparation is None
        return linear and stride == (1, 1) and down * across >= _FEWEST_PATCHES / len(pixels)

    def project(self, images: Images, stride: Any, out: Any = None) -> Any:
        """(rows, columns, k) for each image."""
        steps = arguments.pair("stride", stride)

        def shape_of(size: Shape) -> Shape:
            return (*grid_of(size, self.size, steps), self.matrix.shape[1])

        return images.map(lambda stack, part: self._project(stack, steps, part), shape_of, out)

    def _project(self, stack: Stack, stride: Shape, out: Array) -> None:
        pixels = stack.pixels
        if stride != (1, 1):
            stack.require_finite()  # some pixels may be in no patch
        exact_enough = out.dtype == FLOAT64 or not self.affine.float64
        run = best_run(self.size, self.channels, out.shape[2])
        if (
            run
            and exact_enough
            and out.flags.c_contiguous
            and out.flags.aligned
            and self._slides(pixels, stride)
        ):
            if run not in self._banks:
                self._banks[run] = FilterBank(self.matrix, self.size, run)
            if self._banks[run].apply(pixels, *self.shift_and_bias, self.affine.clip, out):
                return
        if not self.affine.apply(windows(pixels, self.size, stride), 3, out):
            stack.refuse()

    def blend(self, stack: Stack, stride: Shape, window: str, out: Array) -> None:
        """Each pixel as the window-weighted mean of the mapped patches over it."""
        pixels, clip = stack.pixels, self.affine.clip
        (height, width), (rows, columns) = pixels.shape[1:3], (n - 1 for n in self.size)
        regions = [(range(height), range(width))]
        if self._slides(pixels, stride) and height > 2 * rows and width > 2 * columns:
            shift, bias = self.shift_and_bias
            if window not in self._convolutions:
                convolution = Convolution(self.matrix, bias, *tapers(window, self.size))
                self._convolutions[window] = convolution
            float64 = self.affine.float64 or out.dtype == FLOAT64
            if self._convolutions[window].apply(pixels, shift, float64, clip, out):
                tops = (range(rows), range(height - rows, height))
                lefts = (range(columns), range(width - columns, width))
                regions = list(itertools.product(tops, lefts)) if rows and columns else []
        patches, unclipped = windows(pixels, self.size), self.affine._replace(clip=NO_CLIP)

        def rebuild(picks: Array, mapped: Array) -> None:
            if not unclipped.apply(patches, 3, mapped, picks):
                stack.refuse()

        weights = np.outer(*tapers(window, self.size))
        for down, across in regions:
            if not blend(rebuild, weights, stride, out, down, across):
                stack.refuse()
            if clip != NO_CLIP:
                part = out[:, down.start : down.stop, across.start : across.stop]
                np.clip(part, -clip, clip, out=part)
