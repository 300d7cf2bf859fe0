"""A few wild samples never cost the other directions silently."""

import dask.array as da
import eigenwhite as ew
import numpy as np
import pandas as pd
import pytest
from support import correlated, photo

SWAMPED = "A few samples hold nearly all the variance"
NETCDF = 9.96921e36


def filled(value, dtype="f4", shape=(3000, 6), where=7):
    X = np.random.default_rng(12).standard_normal(shape)
    X[where] = value
    return X.astype(dtype)


@pytest.mark.parametrize("model", [ew.Whitener(), ew.PCA(), ew.PCA(3), ew.Whitener(solver="svd")])
@pytest.mark.parametrize(("value", "dtype"), [(-999999, "f4"), (NETCDF, "f4"), (1e20, "f8")])
def test_the_sample_is_named(model, value, dtype):
    with pytest.raises(ValueError, match=rf"{SWAMPED}.*sample\(s\) 7, .* holds {value:.4g}"[:-5]):
        model.fit(filled(value, dtype))


@pytest.mark.parametrize(("value", "dtype"), [(-9999, "f4"), (-999999, "f8"), (-999999, "i4")])
def test_directions_that_can_be_resolved_are(value, dtype):
    assert ew.Whitener().fit(filled(value, dtype)).rank_ == 6


def test_the_remedy_works():
    assert ew.Whitener().fit(filled(NETCDF), sample_weight=np.arange(3000) != 7).rank_ == 6


def test_components_that_are_right_are_given():
    assert ew.PCA(1).fit(filled(-999999)).components_ == pytest.approx(6**-0.5, abs=1e-5)


@pytest.mark.parametrize("rows", [1, 100, 3000])
@pytest.mark.parametrize("where", [0, 7, 2999, slice(0, 3000, 20), slice(1000, 1200)], ids=str)
@pytest.mark.parametrize(("value", "dtype"), [(-999999, "f4"), (-999999, "f8"), (NETCDF, "f8")])
def test_streams(rows, where, value, dtype):
    model = ew.Whitener()
    for batch in np.split(filled(value, dtype, where=where), 3000 // rows):
        model.partial_fit(batch)
    with pytest.raises(ValueError, match=SWAMPED):
        model.transform(batch)


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5, 0.7])
@pytest.mark.parametrize("seed", range(5))
def test_a_common_fill_value(share, seed):
    X = filled(-999999, where=np.random.default_rng(seed).random(3000) < share)
    for data in X, iter(np.split(X, 3)):
        with pytest.raises(ValueError, match=SWAMPED):
            ew.Whitener().fit(data)


def test_columns_are_named_and_rcond_overrides():
    frame = pd.DataFrame(filled(NETCDF), columns=list("abcdef"))
    with pytest.raises(ValueError, match=r"'a', 'b'.*rcond=0"):
        ew.PCA().fit(frame)
    assert ew.Whitener(rcond=0).fit(frame).rank_ == 1


def test_single_rows_that_are_never_gathered():
    total = sum(ew.Moments().update(row[None]) for row in filled(-999999, where=100)[:200])
    with pytest.raises(ValueError, match=SWAMPED):
        ew.PCA().fit(total)


def test_after_a_fit_and_a_file(tmp_path):
    ew.Whitener().fit(filled(0)).save(tmp_path / "model")
    with pytest.raises(ValueError, match=SWAMPED):
        ew.load(tmp_path / "model").partial_fit(filled(NETCDF)[7:8]).transform(filled(0))


def correlated_with_fill():
    X = correlated(np.random.default_rng(0), 3000, 6, "f4", condition=1e5)
    X[7] = -9999
    return X


@pytest.mark.parametrize(
    "fit",
    [
        lambda: ew.Whitener().fit(da.from_array(filled(-999999), chunks=(500, 6))),
        lambda: ew.Whitener().fit(correlated_with_fill()),
        lambda: ew.Whitener().fit(filled(NETCDF, shape=(3000, 40), where=(7, slice(3)))),
        lambda: ew.PCA(10).fit(filled(NETCDF, shape=(3000, 40), where=(7, slice(2)))),
        lambda: ew.PCA(10).fit(filled(-999999, shape=(100, 900))),
        lambda: ew.Whitener(n_components=5, solver="krylov").fit(filled(NETCDF, shape=(900, 600))),
        lambda: ew.Whitener(random_projection=4).fit(filled(NETCDF)),
        lambda: ew.Whitener(random_projection=4).fit(iter([filled(NETCDF)])),
        lambda: ew.Whitener(center=False).fit(filled(NETCDF)),
        lambda: ew.recolor(filled(NETCDF), filled(0)),
        lambda: ew.KLExpansion.from_samples(filled(NETCDF), np.arange(6.0)),
        lambda: ew.TwoDPCA(3).fit(filled(NETCDF, shape=(300, 8, 9))),
        lambda: ew.TwoDPCA(3).fit(filled(-999999, shape=(3000, 20, 20))),
        lambda: ew.BlockKLT(4, 5).fit(filled(NETCDF, shape=(30, 16, 16))),
        lambda: ew.PatchWhitener(4).fit(filled(NETCDF, shape=(30, 16, 16))),
        lambda: ew.PatchWhitener(4, shrinkage=0).fit(filled(1e9, shape=(30, 16, 16))),
    ],
)
def test_every_route(fit):
    with pytest.raises(ValueError, match=SWAMPED):
        fit()


def test_excluded_pixels_do_no_harm(rng):
    image = photo(rng, (60, 60, 1), "f4")[..., 0]
    image[:20] = NETCDF
    assert ew.PatchWhitener(4).fit(image, exclude=image == image.max()).rank_ == 15


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_diagnose_names_a_repeated_value(dtype):
    report = ew.diagnose(filled(-9999, dtype, where=slice(3, None, 20)))
    assert report.fill_values == {-9999: 150}
    assert sorted(report.outliers) == list(range(3, 3000, 20))
    assert "-9999 in 150 samples" in str(report)


def test_diagnose_names_values_in_scattered_cells(rng):
    X = correlated(rng, 2000, 5)
    X[:300, 1], X[200:500, 3], X[1000:1010, 3] = -999, -999, NETCDF
    assert ew.diagnose(X).fill_values == {-999: 500, NETCDF: 10}


def test_diagnose_finds_nines_near_the_data_and_behind_other_values(rng):
    X = np.column_stack([rng.random(2000) < 0.5, rng.normal(3000, 1500, 2000).round()])
    X[:100, 0], X[100:200, 1], X[200:202] = -9999, -9999, -99999
    assert ew.diagnose(X).fill_values == {-9999: 200, -99999: 2}


def test_diagnose_explains_what_a_fit_refuses():
    assert ew.diagnose(filled(NETCDF)).outliers == [7]


def test_flags_ratings_and_clipping_are_no_fill_values(rng):
    normal = rng.standard_normal(2000)
    columns = [normal > 1, rng.integers(1, 6, 2000), normal.clip(-1, 1), np.maximum(normal, 0)]
    columns += [
        rng.choice(levels, 2000) for levels in ([0, 9.99, 14.99, 49.99], [0, 0.1, 1, 10, 100])
    ]
    assert ew.diagnose(np.column_stack(columns)).fill_values == {}
