"""Gaussian models of samples with gaps: the gaps' conditional means, and fits by EM."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .. import _native
from .._data.table import Table
from .._data.values import RESULT
from .._errors import listed, warn
from .._types import FLOAT32, Array, Floats
from . import survey
from .eigensolver import eigh
from .gains import GainRule
from .gaps import without_gaps
from .operand import Operand, materialize, product, reciprocal, weighted_outer
from .rank import beyond_rounding
from .scatter import Scatter, Weights, require_room
from .solvers.plan import decompose
from .spectrum import Eigenvalues, Spectrum, orient
from .task import Task

# Beside unit variances, a smaller one is raised to this, which is still under the floor.
_LEAST = 1e-9
# EM stops when a step changes the whitened covariance by less than this. An eigenvalue settles
# sooner than its axis, so it is held to less.
_TOLERANCE, _VALUE_TOLERANCE = 1e-5, 1e-6
_RESOLVED = 1e-6  # the least variance that the first test whitens by
_MOST_STEPS = 1000
_AMPLE = 10  # samples for each direction, which need no ridge
_RIDGES = np.geomspace(1e2, 1e-7, 28)
_RIDGE_STEPS = 5  # after which it stays as it is, so that EM converges


@dataclass(eq=False, repr=False)
class Gaussian:
    """y = (x − mean)·scale has this precision, or else the covariance noise + U·excess·Uᵀ."""

    mean: Floats
    scale: Floats  # 0 for a constant feature
    precision: Floats | None = None
    axes: Floats | None = None  # U, as columns
    excess: Floats | None = None
    noise: float = 0.0

    @classmethod
    def of_scatter(cls, scatter: Scatter) -> "Gaussian":
        deviations = np.sqrt(scatter.diagonal / scatter.weight)
        scale = reciprocal(deviations * (beyond_rounding(deviations, scatter.rounding()) > 0))
        values, vectors = eigh(scatter.matrix / scatter.weight * scale * scale[:, None])
        ridge = _ridge(values, vectors, scatter.samples)
        return cls(scatter.mean, scale, _inverse(values + ridge, vectors))

    @classmethod
    def of_spectrum(cls, spectrum: Spectrum) -> "Gaussian":
        """Probabilistic PCA, whose noise is the mean of all that the axes leave."""
        found, axes, varying = spectrum.eigenvalues, spectrum.axes, spectrum.deviations > 0
        axes = np.empty((0, len(varying))) if axes is None else axes
        mean = np.zeros(len(varying)) if spectrum.mean is None else spectrum.mean
        scale: Floats = np.where(varying, 1.0 if spectrum.scale is None else spectrum.scale, 0)
        noise = found.dropped(len(axes)) / max(1, int(varying.sum()) - len(axes))
        return cls(mean, scale).with_axes(found.values[: len(axes)], axes, noise)

    def with_axes(self, values: Floats, axes: Floats, noise: float) -> "Gaussian":
        noise = max(noise, _LEAST * values.min(initial=np.inf)) if len(values) else 1.0
        excess = np.maximum(values - noise, _LEAST * noise)
        return replace(self, axes=np.ascontiguousarray(axes.T), excess=excess, noise=noise)

    def completed(
        self, rows: Array, weights: Floats | None = None, unsure: Floats | None = None
    ) -> Floats:
        """y for these rows, with no gaps. `unsure` is as the kernels give it."""
        y = materialize(Operand(rows, 1, self.mean, None, self.scale))
        y[:, self.scale == 0] = 0
        if self.precision is not None:
            _native.fill_gaps(y, weights, self.precision, unsure)
        else:
            assert self.axes is not None and self.excess is not None
            _native.fill_gaps_low_rank(y, weights, self.axes, self.excess, self.noise, unsure)
        return y

    def fill(self, rows: Array) -> None:
        """Replace their gaps, in place."""
        np.copyto(
            rows, self.completed(rows) * reciprocal(self.scale) + self.mean, where=np.isnan(rows)
        )


def _ridge(values: Floats, vectors: Floats, samples: float) -> float:
    """What to add to a correlation's eigenvalues, so that few samples aren't overfitted.

    It is chosen by generalised cross-validation of each feature's regression on the others.
    """
    values, squares = np.maximum(values, 0), vectors**2
    if samples >= _AMPLE * np.count_nonzero(values > 10 * _LEAST):
        return 0.0
    inverses = 1 / (values + _RIDGES[:, None])
    errors = (product(values * inverses**2, squares) / product(inverses, squares) ** 2).mean(axis=1)
    spare = np.maximum(samples - 1 - (values * inverses).sum(axis=1), 1e-9)
    # With under a quarter of the samples to spare, the estimate itself can't be trusted.
    return float(_RIDGES[np.where(spare > samples / 4, errors / spare**2, np.inf).argmin()])


def _inverse(values: Floats, vectors: Floats) -> Floats:
    return weighted_outer(vectors, 1 / np.maximum(values, _LEAST))


class Observed:
    """A table with gaps, and what each feature's own values show."""

    def __init__(self, table: Table, weights: Weights | None) -> None:
        self.table, self.weights = table, weights
        self.weight, self.weight_squares = (
            (float(table.rows),) * 2 if weights is None else (float(part.sum()) for part in weights)
        )
        self.present = np.ones(table.features, bool)
        self.present[list(table.layout.absent)] = False
        counts, sums, squares = np.zeros((3, table.features))
        origin, self.survey = np.full(table.features, np.nan), None
        for values, shares in self._blocks():
            if np.isinf(values).any():
                table.require_finite()
            shares = np.ones(len(values)) if shares is None else shares
            seen = ~np.isnan(values) & (shares[:, None] > 0)
            # About a feature's first value, so that a constant one has no variance.
            first = np.where(
                seen.any(axis=0), values[seen.argmax(axis=0), np.arange(len(origin))], np.nan
            )
            origin = np.where(np.isnan(origin), first, origin)
            offsets = np.where(seen, values - origin, 0)
            for total, terms in zip(
                (counts, sums, squares), (seen, offsets, offsets**2), strict=True
            ):
                total += product(shares[None], terms)[0]
            own = survey.survey_of(Operand(np.where(seen, values, 0)), None, table.roundoff)
            self.survey = survey.merged(self.survey, survey.decayed(own, 0))
        if len(unseen := np.flatnonzero(self.present & (counts == 0))):
            raise ValueError(
                f"Column(s) {listed(unseen.tolist(), table.labels)} have values only in samples "
                "whose weight is zero. Leave those samples out."
            )
        step = sums * reciprocal(counts)
        self.mean = np.nan_to_num(origin) + step
        self.deviations = np.sqrt(np.maximum(squares * reciprocal(counts) - step**2, 0))
        # How many samples the least observed feature has, and how many a usual pair has in common.
        shares = counts[self.present] / self.weight
        samples = self.variances().samples
        self.fewest, self.paired = samples * shares.min(), samples * shares.mean() ** 2

    def _blocks(self) -> Iterator[tuple[Array, Floats | None]]:
        for rows, values in self.table.flat_blocks():
            yield values, self.weights and self.weights.values[rows]

    def _scatter(self, mean: Floats, covariance: Floats) -> Scatter:
        single, low = RESULT[self.table.dtype] is FLOAT32, np.zeros_like(mean)
        moments = self.weight, self.weight_squares, mean, low, covariance * self.weight, None
        rows = self.weight if self.weights is None else float(np.square(self.weights.values).sum())
        return Scatter(*moments, single, self.table.roundoff, survey=self.survey, row_squares=rows)

    def variances(self) -> Scatter:
        return self._scatter(self.mean, self.deviations**2)

    def scatter(self) -> Scatter:
        """The moments whose mean and covariance have the greatest likelihood."""
        require_room(features := self.table.features)
        scale, units = reciprocal(self.deviations), self.deviations
        covariance = np.diag((scale > 0).astype(float))
        model = Gaussian(self.mean, scale)
        ridge = 0.0
        for number in _steps():
            values, vectors = eigh(covariance)
            if 0 < number <= _RIDGE_STEPS:
                ridge = _ridge(values, vectors, self.paired)
            model.precision = _inverse(values + ridge, vectors)
            total, sums = np.zeros((features, features)), np.zeros(features)
            unsure = np.empty_like(covariance)
            for rows, shares in self._blocks():
                y = model.completed(rows, shares, unsure)
                matrix, moved = _native.scatter(Operand(y), shares, "float64")
                total += matrix + (unsure + unsure.T) / 2
                sums += moved
            step, earlier = sums / self.weight, covariance
            covariance = total / self.weight - np.outer(step, step)
            model.mean = model.mean + step * units
            whitening = vectors / np.sqrt(np.maximum(values, _RESOLVED))[:, None]
            change = product(product(whitening, covariance - earlier), whitening.T)
            if np.abs(change).max() < _TOLERANCE:
                break
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0))
        return self._scatter(model.mean, covariance * np.outer(units, units))

    def spectrum(self, task: Task) -> Spectrum:
        """Probabilistic PCA. Each step takes the expected covariance only along the last axes."""

        def with_means(rows: Array) -> None:
            np.copyto(rows, self.mean, "same_kind", np.isnan(rows))

        rough = without_gaps(self.table, self.table.layout.absent, with_means)
        plain = Task(
            GainRule(task.rule.n_components), 0, standardize=task.standardize, seed=task.seed
        )
        start = decompose(plain, rough, self.weights)[1]
        model, count = Gaussian.of_spectrum(start), start.eigenvalues.count
        if task.standardize:
            model.scale = reciprocal(self.deviations) * (model.scale > 0)
        assert start.axes is not None
        axes, values, trace = start.axes, start.eigenvalues.values[: len(start.axes)], 0.0
        left = max(1, int(np.count_nonzero(model.scale)) - len(axes))
        for _ in _steps() if len(axes) else ():
            total, sums, trace = np.zeros(axes.shape), np.zeros(axes.shape[1]), 0.0
            unsure = np.empty(axes.size + 1)
            for rows, shares in self._blocks():
                y = model.completed(rows, shares, unsure)
                shares = np.ones(len(y)) if shares is None else shares
                total += (
                    product(product(y, axes.T).T * shares, y) + unsure[:-1].reshape(-1, len(axes)).T
                )
                sums += product(shares[None], y)[0]
                trace += float(np.einsum("ij,ij,i", y, y, shares)) + unsure[-1]
            step, earlier = sums / self.weight, values
            total = total / self.weight - product(axes, step[:, None]) * step
            trace = trace / self.weight - float(np.square(step).sum())
            values, axes = _nystrom(total, axes)
            model.mean = model.mean + step * reciprocal(model.scale)
            model = model.with_axes(values, axes, (trace - values.sum()) / left)
            if (
                np.abs(values - earlier) < _VALUE_TOLERANCE * (values + _RESOLVED * values[0])
            ).all():
                break
        orient(axes)
        unbias, features = count / (count - task.ddof), self.table.features
        rank = int(np.count_nonzero(values > 10 * _LEAST * values.max(initial=0)))
        values = np.append(values[:rank] * unbias, 0)
        found = Eigenvalues(values, rank, trace * unbias, features, count, True, count, task.absent)
        scale = model.scale if task.standardize else None
        deviations = self.deviations * model.scale * math.sqrt(unbias)
        return Spectrum(
            found, axes[:rank], None, model.mean, None, scale, deviations, task.ddof, "em"
        )


def _nystrom(moved: Floats, axes: Floats) -> tuple[Floats, Floats]:
    """The eigenpairs of the least covariance C for which axes·C = moved."""
    along = product(moved, axes.T)
    values, turn = eigh((along + along.T) / 2)
    factor = product(turn / np.sqrt(np.maximum(values, 1e-14 * values[0]))[:, None], moved)
    values, turn = eigh(weighted_outer(factor.T))
    values = np.maximum(values, 1e-14 * values[0])
    return values, product(turn / np.sqrt(values)[:, None], factor)


def _steps() -> Iterator[int]:
    yield from range(_MOST_STEPS)
    warn(
        f"The estimate was still changing after {_MOST_STEPS} steps, so some direction is barely "
        "observed. Leave out the features that are mostly missing, or ask for fewer n_components.",
        UserWarning,
    )
