"""A file's features as columns. A scan must read every record, so it keeps all values that are small."""

import contextlib
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._errors import SampleError, printable
from imagedata._formats import column_types, field_names, manifest
from imagedata._formats.base import DAMAGED, FIELD_PREFIX, Field, Scan, ScanOptions
from imagedata._formats.file import File
from imagedata._formats.tfrecord import examples, framing, images
from imagedata._index import as_arrow, make_rows_table

_LARGEST_KEPT = 4096  # bytes of one value
_EMPTY = object()  # a feature that is there, with a list of no values


def scan(file: File, options: ScanOptions) -> Scan:
    extents = array("q")  # offset, length and codec of each record
    found: dict[str, Field] = {}
    kept: dict[str, dict[int, Any]] = {}
    for number, (offset, length, features) in enumerate(_read_features(file, options)):
        extents.extend((offset, length, DAMAGED if features is None else 0))
        if features and not found:
            found = _describe(file, features)
            kept = {name: {} for name, field in found.items() if field.kind != "image"}
        for name, value in (features or {}).items():
            if name not in found and name != manifest.FIELD:
                found[name], kept[name] = Field(name, "value" if field_names.is_label(name) else "other"), {}
            if name in kept and _size(value) <= _LARGEST_KEPT:
                kept[name][number] = _EMPTY if value is None else value
            else:
                kept.pop(name, None)
            if (
                name in found
                and found[name].kind == "image"
                and images.is_stored_as_text(features or {}, name)
            ):
                found[name] = found[name]._replace(warning=images.STORED_AS_TEXT)
    count = len(extents) // 3
    if count and not found:
        raise file.error("no record passes its CRC and holds a tf.train.Example. Copy or write it again.")
    rows = make_rows_table(count, offset=extents[::3], length=extents[1::3], codec=extents[2::3])
    for name, values in kept.items():
        with contextlib.suppress(pa.ArrowException):  # read_field explains it to whoever asks for this one
            column = _as_column([values.get(number) for number in range(count)])
            rows = rows.append_column(FIELD_PREFIX + name, column)
    return Scan(rows, list(found.values()))


def read_field(file: File, field: Field, options: ScanOptions) -> pa.Array:
    name = field.stored_as or field.name
    try:
        return _as_column([(features or {}).get(name) for _, _, features in _read_features(file, options)])
    except pa.ArrowException:
        raise file.error(
            f"the values of '{printable(field.name)}' differ in type. Write them alike, or use another feature."
        ) from None


def _read_features(file: File, options: ScanOptions) -> Iterator[tuple[int, int, examples.Features | None]]:
    """Yield each record's offset, length and features, which are None if the record is damaged."""
    for offset, record in framing.read_records(file, options.limits):
        try:
            yield offset, len(record), examples.parse(framing.unframe_record(record))
        except SampleError:
            yield offset, len(record), None


def _describe(file: File, features: examples.Features) -> dict[str, Field]:
    """The file's fields, judged by the features of its first record."""
    packed = features.pop(manifest.FIELD, None)
    found = {}
    # Sorted, since protobuf writes maps in any order.
    for name, value in sorted(features.items(), key=lambda item: item[0]):
        kind: Any = (
            "image" if images.may_be_image(name, value) else "text" if isinstance(value, bytes) else "value"
        )
        found[name] = Field(name, kind)
    fields = (
        manifest.apply_header(file, packed, found.values()) if isinstance(packed, bytes) else found.values()
    )
    return {field.name: field for field in fields}


def _size(value: Any) -> int:
    if isinstance(value, list):
        return sum(map(len, value))
    return len(value) if isinstance(value, bytes) else getattr(value, "nbytes", 0)


def _as_column(values: list[Any]) -> pa.Array:
    shapes = {value.shape if isinstance(value, np.ndarray) else () for value in values}
    if len(shapes) == 1 and (shape := shapes.pop()) and all(shape):
        return column_types.nest(as_arrow(np.stack(values).ravel()), shape)
    if any(isinstance(value, list | np.ndarray) for value in values):
        column = pa.array([_as_list(value) for value in values])
    else:
        column = pa.array([None if value is _EMPTY else value for value in values])
    text = {pa.binary(): pa.string(), pa.list_(pa.binary()): pa.list_(pa.string())}.get(column.type)
    with contextlib.suppress(pa.ArrowInvalid):  # TFRecord has only bytes, which may or may not be text
        column = column.cast(text) if text else column
    return column_types.simplify(column)


def _as_list(value: Any) -> list[Any] | None:
    """The value as a list. TFRecord stores a list of one value just as it stores a single value."""
    if value is None or isinstance(value, list):
        return value
    return [] if value is _EMPTY else value.tolist() if isinstance(value, np.ndarray) else [value]
