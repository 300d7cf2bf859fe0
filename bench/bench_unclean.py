"""Tables with outliers or gaps."""

import eigenwhite as ew
import numpy as np
import pytest

from . import inputs, peers
from .errors import whiteness
from .race import OURS


@pytest.mark.parametrize("contender", [OURS, "scikit-learn"])
def test_robust(race, contender):
    clean = inputs.table(20_000, 32, "f8")
    X = clean + 3 * (np.arange(len(clean)) % 10 == 0)[:, None]
    fit = {
        OURS: lambda: ew.Whitener(robust=True).fit(X).whitening_.T,
        "scikit-learn": lambda: peers.sklearn_robust(X),
    }
    race("robust=True, 20k×32", fit[contender], lambda W: whiteness(clean @ W), 20)


@pytest.mark.parametrize("contender", [OURS, "scikit-learn"])
def test_impute(race, contender):
    clean = inputs.table(50_000, 48, "f8")
    X = np.where(np.random.default_rng(0).random(clean.shape) < 0.05, np.nan, clean)

    def ours():
        model = ew.Whitener(missing="impute")
        return model.fit_transform(X), model.whitening_.T

    run = ours if contender == OURS else lambda: peers.sklearn_impute(X)
    race(
        'missing="impute", 50k×48 with 5% gaps', run, lambda result: whiteness(clean @ result[1]), 5
    )
