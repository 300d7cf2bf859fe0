"""Values that plain NumPy gives on the ORL faces (AT&T Laboratories Cambridge)."""

import eigenwhite as ew
import numpy as np
import pytest


@pytest.fixture(scope="module")
def orl(real_data):
    return real_data("orl")


def recognise(orl, reducer, metric):
    """Trains on each person's first five images. Gives the per cent right, and the reducer."""
    images, labels, first = orl["images"], orl["labels"], np.arange(400) % 10 < 5
    model = ew.Recognizer(reducer, metric=metric).fit(images[first], labels[first])
    return round(100 * model.score(images[~first], labels[~first]), 1), model.reducer_


def test_columns_against_d(orl):
    scores = [recognise(orl, ew.TwoDPCA(d), "columns")[0] for d in range(1, 11)]
    assert scores == [80, 89, 90, 91.5, 92, 92.5, 93, 92.5, 92.5, 92.5]


@pytest.mark.parametrize(
    ("reducer", "kept", "expected"),
    [
        (ew.PCA(0.95), 110, 88),
        (ew.TwoDPCA(0.95), 27, 90.5),
        (ew.TwoDPCA(0.95, side="both", max_iter=0), (26, 27), 90.5),
    ],
)
def test_most_of_the_variance(orl, reducer, kept, expected):
    score, fitted = recognise(orl, reducer, "euclidean")
    assert (score, fitted.n_components_) == (expected, kept)


@pytest.mark.parametrize(("count", "expected"), [(5, 2659.265), (10, 1958.727), (20, 1356.659)])
def test_refined_error(orl, count, expected):
    model = ew.TwoDPCA(count, side="both", center=False).fit(orl["images"])
    error = np.sqrt(model.reconstruction_error(orl["images"]).mean())
    assert error == pytest.approx(expected, abs=1e-3)


def test_held_out_variance_and_a_picture_that_is_no_face(orl, real_data):
    first = np.arange(400) % 10 < 5
    model = ew.PCA(0.95).fit(orl["images"][first])
    assert round(model.explained_variance_score(orl["images"][~first]), 2) == 0.76
    bikes = real_data("kodak")["kodim05"][200:312, 300:392, 1]
    assert model.reconstruction_error(bikes) > model.reconstruction_error(orl["images"]).max()
