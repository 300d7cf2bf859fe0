"""What a decomposition yields, and the rules for signs and null directions."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .. import _limits, _native
from .._types import Floats
from .operand import product

# A coordinate axis with less than this left over lies in the span already.
_LEFT_OVER = 1e-3
_CANDIDATES = 64


@dataclass(eq=False, repr=False)
class Eigenvalues:
    """All that the choice of components and gains depends on."""

    values: Floats  # descending; those beyond its end are zero, unless `partial`
    rank: int  # how many are known not to be null
    total: float  # the trace
    features: int
    count: float  # N
    partial: bool = False  # whether only the leading ones were computed
    samples: float = 0.0  # how many the covariance rests on: above N, given weights under 1
    absent: int = 0  # how many of the features were never observed, and are left out

    @property
    def present(self) -> int:
        return self.features - self.absent

    @property
    def most(self) -> int:
        """min(N, D). With fractional weights, the rank can be above N."""
        present = self.present
        if self.count >= present or (self.partial and self.rank >= self.count):
            return present
        return min(present, max(math.ceil(self.count - 1e-9), self.rank))

    def leading(self, count: int) -> Floats:
        if count <= len(self.values):
            return self.values[:count]
        return np.concatenate([self.values, np.zeros(count - len(self.values))])

    def dropped(self, kept: int) -> float:
        """The sum of all but the first `kept`."""
        if not self.partial:
            return float(self.values[kept:].sum())
        return max(0.0, self.total - float(self.values[:kept].sum()))


@dataclass(eq=False, repr=False)
class Spectrum:
    """The covariance of y = (x − mean)·scale, as Σ λᵢ·axesᵢ·axesᵢᵀ."""

    eigenvalues: Eigenvalues
    # The non-null axes that are kept, as orthonormal rows. None if they are the features' own.
    axes: Floats | None
    # The rows that read each axis's coordinate off y. On the samples they equal `axes` in exact
    # arithmetic, and are set only where whitening needs more than the axes' own precision.
    duals: Floats | None
    mean: Floats | None
    mean_low: Floats | None
    scale: Floats | None  # 1/σ for a correlation matrix, with 0 for a constant feature
    deviations: Floats  # of y's features
    ddof: float
    solver: str
    dead: tuple[int, ...] = ()  # the features that were judged to be constant
    cliff: int = 0  # how many directions were judged to be null

    def with_bounded_duals(self) -> "Spectrum":
        """With rows of unit length, so that no weight of a regularised map exceeds its gains.

        A dual's error on feature j is √λᵢ/σⱼ times its axis's, so each entry comes from the better
        of the two. Beside null directions, duals lean along them, and only the axes will do.
        """
        if self.duals is None or self.axes is None:
            return self
        if self.eigenvalues.rank < np.count_nonzero(self.deviations):
            return replace(self, duals=None)
        finer = self.deviations**2 > self.eigenvalues.values[: len(self.duals), None]
        return replace(self, duals=np.where(finer, self.duals, self.axes))

    def components(self, count: int) -> Floats:
        """`count` orthonormal rows: the axes, then null directions."""
        features = self.eigenvalues.features
        if self.axes is not None and count <= len(self.axes):
            return self.axes[:count]
        _limits.require(
            8 * count * features,
            f"A matrix of {count} components of {features} features",
            "Ask for fewer n_components.",
        )
        if self.axes is not None:
            return _completed(self.axes, count)
        rows = np.zeros((count, features))
        rows[np.arange(count), np.argsort(-self.deviations, kind="stable")[:count]] = 1
        return rows


def orient(axes: Floats, *partners: Floats | None) -> None:
    """Make each axis's largest entry positive, in place. Near ties go to the first.

    Each row of the `partners` changes sign with its axis.
    """
    signs = _native.orient(axes)
    for rows in partners:
        if rows is not None:
            rows *= signs[:, None]


def _completed(axes: Floats, count: int) -> Floats:
    """`axes`, then the Gram-Schmidt remainders of e₀, e₁, … until there are `count` rows."""
    done, features = axes.shape
    rows = np.empty((count, features))
    rows[:done] = axes
    start = 0
    while done < count:
        known = rows[:done]
        block = np.eye(min(_CANDIDATES, count - done + 3, features - start), features, start)
        product(-known[:, start : start + len(block)].T, known, onto=block)
        start += len(block)
        for candidate in block:
            fresh = rows[len(known) : done]
            for _ in range(2):
                product(-product(candidate[None], fresh.T), fresh, onto=candidate[None])
            length = np.sqrt(np.square(candidate).sum())
            if length > _LEFT_OVER and done < count:
                rows[done] = candidate / length
                done += 1
        # A second pass removes what normalising small remainders has magnified.
        fresh = rows[len(known) : done]
        product(-product(known, fresh.T).T, known, onto=fresh)
    orient(rows[len(axes) :])
    return rows
