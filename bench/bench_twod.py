"""2D PCA and face recognition."""

import functools

import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference

from . import inputs
from .errors import relative_error
from .race import OURS

# Our arguments, and the reference's.
FORMS = {
    "right": ({}, (None, 10)),
    "left": ({"side": "left"}, (10, None)),
    "both sides": ({"side": "both", "max_iter": 0}, (10, 10)),
    "both sides, refined twice": ({"side": "both", "max_iter": 2, "tol": 0}, (10, 10, 2)),
}


@functools.cache
def exact(form):
    return reference.twod_pca(inputs.faces(10_000).astype("f8"), *FORMS[form][1])[0][:500].copy()


@pytest.mark.parametrize("contender", [OURS, "NumPy"])
@pytest.mark.parametrize(
    ("form", "dtype"), [*((form, "uint8") for form in FORMS), ("right", "float32")]
)
def test_twod_pca(race, contender, form, dtype):
    images, (options, counts) = inputs.faces(10_000).astype(dtype), FORMS[form]
    runs = {
        OURS: lambda: ew.TwoDPCA(10, **options).fit_transform(images),
        "NumPy": lambda: reference.twod_pca(images, *counts)[0],
    }
    target = 3 if (form, dtype) == ("right", "uint8") else 2
    name = f"2D PCA of 10k×112×92 {dtype} to 10, {form}"
    race(name, runs[contender], lambda Z: relative_error(Z, exact(form)), target)


def sklearn_eigenfaces(gallery, labels, queries):
    pytest.importorskip("sklearn")
    from sklearn import decomposition, neighbors, pipeline

    model = pipeline.make_pipeline(decomposition.PCA(50), neighbors.KNeighborsClassifier(1))
    rows, others = (images.reshape(len(images), -1).astype("f4") for images in (gallery, queries))
    return model.fit(rows, labels).predict(others)


def opencv_eigenfaces(gallery, labels, queries):
    model = pytest.importorskip("cv2.face").EigenFaceRecognizer_create(50)
    model.train(list(gallery), labels)
    return np.array([model.predict(image)[0] for image in queries])


def our_eigenfaces(gallery, labels, queries):
    return ew.Recognizer(ew.PCA(50), metric="euclidean").fit(gallery, labels).predict(queries)


RECOGNIZERS = {
    OURS: our_eigenfaces,
    "scikit-learn": sklearn_eigenfaces,
    "OpenCV": opencv_eigenfaces,
}


@pytest.mark.parametrize("contender", RECOGNIZERS)
def test_recognition(race, contender):
    images, labels, first = inputs.faces(400), np.arange(400) // 10, np.arange(400) % 10 < 5
    run = functools.partial(RECOGNIZERS[contender], images[first], labels[first], images[~first])
    name = "fit on 200 faces and recognise 200" + inputs.label("ORL")
    race(name, run, lambda predicted: np.mean(predicted != labels[~first]), 3)
