"""Choose a Parquet file's columns, and read all but the images."""

import json
import re
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from imagedata._formats import cells, fields, manifest
from imagedata._formats.base import Options
from imagedata._formats.file import File
from imagedata._formats.parquet.footer import opened
from imagedata._index import rows_table, whole, with_notes

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"


def scan(file: File, options: Options) -> pa.Table:
    with opened(file) as parquet:
        schema, footer = parquet.schema_arrow, parquet.metadata
        if (count := footer.num_rows) > options.limits.members:
            raise file.error(options.limits.refusal("members", f"it has {count:,} rows"))
        if not count:
            return rows_table([])
        partitions = _partitions(file.url, schema)
        named = _class_names(file, schema)
        image, label, key = _choose(file, schema, partitions, named, options)

        def column(name: str) -> pa.Array:
            if name in partitions:
                return pa.repeat(pa.scalar(partitions[name], pa.large_string()), count)
            return _read(parquet, name)

        sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        if sum(sizes) != count:
            raise file.error("its row groups do not add up to its rows. Write it again.")
        stored = [footer.row_group(group).total_byte_size for group in range(len(sizes))]
        if (
            largest := max(size // max(rows, 1) for size, rows in zip(stored, sizes, strict=True))
        ) > options.limits.member_bytes:
            raise file.error(options.limits.refusal("member_bytes", f"some rows unpack to {largest:,} bytes"))
        keys = _keys(file, column(key) if key else pa.nulls(count))
        groups = np.repeat(np.arange(len(sizes)), sizes)
        table = rows_table(keys, offset=np.arange(count) - (np.cumsum(sizes) - sizes)[groups], codec=groups)
        if isinstance(label, str):
            table = table.append_column("label", cells.uniform(column(label), file.name))
        elif label:
            parts = [cells.uniform(column(name), file.name) for name in label]
            table = table.append_column("label", cells.vectors(parts, label, file.name))
    classes = named.get(label) if isinstance(label, str) else None
    table = with_notes(table, records=True, keyed=True, classes=classes, untyped=label in partitions)
    return with_notes(table, image=image, unpacked=sum(stored))


def _choose(
    file: File,
    schema: pa.Schema,
    partitions: dict[str, str | None],
    named: dict[str, list[str]],
    options: Options,
) -> tuple[str, str | tuple[str, ...], str | None]:
    names = [*schema.names, *partitions]
    pictures = [field.name for field in schema if _holds_images(field)]
    image = fields.image_field(file.name, schema.names, pictures, options.image_field)
    others = [field for field in schema if field.name != image and field.name not in pictures]
    texts = [field.name for field in others if cells.is_text(field.type)]
    key = fields.key_field(file.name, names, texts, options.key_field)
    if key is None and pa.types.is_struct(kind := schema.field(image).type):
        key = next((f"{image}.{part.name}" for part in kind if part.name in ("path", "origin")), None)
    candidates = [field.name for field in others if _holds_labels(field.type) and field.name != key]
    candidates = [name for name in candidates if name in named] or [*candidates, *partitions]
    return image, fields.label_fields(file.name, names, candidates, options.label_field), key


def _holds_images(field: pa.Field) -> bool:
    kind = getattr(field.type, "storage_type", field.type)
    if pa.types.is_struct(kind):
        return any(part.name in ("bytes", "data") and cells.is_binary(part.type) for part in kind)
    if cells.is_list(kind):
        return fields.plain(field.name) in fields.IMAGE
    return cells.is_binary(kind) and not fields.is_label(field.name)


def _holds_labels(kind: pa.DataType) -> bool:
    return not (pa.types.is_temporal(kind) or pa.types.is_struct(kind) or pa.types.is_map(kind))


def _partitions(url: str, schema: pa.Schema) -> dict[str, str | None]:
    """The columns that Spark moved into folder names, such as ``label=3``."""
    found: dict[str, str | None] = {}
    for folder in reversed(url.split("/")[:-1]):
        if not (match := re.fullmatch(r"([^=]+)=(.*)", folder)):
            break
        if unquote(match[1]) not in schema.names:
            found[unquote(match[1])] = None if match[2] == "__HIVE_DEFAULT_PARTITION__" else unquote(match[2])
    return found


def _class_names(file: File, schema: pa.Schema) -> dict[str, list[str]]:
    """By column, the class names that ``pack``, Hugging Face or our Spark source stored."""
    metadata = schema.metadata or {}
    if (ours := metadata.get(manifest.FIELD.encode())) is not None:
        return {"label": names} if (names := manifest.classes(file, ours)) else {}
    try:
        features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features") or {}
        named = {
            name: feature["names"]
            for name, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and "names" in feature
        }
        for field in json.loads(metadata.get(_SPARK_SCHEMA, b"{}")).get("fields", ()):
            if names := field.get("metadata", {}).get(manifest.SPARK_CLASSES):
                named[field["name"]] = names
        return {column: list(map(str, names)) for column, names in named.items()}
    except (ValueError, AttributeError, TypeError, KeyError):
        raise file.error("the metadata of its columns is damaged. Write it again.") from None


def _read(parquet: pq.ParquetFile, name: str) -> pa.Array:
    column = parquet.read([name], use_threads=False).column(0)
    return whole(column if name in parquet.schema_arrow.names else column.flatten()[0])


def _keys(file: File, stated: pa.Array) -> pa.Array:
    keys = stated.cast(pa.large_string())
    if not keys.null_count:
        return keys
    return pa.array([key or f"{file.shard}#{i}" for i, key in enumerate(keys.to_pylist())], pa.large_string())
