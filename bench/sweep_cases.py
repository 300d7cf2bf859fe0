"""Random jobs for the sweep. Each maker yields (operation, description, {contender: call})."""

import functools
import pickle
import tempfile
from pathlib import Path

import eigenwhite as ew
import numpy as np
import pandas
from eigenwhite import reference
from sklearn import decomposition, kernel_approximation, neighbors, pipeline

from . import inputs, peers
from .bench_images import folded, torch_blend, torch_patches
from .race import OURS

DTYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f4", "f4", "f8", "f8", "f8"]
MOST_VALUES, MOST_WORK = 4e7, 1e10
BATCHES = 8  # in a stream of short, wide ones


def log_uniform(rng, low, high):
    return round(float(np.exp(rng.uniform(np.log(low), np.log(high)))))


def stored_as(values, dtype):
    """Values of order 1 in this dtype, spread over its range if that is small."""
    kind = np.dtype(dtype).kind
    if kind in "iu":
        values = np.clip(values * 20, -120, 120) + 125 * (kind == "u")
    return (values > 0 if kind == "b" else values).astype(dtype)


def random_table(rng, rows, features, dtype, deficient):
    X = rng.standard_normal((rows, features), "f4")
    X += rng.standard_normal((rows, 3), "f4") @ rng.standard_normal((3, features), "f4") / 2
    if deficient:
        X[:, -1] = X[:, 0]
    return stored_as(X, dtype)


def files(model, description, arrays):
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours"), Path(folder, "theirs.npz")
        model.save(ours)
        np.savez(theirs, *arrays)
        saves = {OURS: lambda: model.save(ours), "NumPy": lambda: np.savez(theirs, *arrays)}
        yield "save", description, saves
        loads = {OURS: lambda: ew.load(ours), "NumPy": lambda: dict(np.load(theirs))}
        yield "load", description, loads


def tables(rng):
    while True:
        rows, features = log_uniform(rng, 10, 1e7), log_uniform(rng, 2, 4096)
        if rows * features <= MOST_VALUES and rows * features * min(rows, features) <= MOST_WORK:
            break
    dtype, deficient = rng.choice(DTYPES), features > 3 and rng.random() < 0.2
    layout = rng.choice(["C", "C", "Fortran", "strided", "DataFrame", "axis=0"])
    rank = min(rows - 1, features - deficient)
    count = rank if rng.random() < 0.5 else log_uniform(rng, 1, rank)
    weights = rng.integers(1, 4, rows).astype(float) if rng.random() < 0.15 else None
    plain = X = random_table(rng, rows, features, dtype, deficient)
    if layout in ("Fortran", "axis=0"):
        plain = X = np.asfortranarray(X)
    elif layout == "strided":
        plain = X = np.repeat(X, 2, axis=1)[:, ::2]
    elif layout == "DataFrame":
        plain = X = pandas.DataFrame(X)
        if rows % 2:  # as read_csv gives it, with each column in its own memory
            plain = X = pandas.DataFrame({f"c{j}": X[j].copy() for j in X}, copy=False)
            layout += " of columns"
    axis, X = (0, X.T) if layout == "axis=0" else (None, X)
    description = f"{rows}×{features} {np.dtype(dtype)} to {count}, {layout}"
    description += ", rank-deficient" * deficient + ", weights" * (weights is not None)

    def floats():
        return reference.tables.as_floats(plain)

    def fresh():
        return ew.PCA(count, whiten=True, axis=axis)

    fits = {
        OURS: lambda: fresh().fit(X, sample_weight=weights),
        "NumPy": lambda: reference.fit_pca(plain, count, weights),
    }
    model, (mean, values, components) = fits[OURS](), fits["NumPy"]()
    theirs = decomposition.PCA(count, whiten=True).fit(floats())
    if weights is None:
        fits["scikit-learn"] = lambda: decomposition.PCA(count, whiten=True).fit(floats())
        fits["PyTorch"] = lambda: peers.torch_axes(plain, count)
        fits["NumPy"] = lambda: peers.numpy_axes(plain, count)
        if floats().dtype == "f4":
            fits["faiss"] = lambda: peers.faiss_model(np.ascontiguousarray(floats()), count, -0.5)
    yield "PCA.fit", description, fits

    roots = np.sqrt(np.abs(values))
    forward, backward = components.T / roots, components * roots[:, None]
    tensor = peers.tensor
    yield (
        "PCA.transform",
        description,
        {
            OURS: lambda: model.transform(X),
            "NumPy": lambda: (floats() - mean) @ forward,
            "PyTorch": lambda: (tensor(floats()) - tensor(mean)) @ tensor(forward),
            "scikit-learn": lambda: theirs.transform(floats()),
        },
    )
    Z = model.transform(X)
    rows_of_z = Z.T if axis == 0 else Z
    yield (
        "PCA.inverse_transform",
        description,
        {
            OURS: lambda: model.inverse_transform(Z),
            "NumPy": lambda: rows_of_z @ backward + mean,
            "PyTorch": lambda: tensor(mean).addmm(tensor(rows_of_z), tensor(backward)),
            "scikit-learn": lambda: theirs.inverse_transform(rows_of_z),
        },
    )

    def errors():
        centred = floats() - mean
        centred -= centred @ components.T @ components
        return np.einsum("ij,ij->i", centred, centred)

    yield (
        "PCA.reconstruction_error",
        description,
        {
            OURS: lambda: model.reconstruction_error(X),
            "NumPy": errors,
        },
    )
    if count < model.rank_ and features <= 1000:
        yield (
            "PCA.score_samples",
            description,
            {
                OURS: lambda: model.score_samples(X),
                "scikit-learn": lambda: theirs.score_samples(floats()),
            },
        )
    if features <= 1500:
        stream, total = fresh().partial_fit(X), np.zeros((features, features))

        batches = range(BATCHES if rows < features > 256 else 1)

        def extend():
            for _ in batches:
                stream.partial_fit(X, sample_weight=weights)
            return stream._fitted._summary.scatter  # which multiplies any batches that still wait

        def accumulate():
            for _ in batches:
                values = floats()
                centred = values - values.mean(axis=0)
                centred = centred if weights is None else centred * np.sqrt(weights)[:, None]
                np.add(total, centred.T @ centred, out=total)

        streams = {OURS: extend, "NumPy": accumulate}
        yield "PCA.partial_fit", f"{description}, {len(batches)} batches", streams
        if weights is None:
            yield (
                "Whitener.fit_transform",
                description,
                {
                    OURS: lambda: ew.Whitener(shrinkage=0.01, axis=axis).fit_transform(X),
                    "NumPy": lambda: peers.numpy_whiten(floats(), None, 0.01, zca=True),
                    "PyTorch": lambda: peers.torch_whiten(floats(), None, 0.01, zca=True),
                },
            )
    if features <= 1500 and axis is None and weights is None:
        recolorings = {OURS: lambda: ew.recolor(X, X), "NumPy": lambda: reference.recolor(X, X)}
        yield "recolor", description, recolorings
    yield from files(model, description, arrays_in(model))


def small_problems(rng):
    features = log_uniform(rng, 2, 100)
    rows = log_uniform(rng, 3 * features, 3000)
    count, dtype = log_uniform(rng, 1, 1e7 / rows / features), rng.choice(DTYPES)
    X = random_table(rng, count * rows, features, dtype, False).reshape(count, rows, features)
    shrinkage, floats = rng.choice([0, 0.1]), reference.tables.as_floats
    yield (
        "whiten, a stack",
        f"{X.shape} {X.dtype}, shrinkage {shrinkage}",
        {
            OURS: lambda: ew.whiten(X, shrinkage=shrinkage, batch_axes=1),
            "NumPy": lambda: peers.numpy_whiten(floats(X), None, shrinkage, zca=True),
            "PyTorch": lambda: peers.torch_whiten(floats(X), None, shrinkage, zca=True),
        },
    )
    order = log_uniform(rng, 30, 1500)
    C = reference.covariance(
        random_table(rng, log_uniform(rng, order / 2, 4 * order), order, "f8", False)
    )
    yield (
        "kernels.eigh",
        f"order {order}",
        {
            OURS: lambda: ew.kernels.eigh(C),
            "NumPy": lambda: np.linalg.eigh(C),
            "PyTorch": lambda: peers.torch_eigh(C),
        },
    )


def arrays_in(model):
    buffers = []
    pickle.dumps(model, 5, buffer_callback=buffers.append)
    return [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]


def patches(rng):
    while True:
        size, channels = int(rng.integers(2, 17)), int(rng.choice([1, 3]))
        height, width = log_uniform(rng, 20, 512), log_uniform(rng, 20, 768)
        count = log_uniform(rng, 1, 500) if height * width < 5000 else 1
        values = count * height * width * size**2 * channels
        if values <= MOST_VALUES and values * size**2 * channels <= MOST_WORK:
            break
    dtype, stride = rng.choice(["u1", "u1", "u2", "f4", "f8"]), int(rng.choice([1, 1, 2, size]))
    crop = inputs.photo()[None, :height, :width, :channels]
    images = (crop ^ rng.integers(0, 16, (count, *crop.shape[1:]), np.uint8)).astype(dtype)
    description = f"{images.shape} {images.dtype}, patch {size}, stride {stride}"
    model = ew.PatchWhitener(size, stride=stride).fit(images)
    matrix, bias = (part.astype(np.result_type(images, "f4")) for part in folded(model))
    yield (
        "PatchWhitener.fit",
        description,
        {
            OURS: lambda: ew.PatchWhitener(size).fit(images),
            "NumPy": lambda: reference.fit_patches(
                reference.prepare(reference.patches(images, size))
            ),
        },
    )
    filters = matrix.T.reshape(-1, size, size, channels)
    projections = {
        OURS: lambda: model.transform_patches(images, stride),
        "NumPy": lambda: reference.project_patches(images, filters, stride) + bias,
    }
    blends = {
        OURS: lambda: model.transform(images),
        "NumPy": lambda: reference.map_patches(images, size, lambda x: x @ matrix + bias, stride),
    }
    if (stride, channels, dtype) == (1, 3, "u1"):
        projections["PyTorch"] = lambda: torch_patches(images, matrix, bias, size)
        blends["PyTorch"] = lambda: torch_blend(images, matrix, bias, size)
    yield "PatchWhitener.transform_patches", description, projections
    yield "PatchWhitener.transform", description, blends
    if height * width > 2 * size**4 * channels:
        yield (
            "BlockKLT.fit and reconstruct",
            description,
            {
                OURS: lambda: ew.BlockKLT(size, size).fit(images[0]).reconstruct(images[0]),
                "NumPy": lambda: reference.block_klt(images[0], size, size),
            },
        )
    yield (
        "denoise",
        description,
        {
            OURS: lambda: ew.denoise(images[0], 5, patch_size=size),
            "NumPy": lambda: reference.denoise(images[0], 5, size),
        },
    )
    window = None if rng.random() < 0.5 else size
    yield (
        "normalize_contrast",
        f"{description}, window {window}",
        {
            OURS: lambda: ew.normalize_contrast(images, window),
            "NumPy": lambda: reference.normalize_contrast(images, window),
        },
    )


def stacks(rng):
    height, width = log_uniform(rng, 8, 256), log_uniform(rng, 8, 256)
    count, dtype = log_uniform(rng, 10, MOST_VALUES / height / width), rng.choice(DTYPES)
    images = random_table(rng, count, height * width, dtype, False).reshape(count, height, width)
    side, kept = rng.choice(["right", "left", "both"]), log_uniform(rng, 1, min(height, width))
    counts = (None if side == "right" else kept, None if side == "left" else kept)
    description = f"{images.shape} {images.dtype} to {kept}, {side}"
    model = ew.TwoDPCA(kept, side=side, max_iter=0).fit(images)
    yield (
        "TwoDPCA.fit_transform",
        description,
        {
            OURS: lambda: model.fit_transform(images),
            "NumPy": lambda: reference.twod_pca(images, *counts),
        },
    )
    Z, left, right = reference.twod_pca(images, *counts)
    mean = model.mean_.astype(Z.dtype)

    def rebuild():
        rebuilt = Z if left is None else left @ Z
        if right is not None:
            rebuilt = (rebuilt.reshape(-1, kept) @ right.T).reshape(images.shape)
        return np.add(rebuilt, mean, out=rebuilt)

    inverses = {OURS: lambda: model.inverse_transform(Z), "NumPy": rebuild}
    yield "TwoDPCA.inverse_transform", description, inverses

    gallery, queries = images[:2000:2], images[1:2000:2]
    labels = np.arange(len(gallery)) % 5
    neighbours = pipeline.make_pipeline(
        decomposition.PCA(min(kept, len(gallery))), neighbors.KNeighborsClassifier(1)
    )
    recognizer = ew.Recognizer(ew.PCA(min(kept, len(gallery))), metric="euclidean")

    def rows(stack):
        return reference.tables.as_floats(stack).reshape(len(stack), -1)

    yield (
        "Recognizer.fit and predict",
        f"{gallery.shape} {images.dtype} to {kept}",
        {
            OURS: lambda: recognizer.fit(gallery, labels).predict(queries),
            "scikit-learn": lambda: neighbours.fit(rows(gallery), labels).predict(rows(queries)),
        },
    )

    few = images[: max(2, 20_000 // height)]
    landmarks = min(len(few) * height, log_uniform(rng, kept + 1, 512))
    kernel_pca = pipeline.make_pipeline(
        kernel_approximation.Nystroem(n_components=landmarks), decomposition.PCA(kept)
    )

    def lines():
        centred = rows(few) - rows(few).mean(axis=0)
        return centred.reshape(-1, width) / np.sqrt(np.square(centred).mean())

    yield (
        "KernelTwoDPCA.fit_transform",
        f"{few.shape} {images.dtype} to {kept}, {landmarks} landmarks",
        {
            OURS: lambda: ew.KernelTwoDPCA(kept, n_landmarks=landmarks).fit_transform(few),
            "scikit-learn": lambda: kernel_pca.fit_transform(lines()),
        },
    )


def processes(rng):
    points, length = np.linspace(0, 1, log_uniform(rng, 10, 1500)), 10 ** rng.uniform(-2, 0)
    points = points if (even := rng.random() < 0.5) else points**2
    kernel = rng.choice([ew.covariances.Exponential, ew.covariances.Gaussian])(length)
    count = None if rng.random() < 0.5 else log_uniform(rng, 1, len(points))
    description = f"{type(kernel).__name__}, {len(points)} points, {even=}, {count} modes"
    expand = functools.partial(ew.KLExpansion.from_kernel, kernel, points, count)
    yield (
        "KLExpansion.from_kernel",
        description,
        {
            OURS: expand,
            "NumPy": lambda: reference.kl_expansion(kernel, points),
        },
    )
    kl, paths = expand(), log_uniform(rng, 1, 5000)
    factor = np.sqrt(kl.eigenvalues_)[:, None] * kl.modes_
    yield (
        "KLExpansion.sample",
        f"{description}, {paths} paths",
        {
            OURS: lambda: kl.sample(paths, rng),
            "NumPy": lambda: rng.standard_normal((paths, len(factor))) @ factor + kl.mean_,
        },
    )
    drawn, readers = kl.sample(paths, rng), (kl.modes_ * kl.weights_).T
    yield (
        "KLExpansion.transform",
        f"{description}, {paths} paths",
        {OURS: lambda: kl.transform(drawn), "NumPy": lambda: (drawn - kl.mean_) @ readers},
    )
