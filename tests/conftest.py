import os
from pathlib import Path

import eigenwhite as ew
import hypothesis
import numpy as np
import pytest

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[1, 3], ids="{}threads".format)
def threads(request):
    ew.set_num_threads(request.param)
    yield request.param
    ew.set_num_threads(None)


@pytest.fixture(scope="session")
def real_data():
    """real_data(name) opens name.npz in the folder EIGENWHITE_DATA, or skips the test."""

    def load(name):
        path = Path(os.environ.get("EIGENWHITE_DATA", ""), f"{name}.npz")
        if not path.is_file():
            pytest.skip(f"EIGENWHITE_DATA has no {name}.npz")
        with np.load(path) as arrays:
            return dict(arrays)

    return load
