"""Every estimator that learns from samples, with images that they can all be fitted on."""

import eigenwhite as ew
import numpy as np
from sklearn import clone
from support import photo

# These learn by batches. Each is exact: its batches add up to one fit.
BATCHED = [
    ew.PCA(5, solver="covariance"),
    ew.Whitener(shrinkage=0.1, solver="covariance"),
    ew.Whitener(axis=-1),
    ew.PatchWhitener(3),
    ew.BlockKLT(2, 4),
    ew.TwoDPCA(3, side="both", max_iter=0),
]
TRANSFORMERS = [*BATCHED, ew.KernelTwoDPCA(3, n_landmarks=40)]
# Their results have the input's shape, so they can overwrite it.
IN_PLACE = [*BATCHED[1:4], ew.TwoDPCA(6), ew.KernelTwoDPCA(6, n_landmarks=40)]


def images(count=160, dtype="f8", seed=0):
    return photo(np.random.default_rng(seed), (count, 8, 6, 3), dtype)


def fitted(estimator, data=None):
    return clone(estimator).fit(images() if data is None else data)
