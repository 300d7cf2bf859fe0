"""From moments, or from a table that can be read again, to a whitening."""

import math

from .._data.table import Table
from .._errors import not_fitted
from .projected import whitening_after_projection
from .scatter import Scatter, Weights, moments_of
from .solvers.plan import solve_moments, solve_table
from .task import Task, enough
from .whitening import Whitening


def whitening_of(
    scatter: Scatter | None, task: Task, labels: tuple[str, ...] | None = None
) -> Whitening:
    scatter = enough(scatter, task.ddof, not_fitted)
    if task.projection:
        return whitening_after_projection(scatter, task)
    return Whitening.of(solve_moments(task, scatter), task, labels)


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
