"""Catches 8-bit pixels on their way into a model of pixels in [0, 1], and the reverse."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from .._types import Array
from .table import Table

EIGHT_BIT, UNIT, OTHER = "8-bit", "unit", "other"
# Flat rows are taken for pixels only if they are this long, or if their bytes get this high.
_FEWEST_PIXELS, _BRIGHT = 64, 127
_GLANCE = 8  # parts


def _exceeds(parts: Iterable[Array], level: int) -> bool:
    return any(part.size and part.max() > level for part in parts)


def _unit_scale(parts: Iterable[Array]) -> str | None:
    """UNIT for fractions in [0, 1]. Zeros and ones alone could be on any scale."""
    fractional = False
    for part in parts:
        first = part.item(0) if part.size else 0
        if part.size and not (0 <= first <= 1 and 0 <= part.min() <= part.max() <= 1):
            return OTHER
        fractional = fractional or 0 < first < 1 or bool((part != np.round(part)).any())
    return UNIT if fractional else None


def merged(first: str | None, second: str | None) -> str | None:
    if first is None or second is None or first == second:
        return first or second
    return EIGHT_BIT if EIGHT_BIT in (first, second) else OTHER


def including(scale: str | None, table: Table, images: bool) -> str | None:
    """The scale after training on `table` too. `images` says that even its flat rows are images."""
    images = images or len(table.shape) > 2
    if table.dtype.char == "B" and scale != EIGHT_BIT:
        parts = table.parts() if images else islice(table.parts(), _GLANCE)
        return EIGHT_BIT if _exceeds(parts, 1 if images else _BRIGHT) else scale
    if (
        scale in (None, UNIT)
        and table.dtype.kind == "f"
        and (images or table.features >= _FEWEST_PIXELS)
    ):
        return merged(scale, _unit_scale(islice(table.parts(), _GLANCE)))
    return OTHER if scale == UNIT else scale


def require(scale: str | None, table: Table) -> None:
    """Refuse values that are plainly on the other scale."""
    if scale == EIGHT_BIT and table.dtype.kind == "f" and _unit_scale(table.parts()) == UNIT:
        raise ValueError(
            f"{table.name} has values that lie wholly in [0, 1], but the model was fitted on 8-bit "
            "values on a scale of 0 to 255. Multiply them by 255, or fit on that scale."
        )
    if scale == UNIT and table.dtype.char == "B" and _exceeds(table.parts(), 1):
        raise ValueError(
            f"{table.name} has values on a scale of 0 to 255, but the model was fitted on "
            "values in [0, 1]. Divide them by 255, or fit on that scale."
        )
