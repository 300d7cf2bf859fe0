"""Model files. The zip machinery loads on first use, to keep `import eigenwhite` quick."""

import os
from typing import Any

from .records import Record


class Savable(Record):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this to exactly `path`, atomically and without pickle. `ew.load` reads it."""
        from . import files

        files.write(self, path)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. A damaged file, or one of a newer format, raises `ValueError`."""
    from . import files

    return files.read(path)
