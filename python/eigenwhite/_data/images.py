"""Images in every form that users keep them, as stacks of (image, row, column, channel)."""

import itertools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._types import Array, Data, Shape
from . import arguments, progress
from .outputs import checked_output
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
            f"The result for image {self.first} or a later one overflows. Check the scale of the "
            "images."
        )

    def parts(self) -> Iterator[Array]:
        """A few rows at a time, for checks that stop at their first finding."""
        rows = max(1, (1 << 16) // math.prod(self.pixels.shape[2:]))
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
    if channel_axis is not None and arguments.integer("channel_axis", channel_axis, -3, 3) == -2:
        raise ValueError("channel_axis must come before the rows and columns, or after them.")
    return channel_axis in (0, 1, -3)


def _is_labelled(item: Data) -> bool:
    return type(item) is tuple and len(item) == 2 and np.ndim(item[0]) >= 2 > np.ndim(item[1])


@dataclass
class Colours:
    """What earlier images were like, which settles a shape that has two readings."""

    channels: int
    coloured: bool  # whether they had a channel axis


def is_one_image(shape: Shape, channel_axis: int | None, layout: Colours | None) -> bool:
    """Whether this is the shape of an image, and not of a stack."""
    if len(shape) != 3:
        return len(shape) == 2
    known = layout is not None and layout.coloured and shape[2] == layout.channels
    return known or channel_axis is not None or shape[2] in (1, 3, 4)


def is_collection(data: Data) -> bool:
    """Whether `data` holds images, and isn't itself an array or nested lists of numbers."""
    if isinstance(data, (list, tuple)):
        if data and isinstance(data[0], list):  # rows of colour pixels make one image
            return np.ndim(data[0]) >= 2 and (
                np.ndim(data[0]) > 2 or len(data[0][0]) not in (1, 3, 4)
            )
        if data and _is_labelled(data[0]):
            return True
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
        layout: Colours | None = None,
        shown: bool = False,
    ) -> None:
        """`stacked` says that the data is known to be a stack, whatever its shape suggests.

        With `shown`, each pass that does the work has a progress bar.
        """
        self._layout, self._shown = layout, shown
        # Three planes are three grey images if the model's, or an earlier stack's, were grey.
        self._grey = layout is not None and not layout.coloured
        self.first, self._channel_axis, self._stacked = first, channel_axis, stacked
        self.channels_first = channels_come_first(channel_axis)
        self.listed = is_collection(data)
        self._entries: list[_Entry] = []
        self.count = 0
        for item in held(data) if self.listed else [data]:
            self._entries.append(entry := self._entry(item))
            self.count += entry.images
            self._grey |= entry.batched and not entry.coloured

    @classmethod
    def batches(
        cls,
        stream: Data,
        channel_axis: int | None,
        layout: Colours | None,
        shown: bool,
    ) -> Iterator["Images"]:
        """The images, a few MB at a time if they can be read only once."""
        if not is_stream(stream):
            yield cls(stream, channel_axis, layout=layout, shown=shown)
            return
        some, size, first = [], 0, 0
        for item in progress.each(_copies(stream), shown):
            some.append(item)
            if (size := size + item.nbytes) >= _BATCH_BYTES:
                yield (batch := cls(some, channel_axis, first, layout=layout))
                some, size, first = [], 0, first + batch.count
                layout = layout or Colours(next(batch.stacks()).pixels.shape[3], batch.coloured)
        yield cls(some, channel_axis, first, layout=layout)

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
        if is_one_image(shape, self._channel_axis, self._layout):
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

    def _parts(self, shown: bool) -> Iterator[tuple[list[_Entry], slice, Stack]]:
        """Each stack, with the entries that it comes from and its place among their images."""
        return self._counted() if shown else self._grouped(False)

    def _counted(self) -> Iterator[tuple[list[_Entry], slice, Stack]]:
        with progress.bar(True, self.count) as advance:
            for part in self._grouped(True):
                yield part
                advance(len(part[2].pixels))

    def _grouped(self, in_steps: bool) -> Iterator[tuple[list[_Entry], slice, Stack]]:
        first = self.first
        for _, alike in itertools.groupby(self._entries, lambda e: (e.data.shape, e.data.dtype)):
            entries = list(alike)
            like = entries[0]
            size = like.data.dtype.itemsize * math.prod(like.data.shape[like.batched :])
            most = max(1, _STACK_BYTES // max(1, size))
            together = 1 if like.batched or most < 8 else most
            for start in range(0, len(entries), together):
                group = entries[start : start + together]
                for place, array in _read(group, most, in_steps):
                    array = readable(array, f"Image {first}")
                    yield group, place, Stack(first, self._canonical(array, like))
                    first += len(array)

    def stacks(self, working: bool = False) -> Iterator[Stack]:
        """`working` says that this pass is more than a check."""
        return (stack for _, _, stack in self._parts(working and self._shown) if len(stack.pixels))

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
        for group, place, stack in self._parts(self._shown):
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
    if _is_labelled(item):
        raise TypeError(f"{name} is a pair of pixels and a label. Pass the images alone.")
    return as_array(item, name)


def _read(group: list[_Entry], most: int, in_steps: bool) -> Iterator[tuple[slice, Array]]:
    data = group[0].data
    if len(group) > 1:
        yield slice(0, len(group)), np.array([entry.data for entry in group])
    elif not group[0].batched:
        yield slice(0, 1), np.asarray(data)[np.newaxis]
    elif isinstance(data, np.ndarray) and data.dtype in ROUNDOFF and not in_steps:
        yield slice(0, len(data)), data
    else:
        for start in range(0, max(1, data.shape[0]), most):
            place = slice(start, min(start + most, data.shape[0]))
            yield place, np.asarray(data[place])
