"""Step three: how many directions to keep, and the gain for each."""

import math
from dataclasses import dataclass

import numpy as np

from .._data import arguments
from .._types import Floats
from .spectrum import Eigenvalues

# A share of the variance counts as reached within the rounding of the eigenvalues.
_SHARE_SLACK = 1e-12


@dataclass(eq=False, repr=False)
class Gains:
    values: Floats  # one for each component
    active: int  # how many non-null directions have a gain
    null: float  # for a null direction that is kept
    complete: bool  # whether the directions beyond the components are kept too
    eps: float
    shrinkage: float
    power: float = 0.5
    skipped: int = 0  # how many leading directions have a gain of 0


@dataclass(eq=False, repr=False)
class GainRule:
    n_components: int | float | None = None
    eps: float | str | None = 0.0  # None is "auto", with a warning if that isn't 0
    eps_floor: bool = False
    shrinkage: float | str = 0.0
    rcond: float | None = None
    power: float = 0.5
    skip: int = 0  # which a count of `n_components` includes
    paired: bool = False  # whether the directions come in pairs, which must not be parted
    kurtosis: float | None = None  # mean‖y‖⁴/(mean‖y‖²)², which Ledoit and Wolf's rule needs

    @property
    def needs_all_eigenvalues(self) -> bool:
        return self.eps == "plateau" or isinstance(self.shrinkage, str)

    def evens_out(self, found: Eigenvalues) -> bool:
        """Whether shrinkage gives directions under the floor the right gain, null or not."""
        return bool(self.shrinkage) and self.n_components is None and found.rank > 0

    def examined(self, values: Floats, total: float) -> int:
        """How many leading directions a solver must get right, given rough eigenvalues."""
        wanted = self.n_components
        if isinstance(wanted, int):
            return min(wanted, len(values))
        if wanted is None or wanted == 1:
            return len(values)
        reached = np.searchsorted(np.cumsum(values), (wanted - _SHARE_SLACK) * total)
        return min((max(int(reached), self.skip) | self.paired) + 1, len(values))

    def count(self, spectrum: Eigenvalues) -> int:
        """The number of components."""
        if self.n_components is None:
            return spectrum.most
        if isinstance(self.n_components, int):
            return self.n_components
        return max(
            self.skip + 1 + self.paired,
            min(self.examined(spectrum.values, spectrum.total), spectrum.rank),
        )

    def gains(self, spectrum: Eigenvalues, count: int | None = None) -> Gains:
        gains = self.whitening_gains(spectrum, count)
        if self.power != 0.5:
            gains.power, exponent = self.power, 2 * self.power
            given = len(gains.values) if self.rcond is None else gains.active
            gains.values[:given] **= exponent
            gains.null = gains.null**exponent if self.rcond is None else 0.0
        if self.skip:
            gains.values[: self.skip], gains.skipped = 0, self.skip
        return gains

    def whitening_gains(self, spectrum: Eigenvalues, count: int | None = None) -> Gains:
        """Before `power` and `skip`. Accuracy is judged by these."""
        values = spectrum.leading(self.count(spectrum) if count is None else count)
        largest = spectrum.values.item(0)
        live = min(len(values), spectrum.rank)
        if self.rcond is not None:
            live = int(np.count_nonzero(values[:live] > self.rcond * largest))

        shrinkage = self.shrinkage
        if isinstance(shrinkage, str):
            shrinkage = _estimated_shrinkage(spectrum, self.kurtosis)
        level = shrinkage and shrinkage * spectrum.total / spectrum.present
        shrunk = (1 - shrinkage) * values[:live] + level if shrinkage else values[:live]

        if self.eps is None or self.eps == "auto":
            limit = spectrum.samples / 2
            ample = live <= limit and not shrinkage
            eps = 0.0 if ample else self._smallest_safe_eps(values[:live], shrunk, limit)
        elif not isinstance(self.eps, str):
            eps = self.eps
        elif self.eps == "plateau":
            eps = plateau(spectrum)
        else:
            eps = arguments.share_of_largest(self.eps) * largest

        at_zero = max(level, eps) if self.eps_floor else level + eps
        null = at_zero**-0.5 if at_zero and self.rcond is None else 0.0
        gains = (self._with_eps(shrunk, eps) if eps else shrunk) ** -0.5
        if live < len(values):
            gains = np.concatenate([gains, np.full(len(values) - live, null)])
        return Gains(gains, live, null, self.n_components is None, eps, shrinkage)

    def _with_eps(self, values: Floats, eps: float) -> Floats:
        return np.maximum(values, eps) if self.eps_floor else values + eps

    def _smallest_safe_eps(self, values: Floats, shrunk: Floats, limit: float) -> float:
        """The least eps for which the whitened variances, Σ λ·g², sum to `limit` or less."""

        def safe(eps: float) -> bool:
            return bool((values / self._with_eps(shrunk, eps)).sum() <= limit)

        if safe(0.0):
            return 0.0
        low, high = 1e-17 * float(shrunk[-1]), float(values.sum()) / limit
        while high > low * (1 + 1e-13):
            middle = math.sqrt(low) * math.sqrt(high)
            low, high = (low, middle) if safe(middle) else (middle, high)
        return high


def _estimated_shrinkage(spectrum: Eigenvalues, kurtosis: float | None) -> float:
    """Ledoit and Wolf's (2004), given the kurtosis.

    Otherwise it is the oracle approximating one (Chen and others, 2010), without its 2/D terms.
    """
    features = spectrum.present
    if features == 1:
        return 0.0
    if spectrum.total == 0:
        return 1.0
    purity = float(np.square(spectrum.values / spectrum.total).sum())  # tr(C²)/tr(C)²
    noise, samples = purity + 1, spectrum.count + 1
    if kurtosis is not None:
        noise, samples = max(0.0, kurtosis - purity), spectrum.count
    spread = samples * (purity - 1 / features)
    return 1.0 if spread <= noise else noise / spread


def plateau(spectrum: Eigenvalues) -> float:
    """The eigenvalue at the knee of the log spectrum: the furthest below its chord.

    The last tenth is left out, since a sample's smallest eigenvalues plunge.
    """
    if spectrum.rank == 0:
        return 0.0
    values = spectrum.values[: spectrum.rank - spectrum.rank // 10]
    logs = np.log(values)
    sag = np.linspace(logs[0], logs[-1], len(logs)) - logs
    return float(values[np.argmax(sag) if sag.max() > 0 else -1])
