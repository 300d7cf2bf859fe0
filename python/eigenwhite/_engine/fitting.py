"""From moments, or from a table that can be read again, to a whitening."""

import math

from .._data.table import Table
from .._errors import not_fitted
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
    rows = table.rows if weights is None else max(table.rows, weights.values.sum())
    task.require_components(table.features, rows if rows > task.ddof else math.inf)
    if task.projection:
        scatter = enough(moments_of(table, weights, basis=task.basis(table.features)), task.ddof)
        return whitening_after_projection(scatter, task, table, weights), scatter
    spectrum, kept = solve_table(task, table, weights)
    return Whitening.of(spectrum, task, table.labels), kept
