"""The description that is saved with a table: JSON, in which a named tuple is an object with its fields' names."""

import functools
import json
import types
import typing
from collections.abc import Callable
from typing import Any

import pyarrow as pa


def with_metadata(table: pa.Table, value: Any) -> pa.Table:
    return table.replace_schema_metadata({"imagedata": json.dumps(_to_json(value))})


def read_metadata(table: pa.Table, kind: Any = Any) -> Any:
    """What was saved with a table, with the named tuples that the annotation `kind` has in it."""
    value = json.loads(table.schema.metadata[b"imagedata"])
    return parse(value) if (parse := _make_parser(kind)) else value


def _to_json(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    items = list(map(_to_json, value))
    return dict(zip(value._fields, items, strict=True)) if hasattr(value, "_fields") else items


@functools.cache
def _make_parser(kind: Any) -> Callable[[Any], Any] | None:
    """The function that makes a named tuple, an optional one or a list of them from JSON. None for plain values."""
    if hasattr(kind, "_fields"):
        hints = typing.get_type_hints(kind).items()
        nested = [(name, parse) for name, hint in hints if (parse := _make_parser(hint))]
        return lambda value: kind(**value | {name: parse(value[name]) for name, parse in nested})
    if (inner := next(filter(None, map(_make_parser, typing.get_args(kind))), None)) is None:
        return None
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        return lambda value: None if value is None else inner(value)
    return lambda values: list(map(inner, values))
