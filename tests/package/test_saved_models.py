import sys

import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite._io.schema import Savable, Stored
from saved_models import FOLDER, IMAGES, behaviour
from support import assert_close, run_python

FILES = sorted(FOLDER.glob("*.npz"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_released_file_still_opens(path):
    assert_close(behaviour(ew.load(path)), np.loadtxt(path.with_suffix(".txt")), 1e-10)


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_without_moments_refuses_a_batch(version):
    model = ew.load(FOLDER / f"wide_whitener.v{version}.npz")
    assert model.n_samples_seen_ == 4
    with pytest.raises(ValueError, match="never formed the covariance"):
        model.partial_fit(IMAGES)


def test_every_estimator_has_a_file():
    savable = {kind for kind in Stored.kinds.values() if issubclass(kind, Savable)}
    assert {type(ew.load(path)) for path in FILES} == savable


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")
def test_a_damaged_copy_is_refused_or_is_the_original(tmp_path):
    refused = run_python(
        """
        import re, resource, signal, sys
        from pathlib import Path
        damaged, again = map(Path, sys.argv[1:3])
        rng, refused = np.random.default_rng(0), 0
        used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + (200 << 20),) * 2)

        def contents(path):
            ew.load(path).save(again)
            return again.read_bytes()

        for path in map(Path, sys.argv[3:]):
            original = contents(path)
            for trial in range(300):
                data = bytearray(path.read_bytes())
                at, length = int(rng.integers(len(data))), int(2 ** rng.uniform(0, 8))
                match trial % 6:
                    case 0: data[at] ^= 1 << int(rng.integers(8))
                    case 1: data[at : at + length] = rng.bytes(length)
                    case 2: data[at : at + 4] = b"\\xff\\xff\\xff\\x7f"
                    case 3: del data[at : at + length]
                    case 4: data[at:at] = data[at : at + length]
                    case 5: del data[at:]
                damaged.write_bytes(data)
                signal.alarm(20)
                try:
                    assert contents(damaged) == original, (path, trial)
                except ValueError as error:
                    assert "is damaged" in str(error), (path, trial, error)
                    refused += 1
        print(refused)
        """,
        tmp_path / "damaged",
        tmp_path / "again",
        *FILES,
    )
    assert int(refused) > 200 * len(FILES)
