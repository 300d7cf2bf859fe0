"""The fitted attributes of every estimator that is built on one spectrum."""

from typing import TypeVar

import numpy as np

from ._base import Model
from ._data import arguments
from ._engine.complex import complex_form
from ._engine.whitening import Whitening
from ._types import Array, Floats

Values = TypeVar("Values", bound=Array)


def frozen(array: Values) -> Values:
    """A read-only view. The kernels keep packed copies, which an edit would not reach."""
    view = array.view()
    view.flags.writeable = False
    return view


class SpectrumAttributes(Model[Whitening]):
    @property
    def _parts(self) -> int:
        """How many real features, components or samples stand for each of the user's."""
        return 1 + self._solution.paired

    def _matrix(self, matrix: Floats, by_row: bool = False) -> Array:
        if absent := list(self._fitted._layout.absent):
            matrix = matrix.copy()
            matrix[(absent,) if by_row else (..., absent)] = 0
        return frozen(complex_form(matrix) if self._solution.paired else matrix)

    @property
    def mean_(self) -> Floats:
        """(D,) What is subtracted from each sample."""
        return frozen(self._solution.mean.view(complex if self._solution.paired else float))

    @property
    def components_(self) -> Floats:
        """(k, D) The eigenvectors, as orthonormal rows, each with its largest entry positive."""
        return self._matrix(self._solution.shown_components)

    @property
    def n_components_(self) -> int:
        """k, the number of components."""
        return len(self._solution.shown()[0])

    @property
    def explained_variance_(self) -> Floats:
        """(k,) The eigenvalues, descending, before any regularisation. A null direction's is 0."""
        return self._solution.shown()[0]

    @property
    def explained_variance_ratio_(self) -> Floats:
        """(k,) Each eigenvalue's share of the total variance, dropped directions included."""
        return self.explained_variance_ / (self._solution.shown()[1] or 1.0)

    @property
    def singular_values_(self) -> Floats:
        """(k,) The singular values of the centred data."""
        spectrum = self._solution.spectrum
        return np.sqrt(self.explained_variance_ * (spectrum.eigenvalues.count - spectrum.ddof))

    @property
    def rank_(self) -> int:
        """How many of the computed directions aren't null."""
        return self._solution.spectrum.eigenvalues.rank // self._parts

    @property
    def truncation_error_(self) -> float:
        """The sum of the dropped eigenvalues."""
        return self._solution.spectrum.eigenvalues.dropped(self._solution.count) / self._parts

    @property
    def noise_variance_(self) -> float:
        """The mean of the dropped eigenvalues, among the first min(N, D), or after EM among all."""
        found = self._solution.spectrum.eigenvalues
        dropped = (found.present if self.solver_ == "em" else found.most) - self._solution.count
        return self.truncation_error_ * self._parts / dropped if dropped > 0 else 0.0

    @property
    def n_samples_(self) -> float:
        """N: the number of samples, or their effective number if they had weights."""
        return arguments.whole(self._solution.spectrum.eigenvalues.count / self._parts)

    @property
    def solver_(self) -> str:
        """The solver that produced the spectrum."""
        return self._solution.spectrum.solver


class WhiteningAttributes(SpectrumAttributes):
    @property
    def whitening_(self) -> Floats:
        """The matrix W in Z = (X − mean_) @ W.T. It is formed when first read."""
        return self._matrix(self._solution.matrix)

    @property
    def coloring_(self) -> Floats:
        """The matrix A in X = Z @ A.T + mean_. It is formed when first read."""
        return self._matrix(self._solution.inverse_matrix, by_row=True)

    @property
    def eps_(self) -> float:
        """The eps in use, which a rule may have chosen."""
        return self._solution.gains.eps

    @property
    def shrinkage_(self) -> float:
        """The shrinkage in use, which a rule may have chosen."""
        return self._solution.gains.shrinkage
