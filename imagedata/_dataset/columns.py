"""A table's other columns as users get them. They stay in Arrow until then, so workers inherit no objects."""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError
from imagedata._formats import column_types
from imagedata._labels import FOLDER, SampleTable, numbers


def read_column(table: SampleTable, name: str, option: str) -> pa.Array:
    """Read a column. Text that spells numbers becomes numbers, unless that would lose leading zeros, as in the id
    007.
    """
    name, column = table.find(name, option)
    values, classes, untyped, decimal_comma, *_ = column.read()
    if classes and name == FOLDER:
        return column_types.to_names(values, classes, table.name)
    if untyped and not numbers.match_pattern(pc.unique(values), r"^0[0-9]|^[0-9]{19,}$").any():
        with contextlib.suppress(SourceError):  # words among numbers: it is text, then
            return numbers.parse_numbers(numbers.gaps_as_nulls(values), str, decimal_comma=decimal_comma)
    return values


def regularise(values: pa.Array) -> pa.Array:
    """Give a column one type for all batches: floats for numbers with gaps, and tensors for equally long lists."""
    kind = values.type
    is_number = pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind)
    if (is_number and values.null_count) or pa.types.is_decimal(kind):
        return values.cast(pa.float64(), safe=False)
    if not column_types.is_list(kind):
        return values
    lengths = pc.unique(pc.list_value_length(values)).to_pylist()
    if len(lengths) == 1 and lengths[0]:
        return column_types.nest(regularise(values.flatten()), lengths)
    return values.cast(pa.large_list(kind.value_type))


def to_numpy(values: pa.Array) -> np.ndarray:
    """Text and ragged lists come as objects, with None for a gap. A gap among numbers is NaN."""
    if pa.types.is_fixed_size_list(values.type):
        items = to_numpy(values.flatten())
        return items.reshape(len(values), values.type.list_size, *items.shape[1:])
    return values.to_numpy(zero_copy_only=False, writable=True)
