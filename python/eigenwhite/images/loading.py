"""`load_images`: from a folder to arrays, labels and masks."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import _limits, _native
from .._data import arguments
from .._data import progress as bars
from .._io import decoding, folders, framing
from .._io.folders import labels_of, paired_masks
from .._types import Array, Shape

_FEW_FILES = 100

Picture = tuple[Array, Array | None]  # an image and its mask


@dataclass
class LoadedImages:
    """What `load_images` found. Each field has one entry for each image."""

    images: Array | list[Array]  # one array if the sizes agree
    labels: Array | None
    paths: list[Path]
    masks: Array | list[Array] | None  # booleans


def load_images(
    folder_or_paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    size: int | tuple[int, int] | str | None = None,
    *,
    mode: str = "auto",
    fit: str = "crop",
    trim_border: bool = False,
    labels: Any = "folder",
    masks: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> LoadedImages:
    """Read images in parallel: upright, at their full depth, and without alpha.

    Args:
        folder_or_paths: A folder, which is searched at every depth and read in natural order, or
            files, which keep their order. A folder's hidden and non-image files are skipped.
        size: (rows, columns), "largest" for the most of each, or None to leave the sizes alone.
        mode: "L" for grey, "RGB", or "auto" for grey if every file is.
        fit: "crop" cuts the centre to the size's proportions, "pad" adds black to reach them, and
            "stretch" distorts.
        trim_border: First remove any dark frame, as medical images have.
        labels: "folder" for the name of the top-level sub-folder, or for a list of files each
            one's own folder (None if there is just one folder); a regular expression on the file
            name (its first group, if it has one); a function of the `Path`; or None.
        masks: A folder of masks that pair with the images by name. They are trimmed and resized
            with them.
        progress: Show a progress bar.
    """
    arguments.choice("mode", mode, ("auto", "L", "RGB"))
    arguments.choice("fit", fit, framing.FITS)
    arguments.flag("trim_border", trim_border)
    largest = isinstance(size, str) and arguments.choice("size", size, ["largest"])
    target = None if largest else arguments.optional(arguments.pair, "size", size)
    mask_folder = None if masks is None else Path(masks).expanduser()
    root, paths = _find(folder_or_paths, mask_folder)
    if root and mask_folder and root.resolve() == mask_folder.resolve():
        raise ValueError(
            "The images and the masks share a folder. Pass a list of the images' paths, and that "
            "folder as masks."
        )
    names = labels_of(paths, root, labels)
    mask_paths = paired_masks(paths, mask_folder) if mask_folder else None

    def read(i: int) -> Picture:
        picture = _read(paths[i], mask_paths[i] if mask_paths else None, mode, trim_border)
        return _resized(picture, target, fit) if target else picture

    def require_room(count: int, size: Shape, like: Array) -> None:
        each = size[0] * size[1] * like.itemsize * (3 if mode == "RGB" or like.ndim == 3 else 1)
        _limits.require(count * each, f"{count} images of size {size}", "Ask for a smaller size.")

    if target or len(paths) > _FEW_FILES:
        # The smallest of a few files stands for all.
        few = (_read(path, None, mode, trim_border)[0] for path in paths[:: 1 + len(paths) // 3])
        least = min(few, key=lambda image: image.nbytes)
        require_room(len(paths), target or least.shape[:2], least)
    pictures = _in_parallel(read, len(paths), progress)
    if largest:
        most = tuple(np.max([image.shape[:2] for image, _ in pictures], axis=0).tolist())
        require_room(len(paths), most, pictures[0][0])
        pictures = _in_parallel(lambda i: _resized(pictures[i], most, fit), len(paths), False)
    images = [image for image, _ in pictures]
    planes = [mask for _, mask in pictures if mask is not None]
    del pictures[:]
    _unify(images, paths, mode)
    return LoadedImages(_stacked(images), names, paths, _stacked(planes) if planes else None)


def _find(source: Any, skip: Path | None) -> tuple[Path | None, list[Path]]:
    if not isinstance(source, (str, os.PathLike)):
        if paths := [Path(path).expanduser() for path in source]:
            return None, paths
        raise ValueError("The list of paths is empty. Give a folder, or some image files.")
    path = Path(source).expanduser()
    return (None, [path]) if path.is_file() else (path, folders.image_files(path, skip))


def _in_parallel(work: Callable[[int], Picture], count: int, progress: bool) -> list[Picture]:
    from concurrent.futures import ThreadPoolExecutor

    pictures = []
    with ThreadPoolExecutor(_native.get_num_threads()) as pool, bars.bar(progress, count) as step:
        try:
            for picture in pool.map(work, range(count)):
                pictures.append(picture)
                step(1)
        finally:
            pool.shutdown(cancel_futures=True)
    return pictures


def _read(path: Path, mask_path: Path | None, mode: str, trim: bool) -> Picture:
    image, mask = decoding.decode(path), None
    if mask_path is not None:
        mask = decoding.decode_mask(mask_path)
        if mask.shape != image.shape[:2]:
            raise ValueError(
                f"The mask {mask_path} is {mask.shape}, but {path} is {image.shape[:2]}. "
                "Give each mask its image's size."
            )
    if trim:
        inside = framing.inside_border(image)
        image, mask = image[inside], None if mask is None else mask[inside]
    return framing.grey(image) if mode == "L" else image, mask


def _resized(picture: Picture, size: Shape, fit: str) -> Picture:
    image, mask = picture
    return framing.resized(image, size, fit), None if mask is None else framing.resized(
        mask, size, fit
    )


def _unify(images: list[Array], paths: list[Path], mode: str) -> None:
    """Bring all to one depth and one number of channels, in place."""
    scales = [np.uint16 if image.dtype == np.uint8 else image.dtype for image in images]
    odd = next((i for i, scale in enumerate(scales) if np.dtype(scale) != scales[0]), None)
    if odd is not None:
        raise ValueError(
            f"{paths[0]} ({images[0].dtype}) and {paths[odd]} ({images[odd].dtype}) have no "
            "common scale. Load the two kinds separately."
        )
    deep = any(image.dtype == np.uint16 for image in images)
    colour = mode == "RGB" or any(image.ndim == 3 for image in images)
    for i, image in enumerate(images):
        if deep and image.dtype == np.uint8:
            image = image * np.uint16(257)  # 255 becomes 65535
        images[i] = np.repeat(image[..., None], 3, 2) if colour and image.ndim == 2 else image


def _stacked(arrays: list[Array]) -> Array | list[Array]:
    """Each array is released as it is copied, so that the images are held only once."""
    if len({array.shape for array in arrays}) > 1:
        return [np.array(arrays.pop(0)) for _ in range(len(arrays))]
    stack = np.empty((len(arrays), *arrays[0].shape), arrays[0].dtype)
    while arrays:
        stack[len(arrays)] = arrays.pop()  # the right side is evaluated first
    return stack
