"""DataFrames of any library that narwhals knows. It loads only when one arrives."""

import functools
import importlib
from typing import Any

import numpy as np

from .._types import FLOAT64, Array, Data, Floats, cached
from .values import ROUNDOFF, readable_dtype

# A frame this small is converted in one piece.
_SMALL_VALUES = 1 << 19
# Copying a shorter column is quicker than asking its frame for it.
_LONG_COLUMN = 1 << 14


@functools.lru_cache(4)
def _numbers_as_text(start: int, stop: int, step: int) -> tuple[str, ...]:
    return tuple(map(str, range(start, stop, step)))


def as_labels(index: Any) -> tuple[tuple[str, ...], bool]:
    """Names as text, and whether they were all strings."""
    if hasattr(index, "step"):
        return _numbers_as_text(index.start, index.stop, index.step), False
    names = index if isinstance(index, list) else index.tolist()
    return tuple(map(str, names)), all(issubclass(kind, str) for kind in set(map(type, names)))


def row_labels(data: Data) -> tuple[str, ...] | None:
    """The index of a frame or a series, if it has one."""
    return as_labels(data.index)[0] if hasattr(data, "iloc") else None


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

    def __init__(self, native: Any, frame: Any, kinds: list[Any], name: str) -> None:
        """`frame` is narwhals' view of `native`, or that itself if it has NumPy's dtypes."""
        self.native, self._frame, self.shape = native, frame, frame.shape
        self._plain = frame is native
        self.labels, self.named = as_labels(frame.columns)
        stored = {kind: self._numpy_dtype(kind, kinds.index(kind), name) for kind in set(kinds)}
        self.dtype = np.result_type(*stored.values()) if stored else FLOAT64
        # A float32 column stays as coarse as it was when float64 neighbours widen it.
        self.roundoff: float | Floats = ROUNDOFF[self.dtype]
        if any(ROUNDOFF[dtype] > ROUNDOFF[self.dtype] for dtype in stored.values()):
            self.roundoff = np.maximum([ROUNDOFF[stored[kind]] for kind in kinds], self.roundoff)

    def _numpy_dtype(self, kind: Any, column: int, name: str) -> np.dtype[Any]:
        where = f"Column {self.labels[column]!r} of {name}"
        if not self._plain:
            if not (kind.is_numeric() or str(kind) in ("Boolean", "Object", "Unknown")):
                raise TypeError(f"{where} holds {kind} values, not numbers. Encode it, or drop it.")
            kind = self._frame[:0, column].to_numpy().dtype
        return readable_dtype(kind, where)

    def as_array(self) -> Array | None:
        """The whole frame, if that takes no copy or only a small one."""
        if self.shape[0] * self.shape[1] > _SMALL_VALUES:
            head = self._frame.iloc[:2] if self._plain else None
            if head is None or not np.may_share_memory(head.to_numpy(), head.to_numpy()):
                return None
        return self._convert(self._frame)

    @cached
    def columns(self) -> Columns | None:
        """Views of the columns, where they allow that, and are long enough to repay it."""
        if self.shape[0] < _LONG_COLUMN:
            return None
        arrays = []
        for part in (
            (p for _, p in self._frame.items()) if self._plain else self._frame.iter_columns()
        ):
            array = part.to_numpy()
            # A column with nulls, or in several pieces, comes as a new copy each time.
            in_place = self._plain or np.may_share_memory(array, part.to_numpy())
            if not (in_place and array.flags.c_contiguous and array.dtype in ROUNDOFF):
                return None
            arrays.append(array)
        return Columns(tuple(arrays), self.dtype)

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        key = (*key, slice(None))[:2]
        return self._convert((self._frame.iloc if self._plain else self._frame)[key])

    def _convert(self, part: Any) -> Array:
        """Missing values become NaN, and objects stay objects, for the caller to report."""
        values = part.to_numpy(self.dtype) if self._plain else part.to_numpy()
        return np.asarray(values).reshape(part.shape)


def frame_of(data: Data, name: str) -> Frame | None:
    """None for anything but a frame whose values are at hand, or that can compute them."""
    if not hasattr(type(data), "columns"):
        return None
    data = data.compute() if hasattr(type(data), "compute") else data
    kinds = data.dtypes.tolist() if hasattr(data, "iloc") else [None]
    # Columns of NumPy's own dtypes need no help, and narwhals would outlast a small fit.
    if all(isinstance(kind, np.dtype) and kind.kind != "O" for kind in set(kinds)):
        return Frame(data, data, kinds, name)
    import narwhals.stable.v2 as nw

    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError:  # its names say nothing, so it is read as an array
        return None
    return Frame(data, frame, frame.schema.dtypes(), name) if type(frame) is nw.DataFrame else None


def to_frame(library: str, values: Array, columns: Array, original: Data) -> Any:
    """`values` as a DataFrame, with the index of `original` if both have one."""
    if values.ndim != 2 or values.shape[1] != len(columns):
        raise ValueError(
            f"A DataFrame needs one sample a row, but the result has shape {values.shape}. "
            "Pass flat rows, or call set_output(transform='default')."
        )
    if library == "polars":
        return importlib.import_module(library).DataFrame(values, columns.tolist(), orient="row")
    index = original.index if hasattr(original, "iloc") else None
    return importlib.import_module(library).DataFrame(values, index, columns, copy=False)
