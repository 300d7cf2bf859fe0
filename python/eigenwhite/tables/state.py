"""What a table estimator has learned, and the solving that a stream puts off until it is needed."""

from dataclasses import dataclass

import numpy as np

from .._data.layout import Layout
from .._data.values import RESULT
from .._engine.affine import Affine
from .._engine.operand import NO_CLIP
from .._engine.projected import whitening_of
from .._engine.scatter import Scatter
from .._engine.task import Task, enough
from .._engine.whitening import Whitening
from .._errors import not_fitted
from .._io.records import Record
from .._types import Array, cached
from .stream import Stream

_FEW_VALUES = 1 << 14


@dataclass
class Settings(Record, tag="table_settings"):
    """An estimator's arguments, checked, as they were when it was fitted."""

    task: Task
    form: str
    axis: int | None
    half_life: float | None
    clip: float | None = None
    normalize: bool = False

    def adapt(self, layout: Layout, rows: float) -> None:
        """Refuse samples that these settings can't apply to, and flatten a fixed mean."""
        features, center = layout.features, self.task.center
        if not isinstance(center, bool):
            if center.shape not in (layout.sample_shape, (features,)):
                raise ValueError(
                    f"center has shape {center.shape}. Give it a sample's: {layout.sample_shape}."
                )
            self.task.center = center.reshape(-1)
        features = self.task.working_features(features)
        wanted = self.task.rule.n_components
        if isinstance(wanted, int) and wanted > min(rows, features):
            raise ValueError(
                f"n_components={wanted} is more than min(n_samples, n_features)="
                f"{min(rows, features):g}. Ask for fewer, or for a share of the variance."
            )


@dataclass
class TableState(Record, tag="table_state"):
    settings: Settings
    stream: Stream  # with no moments before any sample, and after a solver that keeps none
    solution: Whitening | None = None

    @cached
    def layout(self) -> Layout:
        return self.stream.layout

    @property
    def scatter(self) -> Scatter | None:
        return self.stream.scatter

    def require_continues(self, settings: Settings) -> None:
        """Refuse to add batches where the moments so far can't serve these settings."""
        if self.stream.folded is None and self.solution is not None:
            raise ValueError(
                f"partial_fit can't continue this fit: the {self.solution.spectrum.solver} solver "
                "never formed the covariance. Fit with solver='covariance', or use partial_fit "
                "from the first batch."
            )
        before, task = self.settings.task, settings.task
        if (
            settings.axis != self.settings.axis
            or task.projection != before.projection
            or (before.diagonal and not task.diagonal)
        ):
            raise ValueError(
                "partial_fit can't continue after a change of axis or random_projection, or away "
                "from method='standardize', which keeps no covariance. Call fit to start again."
            )

    def solved(self) -> Whitening:
        if self.solution is None:
            task, form = self.settings.task, self.settings.form
            scatter = enough(self.scatter, task.ddof, not_fitted)
            self.solution = whitening_of(scatter, task, form, self.layout.labels)
        return self.solution

    def few_rows(self, X: Array) -> Array | None:
        """The map of a few plain rows, with the least overhead. None leaves it to the full way."""
        layout, dtype = self.layout, RESULT.get(X.dtype)
        plain = X.ndim == 2 and layout.axis is None and not layout.eight_bit and dtype is not None
        if not (plain and X.size < _FEW_VALUES and X.shape[1:] == layout.sample_shape):
            return None
        affine = self.forward
        result = np.empty((len(X), affine.last.outputs), dtype)
        return result if affine.last.inputs and affine.apply(X, 1, result) else None

    @cached
    def keeps_shape(self) -> bool:
        return self.solved().keeps_shape

    @cached
    def forward(self) -> Affine:
        affine, settings = self.solved().forward, self.settings
        if settings.clip is None and not settings.normalize:
            return affine
        return affine._replace(clip=settings.clip or NO_CLIP, normalize=settings.normalize)
