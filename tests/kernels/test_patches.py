"""Each route over patches, against the explicit patch matrix."""

import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference
from eigenwhite._data.images import Stack
from eigenwhite._engine.operand import Operand, Preparation, materialize
from eigenwhite._engine.patches import lags
from eigenwhite._engine.patches.blend import tapers
from eigenwhite._engine.patches.convolution import Convolution
from eigenwhite._engine.patches.filter_bank import FilterBank
from eigenwhite._engine.patches.geometry import windows
from eigenwhite._engine.patches.patch_map import PatchMap
from eigenwhite._engine.scatter import accumulate
from support import DTYPES, LAYOUTS, assert_close, result_dtype, values

CASES = [
    ((1, 8, 8, 3), (8, 8)),
    ((1, 15, 15, 3), (8, 8)),
    ((1, 1, 3000, 1), (1, 9)),
    ((1, 300, 1, 2), (5, 1)),
    ((3, 20, 33, 1), (2, 3)),
    ((5, 32, 32, 3), (6, 6)),
    ((1, 71, 601, 3), (4, 7)),
    ((2, 140, 37, 5), (5, 2)),
    ((1, 45, 50, 1), (16, 13)),
]
every_case = pytest.mark.parametrize(("shape", "size"), CASES, ids=str)
main_dtypes = pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])


def check_lags(images, size):
    rows = reference.patches(images.astype("f8"), size)
    rows = rows.reshape(-1, rows.shape[-1])
    scatter, centred = lags.scatter_of_all(images, size, 0), rows - rows.mean(axis=0)
    assert scatter.count == len(rows)
    assert_close(scatter.mean, rows.mean(axis=0))
    assert_close(scatter.matrix, centred.T @ centred)


@pytest.mark.parametrize(("shape", "size"), CASES[1:], ids=str)
@main_dtypes
def test_lags(rng, threads, shape, size, dtype):
    check_lags(values(rng, shape, dtype), size)


@pytest.mark.parametrize("extreme", [0, 255])
def test_eight_bit_lags_do_not_overflow(extreme):
    images = np.full((1, 200, 2100, 1), extreme, np.uint8)
    images[0, 100, 100] = 255 - extreme
    scatter = lags.scatter_of_all(images, (2, 3), 0)
    assert_close(scatter.matrix, accumulate(Operand(windows(images, (2, 3)), 3), None).matrix)


@every_case
@main_dtypes
@pytest.mark.parametrize(("run", "count"), [(8, 1), (16, 24), (24, 53)])
def test_filter_bank(rng, threads, shape, size, dtype, run, count):
    images, filters = values(rng, shape, dtype), rng.standard_normal((count, *size, shape[3]))
    shift, bias = np.arange(shape[3]) + 2.0, rng.standard_normal(count)
    expected = reference.project_patches(images - shift, filters) + bias
    out = np.empty(expected.shape, result_dtype(dtype))
    assert FilterBank(filters.reshape(count, -1).T, size, run).apply(images, shift, bias, 1e9, out)
    assert_close(out, expected, dtype)


@pytest.mark.parametrize(("shape", "size"), CASES[1:], ids=str)
@main_dtypes
def test_convolution(rng, threads, shape, size, dtype):
    images, features = values(rng, shape, dtype), size[0] * size[1] * shape[3]
    matrix, bias = rng.standard_normal((features, features)), rng.standard_normal(features)
    expected = reference.map_patches(images - 2.0 * np.ones(1), size, lambda x: x @ matrix + bias)
    out = np.full(shape, np.nan, result_dtype(dtype))
    convolution = Convolution(matrix, bias, *tapers("hann", size))
    assert convolution.apply(images, np.full(shape[3], 2.0), dtype == "f8", 1e9, out)
    corners = np.isnan(out)
    assert corners.sum() == 4 * (size[0] - 1) * (size[1] - 1) * shape[0] * shape[3]
    assert_close(out[~corners], expected[~corners], dtype)


def check_blend(rng, images, size, stride, window):
    features = size[0] * size[1] * images.shape[3]
    matrix, mean = rng.standard_normal((features, features)), rng.standard_normal(features)
    out = np.empty(images.shape, result_dtype(images.dtype))
    PatchMap(size, matrix, mean).blend(Stack(0, images), stride, window, out)
    expected = reference.map_patches(
        images.astype("f8"), size, lambda x: (x - mean) @ matrix, stride, window
    )
    assert_close(out, expected, images.dtype)


@every_case
@pytest.mark.parametrize("dtype", ["u1", "f8"])
@pytest.mark.parametrize(("step", "window"), [(1, "hann"), (2, "uniform"), (99, "hann")])
def test_blend(rng, threads, shape, size, dtype, step, window):
    stride = (min(step, size[0]), min(step, size[1]))
    check_blend(rng, values(rng, shape, dtype), size, stride, window)


def test_blend_across_tiles(rng):
    check_blend(rng, values(rng, (1, 500, 450, 3), "u1"), (3, 3), (2, 1), "hann")


@pytest.mark.parametrize("layout", ["C", "Fortran", "strided", "reversed", "unaligned"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes_and_layouts(rng, dtype, layout):
    images = LAYOUTS[layout](values(rng, (2, 30, 41, 3), dtype))
    filters = rng.standard_normal((5, 3, 7, 3))
    check_lags(images, (3, 4))
    for stride in (1, (2, 3)):
        expected = reference.project_patches(images.astype("f8"), filters, stride)
        assert_close(ew.kernels.project_patches(images, filters, stride), expected, dtype)
        check_blend(rng, images, (3, 4), (1, 1) if stride == 1 else stride, "hann")


@pytest.mark.parametrize("shape", [(9, 11), (2, 9, 11), (9, 11, 1)], ids=str)
def test_project_patches_of_grey_images(rng, shape):
    images, filters = rng.random(shape), rng.random((2, 3, 4))
    assert_close(
        ew.kernels.project_patches(images, filters), reference.project_patches(images, filters)
    )


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (6, 6), (15, 14)], ids=str)
@pytest.mark.parametrize(("center", "eps"), [(True, None), (True, 3.0), (False, 0.5)])
@main_dtypes
def test_picked_and_prepared_rows(rng, size, center, eps, dtype):
    images = values(rng, (2, 20, 21, 3), dtype)
    rows = reference.patches(images.astype("f8"), size).reshape(-1, size[0] * size[1] * 3)
    picks, (shift, scale, mean) = rng.integers(0, len(rows), 99), rng.random((3, rows.shape[1]))
    how = Preparation(shift, scale, center, eps)
    operand = Operand(windows(images, size), 3, mean, picks=picks, preparation=how)
    expected = reference.prepare((rows[picks] - shift) * scale, center, eps) - mean
    assert_close(materialize(operand), expected)


@pytest.mark.parametrize("shape", [(3, 5, 7, 3), (1, 300, 401, 1), (2, 1, 9, 2)], ids=str)
@pytest.mark.parametrize("window", [None, 3, (4, 9), 1000], ids=str)
@main_dtypes
def test_normalize_contrast(rng, threads, shape, window, dtype):
    images = values(rng, shape, dtype)
    expected = reference.normalize_contrast(images.astype("f8"), window)
    assert_close(ew.normalize_contrast(images, window), expected, dtype)
    planar = ew.normalize_contrast(images.transpose(0, 3, 1, 2), window, channel_axis=1)
    assert_close(planar.transpose(0, 2, 3, 1), expected, dtype)


@pytest.mark.parametrize(("shape", "size"), [((30, 41, 3), 8), ((25, 20, 1), (3, 5))], ids=str)
def test_denoise(rng, threads, shape, size):
    image = rng.standard_normal(shape).cumsum(0).cumsum(1) + rng.standard_normal(shape)
    assert_close(ew.denoise(image, 1, patch_size=size), reference.denoise(image, 1, size), 1e-9)
