"""From moments, or from a table that can be read again, to a whitening."""

from dataclasses import replace

import numpy as np

from .._data.table import Table
from .._errors import not_fitted
from .affine import diagonal_map
from .apply import squared_lengths
from .problem import Problem
from .projected import whitening_after_projection
from .scatter import Scatter, Weights, moments_of
from .solvers.covariance import directly
from .solvers.plan import solve_moments, solve_table
from .spectrum import Spectrum
from .task import Task, enough
from .whitening import Whitening


def whitening_of(
    scatter: Scatter | None, task: Task, labels: tuple[str, ...] | None = None
) -> Whitening:
    scatter = enough(scatter, task.ddof, not_fitted)
    if task.projection:
        return whitening_after_projection(scatter, task)
    return Whitening.of(solve_moments(task, scatter), task, labels)


def require_fine_enough(scatter: Scatter, checked: Task, task: Task) -> None:
    """Refuse moments whose rounding was checked for one task, if it is too coarse for another."""
    if scatter.error is None or task.projection or task.diagonal:
        return
    old, new = ((vars(t.rule), t.standardize, t.form == "rotate") for t in (checked, task))
    if old != new and not isinstance(directly(Problem(scatter, task)), Spectrum):
        raise ValueError(
            "partial_fit can't continue with these arguments: the fit used rounded products, which "
            "were exact enough only for its own. Call fit with the new arguments, or use "
            "partial_fit from the first batch."
        )


def whitening_of_table(
    table: Table, weights: Weights | None, task: Task
) -> tuple[Whitening, Scatter | None]:
    """With the moments, if the solver found ones that more samples can be added to."""
    if task.rule.shrinkage == "ledoit-wolf":
        task = replace(task, rule=replace(task.rule, kurtosis=_kurtosis(table, weights, task)))
    if task.projection:
        scatter = enough(moments_of(table, weights, basis=task.basis(table.features)), task.ddof)
        return whitening_after_projection(scatter, task, table, weights), scatter
    spectrum, kept = solve_table(task, table, weights)
    return Whitening.of(spectrum, task, table.labels), kept


def _kurtosis(table: Table, weights: Weights | None, task: Task) -> float:
    """mean‖y‖⁴/(mean‖y‖²)², for the samples y as the task centres and scales them."""
    problem = Problem(enough(moments_of(table, weights, diagonal=True), task.ddof), task, table)
    if not problem.total:
        return 1.0
    scale = np.full(problem.features, problem.total**-0.5)
    form = problem.samples(np.empty(0), scale)
    assert form.scale is not None
    centring = diagonal_map(form.scale)._replace(
        shift=form.shift, shift_low=form.shift_low, float64=True
    )
    squares, counts = np.ravel(squared_lengths(centring, table)), weights and weights.values
    return float(np.average(squares**2, weights=counts) / np.average(squares, weights=counts) ** 2)
