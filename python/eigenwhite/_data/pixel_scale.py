"""Catches images scaled to [0, 1] on their way into a model of 8-bit pixels."""

from collections.abc import Callable, Iterable

import numpy as np

from .._types import Array


def spans_eight_bits(dtype: np.dtype[np.generic], parts: Callable[[], Iterable[Array]]) -> bool:
    """Whether the data is uint8, and not all of it lies in [0, 1]."""
    return dtype.char == "B" and any(part.size and part.max() > 1 for part in parts())


def refuse_unit_scale(parts: Iterable[Array], name: str) -> None:
    """Raise if the values lie wholly in [0, 1] and some are fractions."""
    fractional = False
    for part in parts:
        if part.dtype.kind != "f" or (part.size and not 0 <= part.min() <= part.max() <= 1):
            return
        fractional = fractional or bool((part != np.round(part)).any())
    if fractional:
        raise ValueError(
            f"The values of {name} lie wholly in [0, 1], but the model was fitted on 8-bit "
            "values on a scale of 0 to 255. Multiply them by 255, or fit on that scale."
        )
