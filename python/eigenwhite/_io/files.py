"""Model files: one uncompressed .npz with a JSON header. docs/file-format.md describes it."""

import contextlib
import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from .. import _memory
from .._types import Array
from .records import Record, decode, encode

FORMAT_VERSION = 1
_HEADER = "header"


class _NewerFormatError(Exception):
    pass


def _checksum(header: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps([header["model"], header["arrays"]], sort_keys=True).encode())


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` only once it is complete."""
    path = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(path), f".eigenwhite-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if os.path.isfile(path):
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, f"Can't save the model: {error.strerror}", path) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def _write_member(archive: zipfile.ZipFile, name: str, array: Array) -> int:
    member = zipfile.ZipInfo(f"{name}.npy")
    with archive.open(member, "w", force_zip64=True) as stream:
        npy.write_array(stream, array, version=(1, 0), allow_pickle=False)
    return member.CRC


def write(model: Record, path: str | os.PathLike[str]) -> None:
    arrays: dict[str, Array] = {}
    header = {"format": "eigenwhite", "version": FORMAT_VERSION}
    header["model"] = encode(model, arrays, "model")
    with _replacing(os.fspath(path)) as file, zipfile.ZipFile(file, "w") as archive:
        header["arrays"] = {name: _write_member(archive, name, arrays[name]) for name in arrays}
        header["checksum"] = _checksum(header)
        _write_member(archive, _HEADER, np.frombuffer(json.dumps(header).encode(), np.uint8))


def _read_member(archive: zipfile.ZipFile, name: str) -> Array:
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as stream:
        try:
            array = np.asarray(npy.read_array(stream, allow_pickle=False))
            if not stream.read(1):  # the CRC is checked at the member's end
                return array
        except MemoryError:
            if not _memory.fits(member.file_size):
                raise
    raise ValueError(f"{name} is not the size that it claims")


def _read_model(file: IO[bytes]) -> Any:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it is compressed")
        if sum(member.file_size for member in members) > os.fstat(file.fileno()).st_size:
            raise ValueError("it is shorter than its contents claim")
        header = json.loads(_read_member(archive, _HEADER).tobytes())
        if header["format"] != "eigenwhite" or header["version"] < 1:
            raise ValueError("its header is of another format")
        if header["version"] > FORMAT_VERSION:
            raise _NewerFormatError(header["version"])
        if header["checksum"] != _checksum(header):
            raise ValueError("its header fails the checksum")
        for name, checksum in header["arrays"].items():
            if checksum != archive.getinfo(f"{name}.npy").CRC:
                raise ValueError(f"{name} fails the checksum")
        arrays = {name: _read_member(archive, name) for name in header["arrays"]}
    return decode(header["model"], arrays)


def read(path: str | os.PathLike[str]) -> Any:
    with open(os.fspath(path), "rb") as file:
        try:
            return _read_model(file)
        except _NewerFormatError as newer:
            raise ValueError(
                f"{os.fspath(path)} is in format version {newer}, which is newer than this "
                f"release reads ({FORMAT_VERSION}). Upgrade eigenwhite."
            ) from None
        except MemoryError:
            raise
        except Exception as error:  # each parser has exceptions of its own for bad bytes
            raise ValueError(
                f"{os.fspath(path)} is damaged, or is not an eigenwhite model file ({error}). "
                "Restore it from a copy, or save the model again."
            ) from error
