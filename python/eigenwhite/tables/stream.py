"""Batches of samples, gathered into moments."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import chunked
from .._data.layout import Layout
from .._data.table import Table, batches_of, is_stream
from .._data.values import repeat_counts
from .._engine.scatter import Scatter, Weights, merge, moments_of
from .._engine.task import Task
from .._io.records import Record
from .._types import Array, Data, Floats, cached
from .waiting import Waiting, harmless


def weights_for(
    table: Table, sample_weight: Data, half_life: float | None
) -> tuple[Weights | None, float]:
    """The samples' weights, and the factor by which they age all that came before."""
    counts = None if sample_weight is None else repeat_counts(sample_weight, table.batch_shape)
    if half_life is None:
        return None if counts is None else Weights.repeats(counts), 1.0
    counts = np.ones(table.rows) if counts is None else counts
    return Weights.decaying(counts, half_life), 2.0 ** (-float(counts.sum()) / half_life)


def _added(
    earlier: Scatter | None, table: Table, sample_weight: Data, half_life: float | None, **form: Any
) -> Scatter | None:
    weights, ageing = weights_for(table, sample_weight, half_life)
    if earlier is not None and ageing != 1:
        earlier = earlier.decayed(ageing)
    return merge(earlier, moments_of(table, weights, **form))


class Summarised:
    """Samples that are known only by their moments."""

    _stream: "Stream | None"


@dataclass
class Stream(Record, tag="stream"):
    """The moments of the batches so far, and what later batches must look like."""

    layout: Layout
    folded: Scatter | None
    waiting: Waiting | None = None

    @cached
    def scatter(self) -> Scatter | None:
        if self.waiting is None:
            return self.folded
        return _added(self.folded, *self.waiting.together(), self.waiting.half_life)

    def _saved_fields(self) -> dict[str, Any]:
        return {"layout": self.layout, "folded": self.scatter}

    def _holding(
        self, table: Table, layout: Layout, sample_weight: Data, half_life: float | None
    ) -> "Stream | None":
        """The stream with this batch added to those that wait, if it can be."""
        if self.folded is None or self.folded.matrix.ndim == 1 or not harmless(self.folded.mean):
            return None
        batch = Waiting.of(table, sample_weight, half_life)
        if batch is None:
            return None
        if self.waiting is None or "scatter" in vars(self) or not self.waiting.takes(batch):
            return Stream(layout, self.scatter, batch)
        stream = Stream(layout, self.folded, waiting := self.waiting.followed_by(batch))
        return Stream(layout, stream.scatter) if waiting.is_full else stream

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
            layout = stream.layout.including(table)
            if held := stream._holding(table, layout, sample_weight, half_life):
                return held
            earlier = stream.scatter
        basis, diagonal = earlier.basis if earlier else None, False
        if task is not None:
            basis, diagonal = task.basis(table.features) if basis is None else basis, task.diagonal
        return Stream(
            layout, _added(earlier, table, sample_weight, half_life, diagonal=diagonal, basis=basis)
        )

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
