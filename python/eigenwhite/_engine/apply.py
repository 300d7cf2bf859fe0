"""Runs an affine map over a table, into a new array or the caller's."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from .._data.outputs import checked_output
from .._data.table import Table
from .._data.values import RESULT
from .._types import FLOAT64, Array, Floats, Shape
from .affine import Affine, diagonal_map
from .operand import product
from .sparse import padded, shifted, sparse_product

_BLOCK_VALUES = 1 << 20


def refuse(table: Table, dtype: np.dtype[Any]) -> NoReturn:
    table.require_finite()
    raise ValueError(
        f"The result for {table.name} overflows {dtype}. Check that it is on the scale of the "
        "training data."
    )


def _stays_sparse(affine: Affine, table: Table) -> bool:
    return table.is_sparse and affine.first is None and affine.diagonal is None


def _sparse_blocks(
    affine: Affine, table: Table, dtype: np.dtype[Any]
) -> Iterator[tuple[slice, Array]]:
    """x·M − shift·M, which leaves x sparse."""
    outputs, matrix = affine.last.outputs, padded(affine.last.operand)
    if affine.scale is not None:
        matrix *= affine.scale[:, None]
    bias = np.zeros(outputs) if affine.bias is None else affine.bias
    finish = diagonal_map(np.ones(outputs))._replace(clip=affine.clip, normalize=affine.normalize)
    taken = None
    for rows, block in table.sparse_blocks(max(64, _BLOCK_VALUES // outputs)):
        block, shift = shifted(block, affine.shift, affine.shift_low)
        if taken is None or not np.array_equal(shift, taken):
            finish = finish._replace(bias=bias - product(shift[None], matrix)[0, :outputs])
            taken = shift
        result = np.empty((block.shape[0], outputs), dtype)
        if not finish.apply(sparse_product(block, matrix)[:, :outputs], 1, result):
            refuse(table, dtype)
        yield rows, result


def mapped_blocks(affine: Affine, table: Table) -> Iterator[tuple[slice, Array]]:
    """The map's results a few MB at a time, as (which samples, one row for each)."""
    outputs, dtype = affine.last.outputs, RESULT[table.dtype]
    if _stays_sparse(affine, table):
        yield from _sparse_blocks(affine, table, dtype)
        return
    for _, rows, array in table.blocks(max(64, _BLOCK_VALUES // outputs), apart=True):
        result = np.empty((*array.shape[: table.split], outputs), dtype)
        if not affine.apply(array, table.split, result):
            refuse(table, dtype)
        yield rows, result.reshape(-1, outputs)


def squared_lengths(affine: Affine, table: Table) -> Floats:
    """The squared length of the map of each sample."""
    lengths = np.empty(table.rows)
    if _stays_sparse(affine, table):
        for rows, result in _sparse_blocks(affine, table, FLOAT64):
            lengths[rows] = np.einsum("ij,ij->i", result, result)
        return lengths
    measure = affine._replace(lengths=True)
    for _, rows, array in table.blocks(affine.block_rows, apart=True):
        if not measure.apply(array, table.split, lengths[rows].reshape(array.shape[: table.split])):
            refuse(table, FLOAT64)
    return lengths


def apply(affine: Affine, table: Table, sample_shape: Shape, out: Any, unbatched: bool) -> Any:
    """The map of each sample, laid out as the table is, with samples of this shape."""
    shape = table.shape_with(sample_shape)
    dtype = RESULT[table.dtype]
    plain = table.in_memory and not table.progress
    if out is None and plain and affine.first is None and affine.last.inputs:
        # The usual case, with the least overhead: one call into a new array.
        result = checked_output(None, shape, dtype)
        first = table.samples_first
        if not affine.apply(first(table.data), table.split, first(result)):
            refuse(table, dtype)
        return result[0] if unbatched else result
    result = checked_output(out, shape[1:] if unbatched else shape, dtype)
    if _stays_sparse(affine, table):
        for rows, block in _sparse_blocks(affine, table, result.dtype):
            result[rows] = block
        return result
    if unbatched and not isinstance(result, np.ndarray):
        result[...] = apply(affine, table, sample_shape, None, True)
        return result
    target = result[np.newaxis] if unbatched else result
    if out is not None and not _separate(table, target):
        _apply_through_copies(affine, table, target)
        return result
    for key, _, array in table.blocks(affine.block_rows, apart=out is None):
        if not affine.apply(
            array, table.split, table.samples_first(target[key] if key else target)
        ):
            refuse(table, result.dtype)
    if affine.last.inputs == 0 and affine.diagonal is None:
        table.require_finite()  # no value reached the result
    return result


def _separate(table: Table, target: Any) -> bool:
    """Whether the kernel can write to `target` while it reads the table."""
    if not isinstance(target, np.ndarray):
        return False
    source = table.data if table.in_memory else None
    return source is None or not np.may_share_memory(source, target)


def _apply_through_copies(affine: Affine, table: Table, target: Any) -> None:
    """For a target on disk, or one that is the input itself."""
    most: int | None = max(64, _BLOCK_VALUES // max(table.features, affine.last.outputs))
    if isinstance(target, np.ndarray):
        table.require_finite()  # before any of the input is overwritten
        source = table.data
        if (source.ctypes.data, source.strides) != (target.ctypes.data, target.strides):
            most = None  # a block's result might land on samples that are still to be read
    for key, _, array in table.blocks(most):
        extents = [len(range(n)[part]) for n, part in zip(target.shape, key, strict=False)]
        block = np.empty((*extents, *target.shape[len(key) :]), target.dtype)
        if not affine.apply(array, table.split, table.samples_first(block)):
            refuse(table, target.dtype)
        target[key] = block
