"""A Parquet file's rows and columns, as its footer describes them."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._formats import column_types, field_names, manifest
from imagedata._formats.base import Field, Scan, ScanOptions
from imagedata._formats.file import File
from imagedata._formats.parquet.footer import open_parquet, read_columns
from imagedata._index import as_array, make_rows_table

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"


def scan(file: File, options: ScanOptions) -> Scan:
    with open_parquet(file) as parquet:
        schema, footer = parquet.schema_arrow, parquet.metadata
        groups = [footer.row_group(group) for group in range(footer.num_row_groups)]
    options.limits.check("members", count := footer.num_rows, "it has {:,} rows", file.name)
    if not count:
        return Scan(make_rows_table([]), [])
    sizes = [group.num_rows for group in groups]
    if sum(sizes) != count or min(sizes) < 0:
        raise file.error("its row groups do not add up to its rows. Write it again.")
    largest = max(group.total_byte_size // max(group.num_rows, 1) for group in groups)
    options.limits.check("member_bytes", largest, "some rows unpack to {:,} bytes", file.name)
    group = np.repeat(np.arange(len(sizes)), sizes)
    rows = make_rows_table(count, offset=np.arange(count) - (np.cumsum(sizes) - sizes)[group], codec=group)
    return Scan(rows, fields_of(file, schema), sum(group.total_byte_size for group in groups))


def read_field(file: File, field: Field, options: ScanOptions) -> pa.Array:
    with open_parquet(file) as parquet:
        column = read_columns(parquet, [field.name]).column(0)
        is_inner = field.name not in parquet.schema_arrow.names
        return column_types.simplify(as_array(column.flatten()[0])) if is_inner else as_array(column)


def fields_of(file: File, schema: pa.Schema) -> list[Field]:
    """The columns without pandas' index, and the path that Spark and Hugging Face keep in an image's struct."""
    metadata, found = schema.metadata or {}, []
    for column in schema:
        name, kind = column.name, column.type
        if field_names.PANDAS_INDEX.fullmatch(name):
            continue
        if _holds_images(column):
            parts = [part.name for part in kind] if pa.types.is_struct(kind) else []
            found.append(Field(name, "image"))
            found += [Field(f"{name}.{part}", "other") for part in parts if part in field_names.IMAGE_PATHS]
        else:
            found.append(column_types.describe(name, kind))
    if (ours := metadata.get(manifest.FIELD.encode())) is not None:
        return manifest.apply_header(file, ours, found)
    try:
        classes, targets = _read_metadata(metadata)
        return manifest.apply_targets(
            [field._replace(classes=classes.get(field.name)) for field in found], targets
        )
    except (ValueError, AttributeError, TypeError, KeyError, RecursionError):
        raise file.error("the metadata of its columns is damaged. Write it again.") from None


def _holds_images(field: pa.Field) -> bool:
    kind = getattr(field.type, "storage_type", field.type)
    if pa.types.is_struct(kind):
        return any(part.name in ("bytes", "data") and column_types.is_binary(part.type) for part in kind)
    if column_types.is_list(kind):
        return field_names.normalise(field.name) in field_names.IMAGE
    return column_types.is_binary(kind) and not field_names.is_label(field.name)


def _read_metadata(metadata: dict[bytes, bytes]) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """By column, the class names that Hugging Face or our Spark source stored, and how to read the latter's targets."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features") or {}
    named, targets = {name: _find_class_names(feature) for name, feature in features.items()}, {}
    for field in json.loads(metadata.get(_SPARK_SCHEMA, b"{}")).get("fields", ()):
        if names := field.get("metadata", {}).get(manifest.SPARK_CLASSES):
            named[field["name"]] = names
        if header := field.get("metadata", {}).get(manifest.SPARK_TARGET):
            targets[field["name"]] = json.loads(header)
    return {column: list(map(str, names)) for column, names in named.items() if names}, targets


def _find_class_names(feature: Any) -> Any:
    """Those of a label, of a list of labels, or of the class of a list of objects.

    A list is written as [item] or as {"feature": item}, depending on the release.
    """
    if isinstance(feature, list) and feature:
        return _find_class_names(feature[0])
    if not isinstance(feature, dict):
        return None
    if feature.get("_type") == "ClassLabel":
        return feature.get("names")
    inner = field_names.find_by_usual_name(feature, ("feature", *field_names.OBJECT_CLASS))
    return inner and _find_class_names(feature[inner])
