"""`BlockKLT`: transform coding of images in their own best basis."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._attributes import SpectrumAttributes
from .._base import Estimator
from .._data import arguments
from .._data.image_layout import ImageLayout
from .._data.images import (
    Images,
    Stack,
    bands,
    channels_come_first,
    held,
    is_collection,
    is_one_image,
)
from .._data.outputs import checked_output
from .._data.values import RESULT, as_array, readable, require_finite
from .._engine.gains import GainRule
from .._engine.operand import Operand, weighted_outer
from .._engine.patches import blocks
from .._engine.patches.geometry import require_no_gaps, windows
from .._engine.patches.patch_map import PatchMap
from .._engine.patches.summary import admitted, moments_in
from .._engine.projected import whitening_of
from .._engine.scatter import Scatter, merge
from .._engine.task import Task, enough
from .._engine.whitening import Whitening
from .._errors import not_fitted
from .._io.records import Record
from .._types import Array, Data, Floats, Shape, cached


@dataclass
class BlockState(Record, tag="block_state"):
    size: Shape
    channel_axis: int | None
    task: Task
    layout: ImageLayout | None = None
    scatter: Scatter | None = None
    solution: Whitening | None = None

    def add(self, images: Images) -> None:
        self.layout = admitted(self.layout, images, self.size, self.task, "block")
        for stack in images.stacks(working=True):
            for _, region in blocks.regions(stack.pixels, self.size):
                samples = Operand(blocks.blocks_of(region, self.size), 3)
                self.scatter = merge(self.scatter, moments_in(stack, samples, surveyed=True))

    def solved(self) -> Whitening:
        if self.solution is None:
            self.solution = whitening_of(enough(self.scatter, 1, not_fitted), self.task, "rotate")
        return self.solution

    @cached
    def round_trip(self) -> PatchMap:
        """To the reconstruction of a block."""
        basis = self.solved()
        matrix = weighted_outer(basis.components)
        return PatchMap(
            self.size, matrix, basis.mean, float64=basis.forward.float64, bias=basis.mean
        )


class BlockKLT(SpectrumAttributes, Estimator[BlockState], tag="BlockKLT"):
    """Learns one mean block and one basis from non-overlapping blocks.

    No other basis leaves a smaller squared error for the same number of coefficients. A ragged
    edge is padded by repeating it.

    Args:
        block_size: One length, or (rows, columns).
        n_components: A count, a share of the variance, or None for min(N, D).
        channel_axis: 0, 1 or -3 for channels first. None or -1 for channels last.

    >>> image = np.random.default_rng(0).random((20, 30))
    >>> klt = BlockKLT(4, 5).fit(image)
    >>> klt.transform(image).shape, klt.reconstruct(image).shape
    ((5, 8, 5), (20, 30))
    """

    def __init__(
        self,
        block_size: int | tuple[int, int] = 8,
        n_components: int | float | None = 0.99,
        *,
        channel_axis: int | None = None,
    ) -> None:
        self.block_size = block_size
        self.n_components = n_components
        self.channel_axis = channel_axis

    @property
    def _whitening(self) -> Whitening:
        return self._fitted.solved()

    def _extended(
        self, earlier: BlockState | None, images: Data, shown: bool = False
    ) -> BlockState:
        channels_come_first(self.channel_axis)
        task = Task(GainRule(arguments.components(self.n_components)))
        state = BlockState(arguments.pair("block_size", self.block_size), self.channel_axis, task)
        if earlier is not None:
            if (earlier.size, earlier.channel_axis) != (state.size, state.channel_axis):
                raise ValueError(
                    "partial_fit can't continue after a change of block_size or channel_axis. "
                    "Call fit to start again."
                )
            state.layout, state.scatter = earlier.layout, earlier.scatter
        for batch in Images.batches(images, self.channel_axis, state.layout, shown):
            state.add(batch)
        return state

    def fit(self, images: Data, y: Data = None, *, progress: bool = False) -> Self:
        """Learn from one image, a stack, or a list or other iterable of images of any sizes."""
        state = self._extended(None, images, progress)
        if state.scatter is None or state.scatter.count < 2:
            raise ValueError(
                "Found fewer than 2 blocks. Give more images, or a smaller block_size."
            )
        state.solved()
        self._state = state
        return self

    def partial_fit(self, images: Data, y: Data = None) -> Self:
        """Add images. The result equals one `fit` on all of them."""
        self._state = self._extended(self._state, images)
        return self

    @property
    def _layout(self) -> ImageLayout:
        self._fitted.solved()
        assert self._fitted.layout is not None
        return self._fitted.layout

    def transform(self, images: Data, *, out: Any = None, progress: bool = False) -> Any:
        """Each block's coefficients, as (rows, columns, k) for each image."""
        state, layout, basis = self._fitted, self._layout, self._whitening

        def shape_of(stack: Stack) -> Shape:
            layout.admit(stack, state.size, "block")
            return (*blocks.grid(stack.pixels.shape[1:], state.size), basis.count)

        def fill(stack: Stack, result: Array) -> None:
            if not self._encode(stack.pixels, result):
                stack.refuse()

        return Images(images, state.channel_axis, layout=layout, shown=progress).map(
            fill, shape_of, out
        )

    def fit_transform(self, images: Data, y: Data = None) -> Any:
        """`fit(images).transform(images)`."""
        return self._fit_then_transform(held(images))

    def _encode(self, images: Array, coefficients: Array) -> bool:
        size, forward = self._fitted.size, self._whitening.forward
        return all(
            forward.apply(blocks.blocks_of(region, size), 3, coefficients[place])
            for place, region in blocks.regions(images, size)
        )

    def _decode(self, coefficients: Array, images: Array) -> bool:
        size, finite = self._fitted.size, True
        for place, region in blocks.regions(images, size):
            shape = blocks.padded_shape(region, size)
            whole = region if shape == region.shape else np.empty(shape, region.dtype)
            finite &= self._whitening.backward.apply(
                coefficients[place], 3, windows(whole, size, size)
            )
            if whole is not region:
                region[...] = whole[:, : region.shape[1], : region.shape[2]]
        return finite

    def _rows_and_columns(self, shape: Any) -> tuple[int, int]:
        """From (rows, columns), or from the whole shape of an image or a stack."""
        if isinstance(shape, (tuple, list)) and len(shape) > 2:
            axis = self._fitted.channel_axis
            coloured = len(shape) > 3 or is_one_image(tuple(shape), axis, self._layout)
            last = coloured and not channels_come_first(axis)
            shape = shape[-3:-1] if last else shape[-2:]
        return arguments.pair("shape", shape)

    def inverse_transform(self, coefficients: Data, shape: Any = None) -> Any:
        """Images from coefficients. `shape` crops the padding: an image's own, or one for each."""
        state, layout = self._fitted, self._layout
        if is_collection(coefficients):
            each = list(coefficients)
            shapes = shape if np.ndim(shape) == 2 else [shape] * len(each)
            if len(shapes) != len(each):
                raise ValueError(f"Got {len(shapes)} shapes for {len(each)} images. Give one each.")
            return list(map(self.inverse_transform, each, shapes))
        values = readable(as_array(coefficients, "coefficients"), "coefficients")
        if values.ndim not in (3, 4) or values.shape[-1] != self.n_components_:
            raise ValueError(
                f"coefficients has shape {values.shape}. Give (rows, columns, "
                f"{self.n_components_}) for each image, as transform does."
            )
        stack = values if values.ndim == 4 else values[np.newaxis]
        padded = tuple(np.multiply(stack.shape[1:3], state.size).tolist())
        size = padded if shape is None else self._rows_and_columns(shape)
        if blocks.grid(size, state.size) != stack.shape[1:3]:
            raise ValueError(f"shape={shape} doesn't end in the last blocks of a {padded} image.")
        first = channels_come_first(state.channel_axis)
        sample = (layout.channels, *size) if first else (*size, layout.channels)
        images = checked_output(None, (len(stack), *sample), RESULT[values.dtype])
        if not self._decode(stack, images.transpose(0, 2, 3, 1) if first else images):
            require_finite(values, "coefficients")
            raise ValueError("The images overflow. Check the scale of the coefficients.")
        images = images if layout.coloured else images.reshape(len(stack), *size)
        return images if values.ndim == 4 else images[0]

    def reconstruct(self, images: Data, stride: int | tuple[int, int] | None = None) -> Any:
        """The images as their kept coefficients give them back.

        A `stride` under the block size averages overlapping blocks, which removes block edges.
        """
        state, layout = self._fitted, self._layout
        steps = state.size if stride is None else arguments.pair("stride", stride)
        require_no_gaps(steps, state.size)

        def fill(stack: Stack, result: Array) -> None:
            layout.admit(stack, state.size, "block")
            if steps != state.size:
                return state.round_trip.blend(stack, steps, "uniform", result)
            rows = blocks.band_rows(result.shape, state.size)
            for band in bands(len(result), result.shape[1], rows):
                pixels = stack.pixels[band]
                grid = blocks.grid(pixels.shape[1:], state.size)
                coefficients = np.empty((len(pixels), *grid, self.n_components_), result.dtype)
                if not (
                    self._encode(pixels, coefficients) and self._decode(coefficients, result[band])
                ):
                    stack.refuse()

        return Images(images, state.channel_axis, layout=layout).map(fill)

    def compression_ratio(self, shape: Any) -> float:
        """The values in an image of this shape, over its coefficients, the basis and the mean."""
        size, count = self._rows_and_columns(shape), self.n_components_
        stored = math.prod(blocks.grid(size, self._fitted.size)) * count
        stored += (count + 1) * len(self.mean_)
        return math.prod(size) * self._layout.channels / stored

    @property
    def filters_(self) -> Floats:
        """(k, height, width, channels) The components, as blocks."""
        return self.components_.reshape(self.n_components_, *self._fitted.size, -1)
