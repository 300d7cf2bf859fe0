"""Which decomposition is wanted."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _limits
from .._types import Floats
from . import lapack
from .gains import GainRule
from .scatter import Scatter

ITERATIVE = ("krylov", "randomized")
# Weights that were meant to sum to 1 can miss it by this much, once they are rounded.
_ROUNDED_SUM = 0.05


@dataclass(eq=False, repr=False)
class Task:
    """Which decomposition is wanted."""

    rule: GainRule
    ddof: float = 1
    center: bool | Floats = True
    standardize: bool = False  # decompose the correlation matrix
    form: str = "rotate"  # of the map, as `Whitening` has it
    solver: str = "auto"
    seed: int = 0
    projection: int | None = None  # whiten in this many random directions
    units: Floats | None = None  # multiply each feature by this first
    warns: bool = True  # of too few samples
    absent: int = 0  # how many features were never observed, and are read as zeros

    @classmethod
    def whitening(cls, method: str, rule: GainRule, **options: Any) -> "Task":
        """For a `method` as `Whitener` takes it."""
        if method == "auto":
            method = "zca" if rule.n_components is None else "pca"
        chosen = rule.n_components is not None or rule.shrinkage or rule.rcond or rule.power != 0.5
        if rule.eps is None and (chosen or method in ("standardize", "cholesky")):
            rule.eps = 0.0
        if rule.skip and method == "cholesky":
            raise ValueError("skip leaves a singular map, which has no Cholesky form. Use 'zca'.")
        if isinstance(rule.n_components, int):
            rule.n_components += rule.skip
        form = method.removesuffix("-cor")
        return cls(rule, standardize=form != method, form=form, **options)

    def __post_init__(self) -> None:
        # Whether the spectrum is just the features' own variances.
        self.diagonal = self.form == "standardize"
        # Whether the rules for dead columns and cliffs apply.
        self.judged = self.form not in ("rotate", "standardize") and self.rule.rcond != 0
        if self.solver in ITERATIVE and self.rule.needs_all_eigenvalues:
            raise ValueError(
                "eps='plateau' and a rule for shrinkage need every eigenvalue, which "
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

    def require_components(self, features: int, samples: float = math.inf) -> None:
        wanted, most = self.rule.n_components, self.working_features(features - self.absent)
        skip = self.rule.skip
        if skip and (wanted if isinstance(wanted, int) else skip + 1) > min(samples, most):
            raise ValueError(
                f"skip={skip} leaves too few of the {min(samples, most):g} directions. Skip fewer, "
                "or ask for fewer n_components."
            )
        if isinstance(wanted, int) and wanted > min(samples, most):
            raise ValueError(
                f"n_components={wanted} is more than min(n_samples, n_features)="
                f"{min(samples, most):g}, with n_features={most}. Ask for fewer, or for a share of "
                "the variance."
            )

    def basis(self, features: int) -> Floats | None:
        """The random projection, as orthonormal rows."""
        if self.projection is None:
            return None
        shape = (self.working_features(features), features)
        _limits.require(32 * shape[0] * features, f"A {shape} random projection", "Ask for less.")
        return lapack.orthonormal_rows(np.random.default_rng(self.seed).standard_normal(shape))


def enough(
    scatter: Scatter | None, ddof: float, error: Callable[[str], Exception] = ValueError
) -> Scatter:
    """The moments, unless they are of too few samples."""
    count = scatter.count if scatter else 0
    if scatter is not None and count > ddof + (ddof and _ROUNDED_SUM):
        return scatter
    raise error(
        f"Found {count:g} sample(s), counting any sample_weight as repeats (n_samples={count:g}). "
        f"The sum of the weights must be above ddof={ddof:g}, and not zero. Give more samples, "
        "or lengthen any half_life. If the weights are relative, scale them to sum to the "
        "number of samples: w * len(w) / w.sum()."
    )
