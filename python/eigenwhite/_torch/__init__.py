"""What every `to_torch` does first. PyTorch loads only then."""

import importlib
from typing import Any

from .. import _errors
from .._data import arguments
from .._data.layout import Layout
from .._data.value_scale import EIGHT_BIT


def torch_modules() -> Any:
    _errors.require("torch", "torch")
    return importlib.import_module(".modules", __package__)


def checked_scale(input_scale: Any, layout: Layout) -> float:
    if input_scale is None and layout.scale == EIGHT_BIT:
        raise ValueError(
            "The model was fitted on 8-bit pixels, so say what the tensors will hold: "
            "input_scale=255 for values in [0, 1], or input_scale=1 for values from 0 to 255."
        )
    return 1.0 if input_scale is None else arguments.positive("input_scale", input_scale)
