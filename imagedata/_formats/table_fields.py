"""The fields of a table with an Arrow schema, and what its writer stored about them."""

import json
from typing import Any

import pyarrow as pa

from imagedata._formats import column_types, field_names, manifest
from imagedata._formats.base import Field
from imagedata._formats.file import File

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"


def describe_schema(file: File, schema: pa.Schema) -> list[Field]:
    """The columns without pandas' index, and the path that Spark and Hugging Face keep in an image's struct."""
    metadata, found = schema.metadata or {}, []
    for column in schema:
        name, kind = column.name, column.type
        if field_names.PANDAS_INDEX.fullmatch(name):
            continue
        if holds_images(column):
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


def holds_images(field: pa.Field) -> bool:
    kind = getattr(field.type, "storage_type", field.type)
    if pa.types.is_struct(kind):
        return any(part.name in ("bytes", "data") and column_types.is_binary(part.type) for part in kind)
    if column_types.is_list(kind):
        is_of_images = not column_types.is_list(kind.value_type) and holds_images(
            field.with_type(kind.value_type)
        )
        return is_of_images or field_names.normalise(field.name) in field_names.IMAGE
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
