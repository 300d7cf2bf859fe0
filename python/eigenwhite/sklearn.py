"""`PCA` and `IncrementalPCA` with scikit-learn's own arguments, attributes, dtypes and errors.

Changing one import is the whole migration. Every solver gives the exact answer, from `ew.PCA`.
"""

import copy
import math
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import decomposition
from sklearn.utils.validation import check_is_fitted, validate_data

from ._data.arguments import is_integer
from ._data.table import Table
from ._engine.affine import Affine, Linear
from ._engine.apply import apply
from ._engine.operand import reciprocal
from ._types import Array, Data, Floats
from .tables import pca

__all__ = ["PCA", "IncrementalPCA"]

_FLOATS = [np.float64, np.float32]
_SPECTRUM = ("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_")


class _Adapter:
    """The attributes are copies, which a program may edit, so `transform` reads only those."""

    components_: Array
    explained_variance_: Array
    mean_: Array
    whiten: bool

    def _validated(self, X: Data, reset: bool, formats: Any = ("csr", "csc")) -> Any:
        """The kernels find any NaN on their way, which spares a pass."""
        return validate_data(
            self, X, dtype=_FLOATS, accept_sparse=formats, reset=reset, ensure_all_finite=False
        )

    def _publish(self, model: pca.PCA, count: int, dtype: Any) -> None:
        for name in _SPECTRUM:
            setattr(self, name, getattr(model, name)[:count].astype(dtype))
        self.mean_, self.n_components_ = model.mean_.astype(dtype), count
        self.noise_variance_ = np.dtype(dtype).type(model.noise_variance_ if count else 0)

    def transform(self, X: Data) -> Array:
        """Project the samples on the components."""
        check_is_fitted(self)
        return self._projected(self._validated(X, False, ("csr", "csc", "lil")))

    def _projected(self, X: Any) -> Array:
        dtype = np.result_type(X.dtype, self.components_.dtype)
        if not len(self.components_):
            return np.empty((X.shape[0], 0), dtype)
        gains = None
        if self.whiten:
            gains = reciprocal(np.sqrt(self.explained_variance_, dtype=float))
        affine = Affine(Linear(self.components_.T, gains), shift=self.mean_.astype(float))
        table = Table(X).arrange(None)
        return apply(
            affine,
            table,
            (len(self.components_),),
            np.empty((table.rows, len(self.components_)), dtype),
        )


class PCA(_Adapter, decomposition.PCA):  # type: ignore[misc]
    """As `sklearn.decomposition.PCA`.

    `svd_solver` decides only which arguments are valid. `copy` and the arguments that tune a solver
    have no effect, since X is never changed and the result is exact.
    """

    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit the model."""
        self._learn(X)
        return self

    def fit_transform(self, X: Data, y: Data = None) -> Array:
        """Fit the model, and project the same samples."""
        return self._projected(self._learn(X))

    def _learn(self, X: Data) -> Any:
        self._validate_params()
        X = self._validated(X, True)
        most, solver = min(X.shape), self.svd_solver
        if sparse.issparse(X):
            if solver not in ("auto", "arpack", "covariance_eigh"):
                raise TypeError(
                    'PCA only support sparse inputs with the "arpack" and "covariance_eigh" '
                    f'solvers, while "{solver}" was passed. Use one of those.'
                )
            solver = "arpack" if solver == "auto" else solver
        wanted = most - (solver == "arpack") if self.n_components is None else self.n_components
        _require_valid(wanted, "full" if solver == "auto" else solver, X.shape)
        count = max(wanted, 1) if is_integer(wanted) else None
        model = pca.PCA(count, ddof=int(X.shape[0] > 1)).fit(X)
        if wanted == "mle":
            wanted = _most_likely_rank(model.explained_variance_, X.shape[0])
        elif not is_integer(wanted):  # the share must be exceeded
            shares = np.cumsum(model.explained_variance_ratio_)
            wanted = min(most, int(np.searchsorted(shares, wanted, side="right")) + 1)
        if 0 < wanted < model.n_components_:
            model = model.truncated(wanted)
        self._publish(model, int(wanted), X.dtype)
        if wanted == 0:
            self.noise_variance_ += (
                model.truncation_error_ + model.explained_variance_.sum()
            ) / most
        self.n_samples_ = X.shape[0]
        return X


def _require_valid(wanted: Any, solver: str, shape: tuple[int, int]) -> None:
    """The messages are the ones that programs written for scikit-learn expect."""
    most, partial = min(shape), solver in ("arpack", "randomized")
    limit = f"min(n_samples, n_features)={most} with svd_solver={solver!r}"
    if wanted == "mle":
        if partial:
            raise ValueError(f"n_components='mle' cannot be a string with svd_solver={solver!r}")
        if shape[0] < shape[1]:
            raise ValueError("n_components='mle' is only supported if n_samples >= n_features")
    elif not partial <= wanted <= most:
        raise ValueError(f"n_components={wanted} must be between {int(partial)} and {limit}")
    elif solver == "arpack" and wanted == most:
        raise ValueError(f"n_components={wanted} must be strictly less than {limit}")


def _most_likely_rank(values: Floats, samples: int) -> int:
    """By Laplace's approximation to the evidence for probabilistic PCA (Minka, 2000, eq. 30)."""
    features, tiny = len(values), 1e-15
    evidence = np.full(features, -np.inf)
    halves = (features - np.arange(features)) / 2
    priors = np.cumsum([math.lgamma(h) - h * math.log(math.pi) - math.log(2) for h in halves])
    for rank in range(1, features):
        if values[rank - 1] < tiny:
            break
        kept, noise = values[:rank, None], max(tiny, values[rank:].mean())
        model = np.concatenate([values[:rank], np.full(features - rank, noise)])
        curvatures = ((kept - values) * (1 / model - 1 / kept))[np.triu_indices(rank, 1, features)]
        with np.errstate(divide="ignore"):
            occam = np.log(curvatures * samples / (2 * math.pi)).sum() + rank * math.log(
                samples / (2 * math.pi)
            )
        evidence[rank] = priors[rank - 1] - (samples * np.log(model).sum() + occam) / 2
    return int(evidence.argmax())


class IncrementalPCA(_Adapter, decomposition.IncrementalPCA):  # type: ignore[misc]
    """As `sklearn.decomposition.IncrementalPCA`, but the batches give the exact answer.

    It keeps the whole covariance, or the samples while they are fewer than the features.
    """

    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit the model. X is read in blocks whatever `batch_size` is."""
        self._validate_params()
        X = self._validated(X, True, ("csr", "csc", "lil"))
        self.batch_size_ = self.batch_size or 5 * X.shape[1]
        return self._add(X, None, min(X.shape[0], self.batch_size_))

    def partial_fit(self, X: Data, y: Data = None, check_input: bool = True) -> Self:
        """Add a batch."""
        self._validate_params()
        if sparse.issparse(X):
            raise TypeError(
                "IncrementalPCA.partial_fit does not support sparse input. Either convert data to "
                "dense or use IncrementalPCA.fit to do so in batches."
            )
        earlier = getattr(self, "_model", None)
        X = self._validated(X, earlier is None)
        return self._add(X, earlier, len(X))

    def _add(self, X: Any, earlier: pca.PCA | None, batch: int) -> Self:
        count, features = self.n_components, X.shape[1]
        if count is None:
            count = min(batch, features) if earlier is None else self.n_components_
        elif count > features:
            raise ValueError(
                f"n_components={count} invalid for n_features={features}, need more rows than "
                "columns for IncrementalPCA processing"
            )
        elif earlier is None and count > X.shape[0]:
            raise ValueError(
                f"n_components={count} must be less or equal to the batch number of samples "
                f"{X.shape[0]} for the first partial_fit call."
            )
        elif earlier is not None and count != self.n_components_:
            raise ValueError(
                f"Number of input features has changed from {self.n_components_} to {count} "
                "between calls to partial_fit! Keep n_components fixed."
            )
        if earlier is not None:
            model = copy.copy(earlier).set_params(ddof=1).partial_fit(X)
        elif X.shape[0] >= max(2, features):  # which can be read again, and so resolves more
            model = pca.PCA(count, solver="covariance").fit(X)
        else:
            model = pca.PCA(count, ddof=int(X.shape[0] > 1)).partial_fit(X)
        self._model, self.n_samples_seen_ = model, int(model.n_samples_)
        self._publish(model, count, X.dtype)
        spectrum = model._solution.spectrum
        self.var_ = spectrum.deviations**2 * (1 - spectrum.ddof / model.n_samples_)
        return self
