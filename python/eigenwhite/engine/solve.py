"""Step two: choose a solver, and get from samples or moments to a spectrum."""

from dataclasses import dataclass

import numpy as np

from .. import memory
from .._types import Floats
from ..inputs.table import Table
from ..storage.records import Record
from . import lapack
from .covariance import solve_directly, solve_rescaled
from .gains import GainRule
from .gram import solve_by_gram
from .moments import Scatter, Weights, moments_of
from .problem import Problem
from .spectrum import Spectrum
from .svd import solve_by_svd

SOLVERS = ("auto", "covariance", "gram", "svd")

_TRIVIAL_VALUES = 1 << 20
_SMALLER = "Ask for fewer n_components, use fewer samples, or for images use PatchWhitener."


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
        memory.require(32 * shape[0] * features, f"A {shape} random projection", "Ask for less.")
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
            table=table,
            weights=weights,
        )


def shortage(scatter: Scatter | None, ddof: float) -> str | None:
    """Why these samples are too few, if they are."""
    count = scatter.count if scatter else 0
    if count > ddof:
        return None
    return (
        f"Found {count:g} sample(s), counting any sample_weight as repeats (n_samples={count:g}). "
        f"The sum of the weights must be above ddof={ddof:g}, and not zero. Give more samples, "
        "or scale the weights up."
    )


def enough(scatter: Scatter | None, ddof: float) -> Scatter:
    if message := shortage(scatter, ddof):
        raise ValueError(message)
    assert scatter is not None
    return scatter


def _require_room(task: Task, solver: str, rows: float, features: int) -> None:
    order = (
        features if solver == "covariance" else rows if solver == "gram" else min(rows, features)
    )
    if task.diagonal or order * max(order, features) < _TRIVIAL_VALUES:
        return
    wanted = task.rule.n_components
    kept = wanted if isinstance(wanted, int) else min(rows, features)
    values = 8 * order * features if solver == "svd" else 5 * order**2 + kept * features
    what = f"The {solver} solver on {rows:.0f} samples of {features} features"
    memory.require(8 * values, what, _SMALLER)
    if order > lapack.MAX_ORDER:
        raise ValueError(f"{what} is beyond LAPACK's limit of {lapack.MAX_ORDER} rows. {_SMALLER}")


def _without_solver(task: Task, problem: Problem, solver: str) -> Spectrum | None:
    """The spectrum where it is just the variances: by request, or because all are zero."""
    if not task.diagonal and problem.total > 0:
        return None
    values = np.sort(problem.deviations)[::-1] ** 2
    eigenvalues = problem.eigenvalues(values, int(np.count_nonzero(values)))
    if task.diagonal:
        return problem.spectrum(eigenvalues, None, None, "diagonal")
    return problem.spectrum(eigenvalues, np.empty((0, problem.features)), None, solver)


def solve_moments(task: Task, scatter: Scatter) -> Spectrum:
    """The spectrum of data that was seen once."""
    problem = task.problem(enough(scatter, task.ddof))
    if spectrum := _without_solver(task, problem, "covariance"):
        return spectrum
    _require_room(task, "covariance", problem.count, problem.features)
    return solve_directly(problem) or solve_rescaled(problem)


def solve_table(
    task: Task, table: Table, weights: Weights | None
) -> tuple[Spectrum, Scatter | None]:
    """The spectrum, and the moments if they are ones that more samples can be added to."""
    rows, features = table.rows, table.features
    solver = task.solver
    if solver == "auto":
        solver = "gram" if rows < features else "covariance"
    diagonal = task.diagonal or (solver != "covariance" and rows < features)
    _require_room(task, solver, rows, features)

    # A failed float32 pass wastes a decomposition too, which only tall data makes up for.
    rounded = solver == "covariance" and rows > 4 * features
    scatter = enough(moments_of(table, weights, diagonal=diagonal, rounded=rounded), task.ddof)
    problem = task.problem(scatter, table, weights)
    spectrum = _without_solver(task, problem, solver)
    if spectrum is None and solver == "covariance":
        spectrum = solve_directly(problem)
        if spectrum is None and scatter.error is not None:
            scatter = enough(moments_of(table, weights), task.ddof)
            problem = task.problem(scatter, table, weights)
            spectrum = _without_solver(task, problem, solver) or solve_directly(problem)
        spectrum = spectrum or solve_rescaled(problem)
    if spectrum is None and solver == "gram":
        spectrum = solve_by_gram(problem)
        if spectrum is None:
            _require_room(task, "svd", rows, features)
    return spectrum or solve_by_svd(problem), scatter if task.diagonal or not diagonal else None
