import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference
from support import assert_close, correlated, photo


@pytest.mark.parametrize("strength", [0, 0.3, 1])
@pytest.mark.parametrize("rows", [(300, 200), (300, 8), (8, 200), (30, 9)], ids=str)
def test_matches_the_reference_at_any_rank(rng, rows, strength):
    X, like = correlated(rng, rows[0], 40), 3 * correlated(rng, rows[1], 40)
    assert_close(ew.recolor(X, like, strength=strength), reference.recolor(X, like, strength))


def test_photos_of_different_sizes(rng):
    image, like = photo(rng, (30, 40, 3)), photo(rng, (2, 25, 20, 3)) / 255
    result = ew.recolor(image, like, axis=-1)
    assert (result.shape, result.dtype) == (image.shape, np.float32)
    assert_close(np.cov(result.reshape(-1, 3).T), np.cov(like.reshape(-1, 3).T), 1e-5)
    assert_close(result.mean((0, 1), "f8"), like.mean((0, 1, 2)), 1e-6)
    with pytest.raises(ValueError, match="axis"):
        ew.recolor(image, like)


def test_feature_maps_with_dead_channels(rng):
    content, style = np.maximum(rng.standard_normal((2, 1, 16, 9, 9), "f4"), 0)
    content[:, 3] = style[:, 5] = 0
    rows = [maps.reshape(16, -1).T.astype("f8") for maps in (content, style)]
    assert_close(
        ew.recolor(content, style, axis=1).reshape(16, -1).T,
        reference.recolor(*rows),
        content.dtype,
    )


def test_a_flat_image_takes_the_mean(rng):
    like = photo(rng, (9, 9, 3), "f8")
    assert_close(
        ew.recolor(np.ones((1, 2, 3)), like, axis=2), np.tile(like.mean((0, 1)), (1, 2, 1))
    )
