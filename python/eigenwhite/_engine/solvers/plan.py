"""Step two: choose a solver, and get from samples or moments to a spectrum."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ... import _memory
from ..._data.table import Table
from ..._io.records import Record
from ..._types import Floats
from .. import lapack
from ..gains import GainRule
from ..problem import Problem
from ..scatter import Scatter, Weights, moments_of
from ..spectrum import Spectrum
from ..swamping import unswamped
from .costs import Size
from .covariance import solve_directly, solve_rescaled
from .gram import solve_by_gram
from .krylov import solve_by_krylov
from .svd import solve_by_svd

_ITERATIVE = ("krylov", "randomized")
SOLVERS = ("auto", "covariance", "gram", "svd", *_ITERATIVE)
# Up to this order the dense eigensolver is always the quicker.
_FEWEST_ITERATED = 500
# Weights that were meant to sum to 1 can miss it by this much, once they are rounded.
_ROUNDED_SUM = 0.05


@dataclass
class Task(Record, tag="task"):
    """Which decomposition is wanted."""

    rule: GainRule
    ddof: float = 1
    center: bool | Floats = True
    standardize: bool = False  # decompose the correlation matrix
    diagonal: bool = False  # take the features' own variances as the spectrum
    solver: str = "auto"
    seed: int = 0
    projection: int | None = None  # whiten in this many random directions

    units: Floats | None = None  # multiply each feature by this first
    judged: bool = False  # apply the rules for dead columns and cliffs

    def __post_init__(self) -> None:
        if self.solver in _ITERATIVE and self.rule.needs_all_eigenvalues:
            raise ValueError(
                "eps='plateau' and shrinkage='oas' need every eigenvalue, which "
                f"solver={self.solver!r} doesn't find. Use solver='auto'."
            )

    @property
    def may_iterate(self) -> bool:
        """Whether the leading eigenvalues are all that is needed."""
        wanted = self.rule.n_components
        truncated = isinstance(wanted, int) or (wanted or 1) < 1
        return truncated and not self.rule.needs_all_eigenvalues and not self.diagonal

    def working_features(self, features: int) -> int:
        """How many features the decomposition has, given those of a sample."""
        if self.projection is not None and self.projection > features:
            raise ValueError(
                f"random_projection={self.projection} is more than the {features} features. "
                "Ask for fewer."
            )
        return self.projection or features

    def require_components(self, features: int, sample: str) -> None:
        wanted, most = self.rule.n_components, self.working_features(features)
        if isinstance(wanted, int) and wanted > most:
            raise ValueError(
                f"n_components={wanted} is more than the {most} values of {sample}. Ask for fewer."
            )

    def basis(self, features: int) -> Floats | None:
        """The random projection, as orthonormal rows."""
        if self.projection is None:
            return None
        shape = (self.working_features(features), features)
        _memory.require(32 * shape[0] * features, f"A {shape} random projection", "Ask for less.")
        return lapack.orthonormal_rows(np.random.default_rng(self.seed).standard_normal(shape))

    def problem(
        self, scatter: Scatter, table: Table | None = None, weights: Weights | None = None
    ) -> Problem:
        return Problem(
            scatter,
            self.rule,
            ddof=self.ddof,
            center=self.center,
            standardize=self.standardize,
            units=self.units,
            table=table,
            weights=weights,
            judged=self.judged,
        )


def enough(
    scatter: Scatter | None, ddof: float, error: Callable[[str], Exception] = ValueError
) -> Scatter:
    """The moments, unless they are of too few samples."""
    count = scatter.count if scatter else 0
    if scatter is not None and count > ddof + (ddof and _ROUNDED_SUM):
        return scatter
    raise error(
        f"Found {count:g} sample(s), counting any sample_weight as repeats (n_samples={count:g}). "
        f"The sum of the weights must be above ddof={ddof:g}, and not zero. Give more samples "
        "or a longer half_life. If the weights are relative, scale them to sum to the number of "
        "samples: w * len(w) / w.sum()."
    )


def _without_solver(task: Task, problem: Problem, solver: str) -> Spectrum | None:
    """The spectrum where it is just the variances: by request, or because all are zero."""
    if not task.diagonal and problem.total > 0:
        return None
    values = np.sort(problem.deviations)[::-1] ** 2
    eigenvalues = problem.eigenvalues(values, int(np.count_nonzero(values)))
    if task.diagonal:
        return problem.spectrum(eigenvalues, None, None, "diagonal")
    return problem.spectrum(eigenvalues, np.empty((0, problem.features)), None, solver)


def _leading(task: Task, problem: Problem, budget: float, last_resort: bool) -> Spectrum | None:
    randomized = task.solver == "randomized"
    return solve_by_krylov(
        problem, task.seed, randomized=randomized, budget=budget, last_resort=last_resort
    )


def _from_covariance(task: Task, problem: Problem) -> Spectrum | None:
    """By the quickest way that needs no rescaling, if there is one."""
    budget = math.inf if task.solver in _ITERATIVE else 0.0
    if task.solver == "auto" and task.may_iterate and problem.features > _FEWEST_ITERATED:
        budget = Size(
            problem.count, problem.features, task.rule.n_components
        ).budget_on_covariance()
    return (
        _without_solver(task, problem, "covariance")
        or (_leading(task, problem, budget, False) if budget else None)
        or solve_directly(problem)
    )


def solve_moments(
    task: Task, scatter: Scatter, table: Table | None = None, weights: Weights | None = None
) -> Spectrum:
    """The spectrum from float64 moments. Without the `table`, the data was seen once."""
    problem = task.problem(enough(scatter, task.ddof), table, weights)
    if not task.diagonal:
        Size(problem.count, problem.features, task.rule.n_components).require_room("covariance")
    return unswamped(problem, _from_covariance(task, problem) or solve_rescaled(problem))


class Plan(NamedTuple):
    size: Size
    solver: str  # the dense one
    budget: float  # how many Krylov vectors to try first
    last_resort: bool  # whether the dense solver won't fit


def plan_for(task: Task, table: Table) -> Plan:
    """Choose the solvers from the table's size, and refuse it if none will fit."""
    rows, features, wanted = table.rows, table.features, task.rule.n_components
    stored = table.data.matrix.nnz if table.is_sparse else None
    size, solver = Size(rows, features, wanted, table.dtype.itemsize, stored), task.solver
    budget, last_resort = math.inf if solver in _ITERATIVE else 0.0, False
    if solver == "auto" or budget:
        solver = "gram" if rows < features else "covariance"
        if budget or (task.may_iterate and size.order(solver) > _FEWEST_ITERATED):
            last_resort = task.may_iterate and not size.fits(solver)
            budget = budget or size.budget_on_samples(solver)
            # Reading the data again and again pays only where it is in memory.
            if not (table.in_memory or table.is_sparse or budget == math.inf):
                budget = 0
    if not (task.diagonal or last_resort):
        size.require_room(solver)
    return Plan(size, solver, math.inf if last_resort else budget, last_resort)


def solve_table(
    task: Task, table: Table, weights: Weights | None, plan: Plan | None = None
) -> tuple[Spectrum, Scatter | None]:
    """The spectrum, and the moments if they are ones that more samples can be added to."""
    problem, spectrum = decompose(task, table, weights, plan)
    scatter = problem.scatter
    return unswamped(
        problem, spectrum
    ), scatter if task.diagonal or scatter.matrix.ndim == 2 else None


def decompose(
    task: Task, table: Table, weights: Weights | None, plan: Plan | None = None
) -> tuple[Problem, Spectrum]:
    """The spectrum, whatever wild samples have done to it, with the problem that it solves."""
    size, solver, budget, last_resort = plan or plan_for(task, table)

    def problem_of(diagonal: bool, rounded: bool = False) -> Problem:
        scatter = moments_of(table, weights, diagonal=diagonal, rounded=rounded)
        return task.problem(enough(scatter, task.ddof), table, weights)

    wide = solver != "covariance" and table.rows < table.features
    if task.diagonal or budget or wide:
        problem = problem_of(diagonal=True)
        spectrum = _without_solver(task, problem, solver)
        if spectrum is None and budget:
            spectrum = _leading(task, problem, budget, last_resort)
        if spectrum is not None:
            return problem, spectrum
        task = replace(task, solver="auto") if task.solver in _ITERATIVE else task
    if solver == "covariance":
        problem = problem_of(False, rounded=size.tall)
        spectrum = _from_covariance(task, problem)
        if spectrum is None and problem.scatter.error is not None:
            spectrum = _from_covariance(task, problem := problem_of(False))
        return problem, spectrum or solve_rescaled(problem)
    if not wide:
        problem = problem_of(False)
    spectrum = _without_solver(task, problem, solver)
    if spectrum is None and solver == "gram" and (spectrum := solve_by_gram(problem)) is None:
        size.require_room("svd")
    return problem, spectrum or solve_by_svd(problem)
