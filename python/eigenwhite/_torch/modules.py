"""Fitted maps as frozen modules of plain PyTorch operations."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .._engine.affine import Affine
from .._engine.operand import NO_CLIP, Preparation, materialize
from .._engine.precision import FLOAT32_RANGE
from .._types import Floats, Shape


class Frozen(torch.nn.Module):  # type: ignore[misc]
    """Its values are buffers: they follow `to` and `state_dict`, and no optimiser sees them."""

    def __init__(self, input_scale: float, **arrays: Floats | None) -> None:
        super().__init__()
        for name, array in {"input_scale": np.array(input_scale), **arrays}.items():
            if array is None:
                setattr(self, name, None)  # torch.export stumbles over a buffer that is None
                continue
            self.register_buffer(name, tensor := torch.tensor(np.array(array, order="C")).float())
            if not tensor.isfinite().all():
                raise ValueError(
                    "The model's values are beyond float32. Rescale the data, and refit."
                )

    def compute(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        x, device = x.to(self.input_scale.dtype) * self.input_scale, x.device.type
        # Whitening magnifies rounding, so it stays out of mixed precision.
        if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
            with torch.autocast(device, enabled=False):
                return self.compute(x)
        return self.compute(x)


def _split(mean: Floats | None) -> dict[str, Floats | None]:
    """The mean as float32 holds it, and the rest, so that an offset costs no digits."""
    with np.errstate(over="ignore"):
        return {"mean": mean, "mean_low": None if mean is None else mean - mean.astype(np.float32)}


def _wrong_shape(x: Tensor, expected: str) -> ValueError:
    return ValueError(
        f"The input has shape {tuple(x.shape)}, but this module takes {expected}. Check the size, "
        "and where the channels are."
    )


class OfSamples(Frozen):
    """Takes a batch of samples, their flat rows, or one image, and moves the channels if asked."""

    def __init__(
        self, shape: Shape, channels_first: bool, input_scale: float, **arrays: Floats | None
    ) -> None:
        super().__init__(input_scale, **arrays)
        if channels_first and len(shape) not in (2, 3):
            raise ValueError(f"channels_first needs a model of images, not of shape {shape}.")
        self.shape, self.moves = shape, channels_first
        self.given = (*(shape[2:] or (1,)), *shape[:2]) if channels_first else shape

    def of_batch(self, x: Tensor) -> Tensor:
        """From samples of the fitted shape."""
        raise NotImplementedError

    def compute(self, x: Tensor) -> Tensor:
        if x.ndim == len(self.given) > 1 and x.shape == self.given:
            return self.compute(x[None])[0]
        flat = not self.moves and x.shape[1:] == (math.prod(self.shape),)
        if not flat and x.shape[1:] != self.given:
            raise _wrong_shape(x, f"(N, {', '.join(map(str, self.given))})")
        result = self.of_batch(
            (x.movedim(1, -1) if self.moves else x).reshape(x.shape[0], *self.shape)
        )
        if self.moves and result.ndim > 2:
            return result.movedim(-1, 1) if result.ndim == 4 else result[:, None]
        return result.flatten(1) if flat and self.flattens_flat else result

    flattens_flat = True


class Table(OfSamples):
    def __init__(
        self,
        affine: Affine,
        shape: Shape,
        keeps_shape: bool,
        axis: int | None,
        channels_first: bool,
        input_scale: float,
    ) -> None:
        """`axis` counts from the end."""
        steps = [materialize(step.operand) for step in (affine.first, affine.last) if step]
        if affine.scale is not None:
            steps[0] *= affine.scale[:, None]
        super().__init__(
            shape,
            channels_first and axis is None,
            input_scale,
            **_split(affine.shift),
            weight=steps[0],
            second_weight=steps[1] if affine.first else None,
            diagonal=affine.diagonal,
        )
        self.keeps_shape, self.clip, self.normalize = keeps_shape, affine.clip, affine.normalize
        self.axis = -3 if channels_first and axis is not None else axis

    def of_rows(self, x: Tensor) -> Tensor:
        centred = x if self.mean is None else x - self.mean - self.mean_low
        result = centred @ self.weight
        if self.second_weight is not None:
            result = result @ self.second_weight
        if self.diagonal is not None:
            result = result + centred * self.diagonal
        if self.clip != NO_CLIP:
            result = result.clamp(-self.clip, self.clip)
        return functional.normalize(result, dim=-1) if self.normalize else result

    def of_batch(self, x: Tensor) -> Tensor:
        result = self.of_rows(x.flatten(1))
        return result.reshape(x.shape) if self.keeps_shape else result

    def compute(self, x: Tensor) -> Tensor:
        if self.axis is None:
            return super().compute(x)
        if x.ndim < max(2, -self.axis) or x.shape[self.axis] != self.shape[0]:
            raise _wrong_shape(x, f"{self.shape[0]} features on axis {self.axis}")
        return self.of_rows(x.movedim(self.axis, -1)).movedim(-1, self.axis)


class TwoD(OfSamples):
    flattens_flat = False

    def __init__(
        self,
        shape: Shape,
        channels_last: bool,
        flatten: bool,
        channels_first: bool,
        input_scale: float,
        mean: Floats,
        **bases: Floats | None,
    ) -> None:
        moves = channels_first and (channels_last or len(shape) == 2)
        super().__init__(shape, moves, input_scale, **_split(mean), **bases)
        self.channels_last, self.flattens = channels_last, flatten

    def of_batch(self, x: Tensor) -> Tensor:
        x = x - self.mean - self.mean_low
        x = x.movedim(-1, 1) if self.channels_last else x
        x = x if self.right is None else x @ self.right.T
        x = x if self.left is None else self.left @ x
        x = x.movedim(1, -1) if self.channels_last else x
        return x.flatten(1) if self.flattens else x


class Patches(Frozen):
    """(N, C, H, W) to (N, k, rows, columns), or with a window, to blended images."""

    def __init__(
        self,
        size: Shape,
        stride: Shape,
        matrix: Floats,
        bias: Floats,
        shift: Floats,
        preparation: Preparation | None,
        clip: float,
        window: Floats | None,
        input_scale: float,
    ) -> None:
        """The map is ((pixels − shift), prepared) @ matrix + bias, with one shift a channel."""
        channels = len(shift)
        planar = np.arange(len(matrix)).reshape(-1, channels).T.ravel()  # as unfold orders a patch
        if window is not None:
            matrix, bias = matrix[:, planar], bias[planar]
        scale = preparation and preparation.scale
        low, high = FLOAT32_RANGE
        if preparation and preparation.eps and not low**2 < preparation.eps < high**2:
            raise ValueError("The patches' variances are beyond float32. Rescale, and refit.")
        super().__init__(
            input_scale,
            weight=matrix[planar].T.reshape(-1, channels, *size),
            bias=bias,
            **_split(shift[:, None, None]),
            scale=None if scale is None else scale[:channels, None, None],
            contrast_eps=None if preparation is None else np.array(preparation.eps),
            window=None if window is None else window.reshape(1, -1, 1),
        )
        self.size, self.stride, self.clip = size, stride, clip
        self.center = preparation is not None and preparation.center

    def of_grid(self, x: Tensor) -> Tensor:
        if self.contrast_eps is None:
            return functional.conv2d(x, self.weight, self.bias, self.stride)
        patches = functional.unfold(x, self.size, stride=self.stride)
        centred = patches - patches[:, :1]  # which makes a flat patch exactly 0
        centred = centred - centred.mean(1, keepdim=True)
        power = centred.square().mean(1, keepdim=True) + self.contrast_eps
        factor = (power > 0) * torch.where(power > 0, power, 1.0).rsqrt()
        result = self.weight.flatten(1) @ ((centred if self.center else patches) * factor)
        grid = [(x.shape[2 + i] - self.size[i]) // self.stride[i] + 1 for i in (0, 1)]
        return (result + self.bias[:, None]).unflatten(2, grid)

    def blended(self, x: Tensor) -> Tensor:
        # Where the grid stops short of a border, one more row or column lies flush with it.
        starts = [
            [0]
            + [x.shape[2 + i] - self.size[i]]
            * int((x.shape[2 + i] - self.size[i]) % self.stride[i] > 0)
            for i in (0, 1)
        ]
        total: Any = 0
        coverage: Any = 0
        for top in starts[0]:
            for left in starts[1]:
                part = x[:, :, top:, left:]
                patches = self.of_grid(part).flatten(2) * self.window.repeat(1, x.shape[1], 1)
                sums, weights = (
                    functional.pad(
                        functional.fold(values, part.shape[2:], self.size, stride=self.stride),
                        (left, 0, top, 0),
                    )
                    for values in (patches, self.window.expand(1, -1, patches.shape[2]))
                )
                total, coverage = total + sums, coverage + weights
        return total / coverage

    def compute(self, x: Tensor) -> Tensor:
        channels, (height, width) = self.weight.shape[1], self.size
        if (
            x.ndim not in (3, 4)
            or x.shape[-3] != channels
            or x.shape[-2] < height
            or x.shape[-1] < width
        ):
            raise _wrong_shape(x, f"(N, {channels}, H, W), of at least {height}×{width}")
        if x.ndim == 3:
            return self.compute(x[None])[0]
        x = x - self.mean - self.mean_low
        x = x if self.scale is None else x * self.scale
        result = self.of_grid(x) if self.window is None else self.blended(x)
        return result if self.clip == NO_CLIP else result.clamp(-self.clip, self.clip)
