"""The summary of a table's batches. Short ones wait until together they repay a D×D pass.

So a stream with N < D holds its samples, and no such matrix.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from .. import _limits
from .._data.table import Table
from .._data.values import repeat_counts
from .._types import FLOAT64, Array, Data, Floats, Uncached, cached
from .operand import largest, smallest
from .scatter import Scatter, Weights, merge, moments_of

_FEWEST_ROWS = 64
_SAFE = 1e60  # no product of two smaller values, and a weight, is out of range


def weights_for(
    table: Table, sample_weight: Data, half_life: float | None = None
) -> Weights | None:
    if sample_weight is None and half_life is None:
        return None
    remedy = "Use partial_fit on batches."
    _limits.require(8 * table.rows * (6 if half_life else 1), "Weighting the samples", remedy)
    counts = repeat_counts(1 if sample_weight is None else sample_weight, table.batch_shape)
    return Weights.repeats(counts) if half_life is None else Weights.decaying(counts, half_life)


def _rows_that_repay(features: int) -> int:
    return max(features, _FEWEST_ROWS)


def _harmless(values: Array) -> bool:
    """Whether nothing in them can be refused later, when it is too late to refuse their batch."""
    if values.dtype == FLOAT64:
        return smallest(values) > -_SAFE and largest(values) < _SAFE
    return values.dtype.kind != "f" or np.count_nonzero(np.isfinite(values)) == values.size


class _Batch(NamedTuple):
    values: Array  # a copy, as flat rows
    counts: Floats | None
    roundoff: float | Floats

    @classmethod
    def joined(cls, batches: Sequence["_Batch"]) -> "_Batch":
        if len(batches) == 1:
            return batches[0]
        counts = None
        if any(batch.counts is not None for batch in batches):
            counts = np.concatenate([np.ones(len(x)) if w is None else w for x, w, _ in batches])
        roundoff = batches[0].roundoff
        if not all(type(b.roundoff) is float and b.roundoff == roundoff for b in batches):
            roundoff = functools.reduce(np.maximum, (batch.roundoff for batch in batches))
        return cls(np.concatenate([batch.values for batch in batches]), counts, roundoff)

    @property
    def table(self) -> Table:
        table = Table(self.values).arrange(None)
        table.roundoff = self.roundoff
        return table


class _Waiting(NamedTuple):
    half_life: float | None
    batches: tuple[_Batch, ...]
    rows: int

    @property
    def is_due(self) -> bool:
        return self.rows >= _rows_that_repay(self.batches[0].values.shape[1])

    def tally(self, diagonal: bool = False) -> "Tally":
        # Batches of one dtype go together, so that each keeps its own precision.
        runs = (_Batch.joined([*run]) for _, run in groupby(self.batches, lambda b: b.values.dtype))
        parts = (Tally.multiplied(b.table, b.counts, self.half_life, diagonal) for b in runs)
        return functools.reduce(Tally.__add__, parts)


@dataclass(eq=False, repr=False)
class Tally(Uncached):
    folded: Scatter | None
    ageing: float = 1.0  # the factor on all that came before the folded samples
    waiting: _Waiting | None = None

    @staticmethod
    def multiplied(
        table: Table,
        sample_weight: Data,
        half_life: float | None,
        diagonal: bool = False,
        basis: Floats | None = None,
    ) -> "Tally":
        weights, ageing = weights_for(table, sample_weight, half_life), 1.0
        if half_life:
            seen = (
                table.rows
                if sample_weight is None
                else repeat_counts(sample_weight, table.batch_shape).sum()
            )
            ageing = 2.0 ** (-float(seen) / half_life)
        return Tally(moments_of(table, weights, diagonal, basis=basis), ageing)

    @staticmethod
    def of(table: Table, sample_weight: Data = None, half_life: float | None = None) -> "Tally":
        """One batch's mean and scatter."""
        if 0 < table.rows < _rows_that_repay(table.features):
            size = 2 * table.rows * table.features * table.dtype.itemsize
            _limits.require(size, "Keeping a batch with fewer samples than features", "Call fit.")
            batch, counts = np.array(table.whole(), order="C").reshape(table.rows, -1), None
            if sample_weight is not None:
                counts = repeat_counts(sample_weight, table.batch_shape).copy()
            if _harmless(batch) and (counts is None or _harmless(counts)):
                waiting = _Waiting(half_life, (_Batch(batch, counts, table.roundoff),), table.rows)
                return Tally(None, 1.0, waiting)
            table.require_finite()
        return Tally.multiplied(table, sample_weight, half_life)

    @staticmethod
    def restored(scatter: Scatter | None, kept: dict[str, Any] | None) -> "Tally":
        if kept is None:
            return Tally(scatter)
        table = _Batch(kept["values"], None, kept["roundoff"]).table
        return Tally.of(table, kept["counts"], kept["half_life"])

    @property
    def is_wide(self) -> bool:
        """Whether all its samples are still kept, and take much less room than their scatter."""
        waiting = self.waiting if self.folded is None else None
        return waiting is not None and waiting.batches[0].values.shape[1] > _FEWEST_ROWS

    def samples(self) -> tuple[Table, Weights | None]:
        """Those of a wide tally."""
        assert self.waiting is not None
        batch = _Batch.joined(self.waiting.batches)
        return (table := batch.table), weights_for(table, batch.counts, self.waiting.half_life)

    @property
    def stored(self) -> dict[str, Any]:
        """What a file holds."""
        if self.waiting is None or not self.is_wide:
            return {"scatter": self.scatter}
        kept = _Batch.joined(self.waiting.batches)._asdict()
        return {"kept": kept | {"half_life": self.waiting.half_life, "rows": self.waiting.rows}}

    @property
    def briefly(self) -> Scatter | None:
        """The moments, perhaps with only their diagonal."""
        return self.waiting.tally(True).folded if self.waiting and self.is_wide else self.scatter

    @property
    def count(self) -> float:
        return scatter.count if (scatter := self.briefly) else 0

    @cached
    def settled(self) -> "Tally":
        """With nothing waiting."""
        return (
            self if self.waiting is None else Tally(self.folded, self.ageing) + self.waiting.tally()
        )

    @property
    def scatter(self) -> Scatter | None:
        return self.folded if self.waiting is None else self.settled.folded

    def __add__(self, later: "Tally") -> "Tally":
        """The samples of both, in this order."""
        settled = "settled" in vars(self) and not self.is_wide
        new, old = later.waiting, None if settled else self.waiting
        if new and later.folded is None and (self.folded is None or _harmless(self.folded.mean)):
            if old is None or old.half_life != new.half_life:
                return Tally(self.scatter, self._ageing, new)
            waiting = _Waiting(old.half_life, old.batches + new.batches, old.rows + new.rows)
            both = Tally(self.folded, self.ageing, waiting)
            return both.settled if waiting.is_due else both
        earlier, ageing = self.scatter, later._ageing
        if earlier is not None and ageing != 1:
            earlier = earlier.decayed(ageing)
        return Tally(merge(earlier, later.scatter), self._ageing * ageing)

    @property
    def _ageing(self) -> float:
        return self.ageing if self.waiting is None else self.settled.ageing
