"""A map with its weights in fixed point, so that 8-bit samples are multiplied in integers."""

import functools
import math

import numpy as np

from .. import _native
from .._types import Floats
from .affine import KEPT_BYTES, Affine, Linear
from .operand import Operand, product, reciprocal
from .precision import FIXED_POINT_ERROR, fixed_point_pays
from .spectrum import Spectrum

_BYTES_A_WEIGHT = 3
_MOST_COST = 0.92  # of the time in float32
_LAGS = (1, 2, 3, 4)  # a pixel's neighbour is as far away as there are channels
_LEADING = 64  # components, which hold most of what neighbours share
_RESTART = 256  # the fewest rows after which the kernel's feedback starts afresh


def with_fixed_point(affine: Affine, spectrum: Spectrum, gains: Floats, form: str) -> Affine:
    """A whitening's forward map, with that form if it is one large matrix.

    Which form a sample gets depends on its dtype alone, so its result is the same in any batch.
    """
    last = affine.last
    if not fixed_point_pays(last.inputs, last.outputs) or affine.first or affine.float64:
        return affine
    if form not in FIXED_POINT_ERROR or _BYTES_A_WEIGHT * last.inputs * last.outputs > KEPT_BYTES:
        return affine

    @functools.cache
    def for_bytes(lowest: float) -> Affine | None:
        scale = np.ones(last.inputs) if affine.scale is None else affine.scale
        centre = np.zeros(last.inputs) if affine.shift is None else np.round(affine.shift)
        if not (
            spectrum.eigenvalues.rank and lowest <= centre.min() <= centre.max() <= lowest + 255
        ):
            return None
        # Rounding each weight to a step h gives an output an error of h·spread/√6.
        spread, lag, share = _feedback(spectrum, reciprocal(scale))
        steps = (
            _output_deviations(spectrum, gains, form)[-last.outputs :]
            * FIXED_POINT_ERROR[form]
            * 6**0.5
            / spread
        )
        exact = Linear(last.operand.array)
        exact.kept[False], cost = _native.pack_digits(
            last.operand, scale, steps, centre - lowest, lag, share
        )
        rest = Operand(centre[None], 1, affine.shift, affine.shift_low, affine.scale)
        shift, bias = np.full(last.inputs, lowest), product(rest, last.operand)[0]
        return Affine(exact, shift=shift, bias=bias) if cost < _MOST_COST else None

    return affine._replace(for_bytes=for_bytes)


def _output_deviations(spectrum: Spectrum, gains: Floats, form: str) -> Floats:
    variances, axes = spectrum.eigenvalues.leading(len(gains)), spectrum.axes
    assert axes is not None
    if form != "rotate":
        variances = variances * gains**2
    if form == "zca":
        variances = np.einsum("i,ij,ij->j", variances[: len(axes)], axes, axes)
    return np.sqrt(variances)


def _feedback(spectrum: Spectrum, units: Floats) -> tuple[float, int, float]:
    """A bound on √Σ var(xⱼ − share·x at j + lag), with the lag and the share that make it least."""
    assert spectrum.axes is not None
    axes = spectrum.axes[:_LEADING]
    factor = np.sqrt(spectrum.eigenvalues.values[: len(axes), None]) * axes * units
    total = float(np.square(spectrum.deviations * units).sum())
    unknown = max(0.0, total - float(np.einsum("ij,ij", factor, factor)))

    def at(lag: int) -> tuple[float, int, float]:
        # What the leading components leave out might be opposed in every pair.
        shared = float(np.einsum("ij,ij", factor[:, lag:], factor[:, :-lag])) - unknown
        shared = max(0.0, shared) * (1 - lag / _RESTART)
        return math.sqrt(total - shared**2 / total), lag, shared / total

    return min(map(at, _LAGS))
