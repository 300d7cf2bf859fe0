"""The schemas that several models share. D counts a sample's values, and M those decomposed."""

from numbers import Real
from typing import Any

import numpy as np

from .._data.layout import Layout
from .._engine.gains import Gains
from .._engine.projected import ProjectedWhitening
from .._engine.scatter import Scatter
from .._engine.spectrum import Eigenvalues, Spectrum
from .._engine.tally import Tally
from .._engine.whitening import Whitening
from .schema import Part, require

LAYOUT = Part(
    Layout,
    sample_shape=tuple,
    axis=int | None,
    ndim=int,
    labels=tuple | None,
    named=bool,
    channels_first=bool,
    scale=str | None,
)


def moments(d: str) -> Part:
    """Of `d` features."""
    return Part(
        Scatter,
        weight=Real,
        weight_squares=Real,
        row_squares=Real,
        mean=d,
        mean_low=d,
        matrix=f"{d} {d}|{d}",
        error=f"{d}?",
        single=bool,
        roundoff=f"|{d}",
        basis=f"M {d}?",
        sketch="M M?",
        survey=f"6 {d}?",
    ).or_none


def _whitening(spectrum: Spectrum, gains: Gains, form: str, **projection: Any) -> Whitening:
    found, count = spectrum.eigenvalues, len(gains.values)
    require(found.features == len(spectrum.deviations) >= len(found.values), "the spectrum")
    require(gains.active <= min(count, found.rank) and found.rank <= len(found.values), "the rank")
    some = found.partial or spectrum.solver == "gram"
    all_that_vary = len(found.values) >= np.count_nonzero(spectrum.deviations)
    require(some or all_that_vary, "the number of eigenvalues")
    require(spectrum.axes is None or len(spectrum.axes) == min(count, found.rank), "the axes")
    require(not gains.complete or count in (found.most, found.features), "the number of gains")
    if projection["basis"] is None:
        return Whitening(spectrum, gains, form)
    return ProjectedWhitening(spectrum, gains, form, **projection)


TALLY = Part(lambda scatter: Tally(scatter), scatter=moments("D")).or_none
WHITENING = Part(
    _whitening,
    spectrum=Part(
        Spectrum,
        eigenvalues=Part(
            Eigenvalues,
            values="n",
            rank=int,
            total=Real,
            features=int,
            count=Real,
            partial=bool,
            samples=Real,
        ),
        axes="r M?",
        duals="r M?",
        mean="M?",
        mean_low="M?",
        scale="M?",
        deviations="M",
        ddof=Real,
        solver=str,
        dead=tuple,
        cliff=int,
    ),
    gains=Part(Gains, values="k", active=int, null=Real, complete=bool, eps=Real, shrinkage=Real),
    form=str,
    basis="M D?",
    centre="D?",
    centre_low="D?",
).or_none
