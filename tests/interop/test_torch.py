import eigenwhite as ew
import numpy as np
import pytest
from support import assert_close, correlated, photo

torch = pytest.importorskip("torch")


def check(module, pixels, expected):
    """For a tensor of these pixels over 255."""
    x = torch.tensor(np.ascontiguousarray(pixels) / 255, dtype=torch.float32, requires_grad=True)
    result = module(x)
    assert_close(result.detach(), expected, 1e-4)
    assert_close(module(x[0]).detach(), expected[0], 1e-4)
    result.square().sum().backward()
    assert x.grad.isfinite().all()
    assert x.grad.any()
    assert not list(module.parameters())
    assert {value.dtype for value in module.state_dict().values()} == {torch.float32}
    assert_close(torch.export.export(module, (x.detach(),)).module()(x).detach(), expected, 1e-4)
    with torch.autocast("cpu"):
        assert (module(x) == result).all()
    with pytest.raises(ValueError, match="this module takes"):
        module(torch.zeros(2, 5, 4, 7))
    assert module.to("meta")(x.to("meta")).shape == result.shape


@pytest.mark.parametrize(
    "model",
    [
        ew.Whitener(shrinkage=0.1),
        ew.Whitener("zca-cor", eps=0.1, clip=1, normalize=True),
        ew.Whitener("standardize"),
        ew.Whitener(random_projection=5),
        ew.Whitener(axis=-1),
        ew.PCA(4, standardize=True),
        ew.TwoDPCA(3),
        ew.TwoDPCA(3, side="both", flatten=True),
    ],
    ids=repr,
)
@pytest.mark.parametrize("count", [20, 300])
def test_matches_transform(rng, model, count):
    images = photo(rng, (count, 6, 5, 3))
    expected = model.fit(images).transform(images)
    check(model.to_torch(input_scale=255), images, expected)
    planar = np.moveaxis(expected, 3, 1) if expected.ndim == 4 else expected
    check(model.to_torch(input_scale=255, channels_first=True), np.moveaxis(images, 3, 1), planar)


@pytest.mark.parametrize("model", [ew.Whitener(), ew.TwoDPCA(2, side="left")], ids=repr)
def test_grey_images_take_a_channel_axis(rng, model):
    images = photo(rng, (300, 6, 5, 1))[..., 0]
    module = model.fit(images).to_torch(input_scale=255, channels_first=True)
    check(module, images[:, None], model.transform(images)[:, None])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": (2, 3), "clip": 0.5, "standardize_channels": True},
        {"stride": 2, "normalize_contrast": True, "standardize_channels": True},
        {"normalize_contrast": True, "center_patches": False, "window": "uniform"},
    ],
    ids=str,
)
def test_patches(rng, options):
    images = photo(rng, (2, 16, 21, 3))
    model, planar = ew.PatchWhitener((3, 4), **options).fit(images), np.moveaxis(images, 3, 1)
    check(model.to_torch(input_scale=255), planar, np.moveaxis(model.transform(images), 3, 1))
    expected = np.moveaxis(model.transform_patches(images), 3, 1)
    check(model.to_torch(output="patches", input_scale=255), planar, expected)


@pytest.mark.parametrize("model", [ew.PCA(2), ew.TwoDPCA(2), ew.PatchWhitener(2)], ids=repr)
def test_eight_bit_models_must_be_told_the_scale(rng, model):
    images = photo(rng, (30, 6, 5, 3))
    with pytest.raises(ValueError, match="input_scale=255"):
        model.fit(images).to_torch()
    assert model.fit(images / 255).to_torch().input_scale == 1


def test_state_dict_and_an_offset(rng):
    X = correlated(rng, 500, 6, "f4") + 1000
    model, other = ew.Whitener().fit(X), ew.Whitener().fit(X * 2).to_torch()
    other.load_state_dict(model.to_torch().state_dict())
    assert_close(other(torch.from_numpy(X)), model.transform(X), X.dtype)


def test_state_dict_holds_the_contrast_eps(rng):
    images = photo(rng, (2, 9, 9, 3), "f4")
    model = ew.PatchWhitener(2, normalize_contrast=True)
    first, second = (model.fit(images * scale).to_torch() for scale in (1, 9))
    second.load_state_dict(first.state_dict())
    x = torch.from_numpy(images).permute(0, 3, 1, 2)
    assert (first(x) == second(x)).all()


@pytest.mark.parametrize("scale", [1e-25, 1e20])
def test_variances_beyond_float32_are_refused(rng, scale):
    model = ew.PatchWhitener(2, normalize_contrast=True).fit(photo(rng, (9, 9, 3), "f4") * scale)
    with pytest.raises(ValueError, match="beyond float32"):
        model.to_torch()


def test_tensors_as_input(rng):
    images = photo(rng, (30, 8, 9, 3), "f4")
    tensor = torch.from_numpy(images).requires_grad_()
    for run in [
        ew.PCA(3).fit_transform,
        ew.TwoDPCA(3).fit_transform,
        ew.PatchWhitener(3).fit_transform,
        ew.BlockKLT(2).fit_transform,
        ew.normalize_contrast,
        lambda x: ew.recolor(x, x[:5], axis=-1),
        lambda x: ew.Recognizer(ew.PCA(3)).fit(x, torch.arange(30)).predict(x) / 2,
    ]:
        assert_close(run(tensor), run(images))
        assert_close(np.array(run(list(tensor))), run(images))


def test_a_data_loader_as_the_source_and_the_user(rng):
    X = correlated(rng, 40_000, 50, "f4")
    data = torch.utils.data.TensorDataset(torch.from_numpy(X))
    model = ew.Whitener().fit(torch.utils.data.DataLoader(data, 5000))
    expected = ew.Whitener().fit_transform(X)
    loader = torch.utils.data.DataLoader(
        np.split(X, 4), None, num_workers=1, collate_fn=model.transform
    )
    assert_close(np.concatenate(list(loader)), expected, X.dtype)
