"""The Axes to draw on."""

from typing import Any

import numpy as np

from .. import _errors


def panels(axes: Any, rows: int, columns: int, size: tuple[float, float]) -> Any:
    """A flat array of Axes: the given ones, or those of a new figure with panels of this size."""
    if axes is None:
        pyplot = _errors.require("matplotlib.pyplot", "plot")
        inches = (size[0] * columns, size[1] * rows)
        _, axes = pyplot.subplots(rows, columns, figsize=inches, layout="constrained")
    axes = np.ravel(axes)
    if len(axes) != rows * columns:
        raise ValueError(f"This figure needs {rows * columns} Axes, not {len(axes)}.")
    return axes


def single(ax: Any, size: tuple[float, float] = (6, 4)) -> Any:
    return panels(ax, 1, 1, size)[0]
