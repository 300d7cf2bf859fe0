"""What users hold, as pieces that summaries are folded over: one array, a stream, or Dask's chunks.

Dask is imported only by a program that has already made such an array.
"""

import contextlib
import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, Sized
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .. import _native
from .._types import Array, Data
from . import progress as bars
from .values import as_array

if TYPE_CHECKING:
    from .layout import Layout

# open(data, layout, start) finds the samples in one piece. The layout is None for the first.
# `start` counts the samples before them, and is None if they are all that there will be.
Open: TypeAlias = Callable[[Data, "Layout | None", int | None], Any]

_FAN_IN = 4
_UNKNOWN_LENGTH = 1 << 16


class Each(list[Any]):
    """An argument of a fold that has a value for each piece already."""


def add(first: Any, second: Any) -> Any:
    """Two summaries' sum, where None stands for no samples."""
    return second if first is None else first if second is None else first + second


class Source:
    """Samples in one piece."""

    rereadable = True
    whole = True  # whether `piece` holds all the samples
    lazy = False  # whether their results are computed only on demand

    def __init__(
        self, data: Data, open: Open, layout: "Layout | None", start: int | None, shown: bool
    ) -> None:
        self.piece = piece = open(data, layout, start)
        piece.progress = shown
        self.layout: Layout | None = piece.layout and piece.layout.including(piece.tables)

    def gathered(self) -> "Source":
        """The same samples as one piece, here."""
        return self

    def fold(self, summarise: Callable[..., Any], total: Any = None, **arguments: Any) -> Any:
        """`total` plus summarise(piece, **arguments) for each piece, in order.

        An argument that has a value for each sample is cut to the piece's own.
        """
        own = {name: a[0] if type(a) is Each else a for name, a in arguments.items()}
        return add(total, summarise(self.piece, **own)) if self.layout else total


def _per_sample(arguments: dict[str, Any]) -> list[str]:
    return [n for n, a in arguments.items() if not (a is None or isinstance(a, (str, Each)))]


def refuse_per_sample(arguments: dict[str, Any]) -> None:
    for name in _per_sample(arguments):
        raise ValueError(
            f"{name} needs an array of samples. Pass it with each batch, to partial_fit or to "
            "Moments.update."
        )


class _Stream(Source):
    rereadable = whole = False

    def __init__(self, batches: Iterable[Data], open: Open, layout: "Layout | None") -> None:
        self._batches, self._open, self.layout = batches, open, layout

    def fold(self, summarise: Callable[..., Any], total: Any = None, **arguments: Any) -> Any:
        refuse_per_sample(arguments)
        start = 0
        for batch in self._batches:
            source = source_of(batch, self._open, self.layout, start)
            total, self.layout = source.fold(summarise, total, **arguments), source.layout
            start += source.piece.rows if source.rereadable else 0
        return total


class _Chunks(Source):
    """`piece` only describes the array: it has its shape, and holds zeros."""

    whole, lazy = False, True

    def __init__(self, array: Any, open: Open, layout: "Layout | None", start: int | None) -> None:
        self.piece, self._array = in_whole_samples(array, lambda data: open(data, layout, start))
        self._open, self._start, self._earlier = open, start, layout
        self.layout = self.piece.layout

    def gathered(self) -> Source:
        source = Source(self._array, self._open, self._earlier, self._start, False)
        source.lazy = True
        return source

    def fold(self, summarise: Callable[..., Any], total: Any = None, **arguments: Any) -> Any:
        import dask

        chunks, open, layout = self._array.to_delayed().ravel(), self._open, self.layout
        shares = {n: a if type(a) is Each else [a] * len(chunks) for n, a in arguments.items()}
        ends = [0] * (len(chunks) + 1)
        if self.piece.sample_axes == [0] and not math.isnan(self._array.shape[0]):
            ends = list(itertools.accumulate(self._array.chunks[0], initial=0))
        for name in _per_sample(arguments) if len(chunks) > 1 else ():
            if not ends[-1]:  # there is no telling which samples a chunk has
                source = self.gathered()
                self.layout = source.layout
                return source.fold(summarise, total, **arguments)
            shares[name] = self.piece.cut(arguments[name], list(map(slice, ends, ends[1:])))

        def of_chunk(number: int, start: int, own: dict[str, Any], chunk: Array) -> Any:
            try:
                source = Source(chunk, open, layout, start, False)
                return source.layout, source.fold(summarise, **own)
            except ValueError as error:
                message = f"{error} This was in chunk {number} of the Dask array."
                raise type(error)(message) from None

        def task(function: Callable[..., Any], *fixed: Any) -> Any:
            # A partial keeps Dask from searching through the arguments, and taking them apart.
            return dask.delayed(functools.partial(alone, function, *fixed), pure=False)

        tasks = [
            task(of_chunk, i, ends[i], {name: share[i] for name, share in shares.items()})(chunk)
            for i, chunk in enumerate(chunks)
        ]
        while len(tasks) > 1:
            tasks = [task(_sum)(*tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
        self.layout, summary = tasks[0].compute()
        return add(total, summary)


def _sum(*parts: tuple["Layout", Any]) -> tuple["Layout", Any]:
    return functools.reduce(lambda a, b: (a[0].merged(b[0]), add(a[1], b[1])), parts)


def source_of(
    data: Data,
    open: Open,
    layout: "Layout | None" = None,
    start: int | None = None,
    shown: bool = False,
    batched: Callable[[Iterable[Data]], Iterable[Data]] = iter,
) -> Source:
    """`batched` may regroup a stream's items. `shown` asks for progress bars."""
    if type(data) is not np.ndarray:
        if is_stream(data) or (type(data) in (list, tuple) and not data):
            return _Stream(batched(bars.each(batches_of(data), shown)), open, layout)
        if is_dask(data):
            return _Chunks(data, open, layout, start)
    return Source(data, open, layout, start, shown)


def is_stream(data: Data) -> bool:
    """Whether `data` yields batches of samples, as a generator or a data loader does."""
    if hasattr(type(data), "__array__") or isinstance(data, (Sequence, Mapping, Set)):
        return False
    return isinstance(data, Iterable) and not (
        hasattr(type(data), "columns") or hasattr(data, "shape")
    )


def batches_of(stream: Data) -> Iterable[Data]:
    """A stream's samples, without the labels that a PyTorch `DataLoader` gives beside them."""
    return _inputs_of(stream) if hasattr(stream, "collate_fn") else stream


def _inputs_of(loader: Any) -> Iterator[Data]:
    listed = None
    for batch in loader:
        if not isinstance(batch, (list, tuple)):
            yield batch
        elif listed := _lists_samples(loader, batch) if listed is None else listed:
            samples = (item[0] if isinstance(item, tuple) else item for item in batch)
            yield from (as_array(sample, "A sample")[np.newaxis] for sample in samples)
        else:
            yield batch[0]  # the others are labels


def _lists_samples(loader: Any, first: Sequence[Any]) -> bool:
    """Whether a loader's batches list their samples, and not their inputs and labels."""
    marks = [object(), object()]
    with contextlib.suppress(Exception):  # which any function that really collates will raise
        if loader.batch_sampler is not None and list(loader.collate_fn(marks)) == marks:
            return True
    size = loader.batch_size
    if size is not None and isinstance(loader.dataset, Sized):
        size = min(size, len(loader.dataset))
    return len(first) == size and getattr(first[0], "shape", (size,))[:1] != (size,)


def is_dask(data: Data) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(data, module.Array)


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """Dask runs a task on every core, so a task starts no threads of its own."""
    before = _native.limit_this_thread(1)
    try:
        return function(*arguments)
    finally:
        _native.limit_this_thread(before)


def in_whole_samples(array: Any, open: Callable[[Array], Any]) -> tuple[Any, Any]:
    """A piece of zeros that describes a Dask array, and the array with no sample cut in two."""
    shape = [_UNKNOWN_LENGTH if math.isnan(length) else length for length in array.shape]
    piece = open(np.broadcast_to(np.zeros((), array.dtype), shape))
    within = [axis for axis in range(array.ndim) if axis not in piece.sample_axes]
    if all(array.numblocks[axis] == 1 for axis in within):
        return piece, array
    known = [axis for axis in piece.sample_axes if not math.isnan(array.shape[axis])]
    return piece, array.rechunk({**dict.fromkeys(known, "auto"), **dict.fromkeys(within, -1)})
