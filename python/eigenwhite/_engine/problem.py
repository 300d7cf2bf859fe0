"""The covariance that a solver is to decompose, with all that is known of its errors."""

import math
from collections.abc import Iterator

import numpy as np

from .._data.table import Table
from .._types import Array, Floats
from . import precision
from .gains import GainRule
from .operand import Operand, largest, product, reciprocal, smallest
from .rank import dead_features, may_reach_cliff
from .scatter import Scatter, Weights, out_of_range, scatter_along
from .spectrum import Eigenvalues, Spectrum, orient
from .survey import own_roundoff

_SMALLEST_DEVIATION = math.sqrt(precision.FLOAT64_VARIANCES[0])


class Problem:
    """The second moments of y = (x − centre)·scale.

    `center` is True for the mean, False for zero, or a vector. With `standardize`, scale is 1/σ,
    and otherwise `units`. `table` is the data itself, if it can be read again. `judged` turns
    on the rules for dead columns and cliffs.
    """

    def __init__(
        self,
        scatter: Scatter,
        rule: GainRule,
        *,
        ddof: float = 1,
        center: bool | Floats = True,
        standardize: bool = False,
        units: Floats | None = None,
        table: Table | None = None,
        weights: Weights | None = None,
        judged: bool = False,
    ) -> None:
        self.scatter, self.rule, self.table, self.weights = scatter, rule, table, weights
        self.features, self.count = len(scatter.mean), scatter.count
        self.ddof, self.divisor = ddof, scatter.divisor(ddof)
        # 8-bit values have no survey, and their rounding is too coarse for either judgement.
        self.judged, self.effective = judged and scatter.survey is not None, scatter.samples
        self.promise = precision.PROMISES[scatter.single, table is not None]

        self.centre: Floats | None = scatter.mean
        self.centre_low: Floats | None = scatter.mean_low
        self._offset = None
        variances = scatter.diagonal / self.divisor
        if center is not True:
            self.centre, self.centre_low = None if center is False else center, None
            offset = scatter.mean - (0 if center is False else center) + scatter.mean_low
            if np.abs(offset).max() > math.sqrt(precision.FLOAT64_VARIANCES[1]):
                raise out_of_range("large")
            self._offset = offset * math.sqrt(scatter.weight / self.divisor)
            variances += self._offset**2
        deviations = np.sqrt(variances)

        self.varying: Array | None = None  # which features aren't constant, unless all
        sizes = deviations
        # A wide table has more directions to choose from than samples to average over.
        reach = (
            2 if self.features <= self.effective else 1 + (self.features / self.effective) ** 0.5
        )
        if (rounding := self._rounding(deviations, reach)) is not None:
            sizes = np.maximum(deviations, rounding * (reach / self.promise.floor))
            if smallest(margin := deviations - 2 * rounding) < _SMALLEST_DEVIATION:
                self.varying = (margin > 0) & (variances >= precision.FLOAT64_VARIANCES[0])
                self._require_in_range(self.varying, margin > 0)
                deviations = deviations * self.varying
        self.dead = dead_features(deviations, scatter) if self.judged and not standardize else ()
        if self.dead:
            self.varying = deviations > 0
            self.varying[list(self.dead)] = False
        if self.varying is not None:
            deviations, sizes = deviations * self.varying, sizes * self.varying
            variances = variances * self.varying

        self.scale = units
        if standardize:
            self.scale = reciprocal(deviations)
            deviations = variances = (deviations > 0).astype(float)
            sizes = np.maximum(deviations, sizes * self.scale)
        elif units is not None:
            self.scale = units = units * (deviations > 0)
            deviations, variances, sizes = deviations * units, variances * units**2, sizes * units
        self.deviations, self.total = deviations, float(np.add.reduce(variances))
        # A direction is null if its deviation is under the floor once each feature is divided by
        # this. A constant feature's is zero.
        self.sizes = sizes
        self._variances = variances

    def _rounding(self, deviations: Floats, reach: float) -> Floats | None:
        """The most that rounding the stored values can add to each feature's deviation.

        None if `reach` times that is plainly under the floor for every feature, as it usually is.
        """
        mean, least = self.scatter.mean, smallest(deviations)
        share = own_roundoff(self.scatter.survey, self.scatter.roundoff)
        if isinstance(share, float) and least > 2 * _SMALLEST_DEVIATION:
            most = math.hypot(least, largest(mean), smallest(mean))
            if reach * share * most < self.promise.floor * least:
                return None
        return np.hypot(deviations, mean) * share

    def _require_in_range(self, varying: Array, above_rounding: Array) -> None:
        """Refuse features that count as constant only because their variance is out of range."""
        scatter, means = self.scatter, np.abs(self.scatter.mean)
        # Single rows of minute values have no variance of their own to show.
        faint = ~varying & (above_rounding | ((means > 0) & (means < _SMALLEST_DEVIATION)))
        # Under decaying weights, any feature that stops changing fades through that range.
        if scatter.weight == scatter.weight_squares and faint.any():
            raise out_of_range("small")

    def covariance(self) -> Floats:
        matrix = self.scatter.matrix / self.divisor
        if self._offset is not None:
            product(self._offset[:, None], self._offset[None], onto=matrix)
        if self.scale is not None:
            matrix *= self.scale
            matrix *= self.scale[:, None]
        return matrix

    def uncertainty(self) -> Floats:
        """e such that the error of wᵀ·covariance·w is about Σ eⱼwⱼ² at most."""
        error = precision.FLOAT64_ERROR * self._variances
        if self.scatter.error is not None:
            rounded = self.scatter.error / self.divisor
            error += rounded if self.scale is None else rounded * self.scale * self.scale
        return error

    def samples(self, array: Array, factors: Floats | None = None) -> Operand:
        """A block of the table as y, times `factors`, with constant features as zero."""
        assert self.table is not None
        scale = self.scale
        if scale is None and self.varying is not None:
            scale = self.varying.astype(float)
        if factors is not None:
            scale = factors if scale is None else scale * factors
        return Operand(array, self.table.split, self.centre, self.centre_low, scale)

    def blocks(self, most: int | None, least: int = 1) -> Iterator[tuple[Array, Floats | None]]:
        """The table's blocks, each with its samples' weights."""
        assert self.table is not None
        for _, rows, array in self.table.blocks(most, least, apart=True):
            yield array, self.weights and self.weights.values[rows]

    def measure(self, directions: Floats) -> Floats:
        """The covariance of the data along these rows, from a pass in float64."""
        assert self.table is not None
        form = self.samples(directions)
        return scatter_along(directions, self.table, self.weights, form) / self.divisor

    def inverse_sizes(self) -> Floats:
        return reciprocal(self.sizes)

    def eigenvalues(self, values: Floats, rank: int) -> Eigenvalues:
        return Eigenvalues(
            values, rank, self.total, self.features, self.count, False, self.effective
        )

    def spectrum(
        self, eigenvalues: Eigenvalues, axes: Floats | None, duals: Floats | None, solver: str
    ) -> Spectrum:
        """The result, given at least the non-null axes that the rule keeps."""
        if axes is not None:
            kept = min(self.rule.count(eigenvalues), eigenvalues.rank)
            # A view of a few rows would keep all the others alive.
            whole = axes if axes.base is None else axes.base
            axes = axes[:kept].copy() if kept * self.features < 0.9 * whole.size else axes[:kept]
            duals = None if duals is None else duals[:kept].copy()
            orient(axes, duals)
        return Spectrum(
            eigenvalues,
            axes,
            duals,
            self.centre,
            self.centre_low,
            self.scale,
            self.deviations,
            self.ddof,
            solver,
            self.dead,
        )

    def unless_cliff(self, spectrum: Spectrum) -> Spectrum | None:
        """A solver's result, unless only the features scaled alike can settle its rank."""
        return None if self.judged and may_reach_cliff(spectrum) else spectrum

    def embedded(self, rows: Floats) -> Floats:
        """Rows over the varying features, with zeros for the constant ones."""
        if self.varying is None:
            return rows
        full = np.zeros((len(rows), self.features))
        full[:, self.varying] = rows
        return full

    def restricted(self, values: Floats) -> Floats:
        """A vector or square matrix without the constant features."""
        if self.varying is None:
            return values
        return values[np.ix_(*[self.varying] * values.ndim)]
