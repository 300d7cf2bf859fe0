"""Finds the values, such as -9999, that stand in for missing data."""

from collections.abc import Iterator

import numpy as np

from .._data.table import Table
from .._engine.operand import Operand, materialize
from .._types import Array, Floats

# How far a fill value is from the rest of its column, in units of the rest's range.
_APART = 3
_FEWEST_OTHERS = 10
_BLOCK_VALUES = 1 << 18


def _blocks(table: Table) -> Iterator[tuple[slice, Floats]]:
    for _, rows, array in table.blocks(max(1, _BLOCK_VALUES // table.features), apart=True):
        yield rows, materialize(Operand(array, table.split))


def _inner_ends(table: Table, ends: Floats) -> tuple[Floats, Array]:
    """Each column's extremes strictly between its `ends`, and how many values are at each end."""
    low, high, counts = ends[1].copy(), ends[0].copy(), np.zeros(ends.shape, int)
    for _, block in _blocks(table):
        at_ends = block == ends[:, None]
        counts += np.count_nonzero(at_ends, axis=1)
        inside = ~(at_ends[0] | at_ends[1])
        np.minimum(low, np.where(inside, block, np.inf).min(axis=0), out=low)
        np.maximum(high, np.where(inside, block, -np.inf).max(axis=0), out=high)
    return np.array([low, high]), counts


def fill_values(table: Table) -> tuple[dict[float, int], Array]:
    """Each such value with how many samples hold it, the commonest first, and which samples do."""
    ends = np.full((2, table.features), [[np.inf], [-np.inf]])
    for _, block in _blocks(table):
        ends = np.array(
            [np.minimum(ends[0], block.min(axis=0)), np.maximum(ends[1], block.max(axis=0))]
        )
    inner, counts = _inner_ends(table, ends)
    span = inner[1] - inner[0]
    suspect = (np.abs(ends - inner) > _APART * span) & (span > 0)
    suspect &= (counts >= 2) & (counts <= table.rows / 2)
    suspect &= table.rows - counts.sum(axis=0) >= _FEWEST_OTHERS
    filled, totals = np.zeros(table.rows, bool), dict.fromkeys(ends[suspect].tolist(), 0)
    columns = {value: (suspect & (ends == value)).any(axis=0) for value in totals}
    for rows, block in _blocks(table) if totals else ():
        for value, where in columns.items():
            holds = (block[:, where] == value).any(axis=1)
            totals[value] += int(np.count_nonzero(holds))
            filled[rows] |= holds
    return dict(sorted(totals.items(), key=lambda item: -item[1])), filled
