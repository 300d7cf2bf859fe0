"""The schemas that several models share. D counts a sample's values, and M those decomposed."""

from numbers import Real
from typing import Any

import numpy as np

from .._data.layout import Layout
from .._engine.classes import Discriminant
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
).and_if_set(complex=(bool, False), absent=(tuple, ()))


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


def _checked_whitening(extents: tuple[int, ...], **fields: Any) -> Whitening:
    whitening = _whitening(**fields)
    require(whitening.extents == extents, "the outliers or the discriminants")
    return whitening


def _tally(scatter: Scatter | None, kept: dict[str, Any] | None) -> Tally:
    require(kept is None or kept["rows"] == len(kept["values"]), "the number of samples")
    return Tally.restored(scatter, kept)


def _whitening(
    spectrum: Spectrum, gains: Gains, form: str, turn: Any, between: Any, **rest: Any
) -> Whitening:
    found, count = spectrum.eigenvalues, len(gains.values)
    require(found.features == len(spectrum.deviations) >= len(found.values), "the spectrum")
    require(gains.active <= min(count, found.rank) and found.rank <= len(found.values), "the rank")
    some = found.partial or spectrum.solver == "gram"
    all_that_vary = len(found.values) >= np.count_nonzero(spectrum.deviations)
    require(some or all_that_vary, "the number of eigenvalues")
    require(spectrum.axes is None or len(spectrum.axes) == min(count, found.rank), "the axes")
    require(0 <= gains.skipped <= count, "the number skipped")
    require(not gains.complete or count in (found.most, found.features), "the number of gains")
    if rest["basis"] is not None:
        return ProjectedWhitening(spectrum, gains, form, **rest)
    common = {name: rest[name] for name in ("paired", "outliers")}
    require((turn is None) == (between is None), "the discriminant")
    if turn is not None:
        return Discriminant(spectrum, gains, form, turn, between, **common)
    return Whitening(spectrum, gains, form, **common)


_KEPT = Part(dict, rows=int, values="*N D", counts="N?", roundoff="|D", half_life=float | None)
TALLY = Part(_tally, scatter=moments("D")).and_if_set(kept=(_KEPT, None)).or_none
WHITENING = (
    Part(
        _checked_whitening,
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
            ).and_if_set(absent=(int, 0)),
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
        gains=Part(
            Gains, values="k", active=int, null=Real, complete=bool, eps=Real, shrinkage=Real
        ).and_if_set(power=(Real, 0.5), skipped=(int, 0)),
        form=str,
        basis="M D?",
        centre="D?",
        centre_low="D?",
    )
    .and_if_set(
        extents=(tuple, ()),
        paired=(bool, False),
        outliers=(np.ndarray, None),
        turn=("t D", None),
        between=("b", None),
    )
    .or_none
)
