"""`Whitener`: ZCA, PCA, correlation and Cholesky whitening."""

from typing import Any

import numpy as np

from .. import _memory
from .._attributes import WhiteningAttributes
from .._data import arguments
from .._engine.apply import mapped_blocks
from .._engine.gains import GainRule
from .._engine.operand import Operand
from .._engine.problem import Problem
from .._engine.scatter import accumulate, merge
from .._engine.task import Task, enough
from .._engine.whitening import parse_method
from .._types import Data
from ._estimator import TableEstimator
from .state import Settings


class Whitener(WhiteningAttributes, TableEstimator, tag="Whitener"):
    """Decorrelates features and gives them unit variance: Z = (X − mean_) @ whitening_.T.

    Args:
        method: "zca" stays closest to the input and keeps its shape. "pca" gives k columns.
            "zca-cor" and "pca-cor" do the same from the correlation matrix, and suit mixed units.
            "cholesky" is triangular. "standardize" only scales. "auto" is "pca" when
            `n_components` is given, and otherwise "zca".
        n_components: A count; a share of the variance, for the fewest components that reach it;
            or None to drop nothing. "standardize" zeroes the features of least variance, and
            "cholesky" factors the truncated covariance, which gives k columns.
        eps: Added to each eigenvalue, in the data's variance units. Or a rule: "auto" (the least
            that keeps unseen data from being amplified), "plateau" (the noise level of the
            spectrum) or a share of the largest eigenvalue, such as "0.1%". None is "auto", which
            is 0 given twice as many samples as directions. But it is 0 for "cholesky" and
            "standardize", and beside `n_components`, `shrinkage` or a positive `rcond`.
        eps_mode: "add" for λ + eps, or "floor" for max(λ, eps).
        shrinkage: s in λ′ = (1 − s)·λ + s·trace/D, which is free of the data's scale, or "oas".
        rcond: Drop directions with λ ≤ rcond·λmax. 0 keeps the dead columns and the directions
            behind a cliff, which are otherwise dropped with a `RankWarning`.
        clip: Limit the output to ±clip.
        normalize: Then scale each sample to unit length.
        random_projection: Project on this many random orthonormal directions, and whiten there.
        center: True for the mean, False for none, or a mean that is known beforehand.
        axis: The axis of the features, with every other counting samples. None takes the first
            axis as samples, and flattens the rest.
        solver: "covariance", "gram" (for N < D), "svd", "krylov" (leading components, run to
            convergence), "randomized" (the same, stopped after four passes), or "auto", which
            takes the cheapest exact one.
        ddof: The covariance's divisor is N − ddof.
        half_life: A sample followed by `a` others weighs 2^(−a/half_life).
        random_state: Seeds the solvers that start from random vectors.

    >>> X = np.random.default_rng(0).standard_normal((500, 2)) @ [[3, 1], [0, 1]]
    >>> np.allclose(np.cov(Whitener().fit_transform(X).T), np.eye(2))
    True
    """

    def __init__(
        self,
        method: str = "auto",
        n_components: int | float | None = None,
        *,
        eps: float | str | None = None,
        eps_mode: str = "add",
        shrinkage: float | str = 0.0,
        rcond: float | None = None,
        clip: float | None = None,
        normalize: bool = False,
        random_projection: int | None = None,
        center: Any = True,
        axis: int | None = None,
        solver: str = "auto",
        ddof: float = 1,
        half_life: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.n_components = n_components
        self.eps = eps
        self.eps_mode = eps_mode
        self.shrinkage = shrinkage
        self.rcond = rcond
        self.clip = clip
        self.normalize = normalize
        self.random_projection = random_projection
        self.center = center
        self.axis = axis
        self.solver = solver
        self.ddof = ddof
        self.half_life = half_life
        self.random_state = random_state

    def _settings(self) -> Settings:
        rule = GainRule.checked(
            self.n_components, self.eps, self.eps_mode, self.shrinkage, self.rcond, self.method
        )
        form, standardize = parse_method(self.method, rule)
        return self._shared_settings(
            rule,
            form,
            standardize,
            arguments.optional(arguments.integer, "random_projection", self.random_projection, 1),
            clip=arguments.optional(arguments.positive, "clip", self.clip),
            normalize=arguments.flag("normalize", self.normalize),
        )

    def whiteness(self, X: Data) -> float:
        """max|cov(Z) − I| over the kept, non-null directions, before `clip` and `normalize`.

        The covariance uses the model's ddof. If the model doesn't centre on the training mean,
        it is the second moment of Z about zero.
        """
        state, whitening = self._fitted, self._whitening
        table, _ = state.layout.admit(X, type(self).__name__)
        task, active = state.settings.task, whitening.active
        _memory.require(32 * active**2, f"The covariance of {active} directions", "Use fewer.")
        scatter = None
        for _, whitened in mapped_blocks(whitening.forward, table):
            kept = whitening.kept_coordinates(whitened)
            scatter = merge(scatter, accumulate(Operand(kept), None)) if active else None
        if active == 0:
            return 0.0
        scatter = enough(scatter, task.ddof)
        covariance = Problem(scatter, Task(GainRule(), task.ddof, task.center is True)).covariance()
        return float(np.abs(covariance - np.eye(active)).max())
