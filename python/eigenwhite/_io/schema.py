"""What a model file holds for each public class. docs/file-format.md lists the fields.

A schema names each field, and gives it a type, an array's shape, or a schema of its own. A shape is
a string such as "k D", whose letters must have one length throughout a model. "|" parts the shapes
that are allowed, a final "?" allows None, and a first "*" allows any dtype in place of float64.
"""

import copy
import dataclasses
import os
from collections.abc import Callable
from typing import IO, Any, ClassVar, Self

import numpy as np

File = str | os.PathLike[str] | IO[bytes]


class Part:
    """An object that `build` makes from these fields, and that has them as attributes or items.

    An object may instead give them as its `stored`.
    """

    optional = False
    usual: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, build: Callable[..., Any], /, **fields: Any) -> None:
        self.build, self.fields = build, fields

    @property
    def or_none(self) -> "Part":
        part = copy.copy(self)
        part.optional = True
        return part

    def and_if_set(self, **fields: tuple[Any, Any]) -> "Part":
        """With more fields, each as (schema, usual value). A file leaves out a usual value."""
        self.fields |= {name: schema for name, (schema, _) in fields.items()}
        self.usual = {name: value for name, (_, value) in fields.items()}
        return self

    def pack(self, value: Any) -> dict[str, Any] | None:
        if value is None:
            return None
        value = getattr(value, "stored", value)
        tree = {
            n: value.get(n) if isinstance(value, dict) else getattr(value, n, None)
            for n in self.fields
        }
        usual = [
            n for n, v in self.usual.items() if tree[n] is None or (v is not None and tree[n] == v)
        ]
        return {
            n: s.pack(tree[n]) if isinstance(s, Part) else tree[n]
            for n, s in self.fields.items()
            if n not in usual
        }

    def unpack(self, tree: Any, lengths: dict[str, int], path: str) -> Any:
        if tree is None and self.optional:
            return None
        require(isinstance(tree, dict) and (self.usual | tree).keys() == self.fields.keys(), path)
        values = dict(self.usual)
        for name, schema in self.fields.items():
            if name not in tree:
                continue
            value, where = tree[name], f"{path}.{name}"
            if isinstance(schema, Part):
                value = schema.unpack(value, lengths, where)
            elif isinstance(schema, str):
                require(_has_shape(value, schema, lengths), where)
            else:
                require(isinstance(value, schema), where)
            values[name] = value
        return self.build(**values)


def require(sound: Any, what: str) -> None:
    if not sound:
        raise ValueError(f"{what} doesn't fit its schema, or the rest of the model")


def _has_shape(value: Any, schema: str, lengths: dict[str, int]) -> bool:
    if value is None:
        return schema.endswith("?")
    if not (schema.startswith("*") or np.asarray(value).dtype == np.float64):
        return False
    shape = np.shape(value)
    return any(
        len(letters) == len(shape)
        and all(
            n == (int(x) if x.isdigit() else lengths.setdefault(x, n))
            for x, n in zip(letters, shape, strict=True)
        )
        for letters in map(str.split, schema.strip("*?").split("|"))
    )


def present(**values: Any) -> dict[str, Any]:
    """Builds a dictionary of the fields that aren't None."""
    return {name: value for name, value in values.items() if value is not None}


class Stored:
    """A public class that a file can hold under its `kind`. By default, by its arguments alone."""

    kinds: ClassVar[dict[str, type["Stored"]]] = {}
    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if kind is not None:
            if Stored.kinds.get(kind, cls).__module__ != cls.__module__:
                raise TypeError(f"kind={kind!r} already belongs to {Stored.kinds[kind]}.")
            cls._kind, Stored.kinds[kind] = kind, cls

    def _as_tree(self) -> dict[str, Any]:
        return {"parameters": {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}}  # type: ignore[arg-type]

    @classmethod
    def _from_tree(cls, tree: dict[str, Any]) -> Self:
        return cls(**tree["parameters"])


class Savable(Stored):
    def save(self, path: File) -> None:
        """Write this to exactly `path`, atomically and without pickle, or to an open binary file.

        `ew.load` reads it.
        """
        from . import files  # the zip machinery would slow `import eigenwhite`

        files.write(self, path)
