"""The accuracy promise, as the thresholds that the solvers work to. See docs/accuracy.md."""

from typing import NamedTuple

ROUNDOFF32 = 2.0**-24
ROUNDOFF64 = 2.0**-53

# The error of a float32 scatter matrix, relative to the kernel's `spread`.
FLOAT32_PRODUCT_ERROR = 64 * ROUNDOFF32
# The error of a float64 scatter matrix relative to its diagonal, and of an eigenvalue relative
# to the largest.
FLOAT64_ERROR = 8 * ROUNDOFF64
# An eigenvalue this many times its error can't be a null direction's noise.
CLEARANCE = 4
WELL_CONDITIONED = 1e4
# A map that amplifies the rounding of its terms by more than this is applied in float64.
FLOAT32_AMPLIFICATION = 1e3
# Deviations whose squares, or reciprocals, are safe in float32 products.
FLOAT32_RANGE = (1e-15, 1e15)
# Variances whose reciprocals and products are safe in float64.
FLOAT64_VARIANCES = (1e-280, 1e280)


class Promise(NamedTuple):
    tight: float  # whiteness, for a well-conditioned covariance
    loose: float  # whiteness otherwise
    floor: float  # the deviation, with the columns scaled alike, below which a direction is null

    def whiteness(self, largest: float, smallest: float) -> float:
        return self.tight if largest <= WELL_CONDITIONED * smallest else self.loose


# By whether the results are float32, and whether the data can be read again.
PROMISES = {
    (False, True): Promise(1e-9, 1e-6, 1e-9),
    (False, False): Promise(1e-9, 1e-6, 1e-4),
    (True, True): Promise(1e-4, 1e-3, 1e-4),
    (True, False): Promise(1e-4, 1e-3, 1e-3),
}
