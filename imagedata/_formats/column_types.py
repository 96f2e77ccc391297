"""Converts the many Arrow types that writers use for a column into the few that the rest of the library handles."""

import contextlib
import json
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SampleError, SourceError, printable
from imagedata._formats.base import Field
from imagedata._index import as_array, as_arrow, as_numpy, as_scalar, take


def describe(name: str, kind: pa.DataType) -> Field:
    """The field for a column that does not hold images."""
    if is_text(kind):
        return Field(name, "text")
    if pa.types.is_temporal(kind) or pa.types.is_struct(kind) or pa.types.is_map(kind):
        return Field(name, "other")
    return Field(name, "value", is_list=is_list(kind))


def simplify(values: pa.Array) -> pa.Array:
    """The same values without dictionaries or views, and with all text as large_string."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return simplify(values.dictionary).take(values.indices)
    if isinstance(kind, pa.FixedShapeTensorType):
        return _unpack_tensors(values)
    if is_text(kind):
        return values.cast(pa.large_string())
    if is_binary(kind):
        return values.cast(pa.large_binary())
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return map_items(values, simplify)
    return values


def find_categoricals(metadata: Mapping[bytes, bytes] | None) -> list[str]:
    """The columns that were categorical in pandas, by the metadata of their Arrow table or Parquet file."""
    try:
        columns = json.loads((metadata or {})[b"pandas"])["columns"]
        return [str(column["field_name"]) for column in columns if column["pandas_type"] == "categorical"]
    except (ValueError, KeyError, TypeError):
        return []


def read_column(table: pa.Table, position: int) -> pa.Array:
    """A column that stays a dictionary only if its writer stated the categories. Others merely save space so."""
    field, column = table.field(position), table.column(position)
    if pa.types.is_dictionary(field.type) and (
        field.type.ordered or field.name in find_categoricals(table.schema.metadata)
    ):
        values = as_array(column)
        return pa.DictionaryArray.from_arrays(values.indices, simplify(values.dictionary), ordered=True)
    return as_array(pa.chunked_array(list(map(simplify, column.chunks or [as_array(column)]))))


def categories_of(values: pa.Array) -> list[str] | None:
    """The categories of a column from `read_column`, as text."""
    if not pa.types.is_dictionary(values.type):
        return None
    with contextlib.suppress(SourceError, pa.ArrowException):  # a date, say, which can be no label
        names = as_labels(values.dictionary, "").cast(pa.large_string())
        return [name for name in names.to_pylist() if name]
    return None


def find_tensor_axes(kind: pa.FixedShapeTensorType) -> list[int] | None:
    """How to transpose a stored tensor. None for a permutation that is not its own inverse.

    Arrow's specification and pyarrow's ``from_numpy_ndarray`` mean opposite things by such a permutation.
    """
    axes = kind.permutation or list(range(len(kind.shape)))
    return axes if axes == np.argsort(axes).tolist() else None


def _unpack_tensors(values: pa.Array) -> pa.Array:
    if (axes := find_tensor_axes(values.type)) is None:
        return values  # as a label or column, its type is refused
    stored, present = values.storage.flatten(), as_numpy(values.is_valid())
    order = np.arange(len(stored)).reshape(-1, *values.type.shape).transpose(0, *(axis + 1 for axis in axes))
    return take(
        nest(take(stored, order.ravel()), order.shape[1:]), np.where(present, np.cumsum(present) - 1, -1)
    )


def nest(values: pa.Array, shape: tuple[int, ...] | list[int]) -> pa.Array:
    """Flat values as one tensor of `shape` for each row."""
    for side in reversed(shape):
        values = pa.FixedSizeListArray.from_arrays(values, side)
    return values


def as_labels(values: pa.Array, where: str) -> pa.Array:
    """Values as int64, float64 or large_string, or as lists of those. Nulls stay."""
    try:
        values = simplify(values)
        kind = _label_type(values.type.value_type if is_list(values.type) else values.type)
        if kind is not None:
            return values.cast(pa.large_list(kind) if is_list(values.type) else kind)
        cause = f"they are of type {values.type}"
    except pa.ArrowException as error:
        cause = printable(str(error))
    raise SourceError(
        f"{where}: the labels are not numbers, UTF-8 text or lists of those ({cause}). "
        "Pass label_field= with another field, or [] for no labels. A field of masks goes in mask_field=, "
        "and one of objects in box_field=."
    )


def _label_type(kind: pa.DataType) -> pa.DataType | None:
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        return pa.int64()
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return pa.float64()
    return pa.large_string() if is_text(kind) or is_binary(kind) else None


def to_stored_labels(labels: pa.Array, where: str) -> pa.Array:
    """Labels in the types that a packed set has: int64, float64, text, or vectors of float64."""
    labels = as_labels(labels, where)
    if not is_list(labels.type):
        return labels
    lengths, items = pc.unique(pc.list_value_length(labels)).to_pylist(), labels.flatten()
    if len(lengths) != 1 or not lengths[0] or items.null_count or is_text(items.type):
        raise SourceError(f"{where}: lists must hold equally many numbers. Pass a vector for each image.")
    return nest(items.cast(pa.float64()), lengths)


def require_one_image(count: int) -> None:
    if count != 1:
        raise SampleError(
            f"its cell holds {count:,} images, and a sample has one. Give each image a row of its own, as "
            "DataFrame.explode does."
        )


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def to_names(labels: pa.Array, classes: list[str], where: str) -> pa.Array:
    """Indices into `classes`, lists of them, or vectors of 0 and 1 over them, as the names. -1 is a null."""
    labels = as_labels(labels, where)
    if not is_list(labels.type):
        indices = as_numpy(labels.cast(pa.int64()).fill_null(as_scalar(-1)))
        check_indices(indices, len(classes), where)
        return take(as_arrow(classes), indices)
    if pa.types.is_floating(labels.type.value_type):
        rows, columns = np.nonzero(as_numpy(labels.flatten()).reshape(len(labels), -1))
        offsets = as_arrow(np.searchsorted(rows, np.arange(len(labels) + 1)))
        labels = pa.LargeListArray.from_arrays(offsets, as_arrow(columns))
    return map_items(labels, lambda items: to_names(items, classes, where))


def check_indices(values: np.ndarray, count: int, where: str) -> None:
    if len(outside := values[(values < -1) | (values >= count)]):
        raise SourceError(
            f"{where}: the label {outside[0]} is no index into the {count} classes. Give a name for every "
            "label from 0 up."
        )


def take_first_items(lists: pa.Array) -> pa.Array:
    """The first item of each list, or null."""
    offsets = as_numpy(lists.offsets)
    return take(lists.values, np.where(np.diff(offsets) > 0, offsets[:-1], -1))


def map_items(lists: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """The lists with `change` applied to all their items at once."""
    offsets = as_numpy(lists.offsets).astype(np.int64)
    items = change(lists.values[offsets[0] : offsets[-1]])
    return pa.LargeListArray.from_arrays(as_arrow(offsets - offsets[0]), items, mask=lists.is_null())
