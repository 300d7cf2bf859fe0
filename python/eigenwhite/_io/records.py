"""The objects that a model file may hold, and their form as JSON beside arrays."""

import dataclasses
from typing import Any, ClassVar

import numpy as np

from .._types import Array


class Record:
    """A value that can be saved: by default a dataclass, of which only the fields are kept.

    A tag and its field names are part of the file format. Caches are left out of files and
    pickles alike, since packed weights suit only the instruction set that made them.
    """

    registry: ClassVar[dict[str, type["Record"]]] = {}
    tag: ClassVar[str]

    def __init_subclass__(cls, tag: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if tag is not None:
            cls.tag = tag
            Record.registry[tag] = cls

    def _saved_fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> "Record":
        return cls(**fields)

    def __getstate__(self) -> dict[str, Any]:
        return self._saved_fields() if dataclasses.is_dataclass(self) else vars(self).copy()


def encode(value: Any, arrays: dict[str, Array], path: str) -> Any:
    """`value` for JSON, with each array moved to `arrays` under its path."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, Record):
        fields = encode(value._saved_fields(), arrays, path)
        return {"record": value.tag, "fields": fields["dict"]}
    if isinstance(value, dict):
        return {"dict": {key: encode(item, arrays, f"{path}.{key}") for key, item in value.items()}}
    if isinstance(value, (tuple, list)):
        items = [encode(item, arrays, f"{path}.{i}") for i, item in enumerate(value)]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, np.ndarray) and value.dtype.hasobject and value.ndim == 1:
        return {"objects": encode(value.tolist(), arrays, path)}
    if hasattr(value, "__array__") and not np.asarray(value).dtype.hasobject:
        path = next((name for name, array in arrays.items() if array is value), path)
        arrays[path] = np.asarray(value)
        return {"array": path}
    raise TypeError(
        f"{path} is {value!r}, which a model file can't hold without pickle. "
        "Use numbers, strings and arrays, or pickle the model yourself."
    )


def decode(node: Any, arrays: dict[str, Array]) -> Any:
    match node:
        case {"record": tag, "fields": fields}:
            return Record.registry[tag]._from_fields(decode({"dict": fields}, arrays))
        case {"dict": items}:
            return {key: decode(item, arrays) for key, item in items.items()}
        case {"tuple": items}:
            return tuple(decode(items, arrays))
        case {"objects": items}:
            return np.fromiter(decode(items, arrays), object)
        case {"array": path}:
            return arrays[path]
        case list():
            return [decode(item, arrays) for item in node]
    return node
