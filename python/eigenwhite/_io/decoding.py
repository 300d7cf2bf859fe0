"""One image file to pixels: upright, at full depth, grey or RGB."""

from pathlib import Path
from typing import Any

import numpy as np

from .. import _errors
from .._types import Array

_GREY_MODES = ("1", "L", "LA")
_BITS, _PHOTOMETRIC, _PLANAR, _EXTRA, _SAMPLE_FORMAT = 258, 262, 284, 338, 339  # TIFF tags
_SWAPPED = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}


def decode(path: Path) -> Array:
    """(rows, columns) or (rows, columns, 3), as uint8 or wider, without alpha."""
    return _read(path, _pixels)


def decode_mask(path: Path) -> Array:
    """(rows, columns) booleans."""
    return _read(path, _marked)


def _marked(reopen: Any) -> Array:
    image = _upright(original := reopen())
    if "A" in image.getbands() and 0 < np.mean(opaque := np.asarray(image.getchannel("A")) > 0) < 1:
        return opaque
    if image.mode == "P" and np.ptp(np.atleast_3d(_pixels(reopen)), axis=2).any():
        return np.asarray(image) > 0  # the colours only illustrate the classes
    levels = np.atleast_3d(_pixels(reopen)).max(axis=2)
    # JPEG rings around every edge.
    return levels > (levels.max() // 2 if original.format == "JPEG" else 0)


def _read(path: Path, convert: Any) -> Array:
    pillow = _errors.require("PIL.Image", "images")
    with open(path, "rb") as file:
        try:
            return convert(lambda: pillow.open(file))
        except MemoryError:
            raise
        except pillow.DecompressionBombError as error:
            raise ValueError(
                f"{path} has more pixels than Pillow allows. If you trust it, raise "
                "PIL.Image.MAX_IMAGE_PIXELS."
            ) from error
        except Exception as error:  # each of Pillow's decoders has exceptions of its own
            raise ValueError(
                f"{path} can't be read as an image ({error}). "
                "Repair or convert it, or move it away."
            ) from error


def _upright(image: Any) -> Any:
    return _errors.require("PIL.ImageOps", "images").exif_transpose(image)


def _pixels(reopen: Any) -> Array:
    image = reopen()
    if image.format == "TIFF" and image.n_frames > 1:
        size, _ = image.size, image.seek(1)
        if image.size == size:  # and so not a thumbnail
            raise ValueError(f"it has {image.n_frames} pages, and each needs a file of its own")
        image = reopen()
    tags = dict(image.tag_v2) if image.format == "TIFF" else {}
    deep = tags.get(_BITS, (8,))[0] == 16
    signed = tags.get(_SAMPLE_FORMAT, (1,))[0] == 2
    _require_whole(image, tags)
    if image.mode in ("RGB", "RGBA") and (layout := _deep_layout(image)):
        return _deep_colour(reopen, layout)
    image = _upright(image)
    if image.mode in _GREY_MODES:
        pixels = np.asarray(image.convert("L"))
        return pixels.view(np.int8).astype(np.int16) if signed else pixels
    if image.mode == "F" or image.mode.startswith("I"):
        pixels = np.asarray(image)
        if deep and signed:
            return pixels.astype(np.int16)
        if image.mode != "F" and tags.get(_BITS) == (32,):
            return pixels.astype(np.int32 if signed else np.uint32)
        if deep and tags.get(_PHOTOMETRIC) == 0:  # zero is white
            pixels = 65535 - pixels
        fits = image.mode != "F" and 0 <= pixels.min() <= pixels.max() < 65536
        return pixels.astype(np.uint16 if fits else np.float32)
    if image.mode in ("P", "PA"):
        pixels = np.asarray(image.convert("RGBA"))[..., :3]
        return pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _require_whole(image: Any, tags: dict[int, Any]) -> None:
    """Refuse a file of which Pillow would silently drop bands or bits."""
    bits, extra = tags.get(_BITS, (8,)), tags.get(_EXTRA, ())
    if 0 in extra:
        raise ValueError("it has bands beyond its colours and alpha")
    if bits[0] > 8 and len(bits) > 1 and tags.get(_PLANAR) == 2:
        raise ValueError("Pillow can't read 16-bit colour in separate planes: interleave them")
    if image.format == "JPEG2000" and len(image.getbands()) > 1:
        image.fp.seek(0)
        # The first component's depth, less one, in the codestream's SIZ segment.
        lossy = image.fp.read().partition(b"\xff\x4f\xff\x51")[2][38] & 0x7F > 7
    elif image.format == "PPM" and image.mode == "RGB":
        lossy = image.tile[0].codec_name == "ppm_plain" and image.tile[0].args[-1] > 255
    else:
        unusual = image.mode == "CMYK" or 1 in extra  # 1 is premultiplied
        lossy = bits[0] > 8 and len(image.getbands()) > 1 and unusual
    if lossy:
        raise ValueError("Pillow can't read 16-bit colour stored this way, as it can in a PNG")


def _deep_layout(image: Any) -> str | None:
    """Pillow's name for the stored pixels, if they are colour with 16 bits a channel."""
    if not image.tile:
        return None
    codec, _, _, arguments = image.tile[0]
    if codec == "ppm" and arguments[-1] > 255:
        return "RGB;16B"
    layout = arguments[0] if isinstance(arguments, tuple) and arguments else arguments
    return layout if isinstance(layout, str) and layout[-4:] in (";16B", ";16L", ";16N") else None


def _deep_colour(reopen: Any, layout: str) -> Array:
    """Pillow keeps only the high byte of such a value. With the order swapped, it gives the low."""

    def read_as(name: str) -> Array:
        image = reopen()
        image.tile = [
            tile._replace(codec_name="raw", args=name)
            if tile.codec_name == "ppm"
            else tile._replace(args=name if isinstance(tile.args, str) else (name, *tile.args[1:]))
            for tile in image.tile
        ]
        return np.asarray(_upright(image)).astype(np.uint16)

    if layout == "LA;16B":
        both = read_as("RGBA")
        return both[..., 0] << 8 | both[..., 1]
    pixels = (read_as(layout) << 8 | read_as(layout[:-1] + _SWAPPED[layout[-1]]))[..., :3]
    codec, _, _, arguments = reopen().tile[0]
    # A PPM states its white, and Pillow scales a PGM by that.
    return np.rint(pixels * (65535 / arguments[-1])).astype(np.uint16) if codec == "ppm" else pixels
