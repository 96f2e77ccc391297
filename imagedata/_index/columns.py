"""The columns that say where a sample's bytes are, and quick access to single rows."""

import json
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa


class Row(NamedTuple):
    """Where one sample lies. A format leaves at zero what it does not need."""

    file: int  # which file of the source
    offset: int
    length: int
    size: int  # after decompression
    check: int  # what proves the bytes right: a CRC, or a loose file's stamp
    codec: int  # how they are stored, in the format's own terms


_TYPES = dict(zip(Row._fields, "iqqqqi", strict=True))


def rows_table(names: Any, **columns: Any) -> pa.Table:
    """A table of `name` and Row's fields, each given as a sequence or as one value for all rows."""
    table = {"name": pa.array(names, pa.large_string())}
    for field, code in _TYPES.items():
        table[field] = np.broadcast_to(np.asarray(columns.get(field, 0), code), len(names))
    return pa.table(table)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as one array. Unlike ``combine_chunks``, this never copies one that is whole already."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def notes(table: pa.Table) -> dict[str, Any]:
    """What a table says about itself as a whole."""
    return json.loads((table.schema.metadata or {}).get(b"imagedata", b"{}"))


def with_notes(table: pa.Table, **more: Any) -> pa.Table:
    return table.replace_schema_metadata({"imagedata": json.dumps(notes(table) | more)})


class Rows:
    """Single rows of a table, twenty times quicker than through Arrow's scalars."""

    def __init__(self, table: pa.Table) -> None:
        self._columns = tuple(whole(table[field]).to_numpy().data for field in Row._fields)

    def __getitem__(self, i: int) -> Row:
        file, offset, length, size, check, codec = self._columns
        return Row(file[i], offset[i], length[i], size[i], check[i], codec[i])


class Texts:
    """A large_string column as its bytes, and where each text starts in them."""

    def __init__(self, column: pa.Array | pa.ChunkedArray) -> None:
        array = whole(column)
        _, bounds, data = array.buffers()
        self.bounds = np.frombuffer(bounds or bytes(8), np.int64)[array.offset :][: len(array) + 1]
        self.data = np.frombuffer(data or b"", np.uint8)[: self.bounds[-1]]

    def __getitem__(self, i: int) -> str:
        return str(self.data[self.bounds[i] : self.bounds[i + 1]].data, "utf-8")

    def cut(self, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
        return cut(self.data, starts, ends)


def cut(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """The large_binary array of ``data[start:end]``, for ranges that follow one another."""
    bounds = np.zeros(2 * len(starts) + 1, np.int64)
    bounds[1::2], bounds[2::2] = starts, ends
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers).take(
        np.arange(1, len(bounds) - 1, 2)
    )


def overlapping(data: np.ndarray, dtype: str) -> np.ndarray:
    """A view with a value of `dtype` at every byte of `data`, to gather unaligned fields from."""
    return np.ndarray(max(len(data) - np.dtype(dtype).itemsize + 1, 0), dtype, data.data, strides=(1,))
