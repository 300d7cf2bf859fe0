"""The exceptions and warnings that are particular to this library."""

import functools
import sys
import warnings


class NotFittedError(ValueError, AttributeError):
    """A result was asked of a model that has not seen enough data."""


class TooLargeError(MemoryError, ValueError):
    """A request was refused because it would not fit in memory."""


class AmplificationWarning(UserWarning):
    """Exact whitening of few samples will amplify unseen data."""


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
