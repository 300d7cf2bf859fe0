"""Batches of samples, gathered into moments."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import chunked
from .._cached import cached
from .._types import Array, Data, Floats
from ..engine.moments import Scatter, Weights, merge, moments_of
from ..engine.solve import Task
from ..inputs.layout import Layout
from ..inputs.table import Table, batches_of, is_stream
from ..inputs.values import repeat_counts
from ..storage.records import Record

_FEWEST_WAITING = 256


def weights_for(
    table: Table, sample_weight: Data, half_life: float | None
) -> tuple[Weights | None, float]:
    """The samples' weights, and the factor by which they age all that came before."""
    counts = None if sample_weight is None else repeat_counts(sample_weight, table.batch_shape)
    if half_life is None:
        return None if counts is None else Weights.repeats(counts), 1.0
    counts = np.ones(table.rows) if counts is None else counts
    return Weights.decaying(counts, half_life), 2.0 ** (-float(counts.sum()) / half_life)


class Summarised:
    """Samples that are known only by their moments."""

    _stream: "Stream | None"


@dataclass
class Stream(Record, tag="stream"):
    """The moments of the batches so far, and what later batches must look like."""

    layout: Layout
    folded: Scatter | None
    # Copies of short batches, which wait until they repay a pass over the D×D matrix.
    waiting: tuple[Array, ...] = ()

    @cached
    def scatter(self) -> Scatter | None:
        if not self.waiting:
            return self.folded
        return merge(
            self.folded, moments_of(Table(np.concatenate(self.waiting)).arrange(None), None)
        )

    def _saved_fields(self) -> dict[str, Any]:
        return {"layout": self.layout, "folded": self.scatter}

    def _holding(self, table: Table, layout: Layout) -> "Stream | None":
        """The stream with this batch waiting, if it is short enough to."""
        if "scatter" in vars(self) and self.waiting:  # they have been folded in for a result
            return Stream(layout, self.scatter)._holding(table, layout)
        held, features = sum(map(len, self.waiting)), table.features
        alike = all(batch.dtype == table.dtype for batch in self.waiting[:1])
        plain = table.in_memory and table.labels is None and alike
        if not plain or features < _FEWEST_WAITING or not 0 < table.rows <= features - held:
            return None
        table.require_finite()
        return Stream(
            layout,
            self.folded,
            (*self.waiting, np.array(table.whole(), order="C").reshape(-1, features)),
        )

    @staticmethod
    def extended(
        stream: "Stream | None",
        data: Data,
        sample_weight: Data,
        owner: str,
        *,
        axis: int | None,
        half_life: float | None = None,
        task: Task | None = None,
    ) -> "Stream | None":
        """A new stream with `data` added: one batch, an iterator of them, or `Moments`."""
        if isinstance(data, Summarised) or is_stream(data):
            if sample_weight is not None:
                raise ValueError(
                    "sample_weight needs an array of samples. Pass it with each batch, to "
                    "partial_fit or to Moments.update."
                )
            if isinstance(data, Summarised):
                if half_life is not None:
                    raise ValueError("half_life needs the samples in order, and Moments has none.")
                return Stream.merged(stream, data._stream)
            for batch in batches_of(data):
                stream = Stream.extended(
                    stream, batch, None, owner, axis=axis, half_life=half_life, task=task
                )
            return stream
        if chunked.is_dask(data) and (axis is None or (sample_weight is None and not half_life)):
            return _with_chunks(stream, data, sample_weight, owner, axis, half_life, task)
        if stream is None:
            table = Table(data).arrange(axis)
            layout, earlier = Layout.of(table, axis), None
        else:
            table, _ = stream.layout.admit(data, owner)
            layout, whole = stream.layout.including(table), stream.folded
            unweighted = sample_weight is None and half_life is None
            if (
                unweighted
                and whole
                and whole.matrix.ndim == 2
                and (held := stream._holding(table, layout))
            ):
                return held
            earlier = stream.scatter
        weights, ageing = weights_for(table, sample_weight, half_life)
        if earlier is not None and ageing != 1:
            earlier = earlier.decayed(ageing)
        basis = stream.scatter.basis if stream and stream.scatter else None
        diagonal = False
        if task is not None:
            basis, diagonal = task.basis(table.features) if basis is None else basis, task.diagonal
        batch = moments_of(table, weights, diagonal=diagonal, basis=basis)
        return Stream(layout, merge(earlier, batch))

    @staticmethod
    def merged(first: "Stream | None", second: "Stream | None") -> "Stream | None":
        if first is None or second is None:
            return first or second
        return Stream(first.layout.merged(second.layout), merge(first.scatter, second.scatter))


def _with_chunks(
    stream: Stream | None,
    data: Any,
    sample_weight: Data,
    owner: str,
    axis: int | None,
    half_life: float | None,
    task: Task | None,
) -> Stream | None:
    """`Stream.extended` for a Dask array. A summary is a stream, and how it ages earlier ones."""
    table = Table(data, lazy=True)
    if stream is None:
        table.arrange(axis)
    elif stream.layout.arrange(table, stream.layout.sample_shape, owner):
        return Stream.extended(
            stream, data.compute(), sample_weight, owner, axis=axis, half_life=half_life, task=task
        )
    empty = stream and Stream(stream.layout, None)

    def summarise(chunk: Array, counts: Floats | None) -> tuple[Stream | None, float]:
        part = Stream.extended(
            empty, chunk, counts, owner, axis=axis, half_life=half_life, task=task
        )
        seen = chunk.shape[0] if counts is None else counts.sum()
        return part, 2.0 ** (-seen / half_life) if half_life else 1.0

    def in_order(first: Any, second: Any) -> tuple[Stream | None, float]:
        earlier = first[0]
        if earlier and earlier.scatter and second[1] != 1:
            earlier = Stream(earlier.layout, earlier.scatter.decayed(second[1]))
        return Stream.merged(earlier, second[0]), first[1] * second[1]

    data = chunked.whole_samples(data, table.sample_axes)
    total = chunked.fold(data, summarise, in_order, chunked.weights(data, sample_weight))
    return in_order((stream, 1.0), total)[0]
