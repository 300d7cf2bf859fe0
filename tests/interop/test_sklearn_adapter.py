import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from eigenwhite.sklearn import PCA, IncrementalPCA
from sklearn import decomposition
from sklearn.utils.estimator_checks import check_estimator
from support import assert_close, correlated

# docs/migrating.md says why these differ.
DIFFERENT = {"test_pca_svd_solver_auto"}


def test_the_tests_that_scikit_learn_ships(tmp_path):
    folder = Path(decomposition.__file__).parent / "tests"
    files = [folder / "test_pca.py", folder / "test_incremental_pca.py"]
    # An environment inside the checkout would otherwise get this project's settings.
    (settings := tmp_path / "pytest.ini").touch()
    options = ["-q", "-c", settings, "-p", "as_sklearn", "-p", "no:cacheprovider"]
    report = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *files],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])},
    ).stdout
    assert set(re.findall(r"^FAILED \S*::(\w+)", report, re.M)) <= DIFFERENT, report
    assert int(re.search(r"(\d+) passed", report)[1]) >= 375


@pytest.mark.parametrize("estimator", [PCA(), PCA(1, whiten=True), IncrementalPCA()], ids=repr)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("count", [None, 0, 3, 0.8, "mle"])
@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_the_same_attributes(rng, count, dtype):
    X = (correlated(rng, 400, 8) * 20 + 100).astype(dtype)
    ours, theirs = (
        PCA(count, whiten=True).fit(X),
        decomposition.PCA(count, whiten=True, svd_solver="full").fit(X),
    )
    tolerance = "f4" if dtype == "f4" else "f8"
    for name, expected in vars(theirs).items():
        if name.endswith("_"):
            assert_close(getattr(ours, name), expected, tolerance)
            assert np.ndim(expected) == 0 or getattr(ours, name).dtype == expected.dtype
    assert ours.transform(X).dtype == theirs.transform(X).dtype
    assert_close(ours.transform(X), theirs.transform(X), tolerance)


def test_edited_attributes_take_effect(rng):
    X = correlated(rng, 40, 4)
    model = PCA(2).fit(X)
    before = model.transform(X)
    model.components_[0] *= -1
    assert_close(model.transform(X), before * [-1, 1])
