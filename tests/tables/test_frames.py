import eigenwhite as ew
import numpy as np
import pandas as pd
import polars as pl
import pytest
from eigenwhite._data.table import Table
from support import assert_close, correlated

NAMES = ["a", "b", "c"]


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def frame_of(request):
    return lambda columns: request.param(dict(zip(NAMES, columns, strict=True)))


@pytest.mark.parametrize("rows", [100, 200_000])
def test_mixed_dtypes(rng, frame_of, rows):
    columns = [rng.integers(0, 9, rows), rng.random(rows, "f4"), rng.random(rows) < 0.5]
    frame = frame_of(columns)
    model = ew.Whitener()
    assert_close(model.fit_transform(frame), ew.Whitener().fit_transform(np.column_stack(columns)))
    assert model.feature_names_in_.tolist() == model.get_feature_names_out().tolist() == NAMES


def test_columns_in_another_order(rng, frame_of):
    frame = frame_of(correlated(rng, 100, 3).T)
    with pytest.raises(ValueError, match="b is where a was"):
        ew.Whitener().fit(frame).transform(frame[["b", "a", "c"]])


def test_faults_name_their_column(frame_of):
    with pytest.raises(ValueError, match=r"NaN at row 1, column 2 \('c'\)"):
        ew.PCA().fit(frame_of([[1, 2, 3], [1, 5, 2], [1, None, 2]]))
    with pytest.raises(TypeError, match="'b'"):
        ew.PCA().fit(frame_of([[1, 2], ["x", "y"], [1, 2]]))


def test_a_float32_column_keeps_its_rounding(rng, frame_of):
    a, b = rng.standard_normal((2, 1000))
    assert ew.PCA().fit(frame_of([a, b, (a + b).astype("f4")])).rank_ == 2


def test_nullable_columns_and_the_index(rng):
    frame = pd.DataFrame(rng.integers(0, 99, (50, 3)), range(5, 55), NAMES).convert_dtypes()
    Z = ew.PCA(2).set_output(transform="pandas").fit_transform(frame)
    assert Z.columns.tolist() == ["pca0", "pca1"]
    assert Z.index.equals(frame.index)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("dtypes", ["u1 u1", "i1 u1 f4", "f8 i8 f4 u2 i4 u4", "f8"])
@pytest.mark.parametrize("shape", [(180_001, 3), (16_387, 110)], ids=str)
def test_long_columns_are_read_in_place(rng, threads, library, dtypes, shape):
    kinds, (rows, features) = dtypes.split(), shape
    columns = {
        f"c{j}": rng.integers(0, 99, rows).astype(kinds[j % len(kinds)]) for j in range(features)
    }
    frame = pd.DataFrame(columns, copy=False) if library == "pandas" else pl.DataFrame(columns)
    X, weights = np.column_stack(list(columns.values())), rng.random(rows)
    ((_, _, block),) = Table(frame).arrange(None).blocks(apart=True)
    assert all(
        np.shares_memory(a, np.asarray(frame[name]))
        for a, name in zip(block.arrays, columns, strict=True)
    )
    for model in ew.Whitener(), ew.Whitener("standardize"), ew.Whitener(random_projection=2):
        assert_close(model.fit_transform(frame), model.fit_transform(X), X.dtype)
    model = ew.PCA(2, solver="svd").fit(frame, sample_weight=weights)
    assert_close(
        model.explained_variance_,
        ew.PCA(2, solver="svd").fit(X, sample_weight=weights).explained_variance_,
    )
    assert (model.transform(frame) == model.transform(X)).all()
    assert_close(model.reconstruction_error(frame), model.reconstruction_error(X))


def test_a_fault_in_a_long_column_is_named(rng, frame_of):
    columns = [rng.integers(0, 9, 200_000), rng.random(200_000), rng.random(200_000)]
    model = ew.PCA().fit(frame_of(columns))
    columns[1][-1] = np.nan
    for call in model.transform, model.fit:
        with pytest.raises(ValueError, match=r"NaN at row 199999, column 1 \('b'\)"):
            call(frame_of(columns))
