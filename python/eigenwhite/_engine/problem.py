"""The covariance that a solver is to decompose, with all that is known of its errors."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from .._data.table import Table
from .._types import Array, Floats
from . import precision, rank
from .operand import Operand, product, reciprocal
from .scatter import Scatter, Weights, out_of_range, scatter_along
from .spectrum import Eigenvalues, Spectrum, orient
from .task import Task

_FEW = 32

# Why a solver leaves a problem to the next.
Declined: TypeAlias = str


class Problem:
    """The second moments of y = (x − centre)·scale, as the task defines them.

    `table` is the data itself, if it can be read again.
    """

    def __init__(
        self,
        scatter: Scatter,
        task: Task,
        table: Table | None = None,
        weights: Weights | None = None,
    ) -> None:
        self.scatter, self.task, self.table, self.weights = scatter, task, table, weights
        self.features, self.count, self.rule = len(scatter.mean), scatter.count, task.rule
        self.divisor, center = scatter.divisor(task.ddof), task.center
        self.promise = precision.PROMISES[scatter.single, table is not None]
        # 8-bit values have no survey, and their rounding is too coarse for either judgement.
        self.judged = task.judged and scatter.survey is not None

        self.centre: Floats | None = scatter.mean
        self.centre_low: Floats | None = scatter.mean_low
        self._offset = None
        variances = scatter.diagonal / self.divisor
        if center is not True:
            center = center is not False and np.resize(center, self.features)
            self.centre, self.centre_low = None if center is False else center, None
            offset = scatter.mean - (0 if center is False else center) + scatter.mean_low
            if np.abs(offset).max() > math.sqrt(precision.FLOAT64_VARIANCES[1]):
                raise out_of_range("large")
            self._offset = offset * math.sqrt(scatter.weight / self.divisor)
            variances += self._offset**2
        deviations = np.sqrt(variances)

        # `varying` is which features aren't constant, unless all.
        sizes, self.varying, self.dead = rank.sized(
            scatter, deviations, self.promise.floor, self.judged and not task.standardize
        )
        if self.varying is not None:
            deviations, variances = deviations * self.varying, variances * self.varying
        self.scale = task.units
        if task.standardize:
            self.scale = reciprocal(deviations)
            deviations = variances = (deviations > 0).astype(float)
            sizes = np.maximum(deviations, sizes * self.scale)
        elif task.units is not None:
            self.scale = units = task.units * (deviations > 0)
            deviations, variances, sizes = deviations * units, variances * units**2, sizes * units
        self.deviations, self.sizes, self._variances = deviations, sizes, variances
        few = self.features < _FEW  # for which NumPy's overhead outweighs Python's loop
        self.total = math.fsum(variances.tolist()) if few else float(np.add.reduce(variances))

    @property
    def is_rounded(self) -> bool:
        """Whether the covariance has float32 or int16 products in it."""
        return self.scatter.error is not None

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

    def eigenvalues(self, values: Floats, non_null: int) -> Eigenvalues:
        return Eigenvalues(
            values,
            non_null,
            self.total,
            self.features,
            self.count,
            False,
            self.scatter.samples,
            self.task.absent,
        )

    def spectrum(
        self,
        eigenvalues: Eigenvalues,
        axes: Floats | None,
        duals: Floats | None,
        solver: str,
        signed: Floats | None = None,
    ) -> Spectrum:
        """The result, given at least the non-null axes that the rule keeps.

        `signed` has a row for each kept axis, which changes sign with it, in place.
        """
        if axes is not None:
            kept = min(self.rule.count(eigenvalues), eigenvalues.rank)
            # A view of a few rows would keep all the others alive.
            whole = axes if axes.base is None else axes.base
            axes = axes[:kept].copy() if kept * self.features < 0.9 * whole.size else axes[:kept]
            duals = None if duals is None else duals[:kept].copy()
            orient(axes, duals, signed)
        return Spectrum(
            eigenvalues,
            axes,
            duals,
            self.centre,
            self.centre_low,
            self.scale,
            self.deviations,
            self.task.ddof,
            solver,
            self.dead,
        )

    def unless_cliff(self, spectrum: Spectrum) -> Spectrum | Declined:
        """A solver's result, unless only the features scaled alike can settle its rank."""
        if self.judged and rank.may_reach_cliff(spectrum):
            return "the weakest directions may lie behind a cliff"
        return spectrum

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
