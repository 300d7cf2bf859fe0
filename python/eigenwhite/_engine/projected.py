"""Whitening after a random projection, with the two folded into one matrix."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._data.table import Block, Table
from .._types import Array, Floats, cached
from . import survey
from .affine import Affine, Linear
from .operand import Operand, product
from .problem import Problem
from .scatter import Scatter, Weights
from .solvers.plan import solve_moments
from .spectrum import orient
from .swamping import require_unswamped
from .task import Task
from .whitening import Whitening


@dataclass(eq=False, repr=False)
class ProjectedWhitening(Whitening):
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
        return Affine(
            folded, None, self.centre, self.centre_low, float64=self._inner.forward.float64
        )

    @cached
    def quickest(self) -> Affine:
        return self.forward

    @cached
    def backward(self) -> Affine:
        folded = Linear(product(self._inner.inverse_matrix.T, self.basis))
        return Affine(folded, bias=self.centre, float64=self._inner.forward.float64)

    def kept_coordinates(self, whitened: Array) -> Array:
        return self._inner.kept_coordinates(whitened)


class _ProjectedTable(Table):
    """A table's centred samples in a basis, computed as they are read."""

    def __init__(self, source: Table, basis: Floats, centre: Floats, low: Floats | None) -> None:
        super().__init__(np.broadcast_to(0.0, (source.rows, len(basis))))
        self.arrange(None)
        self._source, self._form = source, Operand(basis.T, source.split, centre, low)

    def blocks(
        self, most: int | None = None, least: int = 1, apart: bool = False
    ) -> Iterator[Block]:
        for key, rows, array in self._source.blocks(most, least, apart=True):
            yield key, rows, product(self._form._replace(array=array), self._form.array)


def whitening_after_projection(
    scatter: Scatter,
    task: Task,
    table: Table | None = None,
    weights: Weights | None = None,
) -> Whitening:
    """The whitening of moments, projected first. `table` is their samples."""
    basis = task.basis(len(scatter.mean)) if scatter.basis is None else scatter.basis
    assert basis is not None
    problem, zeros = Problem(scatter, task), np.zeros(len(basis))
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
        0.0,
    )
    inner = inner.rounded_by(
        np.sqrt(np.einsum("ij,ij,j->i", basis, basis, scatter.rounding() ** 2))
    )
    inner.row_squares = scatter.row_squares
    if table is not None:  # which is examined by its own columns
        inner.survey = survey.derived(scatter.survey, lambda _: zeros)
    else:
        inner.survey = survey.derived(
            scatter.survey, lambda spreads: np.einsum("ij,ij,j->i", basis, basis, spreads)
        )
    rows = table and _ProjectedTable(table, basis, centre, problem.centre_low)
    spectrum = solve_moments(replace(task, center=False), inner, rows, weights)
    if table is not None and spectrum.eigenvalues.rank < len(basis):
        require_unswamped(Problem(scatter, task, table, weights))
    if spectrum.axes is not None:  # the sign rule applies to the axes among the real features
        orient(product(spectrum.axes, basis), spectrum.axes, spectrum.duals)
    whitening = Whitening.of(spectrum, task)
    return ProjectedWhitening(
        whitening.spectrum, whitening.gains, task.form, basis, centre, problem.centre_low
    )
