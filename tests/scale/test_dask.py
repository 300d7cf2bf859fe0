"""On a real cluster of worker processes."""

import os
from concurrent.futures import ProcessPoolExecutor

import dask
import dask.array as da
import eigenwhite as ew
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from eigenwhite._data.layout import open_table
from eigenwhite._data.source import source_of
from support import assert_close, correlated, photo


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


def check(model, X, chunks, **options):
    expected = model.fit(X, **options).transform(X)
    lazy = da.from_array(X, chunks)
    result = model.fit(lazy, **options).transform(lazy)
    assert isinstance(result, da.Array)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    model.fit(X[::-1] // 2)  # a later fit doesn't reach the lazy result
    assert_close(result.compute(), expected, 2e-5 if result.dtype == "f4" else 1e-9)


@pytest.mark.parametrize("chunks", [(70, 9), (100, 4), ((1, 0, 299), 9)], ids=str)
@pytest.mark.parametrize(
    "model", [ew.Whitener(), ew.PCA(3, half_life=90), ew.Whitener(random_projection=4)], ids=repr
)
def test_tables(rng, model, chunks):
    check(model, correlated(rng, 300, 9) * 9, chunks, sample_weight=rng.integers(0, 3, 300))


def test_an_axis_a_wide_table_and_the_inverse(rng):
    check(ew.Whitener(axis=1), photo(rng, (4, 5, 6, 7), "f8"), (2, 3, 4, 7))
    check(ew.PCA(3), photo(rng, (8, 5, 6, 3)), (3, 2, 6, 1))
    X = da.from_array(correlated(rng, 300, 5), (70, 2))
    model = ew.Whitener()
    assert_close(model.inverse_transform(model.fit_transform(X)).compute(), X.compute())
    assert_close(model.transform(X, out=np.empty(X.shape)), model.transform(X.compute()))
    assert ew.PCA().fit(X[X[:, 0] > 1]).n_samples_ == (X[:, 0] > 1).sum().compute()


@pytest.mark.parametrize("chunks", [(3, 20, 24, 3), (4, 7, 24, 1)], ids=str)
@pytest.mark.parametrize(
    "model",
    [
        ew.TwoDPCA(3),
        ew.TwoDPCA(3, side="both", flatten=True),
        ew.PatchWhitener(3, standardize_channels=True),
        ew.PatchWhitener(3, n_patches=900, normalize_contrast=True, standardize_channels=True),
    ],
    ids=repr,
)
def test_images(rng, model, chunks):
    check(model, photo(rng, (10, 20, 24, 3)), chunks)


def test_large_float32_chunks_are_multiplied_in_float64(rng):
    images = rng.standard_normal((300, 90, 80), "f4")
    model = ew.TwoDPCA(3).partial_fit(da.from_array(images, (150, 90, 80)))
    exact = ew.TwoDPCA(3).fit(images.astype("f8"))
    assert_close(model.explained_variance_, exact.explained_variance_)


def test_masks_and_patches(rng):
    images, model = photo(rng, (10, 20, 24, 1))[..., 0], ew.PatchWhitener(3)
    check(model, images, (3, 20, 24), mask=rng.random((10, 20, 24)))
    patches = model.transform_patches(da.from_array(images, 3), 2)
    assert_close(patches.compute(), model.transform_patches(images, 2))


def test_a_worker_that_dies_in_mid_fit(rng, tmp_path):
    X, marker = correlated(rng, 1200, 9), tmp_path / "died"

    def deadly(block, block_id=None):
        if block_id == (7, 0) and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    model = ew.Whitener().fit(da.from_array(X, (100, 9)).map_blocks(deadly, meta=X[:0]))
    assert marker.exists()
    assert_close(model.whitening_, ew.Whitener().fit(X).whitening_)


def test_a_task_takes_one_thread(client):
    client.wait_for_workers(2)
    client.run(ew.set_num_threads, 4)
    source = source_of(da.ones((8, 1), chunks=2), lambda X, *_: open_table(X, None, None, ""))
    assert source.fold(lambda _: [ew.get_num_threads()]) == [1] * 4


def test_a_bad_value_is_reported(rng):
    X = correlated(rng, 300, 9)
    X[250, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN at row 50, column 2.*chunk 2"):
        ew.PCA().fit(da.from_array(X, (100, 9)))


def test_a_chunked_batch_keeps_the_random_projection(rng):
    X, model = correlated(rng, 400, 9), ew.Whitener(random_projection=3, random_state=None)
    assert model.partial_fit(X[:200]).partial_fit(da.from_array(X[200:], 90)).whiteness(X) < 1e-9
    lazy = da.from_array(X, 90)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        model.whiteness(lazy[lazy[:, 0] > 1])
    with pytest.raises(TypeError, match="dtype"):
        model.transform(lazy, out=np.empty((400, 3), int))


def logged(chunk, path):
    with open(path, "a") as file:
        file.write(".")
    return chunk


@pytest.mark.parametrize("scheduler", [None, "threads", "sync", "processes"])
def test_out_runs_the_graph_once(rng, tmp_path, scheduler):
    X, log = correlated(rng, 200, 5), tmp_path / "log"
    model = ew.Whitener().fit(X)
    expected = model.transform(X - X.mean(axis=0))
    lazy = da.from_array(X, (20, 5)).map_blocks(logged, log, meta=X[:0])
    with dask.config.set({"scheduler": scheduler} if scheduler else {}):
        assert_close(model.transform(lazy - lazy.mean(axis=0), out=np.empty(X.shape)), expected)
    assert len(log.read_text()) == 10


def test_out_is_written_whatever_pool_is_set(rng):
    X = correlated(rng, 200, 5)
    model = ew.Whitener().fit(X)
    with ProcessPoolExecutor(1) as pool, dask.config.set(scheduler=pool):
        out = model.transform(da.from_array(X, (50, 5)), out=np.zeros(X.shape))
    assert_close(out, model.transform(X))


def test_an_unknown_length_is_named(rng):
    images = photo(rng, (6, 12, 12, 3))
    lazy = da.from_array(images, (2, 12, 12, 3))
    lazy = lazy[lazy[:, 0, 0, 0] >= 0]
    assert_close(
        ew.PatchWhitener(4).fit(lazy).whitening_, ew.PatchWhitener(4).fit(images).whitening_
    )
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        ew.PatchWhitener(4).fit(lazy, mask=np.ones((6, 12, 12)))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        ew.PCA(2).fit(images).transform(lazy, out=np.empty((6, 2)))
