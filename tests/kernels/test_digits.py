"""8-bit samples times weights in fixed point."""

import numpy as np
import pytest
from eigenwhite import _native
from eigenwhite._engine.operand import Operand
from support import LAYOUTS, assert_close, values


def multiplied(X, weights, steps, centre, out=None, feedback=(1, 0.0), **options):
    inputs, outputs = weights.shape
    right = Operand(weights)
    digits, cost = _native.pack_digits(right, np.ones(inputs), steps, centre, *feedback)
    out = np.empty((len(X), outputs), "f4") if out is None else out
    finish = options.get("bias"), out, 1, False, options.get("clip", np.inf), False
    assert _native.project(Operand(X), right, digits, None, *finish)
    return out, cost


@pytest.mark.parametrize("layout", ["C", "Fortran", "strided", "unaligned"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 3, 9), (133, 257, 50), (21, 1031, 101)])
@pytest.mark.parametrize("bits", [6, 14, 22, 29])
def test_whole_weights_are_exact_to_float32(rng, threads, shape, bits, layout):
    rows, inputs, outputs = shape
    X, centre = values(rng, (rows, inputs), "u1"), values(rng, inputs, "u1").astype(float)
    weights = rng.integers(-(2**bits), 2**bits, (inputs, outputs)).astype(float)
    bias, out = rng.random(outputs) * 2**bits, LAYOUTS[layout](np.empty((rows, outputs), "f4"))
    multiplied(LAYOUTS[layout](X), weights, np.ones(outputs), centre, out, bias=bias)
    assert_close(out, (X - centre) @ weights + bias, 5e-7)


@pytest.mark.parametrize("weight", [32767, -32768, 127, -128, 2**30])
@pytest.mark.parametrize("centre", [0.0, 255.0])
def test_no_sum_overflows(weight, centre):
    X, weights = np.full((5, 1500), 255 - centre, "u1"), np.full((1500, 3), float(weight))
    result = multiplied(X, weights, np.ones(3), np.full(1500, centre))[0]
    assert_close(result, (X - centre) @ weights, 5e-7)


def test_a_few_large_weights_cost_little(rng):
    X, centre = values(rng, (9, 600), "u1"), np.full(600, 100.0)
    small = rng.integers(-100, 100, (600, 600)).astype(float)
    banded = small + np.diag(np.full(600, 2.0**28))
    result, cost = multiplied(X, banded, np.ones(600), centre, clip=2.0**34)
    assert_close(result, ((X - centre) @ banded).clip(-(2**34), 2**34), 5e-7)
    assert cost < 1.5 * multiplied(X, small, np.ones(600), centre)[1]


def test_a_step_of_zero_is_as_fine_as_float32(rng):
    X, weights = values(rng, (9, 300), "u1"), rng.standard_normal((300, 20))
    weights[:, 3] = 0
    assert_close(multiplied(X, weights, np.zeros(20), np.zeros(300))[0], X @ weights, 5e-7)


def test_feedback_cancels_the_errors_of_features_that_are_alike(rng):
    X, weights = np.tile(values(rng, (50, 3), "u1"), 200), rng.uniform(-9, 9, (600, 20))
    plain, fed = (
        (
            multiplied(X, weights, np.ones(20), np.zeros(600), None, (3, share))[0] - X @ weights
        ).std()
        for share in (0.0, 1.0)
    )
    assert fed < plain / 5
