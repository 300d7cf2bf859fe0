"""The summary of a table's batches. Short ones wait until together they repay a D×D pass."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _limits
from .._data.table import Table
from .._data.values import repeat_counts, roundoff_of
from .._types import FLOAT64, Array, Data, Floats, Uncached, cached
from .operand import largest, smallest
from .scatter import Scatter, Weights, merge, moments_of, require_room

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


def _harmless(values: Array) -> bool:
    """Whether nothing in them can be refused later, when it is too late to refuse their batch."""
    if values.dtype == FLOAT64:
        return smallest(values) > -_SAFE and largest(values) < _SAFE
    return values.dtype.kind != "f" or np.count_nonzero(np.isfinite(values)) == values.size


class _Waiting(NamedTuple):
    """Copies of short batches, with their weights."""

    kind: object  # what batches must share to be joined
    half_life: float | None
    batches: tuple[tuple[Array, Floats | None], ...]
    room: int  # how many more rows they wait for

    def tally(self) -> "Tally":
        arrays = [array for array, _ in self.batches]
        table, counts = Table(np.concatenate(arrays).view(arrays[0].dtype)).arrange(None), None
        if any(w is not None for _, w in self.batches):
            counts = np.concatenate([np.ones(len(x)) if w is None else w for x, w in self.batches])
        return Tally.multiplied(table, counts, self.half_life)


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
        room = max(table.features, _FEWEST_ROWS) - table.rows
        # A copy would forget the coarser columns of a mixed DataFrame.
        if room > 0 and table.rows and table.in_memory and type(table.roundoff) is float:
            require_room(table.features)
            batch, counts = np.array(table.whole(), order="C").reshape(table.rows, -1), None
            if sample_weight is not None:
                counts = repeat_counts(sample_weight, table.batch_shape).copy()
            if (
                table.roundoff == roundoff_of(batch.dtype)
                and _harmless(batch)
                and (counts is None or _harmless(counts))
            ):
                kind = batch.dtype, table.roundoff, half_life
                return Tally(None, 1.0, _Waiting(kind, half_life, ((batch, counts),), room))
        return Tally.multiplied(table, sample_weight, half_life)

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
        new, old = later.waiting, None if "settled" in vars(self) else self.waiting
        if new and later.folded is None and (self.folded is None or _harmless(self.folded.mean)):
            if old is None or old.kind != new.kind:
                return Tally(self.scatter, self._ageing, new)
            room = old.room - sum(len(batch) for batch, _ in new.batches)
            both = Tally(
                self.folded, self.ageing, _Waiting(*old[:2], old.batches + new.batches, room)
            )
            return both if room > 0 else both.settled
        earlier, ageing = self.scatter, later._ageing
        if earlier is not None and ageing != 1:
            earlier = earlier.decayed(ageing)
        return Tally(merge(earlier, later.scatter), self._ageing * ageing)

    @property
    def _ageing(self) -> float:
        return self.ageing if self.waiting is None else self.settled.ageing
