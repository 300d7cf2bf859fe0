"""What a model remembers of its training table, and holds later input to."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._io.records import Record
from .._types import Array, Data, Shape
from .pixel_scale import refuse_unit_scale, spans_eight_bits
from .table import Table


@dataclass
class Layout(Record, tag="layout"):
    sample_shape: Shape
    axis: int | None  # as the user gave it
    ndim: int
    labels: tuple[str, ...] | None
    named: bool
    eight_bit: bool

    @classmethod
    def of(cls, table: Table, axis: int | None) -> "Layout":
        eight_bit = spans_eight_bits(table.dtype, table.parts)
        return cls(table.sample_shape, axis, len(table.shape), table.labels, table.named, eight_bit)

    @property
    def features(self) -> int:
        return math.prod(self.sample_shape)

    def names(self, given: Data = None) -> Array:
        """The features' names: `given`, which must suit the training data, or else its own."""
        if given is None:
            given = self.labels if self.named else [f"x{i}" for i in range(self.features)]
        elif self.named and tuple(given) != self.labels:
            raise ValueError("input_features is not equal to feature_names_in_.")
        elif len(given) != self.features:
            raise ValueError(
                f"input_features should have length equal to number of features ({self.features}), "
                f"got {len(given)}."
            )
        return np.array(given, dtype=object)

    def including(self, table: Table) -> "Layout":
        """The layout after training on `table` too."""
        if self.eight_bit or not spans_eight_bits(table.dtype, table.parts):
            return self
        return replace(self, eight_bit=True)

    def merged(self, other: "Layout") -> "Layout":
        if other.sample_shape != self.sample_shape:
            raise ValueError(
                f"Samples of shape {other.sample_shape} can't be merged with samples of shape "
                f"{self.sample_shape}. Give both the same features."
            )
        _require_same_labels(self.labels, other.labels)
        described = self if self.labels else other
        return replace(described, eight_bit=self.eight_bit or other.eight_bit)

    def admit(self, data: Data, owner: str) -> tuple[Table, bool]:
        """`data` as a table of this model's samples, and whether it was one unbatched sample."""
        table = Table(data)
        if table.labels is not None and self.axis != 0:
            _require_same_labels(self.labels, table.labels)
        unbatched = self.arrange(table, self.sample_shape, owner)
        if self.eight_bit and table.dtype.kind == "f":
            refuse_unit_scale(table.parts(), table.name)
        return table, unbatched

    def arrange(self, table: Table, sample_shape: Shape, owner: str) -> bool:
        """Find samples of this shape in `table`, and say whether it is one unbatched sample."""
        if self.axis is None and table.shape[1:] == sample_shape:
            table.arrange(None)
            return False
        features = math.prod(sample_shape)
        unbatched = False
        if self.axis is not None:
            table.arrange(self._feature_axis(self.axis, table.shape, features))
        else:
            unbatched = len(self.sample_shape) > 1 and table.shape == sample_shape
            if unbatched:
                table.add_batch_axis()
            table.arrange(None)
        if table.sample_shape != sample_shape and table.sample_shape != (features,):
            raise ValueError(self._mismatch(table, sample_shape, owner))
        return unbatched

    def _feature_axis(self, axis: int, shape: Shape, features: int) -> int:
        """With a batch axis added or dropped, the features keep their distance from the end."""
        if len(shape) == self.ndim:
            return axis
        from_end = axis if axis < 0 else axis - self.ndim
        flat_rows = len(shape) == 2 and shape[1] == features
        return -1 if flat_rows or -from_end > len(shape) else from_end

    def _mismatch(self, table: Table, expected: Shape, owner: str) -> str:
        name, found = table.name, table.sample_shape
        if len(found) == len(expected) == 1:
            where = "" if table.axis is None else f" The features are on axis {table.axis}."
            return (
                f"{name} has {found[0]} features, but {owner} is expecting {expected[0]} features "
                f"as input.{where}"
            )
        if sorted(expected) in (sorted(found), sorted(table.shape)):
            remedy = "The layout differs (channels first, or last?): transpose the axes to match."
        else:
            remedy = f"Pass such samples, or flat rows of {math.prod(expected)} features."
            remedy += " load_images(size=...) resizes images." * (len(expected) > 1)
        return (
            f"{name} has shape {table.shape}, but {owner} is expecting samples of shape "
            f"{expected}. {remedy}"
        )


def require_same_order(expected: tuple[str, ...], given: tuple[str, ...]) -> None:
    """Refuse the expected columns in another order. Other names say nothing either way."""
    if set(expected) == set(given):
        _require_same_labels(expected, given)


def _require_same_labels(fitted: tuple[str, ...] | None, given: tuple[str, ...] | None) -> None:
    """The headings are the ones that scikit-learn's protocol prescribes."""
    if fitted is None or given is None or fitted == given:
        return
    unseen, missing = sorted(set(given) - set(fitted)), sorted(set(fitted) - set(given))
    sections = {
        "Feature names unseen at fit time:": unseen,
        "Feature names seen at fit time, yet now missing:": missing,
    }
    if not unseen and not missing:
        moved = [f"{b} is where {a} was" for a, b in zip(fitted, given, strict=False) if a != b]
        sections = {
            "Feature names must be in the same order as they were in fit.": moved or ["..."]
        }
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in sections.items():
        if names:
            lines += [heading, *(f"- {name}" for name in names[:5]), *["- ..."] * (len(names) > 5)]
    raise ValueError("\n".join([*lines, "Select the training columns, in their order."]))
