"""Copies of short batches, which wait until together they repay a pass over the D×D matrix."""

from typing import NamedTuple

import numpy as np

from .._data.table import Table
from .._data.values import repeat_counts, roundoff_of
from .._engine.operand import largest, smallest
from .._types import FLOAT64, Array, Data, Floats

_FEWEST_ROWS = 64
_SAFE = 1e60  # no product of two smaller values, and a weight, is out of range


def harmless(values: Array) -> bool:
    """Whether nothing in them can be refused later, when it is too late to refuse their batch."""
    if values.dtype == FLOAT64:
        return smallest(values) > -_SAFE and largest(values) < _SAFE
    return values.dtype.kind != "f" or np.count_nonzero(np.isfinite(values)) == values.size


def _enough_rows(features: int) -> int:
    return max(features, _FEWEST_ROWS)


class Waiting(NamedTuple):
    batches: tuple[Array, ...]
    counts: tuple[Floats | None, ...]
    rows: int
    half_life: float | None

    @classmethod
    def of(cls, table: Table, sample_weight: Data, half_life: float | None) -> "Waiting | None":
        """None for a batch that can't wait, or is long enough not to."""
        if not (table.in_memory and 0 < table.rows < _enough_rows(table.features)):
            return None
        # A copy would forget the coarser columns of a mixed DataFrame.
        if isinstance(table.roundoff, np.ndarray) or table.roundoff != roundoff_of(
            table.data.dtype
        ):
            return None
        batch = np.array(table.whole(), order="C").reshape(table.rows, table.features)
        counts = None
        if sample_weight is not None:
            counts = repeat_counts(sample_weight, table.batch_shape).copy()
        if not (harmless(batch) and (counts is None or harmless(counts))):
            return None
        return cls((batch,), (counts,), table.rows, half_life)

    @property
    def is_full(self) -> bool:
        return self.rows >= _enough_rows(self.batches[0].shape[1])

    def takes(self, later: "Waiting") -> bool:
        ours, theirs = self.batches[0].dtype, later.batches[0].dtype
        return later.half_life == self.half_life and (ours, ours.metadata) == (
            theirs,
            theirs.metadata,
        )

    def followed_by(self, later: "Waiting") -> "Waiting":
        return Waiting(
            self.batches + later.batches,
            self.counts + later.counts,
            self.rows + later.rows,
            self.half_life,
        )

    def together(self) -> tuple[Table, Floats | None]:
        """All the rows, and their weights if any has one."""
        table = Table(np.concatenate(self.batches).view(self.batches[0].dtype)).arrange(None)
        if all(counts is None for counts in self.counts):
            return table, None
        pairs = zip(self.batches, self.counts, strict=True)
        return table, np.concatenate([np.ones(len(x)) if w is None else w for x, w in pairs])
