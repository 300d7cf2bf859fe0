"""`out=` gets the right values wherever it lies, and a failure says what it has overwritten."""

import re
import sys

import dask.array as da
import eigenwhite as ew
import h5py
import numpy as np
import pytest
from estimators import IN_PLACE, TRANSFORMERS, fitted, images
from support import LAYOUTS, assert_close, run_python

everyone = pytest.mark.parametrize("estimator", TRANSFORMERS, ids=repr)
in_place = pytest.mark.parametrize("estimator", IN_PLACE, ids=repr)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for name in "writer._BUFFER_VALUES", "table._STEP_VALUES", "images._STACK_BYTES":
        monkeypatch.setattr(f"eigenwhite._data.{name}", 5000)


@everyone
@pytest.mark.parametrize("layout", ["C", "Fortran", "strided", "reversed", "unaligned"])
@pytest.mark.parametrize(("stored", "wanted"), [("f8", "f8"), ("f8", "f4"), ("u1", "f8")])
def test_any_layout_and_dtype(estimator, layout, stored, wanted):
    model, X = fitted(estimator), images(dtype=stored)
    expected = model.transform(X.astype("f8"))
    out = LAYOUTS[layout](np.zeros(expected.shape, wanted))
    assert model.transform(X, out=out) is out
    assert_close(out, expected, 1e-10 if stored == wanted else 2e-5)


@everyone
@pytest.mark.parametrize("source", [np.asarray, lambda X: da.from_array(X, 50)], ids=["", "Dask"])
def test_hdf5(estimator, source, tmp_path):
    model, X = fitted(estimator), images()
    with h5py.File(tmp_path / "out.h5", "w") as file:
        out = file.create_dataset("Z", model.transform(X).shape, "f8")
        assert_close(model.transform(source(X), out=out)[:], model.transform(X))
        one = file.create_dataset("z", out.shape[1:], "f8")
        assert_close(model.transform(source(X[0]), out=one)[:], out[0])


@in_place
@pytest.mark.parametrize("progress", [False, True])
@pytest.mark.parametrize("shift", [-1, 0, 1])
@pytest.mark.parametrize("where", ["memory", "one map", "two maps", "two unnamed maps"])
def test_out_overlaps_the_input(estimator, progress, shift, where, tmp_path):
    model, first = fitted(estimator), images(162)
    expected, second = model.transform(first[1:-1]), first
    if where != "memory":
        first.tofile(path := tmp_path / "data")
        with open(path, "r+b") as named, open(named.fileno(), "r+b", closefd=False) as unnamed:
            file = unnamed if "unnamed" in where else named
            first, second = (np.memmap(file, "f8", "r+", shape=first.shape) for _ in range(2))
        second = first if where == "one map" else second
    out = second[1 + shift : 161 + shift]
    assert_close(model.transform(first[1:-1], out=out, progress=progress), expected)


def test_two_maps_of_a_large_file(rng, tmp_path):
    X = rng.standard_normal((2500, 600))
    X.tofile(tmp_path / "data")
    model = ew.Whitener().fit(X)
    source = np.memmap(tmp_path / "data", "f8", "r", shape=X.shape)
    out = np.memmap(tmp_path / "data", "f8", "r+", shape=X.shape)
    assert_close(model.transform(source, out=out), model.transform(X))


def test_a_tensor_over_the_file_that_out_maps(rng, tmp_path):
    X = rng.standard_normal((2500, 600))
    X.tofile(tmp_path / "data")
    model, maps = (
        ew.Whitener().fit(X),
        [np.memmap(tmp_path / "data", "f8", "r+", shape=X.shape) for _ in "io"],
    )
    tensor = pytest.importorskip("torch").from_numpy(maps[0])
    assert_close(model.transform(tensor, out=maps[1]), model.transform(X))


@in_place
def test_a_late_nan_in_dask_says_what_is_done(estimator, tmp_path):
    model, X = fitted(estimator), images()
    expected, X[90, 0, 0] = model.transform(X), np.nan
    with h5py.File(tmp_path / "data.h5", "w") as file:
        stored = file.create_dataset("X", data=X)
        with pytest.raises(ValueError, match="NaN") as caught:
            model.transform(da.from_array(stored, (20, 8, 6, 3)), out=stored)
        for start, last in re.findall(r"(\d+) to (\d+)", str(caught.value)):
            X[int(start) : int(last) + 1] = expected[int(start) : int(last) + 1]
        np.testing.assert_allclose(stored[:], X, atol=1e-9)


def assert_says_what_is_done(error, data, original, expected):
    said = "".join([str(error), *getattr(error, "__notes__", [])])
    per_image = int(re.search(r"of (\d+) rows are done", said)[1]) // len(data)
    done = int(re.search(r"The first (\d+)", said)[1]) // per_image
    assert 0 < done < len(data)
    assert_close(data[:done], expected[:done], 1e-4)
    np.testing.assert_array_equal(data[done:], original[done:])


@in_place
def test_a_late_nan_leaves_an_array_untouched(estimator):
    model, X = fitted(estimator), images()
    X[-1, -1, -1] = np.nan
    before = X.copy()
    with pytest.raises(ValueError, match="NaN"):
        model.transform(X, out=X)
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize("estimator", IN_PLACE[:4], ids=repr)
def test_a_late_nan_on_disk_says_what_is_done(estimator, tmp_path):
    model, X = fitted(estimator), images()
    expected, X[-1, -1, -1] = model.transform(X), np.nan
    with h5py.File(tmp_path / "data.h5", "w") as file:
        stored = file.create_dataset("X", data=X)
        with pytest.raises(ValueError, match="NaN") as caught:
            model.transform(stored, out=stored)
        assert_says_what_is_done(caught.value, stored[:], X, expected)


@pytest.mark.parametrize("estimator", IN_PLACE[:3], ids=repr)
def test_a_late_overflow_says_what_is_done(estimator):
    X = images(dtype="f4") * np.float32(1e-6)
    model = fitted(estimator, X)
    expected, X[-1, -1, -1, -1] = model.transform(X), 3e38
    before = X.copy()
    with pytest.raises(ValueError, match="overflows") as caught:
        model.transform(X, out=X)
    assert_says_what_is_done(caught.value, X, before, expected)


@in_place
def test_ctrl_c_says_what_is_done(estimator, monkeypatch):
    model, X = fitted(estimator), images()
    expected, narrowed, calls = model.transform(X), ew._data.writer._narrowed, iter(range(2))

    def interrupted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return narrowed(*arguments)

    monkeypatch.setattr("eigenwhite._data.writer._narrowed", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        model.transform(X, out=X)
    assert_says_what_is_done(caught.value, X, images(), expected)


def test_a_process_maps_paths_onto_themselves(rng):
    process = ew.KLExpansion.from_covariance(np.cov(rng.random((6, 50))))
    paths = rng.random((3000, 6))
    assert_close(process.transform(paths[:-1]), process.transform(paths[:-1], out=paths[1:]))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")
@pytest.mark.parametrize(
    ("data", "call"),
    [
        ("rng.random((3000, 1100)) * np.logspace(-6, 6, 1100)", "ew.Whitener().fit(X)"),
        ("rng.random((1_000_000, 16))", "ew.PCA().fit(X).transform(X[:-1], out=X[1:])"),
        ("np.broadcast_to(rng.random(2), (20_000_000, 2))", "ew.PCA(half_life=99).fit(X)"),
    ],
    ids=["mixed units", "a shifted out", "half_life"],
)
@pytest.mark.parametrize("megabytes", [70, 130])
def test_a_memory_cap_gives_a_result_or_a_refusal(data, call, megabytes):
    outcome = run_python(f"""
        import re, resource
        rng = np.random.default_rng(0)
        ew.set_num_threads(2)
        ew.Whitener(solver="svd").fit(rng.random((900, 300)))  # so that BLAS has its buffers
        X = {data}
        used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + ({megabytes} << 20),) * 2)
        try:
            {call}
            print("a result")
        except ew.TooLargeError:
            print("a refusal")
    """)
    assert outcome in ("a result", "a refusal")
