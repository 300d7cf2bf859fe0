"""Dask arrays: a summary of each chunk merged as a tree, and maps that stay lazy.

Dask is imported only by a program that has already made such an array.
"""

import functools
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from .. import _native
from .._types import Array, Data, Floats, Shape
from .outputs import checked_output
from .table import require_known_shape
from .values import repeat_counts

Summary = TypeVar("Summary")
_FAN_IN = 4


def is_dask(data: Data) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(data, module.Array)


def _alone(function: Callable[..., Summary], *arguments: Any) -> Summary:
    """Dask runs a task on every core, so a task starts no threads of its own."""
    before = _native.limit_this_thread(1)
    try:
        return function(*arguments)
    finally:
        _native.limit_this_thread(before)


def whole_samples(array: Any, sample_axes: Sequence[int]) -> Any:
    """The array with no sample cut by a chunk's border."""
    within = [axis for axis in range(array.ndim) if axis not in sample_axes]
    if all(array.numblocks[axis] == 1 for axis in within):
        return array
    known = [axis for axis in sample_axes if not math.isnan(array.shape[axis])]
    return array.rechunk({**dict.fromkeys(known, "auto"), **dict.fromkeys(within, -1)})


def spans(array: Any) -> list[slice]:
    """Where the chunks lie along the first axis."""
    require_known_shape(array)
    ends = itertools.accumulate(array.chunks[0], initial=0)
    return [slice(*pair) for pair in itertools.pairwise(ends)]


def weights(data: Data, sample_weight: Data) -> list[Floats | None]:
    """The weights for each chunk of an array that is cut along its first axis alone."""
    if sample_weight is None:
        return [None] * (data.npartitions if is_dask(data) else 1)
    parts = spans(data) if is_dask(data) else [slice(None)]
    counts = repeat_counts(sample_weight, (data.shape[0],))
    return [counts[part] for part in parts]


def fold(
    data: Data,
    summarise: Callable[..., Summary],
    merge: Callable[[Summary, Summary], Summary],
    extras: Sequence[Any] | None = None,
) -> Summary:
    """summarise(chunk), or summarise(chunk, its extra), merged in order over all the chunks.

    Data that isn't a Dask array is one chunk.
    """
    if not is_dask(data):
        return summarise(data, *(extras or ()))
    import dask

    # A partial keeps Dask from searching through the arguments, and taking them apart.
    combine = functools.partial(_alone, lambda *parts: functools.reduce(merge, parts))
    tasks = []
    for i, chunk in enumerate(data.to_delayed().ravel()):
        step = functools.partial(_summary, summarise, i, () if extras is None else (extras[i],))
        tasks.append(dask.delayed(step, pure=False)(chunk))
    while len(tasks) > 1:
        groups = (tasks[i : i + _FAN_IN] for i in range(0, len(tasks), _FAN_IN))
        tasks = [dask.delayed(combine, pure=False)(*group) for group in groups]
    return tasks[0].compute()


def _summary(summarise: Callable[..., Summary], number: int, extra: Any, chunk: Array) -> Summary:
    try:
        return _alone(summarise, chunk, *extra)
    except ValueError as error:
        raise type(error)(f"{error} This was in chunk {number} of the Dask array.") from None


def lazy_map(array: Any, function: Callable[[Array], Array], sample_axes: Sequence[int]) -> Any:
    """`function` of each chunk of whole samples, which leaves the sample axes in place."""
    import dask

    array = whole_samples(array, sample_axes)
    # One sample of zeros checks the input now, and gives the shape of a result.
    shape: Shape = tuple(1 if axis in sample_axes else n for axis, n in enumerate(array.shape))
    example = function(np.broadcast_to(np.zeros((), array.dtype), shape))
    inputs = [f"s{axis}" if axis in sample_axes else f"i{axis}" for axis in range(array.ndim)]
    outputs = [f"s{axis}" if axis in sample_axes else f"o{axis}" for axis in range(example.ndim)]
    # The model is one node of the graph, which a worker receives once.
    model = dask.delayed(functools.partial(_alone, function), pure=False)
    return dask.array.blockwise(
        _call,
        outputs,
        array,
        inputs,
        model,
        None,
        new_axes={
            name: n for name, n in zip(outputs, example.shape, strict=True) if name[0] == "o"
        },
        concatenate=True,
        meta=np.empty((0,) * example.ndim, example.dtype),
    )


def _call(chunk: Array, function: Callable[[Array], Array]) -> Array:
    return function(chunk)


def deliver(result: Any, out: Any) -> Any:
    """The lazy result, or `out` once the result has been computed into it."""
    if out is None:
        return result
    from concurrent.futures import ThreadPoolExecutor

    import dask.array

    require_known_shape(result)
    checked_output(out, result.shape, result.dtype)
    # The graph runs once. Workers in other processes would write to their own copies of `out`.
    scheduler = dask.base.get_scheduler()
    if hasattr(client := getattr(scheduler, "__self__", None), "compute"):
        from distributed import as_completed

        places = dask.array.core.slices_from_chunks(result.chunks)
        pending = dict(
            zip(cast(Any, client).compute(list(result.to_delayed().ravel())), places, strict=True)
        )
        for future in as_completed(pending):
            out[pending.pop(future)] = future.result()
    else:
        workers = 1 if scheduler is dask.get else dask.config.get("num_workers", None)
        with ThreadPoolExecutor(workers or _native.get_num_threads()) as threads:
            dask.array.store(result, out, lock=True, scheduler=threads)
    return out
