"""Whitening after a random projection, with the two folded into one matrix."""

from dataclasses import dataclass, replace

import numpy as np

from .._cached import cached
from .._types import Array, Floats
from .affine import Affine, Linear
from .moments import Scatter
from .operand import product
from .solve import Task, solve_moments
from .spectrum import orient
from .whitening import Whitening


@dataclass
class ProjectedWhitening(Whitening, tag="projected_whitening"):
    """The spectrum and gains are those of basis·(x − centre)."""

    basis: Floats
    centre: Floats
    centre_low: Floats | None

    @cached
    def _inner(self) -> Whitening:
        return Whitening(self.spectrum, self.gains, self.form)

    @property
    def mean(self) -> Floats:
        return self.centre

    @property
    def keeps_shape(self) -> bool:
        return False

    @property
    def outputs(self) -> int:
        return self._inner.outputs

    @cached
    def components(self) -> Floats:
        rows = product(self._inner.components, self.basis)
        orient(rows)
        return rows

    @cached
    def forward(self) -> Affine:
        folded = Linear(product(self.basis.T, self._inner.matrix.T))
        return Affine(folded, None, self.centre, self.centre_low, wide=self._inner.forward.wide)

    @cached
    def backward(self) -> Affine:
        folded = Linear(product(self._inner.inverse_matrix.T, self.basis))
        return Affine(folded, bias=self.centre, wide=self._inner.forward.wide)

    def kept_coordinates(self, whitened: Array) -> Array:
        return self._inner.kept_coordinates(whitened)


def whitening_of(
    scatter: Scatter, task: Task, form: str, labels: tuple[str, ...] | None = None
) -> Whitening:
    """The whitening of data that was seen once, projected first if the task says so."""
    basis = task.basis(len(scatter.mean)) if scatter.basis is None else scatter.basis
    if basis is None:
        return Whitening.of(solve_moments(task, scatter), task.rule, form, labels)
    problem, zeros = task.problem(scatter), np.zeros(len(basis))
    centre = np.zeros_like(scatter.mean) if problem.centre is None else problem.centre
    offset = product(basis, (scatter.mean - centre)[:, None])[:, 0]
    inner = Scatter(
        scatter.weight,
        scatter.weight_squares,
        offset,
        zeros,
        scatter.along(basis),
        None if scatter.error is None else zeros + scatter.error.max(),
        scatter.single,
        float(np.max(scatter.roundoff)),
    )
    spectrum = solve_moments(replace(task, center=False), inner)
    if spectrum.axes is not None:  # the sign rule applies to the axes among the real features
        orient(product(spectrum.axes, basis), spectrum.axes, spectrum.duals)
    whitening = Whitening.of(spectrum, task.rule, form)
    return ProjectedWhitening(spectrum, whitening.gains, form, basis, centre, problem.centre_low)
