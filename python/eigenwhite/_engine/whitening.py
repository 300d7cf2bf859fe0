"""From a spectrum and its gains to each method's map, and its inverse."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from .. import _limits
from .._types import Array, Floats, Uncached, cached
from . import cautions, lapack
from .affine import Affine, Linear, diagonal_map
from .fixed_point import with_fixed_point
from .gains import GainRule, Gains
from .operand import product, reciprocal, weighted_outer
from .precision import cancels_in_float32, fits_float32
from .spectrum import Spectrum
from .task import Task

# Up to here a square matrix is quicker than two thin ones of any rank.
_ALWAYS_DENSE = 48


@dataclass(eq=False, repr=False)
class Whitening(Uncached):
    """`form` is "rotate" (the axes, with no gains), "pca", "zca", "cholesky" or "standardize"."""

    spectrum: Spectrum
    gains: Gains
    form: str
    _: KW_ONLY
    paired: bool = False  # whether the features and the components are the parts of complex ones
    outliers: Array | None = None  # among the training samples, if the fit was robust

    @classmethod
    def of(
        cls, spectrum: Spectrum, task: Task, labels: tuple[str, ...] | None = None
    ) -> "Whitening":
        rule, form, count = task.rule, task.form, None
        if form == "standardize" and rule.n_components is None:
            count = spectrum.eigenvalues.features
        gains = rule.gains(spectrum.eigenvalues, count)
        if gains.eps or gains.shrinkage or rule.rcond:
            spectrum = spectrum.with_bounded_duals()
        whitening = cls(spectrum, gains, form, paired=rule.paired)
        if spectrum.dead or spectrum.cliff:
            cautions.of_rank(spectrum, labels)
        if form == "cholesky" and (column := whitening._dependent_feature()) is not None:
            label = f" ({labels[column]!r})" if labels else ""
            raise ValueError(
                f"The covariance is singular, so it has no Cholesky factor: column {column}{label} "
                "is constant, or depends on the columns before it. Drop it, set eps or "
                "shrinkage, or use method='zca'."
            )
        if gains.power != 0.5:  # the other cautions are about whiteness
            return whitening
        if rule.n_components is None and task.warns and form not in ("rotate", "standardize"):
            cautions.of_few_samples(spectrum, rule, gains)
        if gains.null and spectrum.scale is None:
            cautions.of_units(spectrum, gains.null**-2, labels)
        return whitening

    @property
    def mean(self) -> Floats:
        mean = self.spectrum.mean
        return np.zeros_like(self.spectrum.deviations) if mean is None else mean

    @property
    def outputs(self) -> int:
        return self.spectrum.eigenvalues.features if self.keeps_shape else self.count - self.first

    @property
    def first(self) -> int:
        """The first component that has an output."""
        return self.gains.skipped if self.form == "pca" else 0

    @property
    def count(self) -> int:
        """The number of components."""
        return len(self.gains.values)

    @property
    def keeps_shape(self) -> bool:
        """Whether there is one output for each feature."""
        if self.form == "cholesky":
            return not self._truncated
        return self.form not in ("rotate", "pca")

    @property
    def _truncated(self) -> bool:
        return not self.gains.complete and self.count < self.spectrum.eigenvalues.features

    @cached
    def components(self) -> Floats:
        return self.spectrum.components(self.count)

    @property
    def extents(self) -> tuple[int, ...]:
        """The sizes of the arrays that nothing else fixes, for a file to be checked by."""
        return () if self.outliers is None else (self.outliers.size,)

    def shown(self) -> tuple[Floats, float]:
        """The variances of the components that have outputs, and the total."""
        found, step = self.spectrum.eigenvalues, 1 + self.paired
        return found.leading(self.count)[self.first :: step].copy(), found.total / step

    @cached
    def shown_components(self) -> Floats:
        return self.components[self.first :]

    def truncated(self, task: Task) -> "Whitening":
        """For a task that differs only in wanting fewer components."""
        spectrum, rule = self.spectrum, task.rule
        if isinstance(rule.shrinkage, str):
            rule = replace(rule, shrinkage=self.gains.shrinkage)
        found = spectrum.eigenvalues
        share = rule.n_components if isinstance(rule.n_components, float) else 0
        if found.values.sum() < share * found.total * (1 - 1e-9) or rule.count(found) > self.count:
            raise too_many(len(self.shown()[0]))
        kept = min(rule.count(found), found.rank)
        axes, duals = (
            None if a is None else a[:kept].copy() for a in (spectrum.axes, spectrum.duals)
        )
        spectrum = replace(spectrum, axes=axes, duals=duals)
        own = Whitening.of(replace(spectrum, dead=(), cliff=0), replace(task, rule=rule))
        return replace(
            self,
            spectrum=replace(spectrum, duals=own.spectrum.duals),
            gains=own.gains,
            form=own.form,
        )

    @property
    def active(self) -> int:
        """How many non-null directions have a gain."""
        return self.gains.active

    def _readers(self, rows: Floats) -> Floats:
        """Leading components with the duals in place of their axes."""
        duals = self.spectrum.duals
        return rows if duals is None else np.concatenate([duals, rows[len(duals) :]])[: len(rows)]

    @cached
    def forward(self) -> Affine:
        gains = self.gains.values
        if self.form == "rotate":
            core = Affine(Linear(self.components.T))
        elif self.form == "pca":
            core = Affine(
                Linear(self._readers(self.components)[self.first :].T, gains[self.first :])
            )
        elif self.form == "cholesky":
            core = Affine(Linear(self._cholesky_inverse.T))
        else:
            core = self._symmetric(gains, self.gains.null)
        return self._on_samples(core)

    @cached
    def quickest(self) -> Affine:
        """`forward`, with a form for 8-bit samples. Only its clip and normalize may be replaced."""
        return with_fixed_point(self.forward, self.spectrum, self.gains.values, self.form)

    def from_coordinates(self, axes: Floats, coordinates: Floats) -> Floats | None:
        """The forward map of samples with these coordinates, if it needs nothing else."""
        own = self.spectrum.axes
        same = own is not None and own.base is axes
        if not same or self.form not in ("rotate", "pca") or self._needs_float64:
            return None
        result = np.zeros((len(coordinates), self.count))
        result[:, : len(axes)] = coordinates
        return result if self.form == "rotate" else (result * self.gains.values)[:, self.first :]

    def _on_samples(self, core: Affine) -> Affine:
        """A map of the centred, scaled features as a map of the samples."""
        spectrum, diagonal = self.spectrum, core.diagonal
        mean, scale = spectrum.mean, spectrum.scale
        if diagonal is not None and scale is not None:
            diagonal = diagonal * scale
        return Affine(
            core.last,
            core.first,
            mean,
            spectrum.mean_low,
            scale,
            diagonal,
            None,
            self._needs_float64,
        )

    @cached
    def backward(self) -> Affine:
        spectrum, gains = self.spectrum, self.gains.values
        if self.form == "rotate":
            core = Affine(Linear(self.components))
        elif self.form == "pca":
            core = Affine(
                Linear(self.components[self.first :]), scale=reciprocal(gains[self.first :])
            )
        elif self.form == "cholesky":
            core = Affine(Linear(self._cholesky_factor.T))
        else:
            core = self._symmetric(reciprocal(gains), self.gains.null and 1 / self.gains.null)
        if spectrum.scale is not None:
            units = reciprocal(spectrum.scale)
            diagonal = None if core.diagonal is None else core.diagonal * units
            core = core._replace(last=Linear(core.last.operand.array, units), diagonal=diagonal)
        return core._replace(bias=spectrum.mean, float64=self._needs_float64)

    @cached
    def matrix(self) -> Floats:
        return _dense(self.forward)

    @cached
    def inverse_matrix(self) -> Floats:
        return _dense(self.backward)

    @cached
    def centring(self) -> Affine:
        """To the centred, scaled features."""
        return self._on_samples(diagonal_map(np.ones_like(self.spectrum.deviations)))

    @cached
    def rotation(self) -> Affine:
        """To the coordinates along the components."""
        return self.forward if self.form == "rotate" else replace(self, form="rotate").forward

    @cached
    def sphering(self) -> Affine:
        """To those coordinates times their gains."""
        return self.forward if self.form == "pca" else replace(self, form="pca").forward

    @cached
    def residual(self) -> Affine:
        """To what the components leave of the centred, scaled features."""
        ones = np.ones_like(self.spectrum.deviations)
        return self._on_samples(self._less_components(ones))

    def _less_components(self, after: Floats) -> Affine:
        """(y − its projection on the components)·after."""
        if 2 * self.count < len(after):
            return Affine(Linear(self.components, -after), self.rotation.last, diagonal=after)
        return Affine(Linear(np.eye(len(after)) - weighted_outer(self.components), after))

    @cached
    def residual_in_units(self) -> Affine:
        """To a sample minus its reconstruction."""
        scale = self.spectrum.scale
        if scale is None:
            return self.residual
        affine = self._on_samples(self._less_components(reciprocal(scale)))
        # A constant feature has no scale, and all of its change is error.
        unscaled = np.ones_like(scale) if affine.first else (scale == 0).astype(float)
        return affine._replace(diagonal=unscaled)

    def kept_coordinates(self, whitened: Array) -> Array:
        """Whitened rows, reduced to the non-null directions that have a gain."""
        spectrum, active, skipped = self.spectrum, self.active, self.gains.skipped
        if active - skipped == whitened.shape[1] or not self.keeps_shape:
            return whitened[:, : max(0, active - skipped)]
        if spectrum.axes is None:
            return whitened[:, np.argsort(-spectrum.deviations, kind="stable")[skipped:active]]
        basis = spectrum.axes[skipped:active]
        if self.form == "cholesky":
            basis = lapack.orthonormal_rows(product(basis, self.matrix.T))
        return product(whitened, basis.T)

    def _symmetric(self, gains: Floats, null: float, dense: bool = False) -> Affine:
        """null·I + Σ (gᵢ − null)·axisᵢ·dualᵢᵀ, with no square matrix where the rank is low."""
        spectrum, features = self.spectrum, self.spectrum.eigenvalues.features
        if spectrum.axes is None:
            diagonal = np.zeros(features)
            diagonal[np.argsort(-spectrum.deviations, kind="stable")[: len(gains)]] = gains
            return diagonal_map(diagonal * (spectrum.deviations > 0))
        truncated = self._truncated
        axes = self.components if truncated and null else spectrum.axes
        if truncated or len(axes) == features:
            null = 0.0
        readers, excess = self._readers(axes), gains[: len(axes)]
        if null:
            excess = excess - null
        wide_data = spectrum.eigenvalues.count < features
        if not dense and features > _ALWAYS_DENSE and (wide_data or 2 * len(axes) < features):
            diagonal_term = np.full(features, null) if null else None
            return Affine(Linear(axes), Linear(readers.T, excess), diagonal=diagonal_term)
        if readers is not axes or (null and self.gains.skipped):
            matrix = product(readers.T * excess, axes)
        elif null and excess.sum() < 0:
            matrix = weighted_outer(axes, np.abs(excess))
            matrix *= -1
        else:
            matrix = weighted_outer(axes, np.abs(excess) if null else excess)
        if null:
            matrix.flat[:: features + 1] += null
        return Affine(Linear(matrix))

    @cached
    def _truncated_cholesky(self) -> tuple[Floats, Floats]:
        """L, which has k columns, and its inverse."""
        gains = self.gains.values[:, None]
        root = self.components / gains
        turn = lapack.orthonormal_rows(root[:, : self.count].T)
        turn *= np.where(product(turn, root).diagonal() < 0, -1, 1)[:, None]
        return product(turn, root).T, product(turn, self._readers(self.components) * gains)

    @property
    def _cholesky_factor(self) -> Floats:
        if self._truncated:
            return self._truncated_cholesky[0]
        return lapack.invert_lower(self._cholesky_inverse)

    @cached
    def _cholesky_inverse(self) -> Floats:
        if self._truncated:
            return self._truncated_cholesky[1]
        # L⁻¹ is in the QL factors of ZCA's matrix, which no choice of units can spoil.
        zca = self._symmetric(self.gains.values, self.gains.null, dense=True).last.operand.array.T
        lower = lapack.triangular_factor(zca[:, ::-1])[::-1, ::-1]
        return lower * np.sign(lower.diagonal())[:, None] + 0.0

    def _dependent_feature(self) -> int | None:
        """The first feature that earlier ones explain, if the regularised C is singular."""
        spectrum, active = self.spectrum, self.active
        needed = self.count if self._truncated else spectrum.eigenvalues.features
        if self.gains.null or active == needed:
            return None
        assert spectrum.axes is not None
        if active == 0:
            return 0
        factor = np.sqrt(spectrum.eigenvalues.values[:active, None]) * spectrum.axes[:active]
        factor *= reciprocal(spectrum.deviations)
        # What is left of each feature beside the earlier ones, as a share of its deviation.
        unexplained = np.abs(lapack.triangular_factor(factor).diagonal())
        faint = np.flatnonzero(unexplained < 1e-4)
        return int(faint[0]) if len(faint) else active

    @cached
    def _needs_float64(self) -> bool:
        """Whether float32 would overflow, or the map would magnify its rounding too much."""
        spectrum, active = self.spectrum, self.active
        values = spectrum.eigenvalues.values
        if spectrum.scale is not None:
            scales = spectrum.scale[spectrum.scale > 0]
            if len(scales) and not fits_float32(scales.min(), scales.max()):
                return True
        if active == 0:
            return not fits_float32(1, self.gains.null)
        largest, gain = values.item(0) ** 0.5, self.gains.values.item(active - 1)
        if self.gains.power != 0.5 or not gain:
            # Each output is judged by its own deviation, whatever that is.
            given = np.append(self.gains.values, self.gains.null or 1)
            if not fits_float32(given[given > 0].min(), given.max()):
                return True
            rule = GainRule(None, self.gains.eps, False, self.gains.shrinkage)
            whole = rule.gains(spectrum.eigenvalues, self.count)
            return Whitening(spectrum, whole, self.form)._needs_float64
        if not fits_float32(gain, max(gain, largest)):
            return True
        has_null = active < (spectrum.eigenvalues.features if self.gains.complete else self.count)
        if has_null and cancels_in_float32(self.gains.null * largest):
            return True
        if spectrum.axes is None or not cancels_in_float32(gain * largest):
            return False
        # ‖σ∘wᵢ‖ is the size of the terms that cancel to give a unit variance.
        rows = self._readers(spectrum.axes[:active])
        spreads = np.einsum("ij,ij,j->i", rows, rows, spectrum.deviations**2)
        return cancels_in_float32(float((np.sqrt(spreads) * self.gains.values[:active]).max()))


def too_many(count: int) -> ValueError:
    return ValueError(f"The model has only {count} components. Ask for no more, or fit again.")


def _dense(affine: Affine) -> Floats:
    inputs, outputs = (affine.first or affine.last).inputs, affine.last.outputs
    _limits.require(
        8 * inputs * outputs,
        f"A {outputs}×{inputs} matrix",
        "transform and inverse_transform work without it.",
    )
    return affine.matrix()
