"""Nearest neighbours, a block of distances at a time.

Features are (sample, group, value). A distance is the sum over the groups of Euclidean ones.
"""

import numpy as np

from .._types import Array, Floats
from ..engine.operand import Operand, materialize, product

_QUERIES, _DISTANCES = 256, 1 << 19


def _block_scores(queries: Floats, gallery: Floats) -> Floats:
    """Values that rise with the distance, from inner products."""
    total = None
    for group in range(queries.shape[1]):
        near, far = queries[:, group], gallery[:, group]
        lengths = np.einsum("ij,ij->i", far, far)
        scores = product(near, Operand(far.T, scale=np.full(len(far), -2.0)), bias=lengths)
        if queries.shape[1] == 1:
            return scores
        scores += np.einsum("ij,ij->i", near, near)[:, None]
        np.sqrt(np.maximum(scores, 0, out=scores), out=scores)
        total = scores if total is None else np.add(total, scores, out=total)
    assert total is not None
    return total


def _smallest(scores: Floats, count: int) -> Array:
    if count == 1:
        return scores.argmin(axis=1)[:, None]
    return np.argpartition(scores, min(count, scores.shape[1]) - 1, axis=1)[:, :count]


def nearest(queries: Array, gallery: Array, count: int) -> tuple[Floats, Array]:
    """The distances and indices of each query's `count` nearest, closest first."""
    distances, indices = np.empty((len(queries), count)), np.empty((len(queries), count), np.intp)
    # About a central point, an offset costs the inner products no digits.
    origin = gallery[:: max(1, len(gallery) // 64)].mean(axis=0, dtype=float).ravel()

    def centred(block: Array) -> Floats:
        return materialize(Operand(block, 1, origin)).reshape(block.shape)

    rows = max(1, min(_QUERIES, 4 * _DISTANCES // origin.size))
    step = max(16, min(_DISTANCES // max(1, min(rows, len(queries))), _DISTANCES // origin.size))
    for start in range(0, len(queries), rows):
        some = centred(queries[start : start + rows])
        best, where = np.empty((len(some), 0)), np.empty((len(some), 0), np.intp)
        for first in range(0, len(gallery), step):
            scores = _block_scores(some, centred(gallery[first : first + step]))
            found = _smallest(scores, count)
            best = np.concatenate([best, np.take_along_axis(scores, found, 1)], axis=1)
            where = np.concatenate([where, first + found], axis=1)
            kept = _smallest(best, count)
            best, where = np.take_along_axis(best, kept, 1), np.take_along_axis(where, kept, 1)
        # Inner products lose small distances, so the winners are measured directly.
        for rank in range(count):
            gaps = some - centred(gallery[where[:, rank]])
            best[:, rank] = np.sqrt(np.einsum("ijk,ijk->ij", gaps, gaps)).sum(axis=1)
        order = np.lexsort((where, best))
        distances[start : start + rows] = np.take_along_axis(best, order, 1)
        indices[start : start + rows] = np.take_along_axis(where, order, 1)
    return distances, indices
