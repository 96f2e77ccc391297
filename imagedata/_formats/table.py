"""The table that was passed to ``open``. Its rows are records, and its storage reads the cells of images."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SampleNotFoundError
from imagedata._formats import column_types, places, table_fields
from imagedata._formats.base import Field, Format, ImageOptions, Payload, Scan, ScanOptions
from imagedata._formats.file import File
from imagedata._index import CatalogRow, as_array, take
from imagedata._storage import Bytes, urls
from imagedata._storage.table import CELL_BYTES, MISSING, SEVERAL, TableStorage


def scan(file: File, options: ScanOptions) -> Scan:
    source = _find_source(file)
    options.limits.check("members", count := len(source), "it has {:,} rows", file.name)
    described = table_fields.describe_schema(file, source.table.schema)
    names = set(source.table.column_names)
    fields = [
        field._replace(
            kind="image" if field.name in source.images else "other" if field.kind == "image" else field.kind
        )
        for field in described
        if field.name in names
    ]
    fields += [Field(f"{name}.path", "other") for name in source.images if f"{name}.path" not in names]
    found = {
        name: {"offset": (1 + at * count + np.arange(count)) * CELL_BYTES, "length": CELL_BYTES}
        for at, name in enumerate(source.images)
    }
    return places.make_scan(count, fields, {}, found)


def read_field(file: File, field: Field, options: ScanOptions) -> pa.Array:
    """A column of images reads as their paths, without any password or signature."""
    source = _find_source(file)
    name = field.name if field.name in source.table.column_names else field.name.removesuffix(".path")
    if name in source.images:
        values = find_paths(source.table.column(name))
        for pattern, replacement in urls.SECRET_PARTS:
            values = pc.replace_substring_regex(values, pattern, replacement)
    else:
        values = column_types.read_column(
            pa.table(
                [source.table.column(name)],
                pa.schema([source.table.schema.field(name)], source.table.schema.metadata),
            ),
            0,
        )
    return values if source.rows is None else take(values, source.rows)


def find_paths(column: pa.ChunkedArray) -> pa.Array:
    """The path in each cell of images, or null."""

    def find(cells: pa.Array) -> pa.Array:
        if column_types.is_list(cells.type):
            return column_types.take_first_items(column_types.map_items(cells, find))
        if pa.types.is_struct(cells.type) and (at := cells.type.get_field_index("path")) >= 0:
            return find(cells.flatten()[at])
        is_text = column_types.is_text(getattr(cells.type, "value_type", cells.type))
        return column_types.simplify(cells) if is_text else pa.nulls(len(cells), pa.large_string())

    return as_array(pa.chunked_array(list(map(find, column.chunks)), pa.large_string()))


def extract(data: Bytes, row: CatalogRow, options: ImageOptions) -> Payload:
    if data == MISSING:
        raise SampleNotFoundError(
            "the file does not exist. Check the path: a relative one starts in the folder that was current at open."
        )
    if data[: len(SEVERAL)] == SEVERAL and (count := bytes(data[len(SEVERAL) :])).isdigit():
        column_types.require_one_image(int(count))
    options.limits.check("member_bytes", len(data), "it has {:,} bytes or more")
    return places.take_image(data, options)


def _find_source(file: File) -> TableStorage:
    return file.storage.find_table(file.url)  # type: ignore[attr-defined]


FORMAT = Format(
    name="table",
    title="table",
    suffixes=(),
    sniff=lambda _: False,
    scan=scan,
    extract=extract,
    read_field=read_field,
    is_in_memory=True,
)
