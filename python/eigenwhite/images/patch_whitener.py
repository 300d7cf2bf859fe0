"""`PatchWhitener`: whitening of image patches, and of whole images through them."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn, Self

import numpy as np

from .._attributes import WhiteningAttributes, frozen
from .._base import Estimator
from .._data import arguments, chunked
from .._data.images import Images, Stack, channels_come_first, held
from .._data.table import is_stream
from .._engine.gains import GainRule
from .._engine.patches.blend import WINDOWS, tapers
from .._engine.patches.geometry import require_no_gaps
from .._engine.patches.summary import standardization
from .._engine.task import Task
from .._engine.whitening import Whitening, parse_method
from .._torch import checked_scale, torch_modules
from .._types import Array, Data, Floats
from .patch_settings import PatchSettings, Sampling
from .patch_state import PatchState
from .sources import stack_chunks


def require_images(state: PatchState) -> None:
    if not state.solved().keeps_shape:
        raise ValueError(
            "Whole images need whitened patches that keep their shape: method='zca' or "
            "'zca-cor', with no random_projection. Otherwise use transform_patches."
        )


def _whitened_images(state: PatchState, images: Images, out: Any) -> Any:
    require_images(state)
    settings = state.settings

    def fill(stack: Stack, result: Array) -> None:
        assert state.layout is not None
        state.layout.admit(stack, settings.sampling.size)
        state.map.blend(stack, settings.stride, settings.window, result)

    return images.map(fill, out=out)


def _whitened_patches(stride: Any, state: PatchState, images: Images, out: Any) -> Any:
    assert state.layout is not None
    return state.map.project(images, state.layout, stride, out)


class PatchWhitener(WhiteningAttributes, Estimator[PatchState], tag="PatchWhitener"):
    """Whitens the patches of images of any size, with no patch matrix.

    A patch is flattened in (row, column, channel) order. Its channels are standardised, its own
    mean is removed and its contrast is normalised, each if asked. Then it is whitened as by
    `Whitener`: z = (patch − mean_) @ whitening_.T.

    Args:
        patch_size: One length, or (rows, columns).
        method: As for `Whitener`. Whole images need one that keeps the patch's shape.
        n_components: A count, a share of the variance, or None to drop nothing.
        n_patches: Fit on this many distinct patches, drawn at random, and not on all.
        standardize_channels: Scale each channel by the training pixels' mean and deviation.
        center_patches: Subtract each patch's own mean, for good.
        normalize_contrast: Divide each patch by √(its variance + contrast_eps).
        contrast_eps: None takes 1% of the mean patch variance, so that flat patches stay flat.
        shrinkage: As for `Whitener`. 0 gives the textbook formula.
        eps: As for `Whitener`, on top of the shrinkage.
        rcond: As for `Whitener`.
        clip: Limit the output, of patches or of images, to ±clip.
        random_projection: Project on this many random directions, and whiten there.
        stride: The spacing of the patches that `transform` blends.
        window: "hann" or "uniform": the weight of each pixel of a patch in the blend.
        channel_axis: 0, 1 or -3 for channels first. None or -1 for channels last.
        ddof: The covariance's divisor is N − ddof.
        random_state: Seeds `n_patches` and `random_projection`.

    >>> photo = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    >>> model = PatchWhitener(4).fit(photo)
    >>> model.transform(photo).shape, model.transform_patches(photo, stride=4).shape
    ((40, 60, 3), (10, 15, 48))
    """

    def __init__(
        self,
        patch_size: int | tuple[int, int] = 8,
        *,
        method: str = "zca",
        n_components: int | float | None = None,
        n_patches: int | None = None,
        standardize_channels: bool = False,
        center_patches: bool = True,
        normalize_contrast: bool = False,
        contrast_eps: float | None = None,
        shrinkage: float | str = 0.05,
        eps: float | str = 0.0,
        rcond: float | None = None,
        clip: float | None = None,
        random_projection: int | None = None,
        stride: int | tuple[int, int] = 1,
        window: str = "hann",
        channel_axis: int | None = None,
        ddof: float = 1,
        random_state: Any = 0,
    ) -> None:
        self.patch_size = patch_size
        self.method = method
        self.n_components = n_components
        self.n_patches = n_patches
        self.standardize_channels = standardize_channels
        self.center_patches = center_patches
        self.normalize_contrast = normalize_contrast
        self.contrast_eps = contrast_eps
        self.shrinkage = shrinkage
        self.eps = eps
        self.rcond = rcond
        self.clip = clip
        self.random_projection = random_projection
        self.stride = stride
        self.window = window
        self.channel_axis = channel_axis
        self.ddof = ddof
        self.random_state = random_state

    def _settings(self) -> PatchSettings:
        optional, integer = arguments.optional, arguments.integer
        channels_come_first(self.channel_axis)
        sampling = Sampling(
            arguments.pair("patch_size", self.patch_size),
            self.channel_axis,
            arguments.flag("standardize_channels", self.standardize_channels),
            arguments.flag("center_patches", self.center_patches),
            arguments.flag("normalize_contrast", self.normalize_contrast),
            optional(arguments.number, "contrast_eps", self.contrast_eps),
        )
        rule = GainRule.checked(
            self.n_components, self.eps, "add", self.shrinkage, self.rcond, self.method
        )
        form, standardize = parse_method(self.method, rule)
        task = Task(
            rule,
            arguments.number("ddof", self.ddof),
            standardize=standardize,
            diagonal=form == "standardize",
            seed=arguments.seed(self.random_state),
            projection=optional(integer, "random_projection", self.random_projection, 1),
            judged=form != "standardize" and rule.judges,
        )
        require_no_gaps(stride := arguments.pair("stride", self.stride), sampling.size)
        return PatchSettings(
            sampling,
            task,
            form,
            optional(integer, "n_patches", self.n_patches, 2),
            optional(arguments.positive, "clip", self.clip),
            stride,
            arguments.choice("window", self.window, WINDOWS),
        )

    @property
    def _whitening(self) -> Whitening:
        return self._fitted.solved()

    def fit(
        self,
        images: Data,
        y: Data = None,
        *,
        mask: Data = None,
        exclude: Data = None,
        progress: bool = False,
    ) -> Self:
        """Learn from scratch.

        Args:
            images: One image, a stack, or a list or other iterable of images of any sizes.
            y: Ignored.
            mask: Weighs each patch by its value at the patch's centre: one (rows, columns) plane
                for all the images, or one for each. "center" favours the middle.
            exclude: Planes of the same form. Every patch that touches a non-zero value is dropped.
            progress: Show a bar for each pass over the patches.
        """
        state = self._extended(PatchState(self._settings()), images, mask, exclude, True, progress)
        count = state.scatter.count if state.scatter else 0
        if count <= state.settings.task.ddof:
            raise ValueError(
                f"Found {count:g} patch(es) to fit on, which is not above ddof. Give more images "
                "or larger ones, or exclude less."
            )
        state.solved()
        self._state = state
        return self

    def partial_fit(
        self, images: Data, y: Data = None, *, mask: Data = None, exclude: Data = None
    ) -> Self:
        """Add images. The result equals one `fit` on all of them, with two exceptions.

        `n_patches` are drawn from each batch. And with `normalize_contrast`, the first batch fixes
        the channels' scales and the default `contrast_eps`.
        """
        settings, state = self._settings(), self._state
        if state is not None and state.settings.sampling != settings.sampling:
            raise ValueError(
                "partial_fit can't continue after a change to the size or the preparation of the "
                "patches. Call fit to start again."
            )
        if state is not None:
            settings.task.seed = state.settings.task.seed  # and so the same random projection
        state = replace(state, settings=settings, solution=None) if state else PatchState(settings)
        self._state = self._extended(state, images, mask, exclude, False, False)
        return self

    def _extended(
        self, state: PatchState, images: Data, mask: Data, exclude: Data, last: bool, shown: bool
    ) -> PatchState:
        channel_axis = state.settings.sampling.channel_axis
        same_for_all = exclude is None and (mask is None or isinstance(mask, str))
        if is_stream(images) and same_for_all and state.settings.reads_once:
            for batch in Images.batches(images, channel_axis, state.layout, shown):
                state = state.extended(batch, mask, None, False)
            return state
        if not chunked.is_dask(images):
            images = Images(images, channel_axis, layout=state.layout, shown=shown)
        return state.extended(images, mask, exclude, last)

    def _apply(
        self, images: Data, run: Callable[[PatchState, Images, Any], Any], out: Any, shown: bool
    ) -> Any:
        state = self._fitted
        state.solved()
        channel_axis, layout = state.settings.sampling.channel_axis, state.layout
        if not chunked.is_dask(images):
            return run(state, Images(images, channel_axis, layout=layout, shown=shown), out)
        images, stacked = stack_chunks(images, channel_axis, layout)

        def of_chunk(chunk: Array) -> Any:
            return run(state, Images(chunk, channel_axis, 0, stacked, layout), None)

        return chunked.deliver(chunked.lazy_map(images, of_chunk, [0] * stacked), out)

    def transform(self, images: Data, *, out: Any = None, progress: bool = False) -> Any:
        """Whitened images, in the form of the input.

        Each patch on the `stride` grid, and a last row and column flush with the border, is
        whitened. Each pixel is the `window`-weighted mean of the patches over it.
        """
        return self._apply(images, _whitened_images, out, progress)

    def fit_transform(
        self, images: Data, y: Data = None, *, mask: Data = None, exclude: Data = None
    ) -> Any:
        """`fit(images).transform(images)`."""
        return self._fit_then_transform(held(images), mask=mask, exclude=exclude)

    def transform_patches(
        self,
        images: Data,
        stride: int | tuple[int, int] = 1,
        *,
        out: Any = None,
        progress: bool = False,
    ) -> Any:
        """The whitened patches at 0, stride, 2·stride, …, as (rows, columns, k) for each image."""
        return self._apply(images, functools.partial(_whitened_patches, stride), out, progress)

    def inverse_transform(self, images: Data) -> NoReturn:
        """Raises: averaging the patches loses information."""
        raise ValueError(
            "Averaging overlapping patches has no inverse. For patches, use "
            "Z @ coloring_.T + mean_. For whole images that must come back, use Whitener."
        )

    def to_torch(
        self,
        *,
        output: str = "images",
        stride: int | tuple[int, int] | None = None,
        input_scale: float | None = None,
    ) -> Any:
        """A frozen float32 `torch.nn.Module` that takes (N, C, H, W).

        Args:
            output: "images" matches `transform`. "patches" matches `transform_patches`, as
                (N, k, rows, columns): the whitening convolution, for a network's first layer.
            stride: None takes the model's for images, and 1 for patches.
            input_scale: As for `Whitener.to_torch`.
        """
        state, blends = (
            self._fitted,
            arguments.choice("output", output, ("images", "patches")) == "images",
        )
        settings, patch_map, window = state.settings, state.map, None
        assert state.layout is not None
        scale, size = checked_scale(input_scale, state.layout.eight_bit), patch_map.size
        steps = settings.stride if blends else (1, 1)
        steps = steps if stride is None else arguments.pair("stride", stride)
        if blends:
            require_images(state)
            require_no_gaps(steps, size)
            window = np.outer(*tapers(settings.window, size))
        (shift, bias), affine = patch_map.shift_and_bias, patch_map.affine
        return torch_modules().Patches(
            size,
            steps,
            patch_map.matrix,
            bias,
            shift,
            affine.preparation,
            affine.clip,
            window,
            scale,
        )

    @property
    def filters_(self) -> Floats:
        """(k, height, width, channels) The rows of `whitening_`, as patches."""
        matrix = self.whitening_
        return matrix.reshape(len(matrix), *self._fitted.settings.sampling.size, -1)

    def _standardization(self, which: int) -> Floats | None:
        pixels = self._fitted.pixels
        return None if pixels is None else frozen(np.array(standardization(pixels)[which]))

    @property
    def channel_mean_(self) -> Floats | None:
        """(channels,) What `standardize_channels` subtracts, or None."""
        return self._standardization(0)

    @property
    def channel_scale_(self) -> Floats | None:
        """(channels,) What `standardize_channels` divides by, or None."""
        return self._standardization(1)

    @property
    def contrast_eps_(self) -> float | None:
        """The `contrast_eps` in use, or None if contrast isn't normalised."""
        return self._fitted.contrast_eps
