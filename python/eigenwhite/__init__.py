"""Fast, accurate whitening and Karhunen-Loève transforms for NumPy."""

import importlib
from types import ModuleType

from . import covariances, kernels
from ._errors import AmplificationWarning, NotFittedError, RankWarning, TooLargeError
from ._io.schema import load
from ._runtime import __version__, build_info, get_num_threads, set_num_threads
from .images.block_klt import BlockKLT
from .images.contrast import normalize_contrast
from .images.denoising import denoise
from .images.loading import LoadedImages, load_images
from .images.patch_whitener import PatchWhitener
from .processes.expansion import KLExpansion
from .tables._report import Diagnosis
from .tables.diagnose import diagnose
from .tables.moments import Moments
from .tables.pca import PCA
from .tables.recolor import recolor
from .tables.whiten import whiten
from .tables.whitener import Whitener
from .twod.kernel_pca import KernelTwoDPCA
from .twod.recognizer import Recognizer
from .twod.twod_pca import TwoDPCA

__all__ = [
    "PCA",
    "AmplificationWarning",
    "BlockKLT",
    "Diagnosis",
    "KLExpansion",
    "KernelTwoDPCA",
    "LoadedImages",
    "Moments",
    "NotFittedError",
    "PatchWhitener",
    "RankWarning",
    "Recognizer",
    "TooLargeError",
    "TwoDPCA",
    "Whitener",
    "__version__",
    "build_info",
    "covariances",
    "denoise",
    "diagnose",
    "get_num_threads",
    "kernels",
    "load",
    "load_images",
    "normalize_contrast",
    "recolor",
    "set_num_threads",
    "whiten",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("plot", "reference"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
