import numpy as np
import pytest
from eigenwhite import _native
from eigenwhite._engine.operand import Operand
from support import LAYOUTS, TOLERANCE, assert_close, values


@pytest.mark.parametrize("shape", [(1, 1, 1), (35, 7, 3), (1100, 301, 24), (70, 1025, 53)], ids=str)
@pytest.mark.parametrize(("dtype", "layout"), [("u1", "C"), ("f4", "Fortran"), ("f8", "strided")])
@pytest.mark.parametrize("weighted", [False, True])
def test_matches_two_products(rng, threads, shape, dtype, layout, weighted):
    X, directions = LAYOUTS[layout](values(rng, shape[:2], dtype)), rng.standard_normal(shape[1:])
    shift, weights = rng.random(shape[1]), rng.random(shape[0]) if weighted else None
    float64, centred = dtype == "f8", X - shift
    result = _native.scatter_times(Operand(X, 1, shift), weights, Operand(directions), float64)
    expected = centred.T * (weights if weighted else 1) @ (centred @ directions)
    assert_close(result, expected, TOLERANCE[np.dtype("f8" if float64 else "f4")])
