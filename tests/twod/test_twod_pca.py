import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference
from sklearn.decomposition import KernelPCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from support import assert_close, peak_bytes, photo

FORMS = {"right": (None, 3), "left": (3, None), "auto": (None, 3), "both": (3, 3)}


def faces(rng, count=30, dtype="f8", channels=None):
    images = photo(rng, (count, 14, 11, channels or 1), dtype)
    return images if channels else images[..., 0]


@pytest.mark.parametrize("side", FORMS)
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("center", [True, False])
def test_matches_the_reference(rng, side, dtype, center):
    images = faces(rng, dtype=dtype)
    model = ew.TwoDPCA(3, side=side, max_iter=0, center=center)
    expected, left, right = reference.twod_pca(images.astype("f8"), *FORMS[side], center=center)
    Z = model.fit_transform(images)
    assert_close(Z, expected, dtype)
    for ours, columns in [(model.left_components_, left), (model.right_components_, right)]:
        assert (ours is None) == (columns is None)
    rebuilt = expected if left is None else left @ expected
    rebuilt = (rebuilt if right is None else rebuilt @ right.T) + images.mean(0, "f8") * center
    assert_close(model.inverse_transform(Z), rebuilt, dtype)
    assert_close(model.reconstruction_error(images), np.square(rebuilt - images).sum((1, 2)))
    assert_close(model.transform(images[4]), expected[4], dtype)
    assert_close(model.inverse_transform(Z[4]), rebuilt[4], dtype)


def test_refining_lowers_the_error(rng):
    images = faces(rng) + 20 * rng.standard_normal((30, 14, 11))
    models = [ew.TwoDPCA((2, 3), side="both", max_iter=n, tol=0).fit(images) for n in (0, 1, 2)]
    errors = [model.reconstruction_error(images).sum() for model in models]
    assert errors[0] > errors[1] > errors[2]
    assert_close(models[2].transform(images), reference.twod_pca(images, 2, 3, rounds=2)[0], 1e-9)
    settled = ew.TwoDPCA((2, 3), side="both").fit(images)
    assert 0 < settled.n_iter_ < 20
    assert settled.n_components_ == (2, 3)
    kept = settled.transform(images).var(axis=0, ddof=1).sum()
    assert settled.explained_variance_[1].sum() == pytest.approx(kept)


def test_two_images_can_have_full_rank(rng):
    model = ew.TwoDPCA(None).fit(images := rng.random((2, 14, 11)))
    assert_close(model.explained_variance_, reference.eigh(reference.g_matrix(images))[0])
    assert model.explained_variance_.min() > 0
    assert model.explained_variance_ratio_.sum() == pytest.approx(1)


@pytest.mark.parametrize("side", FORMS)
def test_colour_channels_share_the_bases(rng, side):
    images = faces(rng, channels=3)
    model = ew.TwoDPCA(3, side=side).fit(images)
    planes = np.moveaxis(images - images.mean(axis=0), 3, 1)
    grey = ew.TwoDPCA(3, side=side, center=False).fit_transform(planes.reshape(-1, 14, 11))
    expected = grey.reshape(30, 3, *grey.shape[1:])
    assert_close(model.transform(images), np.moveaxis(expected, 1, 3), 1e-6)
    first = ew.TwoDPCA(3, side=side, channel_axis=1).fit(np.moveaxis(images, 3, 1))
    assert_close(first.transform(np.moveaxis(images, 3, 1)), expected, 1e-6)
    assert model.mean_.shape == (14, 11, 3)
    assert model.inverse_transform(model.transform(images)).shape == images.shape
    with pytest.raises(ValueError, match="channels first"):
        model.transform(np.moveaxis(images, 3, 1))


@pytest.mark.parametrize("side", FORMS)
@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_batches_equal_one_fit(rng, tmp_path, side, dtype):
    images = faces(rng, dtype=dtype) + np.array({"u1": 0, "f4": 1000, "f8": 1e8}[dtype], dtype)
    model = ew.TwoDPCA(3, side=side)
    for batch in (images[:0], images[0], images[1:8]):
        model.partial_fit(batch)
    model.save(tmp_path / "model")
    model = ew.load(tmp_path / "model").partial_fit(images[8:])
    whole = ew.TwoDPCA(3, side=side, max_iter=0).fit(images)
    assert_close(np.array(model.explained_variance_), np.array(whole.explained_variance_), 1e-9)
    assert_close(model.fit(iter(np.split(images, 3))).mean_, whole.mean_)


def test_weights_count_repeats(rng):
    images, counts = faces(rng, dtype="u1"), rng.integers(0, 3, 30)
    weighted = ew.TwoDPCA(3, side="both").fit(images, sample_weight=counts)
    repeated = ew.TwoDPCA(3, side="both").fit(np.repeat(images, counts, axis=0))
    assert_close(weighted.left_components_, repeated.left_components_)


@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_equal_images_give_zero(rng, dtype):
    images = np.repeat(faces(rng, 1, dtype), 7, axis=0)
    model = ew.TwoDPCA(2, side="both")
    assert not model.fit_transform(images).any()
    assert not np.any(model.explained_variance_)


@pytest.mark.parametrize("kind", [ew.TwoDPCA, ew.KernelTwoDPCA])
def test_flat_rows_in_a_pipeline(rng, kind):
    images = faces(rng)
    rows, reducer = images.reshape(30, -1), kind(3, image_shape=(14, 11), flatten=True)
    pipeline = make_pipeline(reducer, KNeighborsClassifier(1)).set_output(transform="pandas")
    assert pipeline.fit(rows, np.arange(30) % 3).score(rows, np.arange(30) % 3) == 1
    assert pipeline[-1].feature_names_in_.tolist() == reducer.get_feature_names_out().tolist()
    assert_close(reducer.transform(rows), kind(3).fit_transform(images).reshape(30, -1))
    out = np.empty((30, 42), order="F")
    assert_close(reducer.transform(rows, out=out), reducer.transform(rows))


@pytest.mark.parametrize("side", ["left", "both"])
def test_large_stacks_are_not_copied(rng, side):
    images = photo(rng, (500, 100, 90, 1))[..., 0].repeat(4, axis=0)
    model = ew.TwoDPCA(5, side=side)
    assert peak_bytes(lambda: model.fit_transform(images)) < images.nbytes / 2
    exact = ew.TwoDPCA(5, side=side).fit(images.astype("f8"))
    assert_close(model.left_components_, exact.left_components_, 1e-4)


@pytest.mark.parametrize("model", [ew.TwoDPCA(2), ew.KernelTwoDPCA(2), ew.PCA(2)], ids=repr)
def test_bad_stacks(rng, model):
    images = faces(rng)
    with pytest.raises(ValueError, match=r"image 2 has shape \(13, 11\).*load_images\(size="):
        model.fit([images[0], images[1], images[2, 1:]])
    model.fit(images)
    for images[5, 6, 7], name in [(np.nan, "NaN"), (np.inf, "infinity")]:
        for call in (model.fit, model.transform):
            with pytest.raises(ValueError, match=rf"{name} at index \(5, 6, 7\)"):
                call(images)


def test_bad_arguments(rng):
    with pytest.raises(ValueError, match="image_shape"):
        ew.TwoDPCA().fit(rng.random((30, 154)))
    with pytest.raises(ValueError, match="n_components=12"):
        ew.TwoDPCA(12).fit(faces(rng))
    with pytest.raises(ValueError, match="side='both'"):
        ew.TwoDPCA((2, 2)).fit(faces(rng))


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_every_row_as_a_landmark_is_exact_kernel_pca(rng, kernel):
    images, unseen = faces(rng, 12), faces(rng, 2)
    model = ew.KernelTwoDPCA(4, kernel=kernel).fit(images)
    expected = reference.kernel_twod_pca(images, 4, kernel)
    assert_close(np.abs(model.transform(images)), np.abs(expected), 1e-6)
    rows, others = ((stack - images.mean(axis=0)).reshape(-1, 11) for stack in (images, unseen))
    theirs = KernelPCA(4, kernel=kernel, gamma=model.gamma_, eigen_solver="dense").fit(rows)
    assert_close(
        np.abs(model.transform(unseen)).reshape(-1, 4), np.abs(theirs.transform(others)), 1e-6
    )


def test_landmarks_approximate_it_at_any_scale(rng, tmp_path):
    images = faces(rng, 60)
    model = ew.KernelTwoDPCA(2, n_landmarks=200)
    Z = model.fit_transform(images)
    assert_close(np.abs(Z), np.abs(reference.kernel_twod_pca(images, 2)), 0.05)
    assert_close(model.fit_transform(images / 255), Z, 1e-6)
    model.save(tmp_path / "model")
    assert_close(ew.load(tmp_path / "model").transform(images / 255), Z, 1e-6)


def test_empty_and_ambiguous_batches(rng):
    model = ew.TwoDPCA(2).partial_fit([]).partial_fit(images := faces(rng))
    assert model.reconstruction_error(images[:0]).shape == (0,)
    with pytest.raises(ValueError, match="channel_axis=-1"):
        ew.TwoDPCA(2).fit(iter(images[..., None]))


def test_landmarks_are_centred_rows(rng):
    images = rng.random((6, 5, 4, 3))
    rows = (images - images.mean(axis=0)).transpose(0, 3, 1, 2).reshape(-1, 4)
    assert_close(ew.KernelTwoDPCA(2).fit(images).landmarks_, rows)
    few = ew.KernelTwoDPCA(2, n_landmarks=9).fit(images).landmarks_
    assert np.count_nonzero(np.abs(few[:, None] - rows).max(axis=2) < 1e-12) == 9


@pytest.mark.parametrize("estimator", [ew.TwoDPCA, ew.KernelTwoDPCA])
def test_minute_images_are_refused_but_faint_borders_are_not(rng, estimator):
    images = rng.standard_normal((30, 6, 60))
    with pytest.raises(ValueError, match="too small"):
        estimator(3).fit(images * 1e-200)
    fading = np.exp(-(np.linspace(0, 26, 60) ** 2))
    faded, cut = (estimator(3).fit(images * edge) for edge in (fading, fading * (fading > 1e-30)))
    assert_close(faded.explained_variance_, cut.explained_variance_)
