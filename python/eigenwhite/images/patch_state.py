"""What a `PatchWhitener` has learned, and how a batch of images adds to it."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.image_layout import ImageLayout
from .._engine import precision
from .._engine.operand import NO_CLIP, Preparation
from .._engine.patches import summary as moments
from .._engine.patches.patch_map import PatchMap
from .._engine.problem import Problem
from .._engine.projected import whitening_of
from .._engine.scatter import Scatter, merge
from .._engine.solvers.covariance import directly
from .._engine.spectrum import Spectrum
from .._engine.swamping import require_unswamped
from .._engine.task import enough
from .._engine.whitening import Whitening
from .._errors import not_fitted
from .._io.records import Record
from .._types import Data, Floats, cached
from .patch_settings import PatchSettings
from .sources import Source

_CONTRAST_SHARE = 0.01


@dataclass
class PatchState(Record, tag="patch_state"):
    settings: PatchSettings
    layout: ImageLayout | None = None
    # Of the raw patches, since the preparation is linear; but after it if contrast is normalised.
    scatter: Scatter | None = None
    pixels: Scatter | None = None  # of the channels, if they are standardised
    contrast_eps: float | None = None
    batches: int = 0
    solution: Whitening | None = None

    def extended(self, images: Data, mask: Data, exclude: Data, last: bool) -> "PatchState":
        """With these images too. `last` says that they are all, which allows float32 products."""
        settings, sampling = self.settings, self.settings.sampling
        source = Source(images, sampling.channel_axis, self.layout, sampling.size, mask, exclude)
        layout = source.total(functools.partial(settings.admit, self.layout), ImageLayout.merged)
        if layout is None:
            return self
        if settings.n_patches is not None:
            rng = np.random.default_rng([settings.task.seed, self.batches])
            source.keep_at_most(settings.n_patches, rng)
        state = replace(self, layout=layout, batches=self.batches + 1, solution=None)

        def moments_of(how: Preparation | None, **options: Any) -> Scatter | None:
            summarise = functools.partial(
                moments.patch_moments, size=sampling.size, preparation=how, **options
            )
            return source.total(summarise, merge)

        # Normalised patches can't be rescaled afterwards, so the first batch fixes their scale.
        first = self.scatter is None
        if sampling.standardize_channels and (first or not sampling.normalize_contrast):
            state.pixels = merge(self.pixels, source.total(moments.pixel_moments, merge))
        if not sampling.normalize_contrast:
            state.scatter = merge(self.scatter, moments_of(None))
            return state
        if first:
            state.contrast_eps = sampling.contrast_eps
        if state.contrast_eps is None:
            centred = moments_of(state.preparation._replace(center=True), diagonal=True)
            power = np.mean(centred.diagonal / centred.weight + centred.mean**2) if centred else 0
            state.contrast_eps = _CONTRAST_SHARE * float(power)
        if last and settings.task.projection is None and not state._beyond_float32:
            state.scatter = moments_of(state.preparation, rounded=True)
            if state._settles():
                return state
        state.scatter = merge(self.scatter, moments_of(state.preparation))
        return state

    def _settles(self) -> bool:
        """Whether the moments are accurate enough. If finding out solves them, that is kept."""
        scatter, task = self.scatter, self.settings.task
        if scatter is None or scatter.error is None:
            return True
        problem = Problem(scatter, task) if scatter.count > task.ddof else None
        if (
            problem
            and problem.total > 0
            and not task.diagonal
            and isinstance(found := directly(problem), Spectrum)
        ):
            self.solution = Whitening.of(found, task.rule, self.settings.form)
        return self.solution is not None

    @property
    def _beyond_float32(self) -> bool:
        """Whether the variance of a patch might leave float32's range."""
        return not precision.fits_float32((self.contrast_eps or 0) ** 0.5)

    @property
    def preparation(self) -> Preparation:
        sampling, shift, scale = self.settings.sampling, None, None
        if self.pixels is not None:
            mean, deviations = moments.standardization(self.pixels)
            area = sampling.size[0] * sampling.size[1]
            shift, scale = np.tile(mean, area), np.tile(1 / deviations, area)
        return Preparation(shift, scale, sampling.center_patches, self.contrast_eps)

    def solved(self) -> Whitening:
        if self.solution is None:
            task = self.settings.task
            raw = scatter = enough(self.scatter, task.ddof, not_fitted)
            if not self.settings.sampling.normalize_contrast:
                scatter = moments.prepared(scatter, self.preparation)
            solution = whitening_of(scatter, task, self.settings.form)
            found = solution.spectrum.eigenvalues
            lacking = found.rank < found.features - 1  # centring takes one
            if scatter is not raw and lacking and not task.rule.evens_out(found):
                require_unswamped(Problem(raw, task))
            self.solution = solution
        return self.solution

    @cached
    def map(self) -> PatchMap:
        whitening, settings, how = self.solved(), self.settings, self.preparation
        size, clip, float64 = (
            settings.sampling.size,
            settings.clip or NO_CLIP,
            whitening.forward.float64,
        )
        matrix: Floats = whitening.matrix.T
        if settings.sampling.normalize_contrast:
            return PatchMap(
                size, matrix, whitening.mean, how, float64 or self._beyond_float32, clip
            )
        assert self.scatter is not None
        if how.center:
            matrix = moments.centred_rows(matrix)
        if how.scale is not None:
            matrix = matrix * how.scale[:, None]
        # Centring cancels terms as large as the raw patches' deviations.
        terms = matrix * np.sqrt(self.scatter.diagonal / self.scatter.weight)[:, None]
        float64 = float64 or precision.cancels_in_float32(np.linalg.norm(terms, axis=0).max())
        return PatchMap(size, matrix, self.scatter.mean, None, bool(float64), clip)
