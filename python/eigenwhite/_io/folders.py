"""What the paths in a folder say: which are images, their labels, and their masks."""

import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from .._data.labels import numpy_keeps
from .._types import Array

_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".pgm", ".ppm", ".pbm", ".pnm", ".tif"}
_SUFFIXES |= {".tiff", ".bmp", ".gif", ".webp", ".jp2", ".avif"}


def composed(name: str) -> str:
    """macOS may store "é" as two characters."""
    return unicodedata.normalize("NFC", name)


def _natural(path: Path) -> tuple[Any, ...]:
    """Sorts 2 before 10."""
    pieces = [re.split(r"(\d+)", composed(part).casefold()) for part in path.parts]
    return [[int(s) if i % 2 else s for i, s in enumerate(part)] for part in pieces], path


def image_files(folder: Path, skip: Path | None = None) -> list[Path]:
    """The images under a folder, in natural order, without hidden ones or those under `skip`."""

    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        here = Path(parent)
        # A link to a folder above would never end.
        barred = {skip and skip.resolve(), *(above.resolve() for above in (here, *here.parents))}
        folders[:] = [n for n in folders if n[0] != "." and (here / n).resolve() not in barred]
        found += (here / n for n in names if n[0] != "." and Path(n).suffix.lower() in _SUFFIXES)
    if not found:
        raise ValueError(f"{folder} holds no images ({', '.join(sorted(_SUFFIXES))}).")
    return sorted(found, key=_natural)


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


def paired_masks(paths: list[Path], folder: Path) -> list[Path]:
    """Each image's mask has its name, with any extension, and perhaps a word such as `_mask`."""
    exact: dict[str, list[Path]] = defaultdict(list)
    loose: dict[str, list[Path]] = defaultdict(list)
    images = {path.resolve() for path in paths}
    for mask in (path for path in image_files(folder) if path.resolve() not in images):
        stem = composed(mask.stem)
        exact[stem].append(mask)
        for bare in {re.sub(word, "", stem) for word in (r"[-_. ][^\W\d_]+$", r"^[^\W\d_]+[-_. ]")}:
            loose[bare].append(mask)

    groups = {path.parent.name for path in paths}

    def may_serve(mask: Path, path: Path) -> bool:
        """Unless it lies in the mirror of another image's folder."""
        name = mask.parent.name
        return mask.parent == folder or name in path.parts or name not in groups

    def mask_of(path: Path) -> Path:
        named = (index.get(composed(path.stem), []) for index in (exact, loose))
        same, similar = ([mask for mask in masks if may_serve(mask, path)] for masks in named)
        found = same or similar
        for depth in range(2, len(path.parts) + 1):  # prefer the same sub-folders
            found = [m for m in found if m.parts[-depth:-1] == path.parts[-depth:-1]] or found
        if len(found) != 1:
            names = ", ".join(str(mask.relative_to(folder)) for mask in found) or "none"
            raise ValueError(f"{path} needs one mask of its name in {folder}, but has: {names}.")
        return found[0]

    masks, owners = [mask_of(path) for path in paths], dict[Path, Path]()
    for path, mask in zip(paths, masks, strict=True):
        if owners.setdefault(mask, path) != path:
            raise ValueError(
                f"{owners[mask]} and {path} both match the mask {mask}. Give each its own."
            )
    return masks
