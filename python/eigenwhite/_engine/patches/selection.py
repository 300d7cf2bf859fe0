"""Which patches a fit uses: all of them, those with weight, or a random few."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._data.images import Images, Stack, bands
from ..._types import Array, Data, Floats, Shape
from .geometry import positions
from .masks import PatchWeights, StackWeights

_PICKS = 1 << 16


class Patches(NamedTuple):
    stack: Stack
    picks: Array | None  # flat numbers among the stack's patches, or None for all
    weights: Floats | None


def draw(total: int, count: int, rng: "np.random.Generator") -> Array:
    """`count` distinct numbers below `total`, ascending, with every set equally likely."""
    # Taking each number with one probability leaves geometric gaps, and needs no sort.
    expected = count + 5 * math.sqrt(count) + 5
    drawn = np.arange(total if expected >= total else 0)
    while len(drawn) < count:
        gaps = rng.standard_exponential(int(expected + 8 * math.sqrt(expected)))
        gaps /= -math.log1p(-expected / total)
        drawn = np.cumsum(gaps.astype(np.int64) + 1) - 1
        drawn = drawn[: np.searchsorted(drawn, total)]
    return np.delete(drawn, rng.choice(len(drawn), len(drawn) - count, replace=False))


def drawn(counts: list[int], most: int, rng: "np.random.Generator") -> list[Array | None]:
    """For pieces with these numbers of patches, the ranks in each of at most so many in all."""
    if most >= sum(counts):
        return [None] * len(counts)
    ranks, starts = draw(sum(counts), most, rng), np.cumsum([0, *counts[:-1]])
    return list(map(np.subtract, np.split(ranks, np.searchsorted(ranks, starts[1:])), starts))


class Selection:
    """Yields `Patches`, a bounded number at a time, as often as it is iterated."""

    def __init__(
        self,
        images: Images,
        size: Shape,
        mask: Data = None,
        exclude: Data = None,
        ranks: Array | None = None,
    ) -> None:
        """`ranks` are the places of the drawn patches among those that have weight."""
        self.images, self._size, self._ranks = images, size, ranks
        self.weights = PatchWeights(images, size, mask, exclude)

    def count(self) -> int:
        """How many patches have weight."""
        stacks = self.images.stacks()
        return sum(run[1] for s in stacks for run in self._runs(s, self.weights.of(s), False))

    def _runs(
        self, stack: Stack, weights: StackWeights, cut: bool
    ) -> Iterator[tuple[int, int, Array | None]]:
        """Consecutive patches: the first one's number, how many have weight, and which do."""
        count, (down, across) = len(stack.pixels), positions(stack.pixels, self._size)
        if not self.weights.partial:
            total = count * down * across
            step = _PICKS if cut else total
            yield from ((start, min(step, total - start), None) for start in range(0, total, step))
            return
        for images, rows in bands(count, down, max(self._size[0], _PICKS // across)):
            usable = weights.usable(images, rows)
            yield (images.start * down + rows.start) * across, int(np.count_nonzero(usable)), usable

    def __iter__(self) -> Iterator[Patches]:
        ranks, seen = self._ranks, 0
        for stack in self.images.stacks(working=True):
            if ranks is None and not self.weights.partial and not self.weights.graded:
                yield Patches(stack, None, None)
                continue
            weights, held = self.weights.of(stack), []
            for start, count, usable in self._runs(stack, weights, ranks is None):
                if ranks is None:
                    picks = np.arange(count) if usable is None else np.flatnonzero(usable)
                else:
                    picks = ranks[slice(*np.searchsorted(ranks, [seen, seen + count]))] - seen
                    picks = picks if usable is None else np.flatnonzero(usable)[picks]
                held.append(picks + start)
                seen += count
                if sum(map(len, held)) >= _PICKS or len(held) > 64:
                    yield from self._patches(stack, weights, held)
                    held = []
            yield from self._patches(stack, weights, held)

    def _patches(self, stack: Stack, weights: StackWeights, held: list[Array]) -> Iterator[Patches]:
        if sum(map(len, held)):
            picks = np.concatenate(held)
            yield Patches(stack, picks, weights.at(picks) if self.weights.graded else None)
