"""A `PatchWhitener`'s arguments, checked, as they were when it was fitted."""

from dataclasses import dataclass

from .._data.image_layout import ImageLayout
from .._engine.patches.selection import Selection
from .._engine.patches.summary import admitted
from .._engine.task import Task
from .._io.records import Record
from .._types import Shape


@dataclass
class Sampling(Record, tag="patch_sampling"):
    """The arguments that decide what a patch is. Batches must agree on them."""

    size: Shape
    channel_axis: int | None
    standardize_channels: bool
    center_patches: bool
    normalize_contrast: bool
    contrast_eps: float | None


@dataclass
class PatchSettings(Record, tag="patch_settings"):
    sampling: Sampling
    task: Task
    form: str
    n_patches: int | None
    clip: float | None
    stride: Shape
    window: str

    def admit(self, earlier: ImageLayout | None, selection: Selection) -> ImageLayout | None:
        """Check training images, and give the layout with them included."""
        scan = selection.weights.partial or bool(self.n_patches)  # some pixels are in no patch
        return admitted(earlier, selection.images, self.sampling.size, self.task, "patch", scan)

    @property
    def reads_once(self) -> bool:
        """Whether a fit is the sum of its batches, so that it needn't hold all the images."""
        sampling = self.sampling
        learns_first = sampling.standardize_channels or sampling.contrast_eps is None
        return self.n_patches is None and not (sampling.normalize_contrast and learns_first)
