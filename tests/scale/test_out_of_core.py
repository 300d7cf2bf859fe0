import sys

import eigenwhite as ew
import h5py
import numpy as np
import pytest
from support import assert_close, correlated, peak_bytes, photo, run_python


def test_hdf5_in_and_out(rng, tmp_path):
    X = correlated(rng, 20_000, 60, "f4").repeat(25, axis=0)
    with h5py.File(tmp_path / "data.h5", "w") as file:
        source, out = file.create_dataset("X", data=X), file.create_dataset("Z", X.shape, "f4")
        model = ew.Whitener()
        assert peak_bytes(lambda: model.fit_transform(source, out=out)) < X.nbytes / 3
        assert_close(out[:], ew.Whitener().fit_transform(X), X.dtype)


@pytest.mark.parametrize("model", [ew.PatchWhitener(3), ew.TwoDPCA(3, side="both")], ids=repr)
def test_stored_images(rng, tmp_path, model):
    images = photo(rng, (50, 20, 24, 3), "f8").repeat(20, axis=0)
    expected = model.fit_transform(images)
    with h5py.File(tmp_path / "data.h5", "w") as file:
        source = file.create_dataset("X", data=images)
        out = file.create_dataset("Z", expected.shape, "f8")
        assert_close(model.fit(source).transform(source, out=out)[:], expected, 1e-9)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")
def test_a_memory_map_under_a_cap(tmp_path):
    whiteness = run_python(
        """
        import re, resource, sys
        X, Z = (np.memmap(sys.argv[i], "f4", "w+", shape=(2_000_000, 32)) for i in (1, 2))
        np.random.default_rng(0).random(dtype="f4", out=X)
        ew.set_num_threads(2)
        used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + (64 << 20),) * 2)
        ew.Whitener().fit_transform(X, out=Z)
        print(np.abs(ew.kernels.covariance(Z) - np.eye(32)).max())
        """,
        tmp_path / "X",
        tmp_path / "Z",
    )
    assert float(whiteness) < 1e-4


def test_progress(rng, capsys):
    X = correlated(rng, 100_000, 40)
    expected = ew.Whitener().fit_transform(X)
    assert capsys.readouterr().err == ""
    assert_close(ew.Whitener().fit_transform(X, progress=True), expected)
    assert capsys.readouterr().err.count("100000/100000") >= 2
    ew.PCA().fit(iter(np.split(X, 4)), progress=True)
    assert "4/4" in capsys.readouterr().err
