"""Benchmark inputs: real images if EIGENWHITE_DATA names their folder, and stand-ins otherwise."""

import functools
import os
from pathlib import Path

import numpy as np


def _real(name, key):
    folder = os.environ.get("EIGENWHITE_DATA")
    return np.load(Path(folder, f"{name}.npz"))[key] if folder else None


def label(name):
    return "" if os.environ.get("EIGENWHITE_DATA") else f" (stand-in for {name})"


@functools.lru_cache(1)
def table(rows, features, dtype, condition=100):
    """Correlated columns, off centre, whose covariance has this condition number."""
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((features, features)))[0]
    mixing = np.geomspace(1, condition**-0.5, features)[:, None] * rotation
    return rng.standard_normal((rows, features), dtype) @ mixing.astype(dtype) + 1


def _pink_images(count, shape):
    """uint8 noise with a photograph's 1/f spectrum."""
    rng = np.random.default_rng(0)
    height, width = shape[:2]
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 1 / width
    noise = rng.standard_normal((count, *shape[2:], height, width), np.float32)
    fields = np.fft.irfft2(np.fft.rfft2(noise) / frequency.astype(np.float32) ** 1.3, shape[:2])
    pixels = np.clip(120 + 50 * fields / fields.std(), 0, 255).astype(np.uint8)
    return np.ascontiguousarray(np.moveaxis(pixels, 1, -1) if len(shape) == 3 else pixels)


def _shifted_copies(images, count):
    copies = [np.roll(images, (i // 5, i % 5), (1, 2)) for i in range(-(-count // len(images)))]
    return np.concatenate(copies)[:count]


@functools.lru_cache(1)
def cifar(count):
    images = _real("cifar10", "images")
    return _shifted_copies(_pink_images(10000, (32, 32, 3)) if images is None else images, count)


@functools.lru_cache(1)
def faces(count):
    images = _real("orl", "images")
    return _shifted_copies(_pink_images(400, (112, 92)) if images is None else images, count)


@functools.lru_cache(1)
def photo():
    image = _real("kodak", "kodim05")
    return _pink_images(1, (512, 768, 3))[0] if image is None else image


def photos():
    return [_real("kodak", f"kodim0{i}") for i in range(1, 9)] if label("") == "" else [photo()]
