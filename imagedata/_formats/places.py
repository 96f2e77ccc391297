"""Scans of records whose images lie apart from their other fields, so that each is read by its own offset."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._errors import SampleError, printable
from imagedata._formats import raw, signatures
from imagedata._formats.base import FIELD_PREFIX, Field, ImageOptions, Payload, Scan
from imagedata._index import CatalogRow, make_rows_table
from imagedata._storage import Bytes

NEVER_UNPICKLED = (
    "Pickles are never loaded, since that runs code. If you trust the set, read it with its own code and "
    "write it with imagedata.pack."
)


def make_scan(
    rows: pa.Table | int,
    fields: list[Field],
    values: Mapping[str, pa.Array],
    places: Mapping[str, Mapping[str, Any]],
) -> Scan:
    """`places` has the columns of a row for each field that lies apart. If all do, `rows` is only their count."""
    rows = make_rows_table(rows) if isinstance(rows, int) else rows
    for name, column in values.items():
        rows = rows.append_column(FIELD_PREFIX + name, column)
    for name, place in places.items():
        own = make_rows_table(len(rows), **place)
        for part in CatalogRow._fields[1:]:
            rows = rows.append_column(f"{FIELD_PREFIX}{name}.{part}", own[part])
    return Scan(rows, [field._replace(lies_apart=field.name in places) for field in fields])


def find_places(rows: pa.Table, field: Field | None, part: str) -> pa.ChunkedArray:
    """One part of a scan's rows: for this field if it lies apart, and otherwise for the whole record."""
    return rows[f"{FIELD_PREFIX}{field.name}.{part}" if field and field.lies_apart else part]


def take_image(data: Bytes, options: ImageOptions) -> Payload:
    """The image in a value: encoded, or else raw pixels of the shape that the user has stated."""
    if not len(data):
        raise SampleError(
            f"'{printable(options.field)}' holds no image. Check {options.field_option}=, or write it again."
        )
    if not options.raw_shape and signatures.detect_suffix(bytes(data[:16])):
        return data
    if is_pickle(data):
        raise SampleError(f"it is a pickle. {NEVER_UNPICKLED}")
    payload = raw.to_payload(bytes(data), raw.find_layout({}, options))
    is_npz = not isinstance(payload, np.ndarray) and payload[:4] == raw.NPZ
    return raw.load(data, options.limits) if is_npz else payload


def is_pickle(data: Bytes) -> bool:
    return len(data) > 3 and data[0] == 0x80 and 2 <= data[1] <= 5 and data[-1] == ord(".")
