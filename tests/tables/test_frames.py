import eigenwhite as ew
import numpy as np
import pandas as pd
import polars as pl
import pytest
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
