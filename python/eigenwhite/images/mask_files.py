"""Pairs image files with their masks."""

import re
from collections import defaultdict
from pathlib import Path

from .folders import composed, image_files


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
