"""What a `TwoDPCA` has learned, and how a batch of images adds to it."""

import functools
from dataclasses import dataclass
from typing import Any

from .. import _memory
from .._data import chunked
from .._data.progress import each
from .._data.table import Table, batches_of, is_stream
from .._data.values import repeat_counts
from .._engine.gains import GainRule
from .._engine.scatter import Weights
from .._engine.task import enough
from .._errors import not_fitted
from .._io.records import Record
from .._types import Data
from ._sides import Bases, Basis
from ._summary import ImageMoments, require_in_range, sides_for
from .stacks import StackLayout


@dataclass
class TwoDSettings(Record, tag="twod_settings"):
    rules: dict[str, GainRule]
    side: str
    center: bool
    ddof: float
    flatten: bool
    image_shape: Any
    channel_axis: int | None

    def moments_of(
        self,
        layout: StackLayout | None,
        whole: bool,
        data: Data,
        weights: Any,
        shown: bool = False,
        rounded: bool = False,
    ) -> tuple[ImageMoments, Table]:
        if layout is None:
            layout, table = StackLayout.of(data, self.image_shape, self.channel_axis, whole)
        else:
            table, _ = layout.table.admit(data, "TwoDPCA")
            layout = layout.including(table)
        sides = sides_for(self.side, layout.planes)
        for side in sides:
            length, wanted = layout.planes[1 + (side == "right")], self.rules[side].n_components
            _memory.require(48 * length**2, f"A G matrix of {length} rows", "Try the other side.")
            if isinstance(wanted, int) and wanted > length:
                raise ValueError(f"n_components={wanted} is more than the {side} side's {length}.")
        counts = None if weights is None else Weights.repeats(repeat_counts(weights, (table.rows,)))
        return ImageMoments.of(layout, table.showing(shown), counts, sides, rounded), table

    def chunk_moments(self, layout: StackLayout | None, data: Data, weights: Any) -> ImageMoments:
        return self.moments_of(layout, True, data, weights)[0]


@dataclass
class TwoDState(Record, tag="twod_state"):
    settings: TwoDSettings
    moments: ImageMoments
    bases: Bases | None = None

    def solved(self) -> Bases:
        if self.bases is None:
            settings, moments = self.settings, self.moments
            require_in_range(enough(moments.pixels, settings.ddof, not_fitted))
            sides = {
                side: Basis.of(moments, side, settings.rules[side], settings.center, settings.ddof)
                for side in sides_for(settings.side, moments.layout.planes)
            }
            self.bases = Bases(moments.mean * settings.center, sides)
        return self.bases


def accumulated(
    settings: TwoDSettings, moments: ImageMoments | None, X: Data, weights: Data, shown: bool
) -> tuple[Data, ImageMoments | None]:
    """The data in a form that can be read again, if it can, and the moments with it added."""
    layout = moments.layout if moments else None
    if isinstance(X, (list, tuple)) and not X:
        return X, moments
    if is_stream(X):
        if weights is not None:
            raise ValueError(
                "sample_weight needs an array. Pass it to partial_fit, batch by batch."
            )
        for batch in each(batches_of(X), shown):
            _, moments = accumulated(settings, moments, batch, None, False)
        return None, moments
    if chunked.is_dask(X):
        X = chunked.whole_samples(X, [0])
        summarise = functools.partial(settings.chunk_moments, layout)
        batch = chunked.fold(X, summarise, ImageMoments.merged, chunked.weights(X, weights))
    else:
        batch, _ = settings.moments_of(layout, False, X, weights)
    return X, moments.merged(batch) if moments else batch
