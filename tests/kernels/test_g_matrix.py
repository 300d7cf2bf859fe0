import eigenwhite as ew
import pytest
from eigenwhite import reference
from support import DTYPES, LAYOUTS, assert_close, values


@pytest.mark.parametrize(
    "shape", [(2, 1, 1), (3, 7, 5), (40, 33, 49), (9, 5, 6, 3), (900, 101, 93)], ids=str
)
@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_sizes(rng, threads, shape, dtype):
    images = values(rng, shape, dtype)
    tolerance = 1e-6 if dtype == "f4" else None
    assert_close(ew.kernels.g_matrix(images), reference.g_matrix(images.astype("f8")), tolerance)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes_and_layouts(rng, dtype, layout):
    images = LAYOUTS[layout](values(rng, (21, 13, 19), dtype))
    assert_close(ew.kernels.g_matrix(images), reference.g_matrix(images.astype("f8")))
