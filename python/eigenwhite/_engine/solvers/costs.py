"""What each solver takes, in time and memory.

Times are in float32 multiply-adds at the kernels' pace, and the factors are estimates
from the kernels' measured speeds.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ... import _limits
from ..._types import FLOAT64
from .. import precision
from .krylov import block_for

_PACES = {"exact": 0.7, "float32": 1.1, "float64": 2.2}  # for each product
_EIGENSOLVER = 6  # for each order³
_SPARSE_VALUE = 25  # for each stored value and vector
_READING = 12  # for each value, in a pass over the samples
_STEP = 2e7  # a Lanczos step's overhead
_TRIVIAL_VALUES = 1 << 18
_SMALLER = "Ask for fewer n_components, use fewer samples, or for images use PatchWhitener."


class Size(NamedTuple):
    rows: float
    features: int
    wanted: int | float | None
    dtype: np.dtype[Any] = FLOAT64
    stored: int | None = None  # values, if the samples are sparse

    def order(self, solver: str) -> float:
        """Of the matrix that a dense solver decomposes."""
        sizes = {"covariance": self.features, "rescaled": self.features, "gram": self.rows}
        return sizes.get(solver, min(self.rows, self.features))

    def bytes(self, solver: str) -> float:
        order = self.order(solver)
        kept = self.wanted if isinstance(self.wanted, int) else min(self.rows, self.features)
        if solver in ("svd", "rescaled"):
            return 112 * order * self.features
        densified = solver == "gram" and self.stored is not None
        return 8 * (5 * order**2 + (kept + densified * self.rows) * self.features)

    def fits(self, solver: str) -> bool:
        return _limits.fits(self.bytes(solver))

    def require_room(self, solver: str) -> None:
        order = self.order(solver)
        if order * max(order, self.features) < _TRIVIAL_VALUES:
            return
        what = f"The {solver} solver on {self.rows:.0f} samples of {self.features} features"
        _limits.require(self.bytes(solver), what, _SMALLER)

    @property
    def _block(self) -> int:
        return block_for(self.wanted)

    def _vector(self, product: float) -> float:
        """One more Lanczos vector, given the time of its product."""
        basis = 2 * self.wanted + 4 * self._block if isinstance(self.wanted, int) else 300
        return product + 16 * basis * self.features + _STEP / self._block

    def _budget(self, otherwise: float, product: float, likely: float) -> float:
        """How many vectors take the time `otherwise`, or 0 if more are likely to be needed."""
        vectors = otherwise / self._vector(product)
        return vectors if vectors > self._likely(likely) else 0

    def _likely(self, each: float) -> float:
        """How many vectors a search takes, at this many for each that is wanted."""
        return each * (self.wanted + self._block) if isinstance(self.wanted, int) else math.inf

    def budget_on_covariance(self) -> float:
        return self._budget(_EIGENSOLVER * self.features**3, 2 * self.features**2, 8)

    def budget_on_samples(self, solver: str) -> float:
        """The vectors that Krylov may spend before this dense solver would have finished."""
        order, single = self.order(solver), self.dtype.itemsize <= 4
        rounded = solver == "covariance" and precision.rounding_pays(self.rows, self.features)
        pace = _PACES[precision.products(self.dtype, True, rounded)]
        solving = _EIGENSOLVER * order**3
        if solver == "covariance" and self.budget_on_covariance():
            solving = self._likely(5) * self._vector(2 * order**2)
        dense = pace * self.rows * self.features * order / 2 + solving
        if self.stored is not None:
            return self._budget(dense, 2 * _SPARSE_VALUE * self.stored, 6)
        # Float64 results converge further, at half the pace.
        product = 2 + _READING / self._block
        product, likely = (product, 4) if single else (2 * product, 6)
        return self._budget(dense, product * self.rows * self.features, likely)
