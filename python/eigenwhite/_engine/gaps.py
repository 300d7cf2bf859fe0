"""Tables with missing values, as tables that the kernels can read."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.table import Table
from .._errors import listed
from .._types import Array
from .operand import product

_GLANCE = 32  # rows, which usually show a value for every feature


def _may_have_gaps(table: Table) -> bool:
    if table.is_sparse:
        return table.data.first_bad_row() is not None
    return not table.in_memory or table.dtype.kind == "f"


def _gappy_rows(table: Table, values: Array) -> Array:
    """Those with a NaN, whose product with zeros is NaN too. So is that of an infinity."""
    zeros = np.zeros((values.shape[1], 1))
    rows = np.flatnonzero(product(values, zeros, float64=values.itemsize == 8) != 0)
    if np.isinf(values.take(rows, axis=0)).any():
        table.require_finite()
    return rows


def never_observed(table: Table) -> tuple[int, ...]:
    """The features that have no value in any sample."""
    unseen = np.full(table.features, bool(table.rows) and _may_have_gaps(table))
    for _, values in table.flat_blocks() if unseen.any() else ():
        unseen &= np.isnan(values[:_GLANCE]).all(axis=0)
        unseen[unseen] = np.isnan(values[:, unseen]).all(axis=0)
        if not unseen.any():
            break
    if unseen.all():
        raise ValueError(
            f"Every value of {table.name} is missing. Start with samples that have some."
        )
    return tuple(np.flatnonzero(unseen).tolist())


def complete_samples(table: Table) -> Array:
    """Which training samples have a value for every feature that isn't absent."""
    complete, absent = np.ones(table.rows, bool), np.array(table.layout.absent, int)
    for rows, values in table.flat_blocks() if len(absent) or _may_have_gaps(table) else ():
        if len(late := absent[~np.isnan(values[:, absent]).all(axis=0)]):
            raise ValueError(
                f"Column(s) {listed(late.tolist(), table.labels)} had no value in the first batch, "
                "so they were left out, but this batch has some. Start with a larger batch, or "
                "leave them missing."
            )
        present = np.delete(values, absent, axis=1) if len(absent) else values
        complete[rows][_gappy_rows(table, present)] = False
    table.complete = complete
    return complete


def without_gaps(
    table: Table, absent: tuple[int, ...], fill: Callable[[Array], None] | None = None
) -> Table:
    """With zeros for the absent features. `fill` replaces the other gaps of some rows, in place.

    Without it, a sample that has one is read as zeros, and its results are NaN.
    """
    if not absent and not _may_have_gaps(table):
        return table
    dropped, columns = np.zeros(table.rows, bool), np.array(absent, int)

    def edit(rows: slice, values: Array) -> Array:
        if absent:
            if np.isinf(values[:, columns]).any():
                table.require_finite()
            values = values.astype(table.result, order="C")
            values[:, columns] = 0
        known = table.complete
        gappy = _gappy_rows(table, values) if known is None else np.flatnonzero(~known[rows])
        if len(gappy):
            values = values.astype(table.result, order="C", copy=not absent)
            if fill is None:
                dropped[rows][gappy], values[gappy] = True, 0
            else:
                fill(some := values[gappy])
                values[gappy] = some
        return values

    def finish(rows: slice, results: Array) -> None:
        results[np.nonzero(dropped[rows].reshape(results.shape[: table.split]))] = np.nan

    edited = table.edited(edit)
    edited.finish = None if fill else finish
    return edited


def blank(table: Table, absent: tuple[int, ...]) -> Table:
    """With NaN for these features of the results."""
    if not absent:
        return table
    edited, earlier = table.edited(lambda rows, values: values), table.finish

    def finish(rows: slice, results: Array) -> None:
        places: Any = (..., *np.unravel_index(absent, results.shape[table.split :]))
        results[places] = np.nan
        if earlier:
            earlier(rows, results)

    edited.finish = finish
    return edited
