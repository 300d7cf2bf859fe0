"""Jobs so short that overhead decides them."""

import math
import subprocess
import sys

import eigenwhite as ew
import numpy as np
import pytest
from eigenwhite import reference

from . import inputs, peers
from .errors import whiteness
from .race import OURS

WHITENERS = {
    OURS: lambda X: ew.whiten(X, batch_axes=X.ndim - 2),
    "NumPy": lambda X: peers.numpy_whiten(X, zca=True),
    "PyTorch": lambda X: peers.torch_whiten(X, zca=True),
}


@pytest.mark.parametrize("contender", WHITENERS)
@pytest.mark.parametrize(
    ("name", "shape", "target"),
    [("whiten 150×4", (150, 4), 2), ("2000 separate 256×16 problems", (2000, 256, 16), 4)],
    ids=["150x4", "stack"],
)
def test_without_a_model(race, contender, name, shape, target):
    X = inputs.table(math.prod(shape[:-1]), shape[-1], "f8").reshape(shape)

    def error_of(Z):
        return max(map(whiteness, Z.reshape(-1, *shape[-2:])))

    race(name, lambda: WHITENERS[contender](X), error_of, target)


@pytest.mark.parametrize("contender", [OURS, "NumPy", "PyTorch", "scikit-learn", "faiss"])
def test_one_row(race, contender):
    X = inputs.table(5000, 768, "f4")
    row, mean = X[:1], X.mean(axis=0)
    matrix = reference.whitening_matrix(reference.covariance(X), "pca", 256).T.copy()
    if contender == "faiss":
        transform = peers.faiss_model(X, 256, -0.5).apply
    elif contender == "scikit-learn":
        model = peers.sklearn_pca(256, whiten=True, svd_solver="covariance_eigh")
        transform = model.fit(X).transform
    elif contender == OURS:
        transform = ew.Whitener(n_components=256).fit(X).transform
    else:
        if contender == "PyTorch":
            X, row, mean, matrix = map(pytest.importorskip("torch").tensor, (X, row, mean, matrix))

        def transform(rows):
            return (rows - mean) @ matrix

    error = whiteness(transform(X) * (np.sqrt(len(X) - 1) if contender == "faiss" else 1))
    race("transform one row, 768 to 256", lambda: transform(row), lambda _: error, 1)


SCRIPTS = {
    OURS: "import eigenwhite as ew\nZ = ew.Whitener().fit_transform(X)",
    "NumPy": "X -= X.mean(0)\n"
    "values, vectors = np.linalg.eigh(X.T @ X / (len(X) - 1))\n"
    "Z = X @ (vectors / np.sqrt(values) @ vectors.T)",
}


@pytest.mark.parametrize("contender", SCRIPTS)
def test_new_process(race, contender, tmp_path):
    np.save(tmp_path / "X.npy", inputs.table(5000, 384, "f4"))
    script = f"import numpy as np\nX = np.load('X.npy')\n{SCRIPTS[contender]}\n"

    def run(ending=""):
        subprocess.run([sys.executable, "-c", script + ending], cwd=tmp_path, check=True)

    run("np.save('Z.npy', Z)")
    error = whiteness(np.load(tmp_path / "Z.npy"))
    race("a new process that whitens 5000×384", run, lambda _: error, 0.9)
