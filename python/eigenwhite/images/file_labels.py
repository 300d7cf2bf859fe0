"""Labels from the paths of image files."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from .._types import Array
from ..inputs.labels import numpy_keeps
from .folders import composed


def labels_of(paths: list[Path], root: Path | None, rule: Any) -> Array | None:
    labels: list[Any]
    if rule is None:
        return None
    if callable(rule):
        labels = [rule(path) for path in paths]
    elif isinstance(rule, str) and rule == "folder":
        if root is None:
            parents = [path.absolute().parent for path in paths]
            names = [parent.name for parent in parents] if len(set(parents)) > 1 else []
        else:
            names = [(*path.relative_to(root).parts[:-1], "")[0] for path in paths]
        if not any(names):
            return None
        labels = [composed(name) or None for name in names]
    elif isinstance(rule, (str, re.Pattern)):
        labels = [_matched(rule, path) for path in paths]
    else:
        raise TypeError(f"labels must be 'folder', a pattern, a function or None, not {rule!r}.")
    if numpy_keeps(labels) and np.ndim(labels[0]) == 0:
        return np.array(labels)
    return np.fromiter(labels, object)


def _matched(pattern: Any, path: Path) -> str:
    try:
        match = re.search(pattern, composed(path.name))
    except re.error as error:
        raise ValueError(f"labels={pattern!r} is not a regular expression: {error}.") from None
    if match is None:
        raise ValueError(f"The name of {path} doesn't match labels={pattern!r}.")
    return match[1 if match.re.groups else 0]
