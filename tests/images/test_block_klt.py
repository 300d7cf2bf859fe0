import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference
from scipy.fft import dctn
from support import assert_close, photo


@pytest.mark.parametrize("shape", [(48, 64, 1), (45, 61, 3), (301, 453, 3)], ids=str)
@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_matches_the_reference(rng, shape, dtype):
    image = photo(rng, shape, dtype)
    coefficients, rebuilt = reference.block_klt(image.astype("f8"), (4, 8), 6)
    model = ew.BlockKLT((4, 8), 6)
    assert_close(model.fit_transform(image), coefficients, dtype)
    assert_close(model.reconstruct(image), rebuilt, dtype)
    assert_close(model.inverse_transform(coefficients, image.shape), rebuilt)
    assert model.inverse_transform(coefficients).shape == (
        -(-shape[0] // 4) * 4,
        -(-shape[1] // 8) * 8,
        shape[2],
    )


def test_the_error_is_the_dropped_eigenvalues_and_beats_the_dct(rng):
    image = photo(rng, (96, 128, 1), "f8")
    blocks = reference.patches(image, 4, 4).reshape(-1, 4, 4)
    cosines = np.sort(dctn(blocks, axes=(1, 2), norm="ortho").var(axis=0, ddof=1).ravel())
    for count in range(1, 16):
        model = ew.BlockKLT(4, count).fit(image)
        error = np.square(model.reconstruct(image) - image).sum() / (len(blocks) - 1)
        assert error == pytest.approx(model.truncation_error_)
        assert error <= cosines[:-count].sum()


@pytest.mark.parametrize("size", [(8, 4), (6, 8)], ids=str)
def test_exact_round_trip_with_the_corners(rng, size):
    image = rng.random((8, 12))
    model = ew.BlockKLT(size, None).fit(image)
    assert_close(model.reconstruct(image), image)
    assert_close(model.inverse_transform(model.transform(image), image.shape), image)


@pytest.mark.parametrize("stride", [1, 3])
def test_overlap(rng, stride):
    image = photo(rng, (70, 90, 3), "f8")
    model = ew.BlockKLT(6, 4).fit(image)
    projection = model.components_.T @ model.components_
    expected = reference.map_patches(
        image, 6, lambda x: (x - model.mean_) @ projection + model.mean_, stride, "uniform"
    )
    assert_close(model.reconstruct(image, stride), expected)


def test_lists_batches_and_channels_first(rng, tmp_path):
    images = [photo(rng, (rows, 21, 3)).transpose(2, 0, 1) for rows in (17, 30)]
    whole = ew.BlockKLT(4, 0.9, channel_axis=0).fit(images)
    ew.BlockKLT(4, 0.9, channel_axis=0).partial_fit(images[0]).save(tmp_path / "model")
    model = ew.load(tmp_path / "model").partial_fit(images[1])
    assert_close(model.components_, whole.components_)
    decoded = model.inverse_transform(model.transform(images), [image.shape for image in images])
    for actual, expected in zip(decoded, whole.reconstruct(images), strict=True):
        assert_close(actual, expected)


def test_the_compression_ratio_counts_the_basis(rng):
    model = ew.BlockKLT(8, 10).fit(photo(rng, (64, 64, 3)))
    assert model.compression_ratio((80, 160, 3)) == 80 * 160 * 3 / (200 * 10 + 11 * 192)
    with pytest.raises(ValueError, match="shape"):
        model.inverse_transform(np.zeros((2, 2, 10)), (8, 16))


@pytest.mark.parametrize("trained", [(40, 48), (40, 48, 1)], ids=str)
@pytest.mark.parametrize("shape", [(37, 45), (37, 45, 1), (5, 37, 45), (5, 37, 45, 1)], ids=str)
def test_a_shape_reads_as_the_image_does(rng, trained, shape):
    model = ew.BlockKLT(4, None).fit(rng.random(trained))
    assert model.compression_ratio(shape) == model.compression_ratio((37, 45))
    image = rng.random(shape)
    assert_close(model.inverse_transform(model.transform(image), shape).reshape(shape), image)
