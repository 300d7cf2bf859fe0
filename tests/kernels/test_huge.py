"""Inputs of more than 2³¹ values. They take 7 GB, so they run only with `pytest -m huge`."""

import eigenwhite as ew
import numpy as np
import pytest
from support import assert_close, photo

pytestmark = pytest.mark.huge


def test_a_table(rng):
    block = rng.integers(0, 200, (1000, 16), np.uint8)
    X = np.tile(block, (135_000, 1))
    X[-1] = 255
    assert X.size > 2**31
    counts = np.r_[np.full(999, 135_000), 134_999, 1]
    expected = ew.PCA(2).fit(np.vstack([block, X[-1]]).astype("f8"), sample_weight=counts)
    model = ew.PCA(2).fit(X)
    assert_close(model.components_, expected.components_)
    assert_close(model.transform(X)[-5:], expected.transform(X[-5:].astype("f8")))


def test_a_stack_of_images(rng):
    images = np.tile(photo(rng, (10, 512, 512, 1))[..., 0], (820, 1, 1))
    assert images.size > 2**31
    for model in (ew.PatchWhitener(3, ddof=0), ew.TwoDPCA(2, ddof=0)):
        expected = model.fit(images[:10]).explained_variance_
        assert_close(model.fit(images).explained_variance_, expected, 1e-9)
    assert_close(model.transform(images)[-10:], model.transform(images[:10]))
