"""Input as users keep it gives the result of a plain array, or an error that names the cause."""

import dask.array as da
import dask.dataframe as dd
import eigenwhite as ew
import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from estimators import BATCHED, TRANSFORMERS, fitted, images
from sklearn import clone
from support import LAYOUTS, assert_close, correlated

everyone = pytest.mark.parametrize("estimator", TRANSFORMERS, ids=repr)
FUNCTIONS = [lambda X: ew.denoise(X, patch_size=2), ew.normalize_contrast]
READERS = [*(lambda X, e=e: fitted(e, X) for e in TRANSFORMERS), *FUNCTIONS]
READERS += [lambda X, e=e: np.asarray(fitted(e).transform(X)) for e in TRANSFORMERS]


@pytest.fixture
def netcdf(tmp_path):
    """netcdf(values, dtype, **attributes) gives a variable on disk."""
    import netCDF4

    with netCDF4.Dataset(tmp_path / "data.nc", "w") as file:

        def variable(values, dtype, **attributes):
            axes = [file.createDimension(f"axis{i}", n) for i, n in enumerate(values.shape)]
            stored = file.createVariable("X", dtype, axes)
            stored.setncatts(attributes)
            stored[:] = values
            return stored

        yield variable


def in_hdf5(X):
    return h5py.File(f"{id(X)}.h5", "w", driver="core", backing_store=False).create_dataset(
        "X", data=X
    )


FORMS = {
    **LAYOUTS,
    "list": list,
    "nested lists": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
    "nothing masked": np.ma.masked_invalid,
    "HDF5": in_hdf5,
    "Dask": lambda X: da.from_array(X, (50, 4, 6, 2)),
    "tensor": lambda X: pytest.importorskip("torch").from_numpy(X).requires_grad_(),
}


@everyone
@pytest.mark.parametrize("form", FORMS)
def test_forms(estimator, form):
    X = images()
    result = fitted(estimator, FORMS[form](X)).transform(FORMS[form](X))
    assert_close(np.asarray(result), fitted(estimator).transform(X), 1e-8)


@everyone
def test_bfloat16(estimator):
    X = images(dtype="f4")  # whole numbers under 256, which bfloat16 holds exactly
    model = fitted(estimator, X)
    assert (model.transform(X.astype(ml_dtypes.bfloat16)) == model.transform(X)).all()
    assert fitted(estimator, X.astype(ml_dtypes.bfloat16)).transform(X).dtype == "f4"


def test_bfloat16_keeps_its_rounding(rng):
    X = rng.standard_normal((600, 8))
    assert (
        ew.PCA().fit((X - X.mean(axis=1, keepdims=True) + 12).astype(ml_dtypes.bfloat16)).rank_ == 7
    )


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
@everyone
def test_a_packed_netcdf_variable(estimator, netcdf):
    stored = netcdf(images() / 4 - 30, "i1", scale_factor=0.5, add_offset=1.0)
    X = np.asarray(stored[:])
    result = fitted(estimator, stored).transform(stored)
    assert result.dtype == "f8"
    assert_close(result, fitted(estimator, X).transform(X), 1e-8)


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("form", ["array", "list", "Dask", "netCDF"])
def test_masked_values_are_named(read, form, netcdf):
    X = np.ma.array(images(20))
    X[13, 2, 1, 0] = np.ma.masked
    forms = {
        "list": list,
        "Dask": lambda X: da.from_array(X, 7),
        "netCDF": lambda X: netcdf(X, "f8"),
    }
    with pytest.raises(ValueError, match="masked value"):
        read(forms.get(form, np.ma.array)(X))


@pytest.mark.parametrize("read", READERS)
def test_nan_is_named(read):
    X = images(20)
    X[13, 2, 1, 0] = np.nan
    with pytest.raises(ValueError, match=r"NaN at .*13"):
        read(X)


class AnnData:
    """As much of one as an estimator could be misled by."""

    obs_names, shape = (), (160, 144)

    def __len__(self):
        raise AssertionError("it was read")


@everyone
@pytest.mark.parametrize(
    ("data", "remedy"),
    [
        (AnnData(), r"\.X"),
        ({"pixels": images(4), "label": 1}, r"batch\['pixels'\]"),
        (pl.LazyFrame({"a": [1.0, 2.0]}), r"\.collect\(\)"),
    ],
    ids=["AnnData", "dict", "LazyFrame"],
)
def test_a_container_gets_its_remedy(estimator, data, remedy):
    with pytest.raises(TypeError, match=remedy):
        fitted(estimator, data)


@pytest.mark.parametrize("estimator", BATCHED, ids=repr)
def test_batches_that_are_dicts(estimator):
    with pytest.raises(TypeError, match=r"batch\['pixels'\]"):
        fitted(estimator, iter([{"pixels": images(4)}]))


def test_other_slips_get_their_remedy():
    with pytest.raises(TypeError, match="n_components=128"):
        ew.Whitener(128).fit(np.eye(3))
    with pytest.raises(ValueError, match=r"x\[None\]"):
        ew.PCA().fit(np.eye(3)).transform(np.ones(3))


@pytest.mark.parametrize("estimator", BATCHED, ids=repr)
@pytest.mark.parametrize("collate", [None, list, "stack", "inputs"], ids=str)
@pytest.mark.parametrize("labelled", [False, True])
def test_data_loaders(estimator, collate, labelled):
    torch, X = pytest.importorskip("torch"), images()

    def stack(items):
        return (
            [np.stack(field) for field in zip(*items, strict=True)] if labelled else np.stack(items)
        )

    items = list(zip(X, range(len(X)), strict=True)) if labelled else X
    inputs = (lambda items: [item[0] for item in items]) if labelled else (lambda items: items)
    collate = {"stack": stack, "inputs": inputs}.get(collate, collate)
    loader = torch.utils.data.DataLoader(items, 16, collate_fn=collate)
    assert_close(fitted(estimator, loader).transform(X), fitted(estimator).transform(X), 1e-8)


@pytest.mark.parametrize("size", [1, 2, 16])
@pytest.mark.parametrize("fields", [1, 2])
def test_a_loader_that_collates_in_its_own_way(rng, size, fields):
    data = pytest.importorskip("torch").utils.data
    X = pytest.importorskip("torch").from_numpy(rng.random((64, 5)))
    dataset = data.TensorDataset(*[X, 100 * X][:fields])
    loader = data.DataLoader(dataset, size, collate_fn=lambda items: data.default_collate(items))
    assert_close(ew.PCA().fit(loader).mean_, X.mean(0))


@pytest.mark.parametrize("convert", [lambda frame: frame, pd.DataFrame.convert_dtypes])
def test_repeated_column_names(rng, convert):
    X = correlated(rng, 50, 3)
    frame = convert(pd.DataFrame(X, columns=list("aab")))
    result = ew.Whitener().set_output(transform="pandas").fit_transform(frame)
    assert_close(result.to_numpy(), ew.Whitener().fit_transform(X))


def test_a_list_of_matrices_says_how_it_was_read(rng):
    batches = np.split(rng.standard_normal((600, 5)), 12)
    with pytest.warns(UserWarning, match=r"12 samples of 250 .*iter\(X\).*np.stack\(X\)"):
        assert ew.PCA().fit(batches).n_samples_ == 12
    assert ew.PCA().fit(iter(batches)).n_samples_ == 600
    assert ew.PCA().fit(np.stack(batches)).n_samples_ == 12


@everyone
def test_pixels_on_the_other_scale(estimator):
    X = images(dtype="u1")
    with pytest.raises(ValueError, match="Multiply them by 255"):
        fitted(estimator, X).transform(X / 255)
    with pytest.raises(ValueError, match="Divide them by 255"):
        fitted(estimator, X / 255).transform(X)
    assert np.isfinite(fitted(estimator, X / 255).transform(X // 200)).all()


def test_flat_rows_are_guarded_only_if_they_look_like_pixels(rng):
    counts, pixels = rng.integers(0, 9, (300, 5), np.uint8), images(400, "u1").reshape(400, -1)
    model = ew.Whitener().fit(counts)
    assert_close(model.transform([[0.4] * 5]), (0.4 - model.mean_[None]) @ model.whitening_.T)
    with pytest.raises(ValueError, match="Multiply them by 255"):
        ew.PCA(3).fit(pixels).transform(pixels[:1] / 255)
    with pytest.raises(ValueError, match="Divide them by 255"):
        ew.PCA(3).fit(pixels / 255).transform(pixels[:1])


@pytest.mark.parametrize("estimator", TRANSFORMERS[3:], ids=repr)
def test_channels_first_must_be_declared(estimator):
    X = images().transpose(0, 3, 1, 2)
    with pytest.raises(ValueError, match="channel_axis=1"):
        fitted(estimator, X)
    declared = clone(estimator).set_params(channel_axis=1).fit(X)
    assert_close(
        np.hstack([*np.atleast_1d(declared.n_components_)]),
        np.ravel(fitted(estimator).n_components_),
        1e-15,
    )


def test_channels_first_in_the_functions():
    X = images(5).transpose(0, 3, 1, 2)
    for call in ew.denoise, lambda X: ew.normalize_contrast(X, 3):
        with pytest.raises(ValueError, match="channel_axis=1"):
            call(X)
    assert_close(ew.normalize_contrast(X), ew.normalize_contrast(X, channel_axis=1))


@pytest.mark.parametrize("name", ["mask", "exclude"])
@pytest.mark.parametrize("call", ["fit", "partial_fit", "fit_transform"])
def test_masks_from_a_generator_that_reuses_its_buffer(rng, name, call):
    X, planes = images(9), rng.random((9, 8, 6)) < (0.7 if name == "mask" else 0.05)
    buffer = np.empty_like(planes[0])

    def reused():
        for buffer[...] in planes:
            yield buffer

    model, expected = ew.PatchWhitener(3, n_patches=100), ew.PatchWhitener(3, n_patches=100)
    getattr(model, call)(X, **{name: reused()})
    assert_close(model.whitening_, expected.fit(X, **{name: list(planes)}).whitening_)


FRAMES = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "polars": pl.from_pandas,
    "pyarrow": pa.Table.from_pandas,
    "Dask": lambda frame: dd.from_pandas(frame, 2),
}


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize(
    "fit",
    [
        ew.PCA(2).fit,
        ew.Whitener().partial_fit,
        ew.TwoDPCA(1, image_shape=(2, 2)).fit,
        ew.KernelTwoDPCA(1, image_shape=(2, 2)).fit,
        lambda X: ew.Recognizer(ew.PCA(2)).fit(X, np.arange(100)).reducer_,
        lambda X: ew.KLExpansion.from_samples(X, np.arange(4.0)),
    ],
)
def test_columns_in_another_order(rng, library, fit):
    frame, convert = pd.DataFrame(correlated(rng, 100, 4), columns=list("abcd")), FRAMES[library]
    model = fit(convert(frame))
    assert_close(model.transform(convert(frame)), model.transform(frame.to_numpy()))
    with pytest.raises(ValueError, match="b is where a was"):
        model.transform(convert(frame[list("bacd")]))


def test_other_named_features_in_another_order(rng):
    frame = pd.DataFrame(correlated(rng, 100, 3), columns=list("abc"))
    swapped, times = frame[list("bac")], [0.0, 0.5, 1.0]
    process = ew.KLExpansion.from_kernel(ew.covariances.Exponential(1), times)
    with pytest.raises(ValueError, match=r"0\.5 is where 0 was"):
        process.transform(frame.set_axis([0.5, 0.0, 1.0], axis=1))
    for call in (
        lambda: ew.PCA(axis=0).fit(frame.T).transform(swapped.T),
        lambda: ew.PCA(center=swapped.mean()).fit(frame),
        lambda: ew.PCA(center=swapped.mean()).partial_fit(frame),
        lambda: ew.Moments().update(frame).update(swapped),
        lambda: ew.recolor(frame, swapped),
    ):
        with pytest.raises(ValueError, match="b is where a was"):
            call()
    assert_close(ew.PCA(center=frame.mean()).fit(frame).mean_, frame.mean())


def test_points_or_the_axes_of_a_grid(rng):
    kernel, pairs, axis = ew.covariances.Exponential(1), rng.random((7, 2)), np.linspace(0, 1, 5)
    for points in tuple(map(tuple, pairs)), tuple(pairs), [axis, axis], [axis, axis[:4]]:
        with pytest.raises(ValueError, match=r"array of shape \(n, dim\).*tuple of arrays"):
            ew.KLExpansion.from_kernel(kernel, points)
    assert ew.KLExpansion.from_kernel(kernel, pairs.tolist()).points_.shape == (7, 2)
    assert ew.KLExpansion.from_kernel(kernel, (axis, axis)).points_.shape == (25, 2)
