"""Images in every form that users keep them, as stacks of (image, row, column, channel)."""

import itertools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._types import Array, Data, Shape
from ..storage.records import Record
from . import parameters
from .outputs import checked_output
from .pixel_scale import refuse_unit_scale, spans_eight_bits
from .table import batches_of, is_sliceable, is_stream
from .values import RESULT, ROUNDOFF, as_array, readable, readable_dtype, require_finite

# Small images are stacked, and stored ones read, this much at a time.
_STACK_BYTES = 1 << 22
_BATCH_BYTES = 1 << 24


def bands(count: int, height: int, rows: int) -> Iterator[tuple[slice, slice]]:
    """(images, rows) of a stack in order: this many rows of one image, or several short images."""
    together = max(1, rows // height)
    for image in range(0, count, together):
        for top in range(0, height, rows):
            yield slice(image, image + together), slice(top, top + rows)


class Stack(NamedTuple):
    """Images of one shape and dtype."""

    first: int  # the number of the first among all the images
    pixels: Array

    def require_finite(self) -> None:
        def locate(index: Shape) -> str:
            return f"row {index[1]}, column {index[2]} of image {self.first + index[0]}"

        require_finite(self.pixels, "The input", locate)

    def refuse(self) -> NoReturn:
        """Say why a result wasn't finite."""
        self.require_finite()
        raise ValueError(
            f"The result for image {self.first} or a later one overflows. Check that the images "
            "are on the scale of the training data."
        )

    def parts(self) -> Iterator[Array]:
        """A few rows at a time, for checks that stop at their first finding."""
        rows = max(1, (1 << 16) // self.pixels[0, 0].size)
        return (self.pixels[band] for band in bands(len(self.pixels), self.pixels.shape[1], rows))


class _Entry(NamedTuple):
    """One array of the input."""

    data: Any
    batched: bool
    coloured: bool  # whether it has a channel axis

    @property
    def images(self) -> int:
        return self.data.shape[0] if self.batched else 1


def channels_come_first(channel_axis: Any) -> bool:
    """One value serves an image and a stack of them alike."""
    if channel_axis is not None and parameters.integer("channel_axis", channel_axis, -3, 3) == -2:
        raise ValueError("channel_axis must come before the rows and columns, or after them.")
    return channel_axis in (0, 1, -3)


def is_collection(data: Data) -> bool:
    """Whether `data` holds images, and isn't itself an array or nested lists of numbers."""
    if isinstance(data, (list, tuple)):
        if data and isinstance(data[0], list):  # rows of colour pixels make one image
            return np.ndim(data[0]) >= 2 and (
                np.ndim(data[0]) > 2 or len(data[0][0]) not in (1, 3, 4)
            )
        return not data or isinstance(data[0], (str, os.PathLike)) or np.ndim(data[0]) >= 2
    if isinstance(getattr(data, "dtype", None), np.dtype):
        return data.dtype.hasobject and data.ndim == 1
    return is_stream(data)


class Images:
    def __init__(
        self,
        data: Data,
        channel_axis: int | None,
        first: int = 0,
        stacked: bool = False,
        layout: "ImageLayout | None" = None,
    ) -> None:
        """`stacked` says that the data is known to be a stack, whatever its shape suggests.

        A model's `layout` settles whether three planes are three grey images.
        """
        self._grey = layout is not None and not layout.coloured
        self.first, self._channel_axis, self._stacked = first, channel_axis, stacked
        self.channels_first = channels_come_first(channel_axis)
        self.listed = is_collection(data)
        self._entries: list[_Entry] = []
        self.count = 0
        for item in held(data) if self.listed else [data]:
            self._entries.append(self._entry(item))
            self.count += self._entries[-1].images

    @classmethod
    def batches(cls, stream: Data, channel_axis: int | None) -> Iterator["Images"]:
        """The images, a few MB at a time if they can be read only once."""
        if not is_stream(stream):
            yield cls(stream, channel_axis)
            return
        some, size, first = [], 0, 0
        for item in _copies(stream):
            some.append(item)
            if (size := size + item.nbytes) >= _BATCH_BYTES:
                yield (batch := cls(some, channel_axis, first))
                some, size, first = [], 0, first + batch.count
        yield cls(some, channel_axis, first)

    def _entry(self, item: Data) -> _Entry:
        name = f"Image {self.first + self.count}" if self.listed else "The input"
        data = item if is_sliceable(item) else _pixels(item, name)
        readable_dtype(data.dtype, name)
        shape = data.shape
        if not 2 <= len(shape) <= 4 or 0 in shape[len(shape) > 2 :]:
            raise ValueError(
                f"{name} has shape {shape}. Give an image of 2 or 3 axes, a stack of 3 or 4, or a "
                "list of images. Reshape flat rows to images first."
            )
        if len(shape) != 3 or self._stacked:
            return _Entry(data, len(shape) > 2, len(shape) == 4)
        if self._channel_axis is not None or shape[2] in (1, 3, 4):
            return _Entry(data, False, True)
        if shape[0] == 3 and not self._grey:
            raise ValueError(
                f"{name} has shape {shape}: one colour image, or three grey ones? For colour, set "
                "channel_axis=0. For grey, pass a list of 2-D images, or images[..., None]."
            )
        return _Entry(data, True, False)

    def _canonical(self, array: Array, entry: _Entry) -> Array:
        """A batch of the entry's images as (image, row, column, channel)."""
        if not entry.coloured:
            return array[..., np.newaxis]
        return array.transpose(0, 2, 3, 1) if self.channels_first else array

    def _parts(self) -> Iterator[tuple[list[_Entry], slice, Stack]]:
        """Each stack, with the entries that it comes from and its place among their images."""
        first = self.first
        for _, alike in itertools.groupby(self._entries, lambda e: (e.data.shape, e.data.dtype)):
            entries = list(alike)
            like = entries[0]
            size = like.data.dtype.itemsize * math.prod(like.data.shape[like.batched :])
            most = max(1, _STACK_BYTES // max(1, size))
            together = 1 if like.batched or most < 8 else most
            for start in range(0, len(entries), together):
                group = entries[start : start + together]
                for place, array in _read(group, most):
                    array = readable(array, f"Image {first}")
                    yield group, place, Stack(first, self._canonical(array, like))
                    first += len(array)

    def stacks(self) -> Iterator[Stack]:
        return (stack for _, _, stack in self._parts() if len(stack.pixels))

    def map(
        self,
        fill: Callable[[Stack, Array], None],
        shape_of: Callable[[Stack], Shape] | None = None,
        out: Any = None,
    ) -> Any:
        """One result for each image, in the form of the input.

        `fill` writes a stack's results. They are images laid out as the stack is, unless
        `shape_of` gives the shape of one.
        """
        if out is not None and self.listed:
            raise ValueError("out needs one array of images, not a list. Stack them first.")
        results: list[Any] = []
        for group, place, stack in self._parts():
            like, dtype = group[0], RESULT[stack.pixels.dtype]
            if not place.start:
                shape = like.data.shape[like.batched :] if shape_of is None else shape_of(stack)
                batched = like.batched or len(group) > 1
                count = (len(group) * like.images,) * batched
                result = checked_output(out, (*count, *shape), dtype)
                results.extend(result if len(group) > 1 else [result])
            direct = out is None or (
                isinstance(out, np.ndarray)
                and out.dtype == dtype
                and not np.may_share_memory(out, stack.pixels)
            )
            if direct:
                target = result[place] if batched else result[np.newaxis]
            else:
                target = np.empty((len(stack.pixels), *shape), dtype)
            if len(stack.pixels):
                fill(stack, target if shape_of else self._canonical(target, like))
            if not direct:
                result[place if batched else ...] = target if batched else target[0]
        return results if self.listed else results[0]

    @property
    def coloured(self) -> bool:
        """Whether any of the images came with a channel axis."""
        return any(entry.coloured for entry in self._entries)


def _copies(stream: Data) -> Iterator[Array]:
    """A stream may reuse its buffer."""
    return (np.array(_pixels(item, "An image")) for item in batches_of(stream))


def held(images: Data) -> Data:
    """The images in a form that can be read more than once."""
    return list(_copies(images)) if is_stream(images) else images


def _pixels(item: Data, name: str) -> Array:
    if isinstance(item, (str, os.PathLike)):
        raise TypeError(f"{name} is a path, not pixels. Read it with load_images(...).images.")
    return as_array(item, name)


def _read(group: list[_Entry], most: int) -> Iterator[tuple[slice, Array]]:
    data = group[0].data
    if len(group) > 1:
        yield slice(0, len(group)), np.array([entry.data for entry in group])
    elif not group[0].batched:
        yield slice(0, 1), np.asarray(data)[np.newaxis]
    elif isinstance(data, np.ndarray) and data.dtype in ROUNDOFF:
        yield slice(0, len(data)), data
    else:
        for start in range(0, max(1, data.shape[0]), most):
            place = slice(start, min(start + most, data.shape[0]))
            yield place, np.asarray(data[place])


def require_size(stack: Stack, size: Shape, what: str = "patch") -> None:
    height, width, channels = stack.pixels.shape[1:]
    if height < size[0] or width < size[1]:
        hint = " If its channels come first, set channel_axis." if height <= 4 < channels else ""
        raise ValueError(
            f"Image {stack.first} is {height}×{width}, smaller than the {size[0]}×{size[1]} {what}."
            f"{hint} Use a smaller {what}, or leave the image out."
        )


@dataclass
class ImageLayout(Record, tag="image_layout"):
    """What a model remembers of its training images, and holds later ones to."""

    channels: int
    coloured: bool
    eight_bit: bool

    @staticmethod
    def including(layout: "ImageLayout | None", images: Images) -> "ImageLayout | None":
        """The layout after training on these images too."""
        for stack in images.stacks():
            layout = layout or ImageLayout(stack.pixels.shape[3], images.coloured, False)
            if layout.eight_bit or spans_eight_bits(stack.pixels.dtype, stack.parts):
                return replace(layout, eight_bit=True)
        return layout

    @staticmethod
    def merged(first: "ImageLayout | None", second: "ImageLayout | None") -> "ImageLayout | None":
        """For chunks of one array."""
        return second if first is None or (second and second.eight_bit) else first

    def admit(self, stack: Stack, size: Shape, what: str = "patch") -> None:
        shape = stack.pixels.shape[1:]
        if shape[2] != self.channels:
            moved = self.channels in shape[:2]
            raise ValueError(
                f"Image {stack.first} has {shape[2]} channel(s), but the model's images have "
                f"{self.channels}. "
                + (
                    "The layout differs (channels first, or last?): transpose the axes to match, "
                    "or set channel_axis."
                    if moved
                    else "Convert them to one mode, as load_images(mode=...) does."
                )
            )
        require_size(stack, size, what)
        if self.eight_bit and stack.pixels.dtype.kind == "f":
            refuse_unit_scale(stack.parts(), f"image {stack.first}")
