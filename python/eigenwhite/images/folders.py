"""Finds the image files in a folder."""

import os
import re
import unicodedata
from pathlib import Path
from typing import Any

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
