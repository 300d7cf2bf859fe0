"""Refuses a fit in which a few wild samples have pushed real directions under the floor."""

from collections.abc import Iterator

import numpy as np

from .._errors import listed
from .._types import Array, Floats
from .eigensolver import eigh
from .operand import largest, materialize, product, weighted_outer
from .precision import FLOAT64_ERROR
from .problem import Problem
from .rank import CLEARANCE
from .scatter import Scatter
from .spectrum import Eigenvalues, Spectrum
from .survey import usual_spreads
from .task import Task

# A wild feature's deviation is this many times its usual spread. A Gaussian's is under half of it.
_WILD = 10
# A direction is real if its deviation is this share of what the usual spreads would give it.
_REAL = 3e-3
# Wild samples make a few directions stand this far above the next. Peaked curves have wild features
# too, but their spectrum falls smoothly.
_STEP = 30**2
# The most that a probability's deviation can be. Confident ones look wild, yet truly sum to one.
_PROBABILITY = 0.5
_FAR = 1.2  # deviations, which is where the lesser of two clusters lies if it is under 40%
_MOST_EXAMINED = 1024
_BLOCK_VALUES = 1 << 20


def wild_features(scatter: Scatter) -> Array:
    """Those whose variance comes from a few samples."""
    if scatter.survey is None:
        return np.empty(0, int)
    deviations = np.sqrt(scatter.diagonal / scatter.weight)
    return np.flatnonzero(deviations > _WILD * usual_spreads(scatter.survey))


def unswamped(problem: Problem, spectrum: Spectrum) -> Spectrum:
    """The spectrum, unless wild samples have cost it a direction."""
    found = spectrum.eigenvalues
    if found.rank < found.features and spectrum.axes is not None and _may_lack(problem, found):
        require_unswamped(problem)
    return spectrum


def _may_lack(problem: Problem, found: Eigenvalues) -> bool:
    """Whether the result leaves out a direction that the rule could have kept."""
    if problem.rule.evens_out(found):
        return False
    if found.rank >= min(int(np.count_nonzero(problem.deviations)), round(found.samples) - 1):
        return False
    last = problem.rule.examined(found.values, found.total) - 1
    unbeaten = found.values[last] > (problem.promise.floor * largest(problem.sizes)) ** 2
    return problem.rule.n_components is None or not (last < found.rank and unbeaten)


def require_unswamped(problem: Problem) -> None:
    """Look among the wild features for null directions that the usual samples do vary in."""
    scatter = problem.scatter
    # With rcond, the user has said what becomes of faint directions.
    if problem.rule.rcond is not None or len(wild := wild_features(scatter)) < 2:
        return
    problem = Problem(scatter, Task(problem.rule, 0), problem.table, problem.weights)
    wild = wild[problem.sizes[wild] > 0][: min(_MOST_EXAMINED, int(scatter.samples / 2))]
    if len(wild) < 2:
        return
    assert scatter.survey is not None
    sizes, spreads = problem.sizes[wild], usual_spreads(scatter.survey)[wild]
    if problem.table is None:
        matrix, errors = scatter.matrix[np.ix_(wild, wild)], problem.uncertainty()[wild]
    else:
        matrix = sum(weighted_outer(*block) for block in _columns(problem, wild))
        errors = FLOAT64_ERROR * problem.deviations[wild] ** 2
    values, vectors = eigh(matrix / scatter.weight / sizes / sizes[:, None])
    error = CLEARANCE * (largest(errors / sizes**2) + FLOAT64_ERROR * values[0])
    scales = np.array([spreads, scatter.rounding()[wild]]) / sizes
    usual, rounding = product(vectors**2, scales.T**2).T
    # Within the noise, a direction can't be shown to be real, nor to be null.
    noise = error + CLEARANCE * rounding
    lost = np.maximum(values, 0) + error > _REAL**2 * usual
    if problem.deviations[wild].max() <= _PROBABILITY * (1 + 1e-6):
        lost &= values > noise
    strong = np.maximum(values[: len(values) // 2 + 1], error)
    stepped = (strong[:-1] > _STEP * strong[1:]).any()
    if stepped and (lost & (values < max(problem.promise.floor**2, error))).any():
        columns = listed(wild.tolist(), problem.table.labels if problem.table else None)
        raise ValueError(
            f"A few samples hold nearly all the variance of column(s) {columns}, so what the "
            "other samples vary in is lost in rounding. "
            f"{_evidence(problem, wild, spreads)} If that is a fill value for missing "
            "data, leave those samples out. If it is real, fit on a float64 array, which resolves "
            "more, or accept the loss with Whitener(rcond=0)."
        )


def _columns(problem: Problem, wild: Array) -> Iterator[tuple[Floats, Floats | None]]:
    """These features of each block, centred, with its samples' weights."""
    for array, weights in problem.blocks(max(1, _BLOCK_VALUES // problem.features)):
        yield materialize(problem.samples(array))[:, wild], weights


def _evidence(problem: Problem, wild: Array, spreads: Floats) -> str:
    """The samples, if they can be read again and are few."""
    deviations = problem.deviations[wild]
    samples: list[int] = []
    start, value = 0, 0.0
    for block, weights in _columns(problem, wild) if problem.table else ():
        far = np.abs(block) > _FAR * deviations
        far &= True if weights is None else weights[:, None] > 0
        if not samples and far.any():
            row, column = np.argwhere(far)[0]
            value = block[row, column] + problem.scatter.mean[wild[column]]
        samples += (start + np.flatnonzero(far.any(axis=1))).tolist()
        start += len(block)
    if not samples:
        return (
            f"The first has a deviation of {deviations[0]:.3g}, though its usual values span only "
            f"about {spreads[0]:.1g}."
        )
    return f"They are sample(s) {listed(samples, None)}, of which the first holds {value:.7g}."
