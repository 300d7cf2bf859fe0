"""Covariance functions for `KLExpansion.from_kernel`. r is the Euclidean distance ‖s − t‖."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._data import arguments
from ._io.schema import Stored
from ._types import Data, Floats

__all__ = ["Brownian", "BrownianBridge", "Exponential", "Gaussian", "Jakes", "Matern"]


class Covariance(Stored):
    """A function that is known to be symmetric and positive semi-definite."""

    variance: float
    smooth = False  # whether its matrices have low numerical rank

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (name == "nu" and value == math.inf):
                setattr(self, name, arguments.positive(name, value))

    def __call__(self, s: Data, t: Data, *, dim: int = 1) -> Any:
        """R(s, t), broadcast. For `dim` above 1, the last axis holds the coordinates."""
        s, t = np.asarray(s, float), np.asarray(t, float)
        return self.between(s, t) if dim > 1 else self.between(s[..., None], t[..., None])

    def between(self, s: Floats, t: Floats) -> Floats:
        """R(s, t), with the coordinates on the last axis."""
        raise NotImplementedError

    def require_domain(self, points: Floats) -> None:
        """Refuse (n, dim) points on which this is no covariance."""


class Isotropic(Covariance):
    def correlation(self, r: Floats) -> Floats:
        raise NotImplementedError

    def between(self, s: Floats, t: Floats) -> Floats:
        if s.shape[-1] == 1:
            r = np.abs(s[..., 0] - t[..., 0])
        else:
            r = np.sqrt(sum(np.square(s[..., i] - t[..., i]) for i in range(s.shape[-1])))
        return self.variance * self.correlation(r)


@dataclass
class Exponential(Isotropic, kind="Exponential"):
    """variance·exp(−r/length): the Ornstein-Uhlenbeck process."""

    length: float
    variance: float = 1.0

    def correlation(self, r: Floats) -> Floats:
        return np.exp(r * (-1 / self.length))


@dataclass
class Gaussian(Isotropic, kind="Gaussian"):
    """variance·exp(−r²/(2·length²))."""

    length: float
    variance: float = 1.0
    smooth = True

    def correlation(self, r: Floats) -> Floats:
        return np.exp(-0.5 * np.square(r / self.length))


@dataclass
class Matern(Isotropic, kind="Matern"):
    """variance·2^(1−nu)/Γ(nu)·z^nu·K_nu(z), where z = √(2·nu)·r/length.

    nu = 0.5 is `Exponential`, and an infinite nu is `Gaussian`.
    """

    length: float
    nu: float
    variance: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if 1000 < self.nu < math.inf:
            raise ValueError(f"nu={self.nu} is above 1000. Use Gaussian, which is its limit.")

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        return self.nu > 4

    def correlation(self, r: Floats) -> Floats:
        if self.nu == math.inf:
            return Gaussian(self.length).correlation(r)
        z = np.asarray(r * (math.sqrt(2 * self.nu) / self.length))
        # K_nu overflows for a large nu, so start from nu's fraction and climb, by
        # f(nu + 1) = f(nu) + z²·f(nu − 1)/(4·nu·(nu − 1)).
        steps = math.ceil(self.nu) - 1
        order = self.nu - steps
        below, current = _matern(z, order), _matern(z, order + 1) if steps else None
        for nu in order + np.arange(1, steps):
            below, current = current, current + z * z * below / (4 * nu * (nu - 1))  # type: ignore[assignment]
        return below if current is None else current


def _matern(z: Floats, nu: float) -> Floats:
    """For nu up to 2."""
    if nu in (0.5, 1.5):
        return np.exp(-z) * (1 + z * (nu > 1))
    from scipy.special import kv

    z = np.maximum(z, 1e-150)
    return np.where(z > 1e-150, 2 ** (1 - nu) / math.gamma(nu) * z**nu * kv(nu, z), 1.0)


@dataclass
class Jakes(Isotropic, kind="Jakes"):
    """variance·J₀(2π·doppler·r): a fading channel whose largest Doppler shift is `doppler`."""

    doppler: float
    variance: float = 1.0
    smooth = True

    def correlation(self, r: Floats) -> Floats:
        from scipy.special import j0

        return j0(2 * np.pi * self.doppler * r)

    def require_domain(self, points: Floats) -> None:
        if points.shape[1] > 2:
            raise ValueError("Jakes is indefinite beyond two dimensions. Use a line or a plane.")


@dataclass
class Brownian(Covariance, kind="Brownian"):
    """variance·min(s, t), for times from 0. In more dimensions, the product over them."""

    variance: float = 1.0

    def between(self, s: Floats, t: Floats) -> Floats:
        return self.variance * np.minimum(s, t).prod(axis=-1)

    def require_domain(self, points: Floats) -> None:
        if points.size and points.min() < 0:
            raise ValueError("Brownian is indefinite at negative times. Shift the points.")

    def times(self, line: Floats, rows: Floats) -> Floats:
        """rows @ R on an ascending line, by two running sums."""
        later = np.cumsum(rows[:, ::-1], axis=1)[:, ::-1]
        return self.variance * np.cumsum(later * np.diff(line, prepend=0), axis=1)


@dataclass
class BrownianBridge(Brownian, kind="BrownianBridge"):
    """variance·(min(s, t) − s·t), on [0, 1]. In more dimensions, the product over them."""

    def between(self, s: Floats, t: Floats) -> Floats:
        return self.variance * (np.minimum(s, t) - s * t).prod(axis=-1)

    def require_domain(self, points: Floats) -> None:
        if points.size and not 0 <= points.min() <= points.max() <= 1:
            raise ValueError("BrownianBridge is indefinite outside [0, 1]. Rescale the points.")

    def times(self, line: Floats, rows: Floats) -> Floats:
        return super().times(line, rows) - self.variance * (rows * line).sum(1)[:, None] * line
