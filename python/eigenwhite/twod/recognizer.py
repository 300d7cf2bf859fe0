"""`Recognizer`: classification and retrieval by nearest neighbours among reduced features."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._base import Estimator, Transformer
from .._data import arguments
from .._data.labels import checked_labels, encoded, family, joined
from .._data.table import Table
from .._data.values import as_array, readable, repeat_counts, require_finite
from .._io.records import Record
from .._types import Array, Data, Floats, Shape
from ._estimator import StackTransformer
from ._neighbours import nearest


@dataclass
class Gallery(Record, tag="gallery"):
    reducer: Any  # fitted
    metric: str
    n_neighbors: int
    sample_shape: Shape
    features: Array  # as `grouped` gives them
    classes: Array
    codes: Array  # each sample's place in `classes`

    def grouped(self, features: Data) -> Array:
        """As (sample, group, value), where a group is a column, or all the features."""
        features = readable(as_array(features, "The reducer's output"), "The reducer's output")
        require_finite(features, "The reducer's output")
        if isinstance(self.reducer, StackTransformer):
            layout = self.reducer._layout
            shape = layout.shape_of(*self.reducer._result_size)
            features = layout.as_planes(features.reshape(-1, *shape), shape)
        if self.metric == "columns" and features.ndim > 2:
            features = np.moveaxis(features, -1, 1)
        else:
            features = features[:, np.newaxis]
        features = features.reshape(*features.shape[:2], np.prod(features.shape[2:], dtype=int))
        if self.metric != "cosine":
            return features
        # Between unit vectors, 1 − cos is half the squared distance. A vector of zeros gets a
        # direction of its own, at right angles to all the others.
        lengths = np.sqrt(np.einsum("ijk,ijk->ij", features, features, dtype=float))[..., None]
        unit = features / np.where(lengths > 0, lengths, 1)
        return np.concatenate([unit, lengths == 0], 2, dtype=np.result_type(features, "f4"))


def _converted_once(X: Data, table: Table, reducer: Any) -> Data:
    """A list as the array that it has been made into, for a reducer that would do the same."""
    return table.data if isinstance(X, (list, tuple)) and isinstance(reducer, Transformer) else X


class Recognizer(Estimator[Gallery], tag="Recognizer"):
    """Labels each sample as its nearest training samples are, after a reduction.

    `Recognizer(PCA(50))` is eigenfaces.

    Args:
        reducer: Any of this library's reducers, or a scikit-learn transformer. A copy is fitted.
        metric: "cosine" (1 − cos), "euclidean" (Frobenius for matrices), or "columns" (the sum of
            the Euclidean distances between matching columns, where a vector is one column).
        n_neighbors: How many vote. A tie goes to the class with the nearest of them.

    >>> X = np.random.default_rng(0).random((4, 6, 5))
    >>> Recognizer(ew.TwoDPCA(2)).fit(X, ["a", "a", "b", "c"]).predict(X[2:] + 0.01).tolist()
    ['b', 'c']
    """

    def __init__(self, reducer: Any, *, metric: str = "cosine", n_neighbors: int = 1) -> None:
        self.reducer = reducer
        self.metric = metric
        self.n_neighbors = n_neighbors

    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit the reducer, and keep the features and labels as the gallery."""
        metric = arguments.choice("metric", self.metric, ("cosine", "euclidean", "columns"))
        if isinstance(self.reducer, type) or not hasattr(self.reducer, "fit_transform"):
            raise TypeError(
                f"reducer must be a transformer, such as PCA(50), not {self.reducer!r}."
            )
        table = Table(X)
        count, *shape = table.shape or (0,)
        labels = checked_labels(y, count)
        votes = arguments.integer("n_neighbors", self.n_neighbors, 1, max(1, count))
        reducer = copy.deepcopy(self.reducer)
        if isinstance(reducer, StackTransformer):
            reducer.set_output(transform="default")  # matrices fit in no DataFrame
        features = reducer.fit_transform(_converted_once(X, table, reducer), labels)
        # Our reducers that take no tables would read flat rows as one image.
        images_only = isinstance(reducer, Estimator) and not isinstance(reducer, Transformer)
        if np.shape(features)[:1] != (count,) or (images_only and len(shape) < 2):
            raise ValueError(
                f"{type(reducer).__name__} didn't read X of shape {table.shape} as {count} "
                "samples. Reshape flat rows to images first."
            )
        gallery = Gallery(reducer, metric, votes, tuple(shape), np.empty(0), *encoded(labels))
        gallery.features = gallery.grouped(features)
        self._state = gallery
        return self

    def partial_fit(self, X: Data, y: Data = None) -> Self:
        """Enrol more samples, of old or new classes. Only the first batch fits the reducer."""
        if self._state is None:
            return self.fit(X, y) if Table(X).shape[:1] != (0,) else self
        old, features = self._state, self._features(X)
        labels = checked_labels(y, len(features))
        if len(features) == 0:
            return self
        classes, codes = encoded(joined(old.classes[old.codes], labels))
        features = np.concatenate([old.features, features])
        self._state = replace(old, features=features, classes=classes, codes=codes)
        return self

    def _features(self, X: Data) -> Array:
        gallery, table = self._fitted, Table(X)
        shape, flat = gallery.sample_shape, (math.prod(gallery.sample_shape),)
        if len(shape) > 1 and table.shape == shape:
            X = table.whole()[np.newaxis]
        elif isinstance(gallery.reducer, Transformer) or table.shape[1:] == shape:
            X = _converted_once(X, table, gallery.reducer)
        elif table.shape[1:] == flat:
            X = table.whole().reshape(-1, *shape)
        else:
            raise ValueError(f"X has shape {table.shape}, but the gallery's samples have {shape}.")
        return gallery.grouped(gallery.reducer.transform(X))

    def kneighbors(self, X: Data, n_neighbors: int | None = None) -> tuple[Floats, Array]:
        """(distances, indices) of the nearest gallery samples, closest first: a row a query."""
        gallery = self._fitted
        count = gallery.n_neighbors if n_neighbors is None else n_neighbors
        count = arguments.integer("n_neighbors", count, 1, len(gallery.features))
        distances, indices = nearest(self._features(X), gallery.features, count)
        return distances**2 / 2 if gallery.metric == "cosine" else distances, indices

    def predict(self, X: Data) -> Array:
        """A label for each sample. One unbatched image gives an array of one."""
        gallery = self._fitted
        codes = gallery.codes[self.kneighbors(X)[1]]
        votes = [(codes == codes[:, [rank]]).sum(axis=1) for rank in range(codes.shape[1])]
        return gallery.classes[codes[np.arange(len(codes)), np.argmax(votes, axis=0)]]

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The share of the samples that are labelled right."""
        predicted = self.predict(X)
        labels = checked_labels(y, len(predicted))
        given, known = family(labels), family(self.classes_)
        if given and not given & known:
            raise TypeError(
                f"y holds {given.pop()}, but the classes are {known.pop()}. Match them."
            )
        weights = None if sample_weight is None else repeat_counts(sample_weight, labels.shape)
        return float(np.average(predicted == labels, weights=weights))

    @property
    def reducer_(self) -> Any:
        """The fitted copy of the reducer."""
        return self._fitted.reducer

    @property
    def classes_(self) -> Array:
        """The distinct labels."""
        return self._fitted.classes

    @property
    def labels_(self) -> Array:
        """The label of each gallery sample, which the indices from `kneighbors` refer to."""
        return self._fitted.classes[self._fitted.codes]

    @property
    def n_features_in_(self) -> int:
        """The number of values in a sample."""
        return math.prod(self._fitted.sample_shape)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.target_tags.required = tags.input_tags.three_d_array = True
        return tags
