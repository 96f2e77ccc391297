"""The columns that say where a sample's bytes are, and quick access to single rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._arrow import as_array, as_arrow, as_numpy


class CatalogRow(NamedTuple):
    """Where one sample lies. A format leaves at zero what it does not need."""

    file: int  # which file of the source
    offset: int
    length: int
    size: int  # after decompression
    check: int  # the CRC of the content, or the stamp of a loose file
    codec: int  # how they are stored, in the format's own terms


_TYPES = dict(zip(CatalogRow._fields, "iqqqqi", strict=True))


def make_rows_table(names: Any, **columns: Any) -> pa.Table:
    """A table of `name` and Row's fields, each given as a sequence or as one value for all rows.

    Records have no names of their own, so for them `names` is their count.
    """
    if isinstance(names, int):
        names = pa.nulls(names, pa.large_string())
    table = {"name": names if isinstance(names, pa.Array) else as_arrow(names)}
    for field, code in _TYPES.items():
        values = columns.get(field, 0)
        values = as_numpy(values) if isinstance(values, pa.Array | pa.ChunkedArray) else values
        table[field] = as_arrow(np.broadcast_to(np.asarray(values, code), len(names)))
    return pa.table(table)


def take(column: pa.Array | pa.ChunkedArray, positions: np.ndarray) -> pa.Array:
    """The values at these positions, with a null for each negative one."""
    indices = as_arrow(positions)
    if len(positions) and positions.min() < 0:
        indices = pc.if_else(as_arrow(positions >= 0), indices, pa.nulls(len(positions), indices.type))
    return as_array(column).take(indices)


class RowLookup:
    """Single rows of a table, twenty times quicker than through Arrow's scalars."""

    def __init__(self, table: pa.Table) -> None:
        self._arrays = {field: as_numpy(table[field]) for field in CatalogRow._fields}
        self._views = [array.data for array in self._arrays.values()]

    def __getitem__(self, i: int) -> CatalogRow:
        file, offset, length, size, check, codec = self._views
        return tuple.__new__(CatalogRow, (file[i], offset[i], length[i], size[i], check[i], codec[i]))

    def take(self, numbers: Sequence[int], *fields: str) -> list[list[int]]:
        """For each field, these rows' values."""
        chosen = np.asarray(numbers, np.intp)
        return [self._arrays[field][chosen].tolist() for field in fields]


class Texts:
    """A large_string column as its bytes, and where each text starts in them."""

    def __init__(self, column: pa.Array | pa.ChunkedArray) -> None:
        array = as_array(column)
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
        as_arrow(np.arange(1, len(bounds) - 1, 2))
    )


def view_at_every_byte(data: np.ndarray, dtype: str) -> np.ndarray:
    """A view with a value of `dtype` at every byte of `data`, to gather unaligned fields from."""
    return np.ndarray(max(len(data) - np.dtype(dtype).itemsize + 1, 0), dtype, data.data, strides=(1,))
