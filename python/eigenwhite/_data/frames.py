"""pandas and polars DataFrames, without importing either."""

import functools
import sys
from typing import Any

import numpy as np

from .._types import FLOAT64, Array, Data, Floats, cached
from .values import ROUNDOFF, readable_dtype

# A frame this small is converted in one piece.
_SMALL_VALUES = 1 << 19
# Copying a shorter column is quicker than asking pandas for it.
_LONG_COLUMN = 1 << 14


def library_of(data: Data) -> str | None:
    for name in ("pandas", "polars"):
        module = sys.modules.get(name)
        if module and isinstance(data, module.DataFrame):
            return name
    return None


@functools.lru_cache(4)
def _numbers_as_text(start: int, stop: int, step: int) -> tuple[str, ...]:
    return tuple(map(str, range(start, stop, step)))


def _labels(columns: Any) -> tuple[tuple[str, ...], bool]:
    """The columns as text, and whether they were all strings."""
    if type(columns).__name__ == "RangeIndex":
        return _numbers_as_text(columns.start, columns.stop, columns.step), False
    names = columns if isinstance(columns, list) else columns.tolist()
    return tuple(map(str, names)), all(issubclass(kind, str) for kind in set(map(type, names)))


def _is_one_buffer(series: Any) -> bool:
    numbers = series.dtype.is_integer() or series.dtype.is_float()
    return bool(numbers and series.n_chunks() == 1 and not series.null_count())


class Columns:
    """Contiguous columns, each with its own memory and dtype, which a kernel reads as a matrix."""

    def __init__(self, arrays: tuple[Array, ...], dtype: np.dtype[Any]) -> None:
        self.arrays, self.dtype, self.itemsize = arrays, dtype, dtype.itemsize
        self.shape = (len(arrays[0]), len(arrays))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "Columns":
        return Columns(tuple(array[rows] for array in self.arrays), self.dtype)


class Frame:
    """A DataFrame as something that can be sliced into NumPy arrays."""

    def __init__(self, frame: Any, library: str, name: str) -> None:
        self._frame, self._pandas = frame, library == "pandas"
        self.shape = frame.shape
        self.labels, self.named = _labels(frame.columns)
        kinds = frame.dtypes.tolist() if self._pandas else frame.dtypes
        stored = {kind: self._numpy_dtype(kind, kinds.index(kind), name) for kind in set(kinds)}
        self._plain = all(isinstance(kind, np.dtype) and kind.kind != "O" for kind in stored)
        self.dtype = np.result_type(*stored.values()) if stored else FLOAT64
        # A float32 column stays as coarse as it was when float64 neighbours widen it.
        self.roundoff: float | Floats = ROUNDOFF[self.dtype]
        if any(ROUNDOFF[dtype] > ROUNDOFF[self.dtype] for dtype in stored.values()):
            self.roundoff = np.maximum([ROUNDOFF[stored[kind]] for kind in kinds], self.roundoff)

    def _numpy_dtype(self, kind: Any, column: int, name: str) -> np.dtype[Any]:
        where = f"Column {self.labels[column]!r} of {name}"
        if self._pandas:
            dtype = getattr(kind, "numpy_dtype", getattr(kind, "subtype", kind))
        elif kind.is_numeric() or str(kind) == "Boolean":
            dtype = self._frame.to_series(column).clear().to_numpy().dtype
        else:
            dtype = None
        if not isinstance(dtype, np.dtype):
            raise TypeError(f"{where} holds {kind} values, not numbers. Encode it, or drop it.")
        return readable_dtype(dtype, where)

    def as_array(self) -> Array | None:
        """The whole frame, if that takes no copy or only a small one."""
        if self.shape[0] * self.shape[1] <= _SMALL_VALUES:
            return self._convert(self._frame)
        if self._plain:
            head = self._frame.iloc[:2]
            if np.may_share_memory(head.to_numpy(), head.to_numpy()):
                return self._convert(self._frame)
        return None

    @cached
    def columns(self) -> Columns | None:
        """Views of the columns, where they allow that, and are long enough to repay it."""
        if self.shape[0] < _LONG_COLUMN:
            return None
        if not self._pandas:
            parts = self._frame.get_columns()
            # Any other column would be copied whole.
            if not all(_is_one_buffer(part) for part in parts):
                return None
        elif self._plain:
            parts = [part for _, part in self._frame.items()]
        else:
            return None
        arrays = tuple(part.to_numpy() for part in parts)
        usable = all(array.flags.c_contiguous and array.dtype in ROUNDOFF for array in arrays)
        return Columns(arrays, self.dtype) if usable else None

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        key = (*key, slice(None))[:2]
        return self._convert(self._frame.iloc[key] if self._pandas else self._frame[key])

    def _convert(self, part: Any) -> Array:
        """Missing values become NaN, and objects stay objects, for the caller to report."""
        if not self._pandas:
            return np.asarray(part.to_numpy()).reshape(part.shape)
        if self._plain:
            return np.asarray(part.to_numpy(self.dtype))
        if any(kind == np.dtype(object) for kind in part.dtypes):
            return np.asarray(part.to_numpy(object, na_value=np.nan))
        missing = part.isna().to_numpy().any()
        return np.asarray(
            part.to_numpy(FLOAT64, na_value=np.nan) if missing else part.to_numpy(self.dtype)
        )


def to_frame(library: str, values: Array, columns: Array, original: Data) -> Any:
    """`values` as a DataFrame, with the index of `original` if both are pandas."""
    if values.ndim != 2 or values.shape[1] != len(columns):
        raise ValueError(
            f"A DataFrame needs one sample a row, but the result has shape {values.shape}. "
            "Pass flat rows, or call set_output(transform='default')."
        )
    if library == "polars":
        import polars

        return polars.DataFrame(values, schema=columns.tolist(), orient="row")
    import pandas

    index = original.index if isinstance(original, pandas.DataFrame) else None
    return pandas.DataFrame(values, index=index, columns=columns, copy=False)
