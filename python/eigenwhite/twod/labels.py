"""Class labels of any type."""

from typing import Any

import numpy as np

from .._types import Array, Data

_REMEDY = "Give each sample a label. For a flat folder, set load_images(labels=...) to a pattern."


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA has no truth value
        return True


def checked_labels(y: Data, count: int) -> Array:
    """One label for each of `count` samples. Mixed types and tuples stay as they are."""
    if y is None:
        raise ValueError(f"Recognizer requires y to be passed, but the target y is None. {_REMEDY}")
    if isinstance(y, (list, tuple)) and (
        len({type(label) for label in y}) > 1 or (y and isinstance(y[0], tuple))
    ):
        labels = np.fromiter(y, object)
    else:
        labels = np.asarray(y)
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(f"y has shape {labels.shape} for {count} samples. {_REMEDY}")
    labels = labels.reshape(-1)
    if labels.dtype.kind in "fOM":
        for sample, label in enumerate(labels):
            if _is_missing(label):
                raise ValueError(f"The label of sample {sample} is missing ({label}). {_REMEDY}")
    return labels


def encoded(labels: Array) -> tuple[Array, Array]:
    """The classes, sorted if they can be, and each label's place among them."""
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError:
        places = {label: i for i, label in enumerate(dict.fromkeys(labels))}
        return np.fromiter(places, object), np.array([places[label] for label in labels])
