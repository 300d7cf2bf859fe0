"""This library's exceptions and warnings, and the parts of messages that they share."""

import functools
import importlib
import sys
import warnings
from collections.abc import Sequence
from typing import Any

_LISTED = 8


class NotFittedError(ValueError, AttributeError):
    """A result was asked of a model that has not seen enough data."""


class TooLargeError(MemoryError, ValueError):
    """A request was refused because it would not fit in memory."""


class AmplificationWarning(UserWarning):
    """There are so few samples that exact whitening amplifies unseen data."""


class RankWarning(UserWarning):
    """Columns or directions were judged to hold only rounding, and aren't whitened."""


def listed(indices: Sequence[int], names: Sequence[str] | None) -> str:
    """The first few indices, or their names, for a message."""
    shown = [repr(names[i]) if names else str(i) for i in indices[:_LISTED]]
    more = f" and {len(indices) - _LISTED} more" if len(indices) > _LISTED else ""
    return ", ".join(shown) + more or "none"


@functools.cache
def _also(other: type[Exception]) -> type[NotFittedError]:
    members = {"__reduce__": lambda error: (not_fitted, error.args), "__module__": __name__}
    return type("NotFittedError", (NotFittedError, other), members)


def not_fitted(message: str) -> NotFittedError:
    """An error that is also scikit-learn's `NotFittedError`, for a program that uses that."""
    sklearn = sys.modules.get("sklearn.exceptions")
    return (_also(sklearn.NotFittedError) if sklearn else NotFittedError)(message)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    inside = f"{__package__}."
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(inside):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module.partition('.')[0]}, from eigenwhite's {extra!r} extra. In a "
            f'checkout, run: pip install ".[{extra}]". Or: pip install "eigenwhite[{extra}]".',
            name=error.name,
        ) from error
