"""Conversions between Arrow and NumPy.

pyarrow's own import pandas where it is installed, which would cost every worker ten times what loading a saved
index does. The way to the samples of a zip or a folder goes through these instead.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def as_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as one array. Unlike ``combine_chunks``, this never copies one that is whole already."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def as_numpy(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A read-only view of numbers without nulls."""
    array = as_array(column)
    if array.type == pa.bool_():
        return as_numpy(array.cast(pa.uint8())).view(bool)
    kind = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    values = np.frombuffer(
        array.buffers()[1] or b"", f"{kind}{array.type.byte_width}", array.offset + len(array)
    )
    values.flags.writeable = False
    return values[array.offset :]


def as_arrow(values: np.ndarray | Sequence[str]) -> pa.Array:
    """Numbers or texts as a column."""
    if not isinstance(values, np.ndarray):
        texts = [text.encode() for text in values]
        buffers = [None, pa.py_buffer(np.cumsum([0, *map(len, texts)])), pa.py_buffer(b"".join(texts))]
        return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)
    if values.dtype == bool:
        return as_arrow(values.view(np.uint8)).cast(pa.bool_())
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def as_scalar(value: str | int) -> pa.Scalar:
    return as_arrow([value] if isinstance(value, str) else np.array([value]))[0]
