"""Patch whitening, block coding and denoising."""

import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference

from . import inputs
from .errors import relative_error
from .race import OURS

# The images, the patch size, what to call them, and the targets to fit, project and whiten.
SOURCES = {
    "photo": (lambda: inputs.photo()[None], 8, "8×8×3 patch of a 512×768 photo", (15, 2.5, 15)),
    "stack": (lambda: inputs.cifar(1000), 6, "6×6×3 patch of 1000 32×32 images", (3, 3, 3)),
}
every_source = pytest.mark.parametrize("source", SOURCES)


def fit_all(images, size):
    return reference.fit_patches(reference.prepare(reference.patches(images, size)))[1]


@pytest.mark.parametrize("contender", [OURS, "NumPy"])
@every_source
def test_fit(race, contender, source):
    load, size, name, targets = SOURCES[source]
    images = load()
    exact = fit_all(images.astype("f8"), size)
    runs = {
        OURS: lambda: ew.PatchWhitener(size).fit(images).whitening_,
        "NumPy": lambda: fit_all(images, size),
    }
    race(f"fit on every {name}", runs[contender], lambda W: relative_error(W, exact), targets[0])


@pytest.mark.parametrize("contender", [OURS, "NumPy"])
def test_fit_on_sampled_patches(race, contender):
    images = inputs.cifar(10_000)

    def ours():
        model = ew.PatchWhitener(6, n_patches=400_000, normalize_contrast=True)
        return model.fit(images).whitening_

    def numpy():
        view = np.lib.stride_tricks.sliding_window_view(images, (6, 6, 3), (1, 2, 3))
        places = np.random.default_rng(0).integers(0, view.shape[:3], (400_000, 3))
        rows = view[tuple(places.T)].reshape(len(places), -1).astype("f4")
        rows -= rows.mean(axis=1, keepdims=True)
        variances = np.einsum("ij,ij->i", rows, rows) / rows.shape[1]
        rows /= np.sqrt(variances + 0.01 * variances.mean())[:, None]
        return reference.fit_patches(rows)[1]

    # The error here is the sample's own, against a fit on every patch.
    exact = ew.PatchWhitener(6, normalize_contrast=True).fit(images).whitening_
    name = "fit on 400k sampled, contrast-normalised patches"
    race(name, ours if contender == OURS else numpy, lambda W: relative_error(W, exact), 3)


def folded(model):
    """The fitted map as patch @ matrix + bias, which spares the peers the centring."""
    matrix = model.whitening_.T
    return matrix - matrix.mean(axis=0), -model.mean_ @ matrix


def torch_patches(images, matrix, bias, size):
    torch = pytest.importorskip("torch")
    filters = torch.from_numpy(matrix.T.reshape(-1, size, size, 3).astype("f4")).permute(0, 3, 1, 2)
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2).float()
    return torch.nn.functional.conv2d(pixels, filters, torch.from_numpy(bias.astype("f4")))


def fitted(source):
    load, size, name, targets = SOURCES[source]
    return load(), size, name, targets, ew.PatchWhitener(size).fit(load())


@pytest.mark.parametrize("contender", [OURS, "NumPy", "PyTorch"])
@every_source
def test_project(race, contender, source):
    images, size, name, targets, model = fitted(source)
    matrix, bias = folded(model)
    exact = reference.patches(images[:1].astype("f8"), size) @ matrix + bias

    def numpy():
        Z = reference.project_patches(images, matrix.T.reshape(-1, size, size, 3))
        return np.add(Z, bias.astype("f4"), out=Z)

    runs = {
        OURS: lambda: model.transform_patches(images),
        "NumPy": numpy,
        "PyTorch": lambda: torch_patches(images, matrix, bias, size).permute(0, 2, 3, 1).numpy(),
    }
    race(f"project every {name}", runs[contender], lambda Z: relative_error(Z, exact), targets[1])


def torch_blend(images, matrix, bias, size):
    torch = pytest.importorskip("torch")
    window = np.outer(*[np.hanning(size + 2)[1:-1]] * 2).ravel()
    planar = np.arange(len(bias)).reshape(-1, 3).T.ravel()  # fold wants the channel first
    weights = np.repeat(window, 3)
    patches = torch_patches(images, (matrix * weights)[:, planar], (bias * weights)[planar], size)
    rows, columns = (
        np.convolve(np.ones(n - size + 1), np.hanning(size + 2)[1:-1]) for n in images.shape[1:3]
    )
    total = torch.nn.functional.fold(patches.flatten(2), images.shape[1:3], size)
    return (total / torch.from_numpy(np.outer(rows, columns)).float()).permute(0, 2, 3, 1).numpy()


@pytest.mark.parametrize("contender", [OURS, "NumPy", "PyTorch"])
@every_source
def test_whiten(race, contender, source):
    images, size, name, targets, model = fitted(source)
    matrix, bias = folded(model)
    exact = reference.map_patches(images[:1].astype("f8"), size, lambda x: x @ matrix + bias)
    single, offset = matrix.astype("f4"), bias.astype("f4")
    runs = {
        OURS: lambda: model.transform(images),
        "NumPy": lambda: reference.map_patches(images, size, lambda x: x @ single + offset),
        "PyTorch": lambda: torch_blend(images, matrix, bias, size),
    }
    name = f"whiten and blend every {name}"
    race(name, runs[contender], lambda Z: relative_error(Z, exact), targets[2])


@pytest.mark.parametrize("contender", [OURS, "NumPy"])
def test_block_klt(race, contender):
    image = inputs.photo()
    exact = reference.block_klt(image.astype("f8"), 8, 20)[1]
    runs = {
        OURS: lambda: ew.BlockKLT(8, 20).fit(image).reconstruct(image),
        "NumPy": lambda: reference.block_klt(image, 8, 20)[1],
    }
    race("block KLT of a photo, 20 of 192", runs[contender], lambda Z: relative_error(Z, exact))


def denoisers(sigma):
    restoration = pytest.importorskip("skimage.restoration")
    return {
        OURS: ew.denoise,
        "NumPy": lambda image: reference.denoise(image, sigma),
        "non-local means": lambda image: restoration.denoise_nl_means(
            image, patch_size=5, patch_distance=6, h=0.6 * sigma, sigma=sigma, channel_axis=-1
        ),
        "wavelets": lambda image: restoration.denoise_wavelet(
            image, channel_axis=-1, convert2ycbcr=True
        ),
    }


def with_noise(clean, sigma):
    return clean + sigma * np.random.default_rng(0).standard_normal(clean.shape, "f4")


@pytest.mark.parametrize("contender", [OURS, "NumPy", "non-local means", "wavelets"])
def test_denoise(race, contender):
    clean, run = inputs.photo(), denoisers(25)[contender]
    noisy = with_noise(clean, 25)
    race("denoise a photo", lambda: run(noisy), lambda Z: float(np.std(Z - clean)) / 255)


@pytest.mark.parametrize("sigma", [10, 25, 50])
def test_denoising_quality(remark, sigma):
    def psnr(run):
        errors = [np.mean((run(with_noise(c, sigma)) - c) ** 2) for c in inputs.photos()]
        return np.mean(10 * np.log10(255**2 / np.array(errors)))

    scores = [
        f"{name} {psnr(run):.2f}" for name, run in denoisers(sigma).items() if name != "NumPy"
    ]
    remark(f"PSNR in dB at σ = {sigma}{inputs.label('Kodak')}: " + ", ".join(scores))
