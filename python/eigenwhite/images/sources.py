"""The training images of one fit, which may be in memory or spread over a Dask cluster."""

import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._data import chunked
from .._data.image_layout import ImageLayout
from .._data.images import Images, is_collection
from .._data.table import require_known_shape
from .._engine.patches.masks import PatchWeights, one_for_each
from .._engine.patches.selection import Selection, draw
from .._types import Array, Data, Shape

Summary = TypeVar("Summary")


class Part(NamedTuple):
    """What goes with one chunk of the images."""

    first: int
    mask: Data
    exclude: Data
    ranks: Array | None = None


def stack_chunks(
    array: Any, channel_axis: int | None, layout: ImageLayout | None
) -> tuple[Any, bool]:
    """A Dask array cut between images alone, and whether it is a stack."""
    require_known_shape(array)
    zeros = np.broadcast_to(np.zeros((), array.dtype), array.shape)
    example = Images(zeros, channel_axis, layout=layout)
    batched = array.ndim == 4 or (array.ndim == 3 and not example.coloured)
    return chunked.whole_samples(array, [0] * batched), batched


class Source:
    def __init__(
        self,
        data: Data,
        channel_axis: int | None,
        layout: ImageLayout | None,
        size: Shape,
        mask: Data,
        exclude: Data,
    ) -> None:
        """`data` is a Dask array, or `Images`."""
        self._size, self._channel_axis, self._layout = size, channel_axis, layout
        self._data, self._parts = data, [Part(0, mask, exclude)]
        if chunked.is_dask(data):
            self._data, batched = stack_chunks(data, channel_axis, layout)
            if batched:
                count = data.shape[0]
                self._parts = [
                    Part(span.start, _cut(mask, span, count), _cut(exclude, span, count))
                    for span in chunked.spans(self._data)
                ]
            self._batched = batched

    def total(
        self,
        summarise: Callable[[Selection], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        size, channel_axis, layout = self._size, self._channel_axis, self._layout
        batched = chunked.is_dask(self._data) and self._batched

        def of_part(images: Data, part: Part) -> Summary:
            if not isinstance(images, Images):
                images = Images(images, channel_axis, part.first, batched, layout)
            weights = PatchWeights(images, size, part.mask, part.exclude)
            return summarise(Selection(images, size, weights, part.ranks))

        return chunked.fold(self._data, of_part, merge, self._parts)

    def keep_at_most(self, most: int, rng: np.random.Generator) -> None:
        """From now on, select only this many patches, drawn from those that have weight."""
        counts = self.total(lambda selection: [selection.count()], operator.add)
        if most < sum(counts):
            ranks, starts = draw(sum(counts), most, rng), list(itertools.accumulate([0, *counts]))
            shares = np.split(ranks, np.searchsorted(ranks, starts[1:-1]))
            self._parts = [
                part._replace(ranks=share - start)
                for part, share, start in zip(self._parts, shares, starts, strict=False)
            ]


def _cut(planes: Data, span: slice, count: int) -> Data:
    """The planes for these images, where there is one for each."""
    each = is_collection(planes) or one_for_each(np.shape(planes))
    if each and len(planes) != count:
        raise ValueError(f"Got {len(planes)} mask planes for {count} images. Give one for each.")
    return planes[span] if each else planes
