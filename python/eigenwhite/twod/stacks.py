"""Images of one size, as (image, channel, row, column)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data import arguments
from .._data.images import channels_come_first
from .._data.layout import Layout
from .._data.table import Table
from .._io.records import Record
from .._types import Array, Data, Shape, cached


@dataclass
class StackLayout(Record, tag="stack_layout"):
    """What a model remembers of its training images, and holds later ones to."""

    table: Layout
    channels_first: bool

    @classmethod
    def of(
        cls, data: Data, image_shape: Any, channel_axis: Any, whole: bool
    ) -> tuple["StackLayout", Table]:
        """From the first images. `whole` says that there are no more, so that they aren't one."""
        first, table = channels_come_first(channel_axis), Table(data)
        shape = table.shape
        if image_shape is not None:
            if not isinstance(image_shape, (tuple, list)) or len(image_shape) not in (2, 3):
                raise ValueError(f"image_shape must have 2 or 3 lengths, not {image_shape!r}.")
            sample = tuple(arguments.integer("image_shape", n, 1) for n in image_shape)
        elif not 2 <= len(shape) <= 4 or (len(shape) == 2 and whole):
            raise ValueError(
                f"X has shape {shape}. Give a stack of images, or set image_shape for flat rows."
            )
        elif len(shape) == 3 and shape[2] in (1, 3, 4) and channel_axis is None and not whole:
            raise ValueError(
                f"X has shape {shape}: one colour image, or a stack of narrow grey ones? For "
                "colour, set channel_axis=-1. For grey, set image_shape."
            )
        else:
            single = len(shape) == 2 or (len(shape) == 3 and channel_axis is not None)
            sample = shape if single else shape[1:]
        layout = Layout(sample, None, len(sample) + 1, table.labels, table.named, False)
        layout.arrange(table, sample, "the model")
        return cls(layout.including(table), first), table

    def including(self, table: Table) -> "StackLayout":
        return replace(self, table=self.table.including(table))

    def merged(self, other: "StackLayout") -> "StackLayout":
        return replace(self, table=self.table.merged(other.table))

    @cached
    def planes(self) -> Shape:
        """(channels, rows, columns)."""
        return self.as_planes(np.empty((0, *self.table.sample_shape))).shape[1:]

    def shape_of(self, rows: int, columns: int) -> Shape:
        """The shape of an image of this size, with the channels where the training images' were."""
        if len(self.table.sample_shape) == 2:
            return rows, columns
        channels = self.planes[0]
        return (channels, rows, columns) if self.channels_first else (rows, columns, channels)

    def as_planes(self, images: Array, shape: Shape | None = None) -> Array:
        """A view of images of this shape, or of their flat rows."""
        images = images.reshape(len(images), *(shape or self.table.sample_shape))
        if images.ndim == 3:
            return images[:, np.newaxis]
        return images if self.channels_first else images.transpose(0, 3, 1, 2)

    def blocks(self, table: Table, values: int | None = None) -> Iterator[tuple[slice, Array]]:
        """The table's images, about this many values at a time."""
        most = values and max(1, values // math.prod(self.table.sample_shape))
        for _, rows, array in table.blocks(most):
            yield rows, self.as_planes(array)
