"""Whitening of the covariance within classes, and linear discriminant analysis."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.table import Table
from .._types import Array, Floats, cached
from . import lapack
from .affine import Affine, Linear
from .fitting import whitening_of_table
from .gains import GainRule
from .operand import Operand, materialize, product, reciprocal, squared_norms
from .scatter import Weights, moments_of
from .spectrum import orient
from .task import Task, enough
from .whitening import Whitening, too_many


@dataclass(eq=False, repr=False)
class Discriminant(Whitening):
    """ZCA within the classes, and then the directions in which their means differ most."""

    turn: Floats  # those directions, as orthonormal rows
    between: Floats  # the variance of the class means along every such direction, descending

    @property
    def keeps_shape(self) -> bool:
        return False

    @property
    def outputs(self) -> int:
        return len(self.turn)

    @property
    def extents(self) -> tuple[int, ...]:
        return len(self.turn), len(self.between)

    def _turned(self, gains: Floats, null: float) -> Floats:
        """`turn` times the symmetric map with these gains."""
        core = self._symmetric(gains, null)
        rows = product(self.turn, core.last.operand.array.T)
        if core.first is None:
            return rows
        rows = product(rows, materialize(core.first.operand).T)
        return rows if core.diagonal is None else rows + self.turn * core.diagonal

    @cached
    def forward(self) -> Affine:
        return self._on_samples(Affine(Linear(self._turned(self.gains.values, self.gains.null).T)))

    @cached
    def quickest(self) -> Affine:
        return self.forward

    @cached
    def backward(self) -> Affine:
        null, scale = self.gains.null, self.spectrum.scale
        rows = self._turned(reciprocal(self.gains.values), null and 1 / null)
        last = Linear(rows, None if scale is None else reciprocal(scale))
        return Affine(last, bias=self.spectrum.mean, float64=self.forward.float64)

    def kept_coordinates(self, whitened: Array) -> Array:
        return whitened[:, : self.active - self.gains.skipped]

    def shown(self) -> tuple[Floats, float]:
        padded = np.append(self.between, np.zeros(self.outputs))
        return padded[: self.outputs], float(self.between.sum())

    @cached
    def shown_components(self) -> Floats:
        rows = self.forward.last.operand.array.T
        return rows * reciprocal(np.sqrt(squared_norms(rows)))[:, None]

    def truncated(self, task: Task) -> "Discriminant":
        if (count := _count(task.rule, self.between, self.outputs)) > self.outputs:
            raise too_many(self.outputs)
        return replace(self, turn=self.turn[:count].copy())


def _count(rule: GainRule, between: Floats, most: int) -> int:
    if isinstance(rule.n_components, int):
        return rule.n_components - rule.skip
    if rule.n_components is None:
        return most
    return max(1, GainRule(rule.n_components).examined(between[between > 0], between.sum()))


def _class_means(
    table: Table, weights: Weights | None, codes: Array, centre: Floats
) -> tuple[Floats, Floats]:
    """Each class's weight, and its mean's offset from the centre."""
    shares = np.ones(table.rows) if weights is None else weights.values
    sizes = np.bincount(codes, shares).astype(float)
    sums = np.zeros((len(sizes), table.features))
    for rows, values in table.flat_blocks():
        order = np.argsort(codes[rows], kind="stable")
        classes, starts = np.unique(codes[rows][order], return_index=True)
        offsets = materialize(Operand(values, 1, centre, picks=order))
        if weights is not None:
            offsets *= shares[rows][order, None]
        sums[classes] += np.add.reduceat(offsets, starts)
    return sizes, sums * reciprocal(sizes)[:, None]


def within_classes(table: Table, weights: Weights | None, task: Task, codes: Array) -> Whitening:
    """`codes` numbers each sample's class."""
    overall = enough(moments_of(table, weights, diagonal=True), task.ddof)
    sizes, offsets = _class_means(table, weights, codes, overall.mean)
    classes = int(np.count_nonzero(sizes))
    if overall.count <= classes:
        raise ValueError(
            f"There are {classes} classes among {overall.count:g} samples, so nothing varies "
            "within them. y must hold class labels, with more than one sample for "
            "some. Weights count repeats, so scale relative ones to sum to the number of samples."
        )
    pooled = table.edited(lambda rows, values: values - offsets[codes[rows]])
    pooled.rounding = overall.rounding() + 2.0**-52 * np.abs(offsets).max(axis=0)
    inner = replace(task, ddof=classes * task.ddof)
    if task.form != "pca":
        return whitening_of_table(pooled, weights, inner)[0]
    task.require_components(table.features)
    rule = replace(task.rule, n_components=None)
    zca = whitening_of_table(
        pooled, weights, replace(inner, rule=rule, form="zca", warns=task.rule.n_components is None)
    )[0]
    means, found = np.empty_like(offsets), zca.spectrum.eigenvalues
    zca.forward._replace(shift=None, shift_low=None).apply(offsets, 1, means)
    _, spreads, directions = lapack.svd(means * np.sqrt(sizes / sizes.sum())[:, None])
    real = min(classes - 1, int(np.count_nonzero(spreads > 1e-8 * spreads[0])))
    between = spreads[: max(1, real)] ** 2
    count = _count(task.rule, between, found.most - rule.skip)
    turn = directions[: min(real, count)]
    if count > real:  # the rest are any others that the whitening reaches
        others = zca.spectrum.components(count + rule.skip)[rule.skip :]
        turn = np.vstack([turn, _beside(turn, others, count - real)])
    unsigned = Discriminant(zca.spectrum, zca.gains, "zca", turn, between)
    orient(unsigned.shown_components.copy(), turn := turn.copy())
    return replace(unsigned, turn=turn)


def _beside(known: Floats, others: Floats, count: int) -> Floats:
    """That many orthonormal mixtures of the others, at right angles to the known rows."""
    if not len(known):
        return others[:count]
    overlaps = product(known, others.T)
    mixtures = lapack.orthonormal_rows(np.vstack([overlaps, np.eye(len(others))[::-1][:count]]))
    return product(mixtures[len(known) :], others)
