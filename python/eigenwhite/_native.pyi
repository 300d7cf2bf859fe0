"""The compiled kernels. The headers in cpp/kernels give their equations."""

from typing import Literal

from ._types import Array, Floats
from .engine.operand import Operand

Products = Literal["float32", "float64", "exact"]

def supported_instruction_sets() -> list[str]: ...
def build_info() -> dict[str, str]: ...
def get_num_threads() -> int: ...
def set_num_threads(count: int, /) -> None: ...
def moments(
    samples: Operand, weights: Floats | None, total: float, products: Products, diagonal: bool, /
) -> tuple[Floats, Floats, Floats, Floats | None, bool, bool, bool]:
    """Returns mean, mean_low, matrix, spread, finite, underflowed, off_centre."""

def scatter(samples: Operand, weights: Floats | None, products: Products, /) -> Floats: ...
def gram(samples: Operand, products: Products, /) -> Floats: ...
def pack(right: Operand, wide: bool, /) -> Array: ...
def project(
    left: Operand,
    right: Operand,
    packed: Array | None,
    addend: Operand | None,
    bias: Floats | None,
    out: Array,
    split: int,
    wide: bool,
    clip: float,
    normalize: bool,
    /,
) -> bool:
    """Multiplies in float64 if `wide`, else in float32. Returns whether all came out finite."""

def eigh(matrix: Floats) -> tuple[Floats, Floats]: ...
def orient(rows: Floats) -> Floats: ...
