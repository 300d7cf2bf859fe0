"""Complex samples, by way of real ones.

A complex feature is two real ones. The samples y and i·y together have a real covariance that is
the Hermitian one in real form, so its eigenvectors come in pairs (u, i·u) of one eigenvalue.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from .._data.table import Table
from .._types import Array, Floats
from . import lapack, survey
from .operand import materialize
from .problem import Problem
from .scatter import Scatter, Weights, moments_of
from .solvers.plan import solve_moments, solve_table
from .spectrum import Spectrum
from .task import Task, enough

# The vectors of eigenvalues that are closer than this, relative to their size, are paired together.
_CLUSTER = 1e-3
_PHASE_TIE = 1e-5  # as kSignTie is for real axes


def as_reals(values: Array) -> Floats:
    """Each value of the last axis as its real and imaginary parts."""
    return np.ascontiguousarray(values, complex).view(float)


def real_form(matrix: Array) -> Floats:
    """The real matrix that does to `as_reals(x)` what this does to x."""
    rows = np.stack([as_reals(matrix.conj()), as_reals(1j * matrix.conj())], axis=1)
    return rows.reshape(2 * len(matrix), 2 * matrix.shape[1])


def complex_form(matrix: Floats) -> Array:
    """The reverse."""
    return np.ascontiguousarray(matrix[::2]).view(complex).conj()


def hermitian(scatter: Floats) -> Array:
    """Σ y·yᴴ, from the scatter of the real and imaginary parts."""
    return scatter[::2, ::2] + scatter[1::2, 1::2] + 1j * (scatter[1::2, ::2] - scatter[::2, 1::2])


def _centring(scatter: Scatter, task: Task) -> tuple[Problem, Floats]:
    """The real problem of the parts, and the rounding of each pair of them."""
    parts = Problem(scatter, replace(task, standardize=False, form="rotate"))
    return parts, np.hypot(*scatter.rounding().reshape(-1, 2).T).repeat(2)


def doubled(task: Task, count: float) -> Task:
    """For 2·count real samples of twice the features, with the same divisor."""
    rule, wanted = task.rule, task.rule.n_components
    wanted = 2 * wanted if isinstance(wanted, int) else wanted
    rule = replace(rule, n_components=wanted, skip=2 * rule.skip, paired=True)
    return replace(task, rule=rule, center=False, ddof=count + task.ddof)


def spectrum_of_moments(scatter: Scatter, task: Task) -> tuple[Spectrum, Task]:
    """The spectrum in real form, and the task that it answers."""
    parts, rounding = _centring(scatter, task)
    matrix = real_form(hermitian(parts.covariance() * parts.divisor))
    both = Scatter.of_matrix(matrix, 2 * scatter.weight, 2 * scatter.weight_squares)
    both.single, both.row_squares = scatter.single, 2 * scatter.row_squares
    both.survey = survey.blank(len(matrix))
    if scatter.error is not None:
        both.error = scatter.error.reshape(-1, 2).sum(axis=1).repeat(2)
    task = doubled(task, scatter.count)
    return _paired(solve_moments(task, both.rounded_by(rounding)), parts), task


def spectrum_of_table(table: Table, weights: Weights | None, task: Task) -> tuple[Spectrum, Task]:
    """The same for a wide table, whose samples take less room than their covariance."""
    scatter = enough(moments_of(table, weights, diagonal=True), task.ddof)
    parts, rounding = _centring(scatter, task)
    parts.table = table
    centred = materialize(parts.samples(table.whole())).view(complex)
    both = Table(as_reals(np.concatenate([centred, 1j * centred]))).arrange(None)
    both.dtype, both.rounding = table.dtype, rounding
    task = doubled(task, scatter.count)
    weights = weights and Weights(*(np.tile(part, 2) for part in weights))
    return _paired(solve_table(task, both, weights)[0], parts), task


def _paired(spectrum: Spectrum, parts: Problem) -> Spectrum:
    """With the axes as (u, i·u), where u's largest entry is real and positive."""
    found, axes, duals = spectrum.eigenvalues, spectrum.axes, spectrum.duals
    found.rank -= found.rank % 2
    if len(found.values) % 2:
        found.values = found.values[:-1]
    given, found.values = found.values, found.values[::2].repeat(2)
    found.values[found.rank :] *= axes is None or len(axes) < found.rank
    if axes is not None:
        count = min(len(axes), found.rank) // 2
        sets = [
            np.ascontiguousarray(rows[: 2 * count]).view(complex)
            for rows in (axes, duals)
            if rows is not None
        ]
        chosen = [rows[::2].copy() for rows in sets]
        values = found.values[: 2 * count : 2]
        edges = np.flatnonzero(values[1:] < values[:-1] * (1 - _CLUSTER)) + 1
        for start, end in pairwise([0, *edges.tolist(), count]):
            if end - start > 1:
                run = slice(2 * start, 2 * end)
                roots = np.sqrt(given[run, None])
                left, sizes, _ = lapack.svd(roots * sets[0][run])
                mixtures = (left[:, : end - start] * roots / sizes[: end - start]).conj().T
                for rows, result in zip(sets, chosen, strict=True):
                    result[start:end] = mixtures @ rows[run]
        sizes = np.abs(chosen[0])
        largest = (sizes >= sizes.max(axis=1, keepdims=True) - _PHASE_TIE).argmax(axis=1)
        peaks = chosen[0][np.arange(count), largest, None]
        axes, *rest = (real_form((rows * (np.abs(peaks) / peaks)).conj()) for rows in chosen)
        duals = rest[0] if rest else None
    return replace(spectrum, axes=axes, duals=duals, mean=parts.centre, mean_low=parts.centre_low)
