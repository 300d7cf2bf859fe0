"""Optional dependencies, imported on first need."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module.partition('.')[0]}, from eigenwhite's {extra!r} extra. In a "
            f'checkout, run: pip install ".[{extra}]". Or: pip install "eigenwhite[{extra}]".',
            name=error.name,
        ) from error
