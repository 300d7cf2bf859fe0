"""What the estimators of equal-sized images share: their input and the form of their output."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base import State, Transformer
from .._data import chunked
from .._data.outputs import checked_output
from .._data.table import Table
from .._data.values import RESULT
from .._engine.apply import refuse
from .._types import Array, Data, Shape
from .stacks import StackLayout


class StackTransformer(Transformer[State]):
    @property
    def _layout(self) -> StackLayout:
        raise NotImplementedError

    @property
    def _result_size(self) -> tuple[int, int]:
        """The rows and columns of a transformed image."""
        raise NotImplementedError

    @property
    def _flattens(self) -> bool:
        raise NotImplementedError

    def _encode(self, table: Table, unbatched: bool, out: Any) -> Any:
        raise NotImplementedError

    def transform(self, X: Data, *, out: Any = None, progress: bool = False) -> Any:
        """Transform a stack, flat rows or one image. A Dask array gives a lazy one."""
        if chunked.is_dask(X):
            return self._lazily(X, self._layout.table.sample_shape, "transform", out)
        table, unbatched = self._layout.table.admit(X, type(self).__name__)
        result = self._encode(table.showing(progress), unbatched, out)
        return self._in_container(result, X) if out is None else result

    def _lazily(self, X: Any, sample_shape: Shape, method: str, out: Any) -> Any:
        function = getattr(self._snapshot(), method)
        return chunked.deliver(chunked.lazy_map(X, function, [0] * (X.shape != sample_shape)), out)

    def _map(
        self,
        table: Table,
        unbatched: bool,
        shapes: tuple[Shape, Shape],
        values: int | None,
        step: Callable[[Array, Array], bool],
        out: Any,
    ) -> Any:
        """step(planes, results) for about this many values at a time, between these two shapes."""
        layout, dtype = self._layout, RESULT[table.dtype]
        sample = (math.prod(shapes[1]),) if self._flattens else shapes[1]
        result = checked_output(out, sample if unbatched else (table.rows, *sample), dtype)
        if out is not None:
            values = values or 1 << 22
            if (
                isinstance(out, np.ndarray)
                and table.in_memory
                and np.may_share_memory(out, table.data)
            ):
                values = None
        for _, rows, array in table.blocks(values and max(1, values // table.features)):
            if out is None:
                block = result[np.newaxis] if unbatched else result[rows]
            else:
                block = np.empty((len(array), *sample), dtype)
            if not step(layout.as_planes(array, shapes[0]), layout.as_planes(block, shapes[1])):
                refuse(table, dtype)
            if out is not None:
                result[... if unbatched else rows] = block[0] if unbatched else block
        return result

    @property
    def n_features_in_(self) -> int:
        """The number of values in an image."""
        return self._layout.table.features

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Numbered names for the columns of the flattened output."""
        self._layout.table.names(input_features)
        return self._numbered_names(math.prod(self._layout.shape_of(*self._result_size)))
