"""The file of a saved table: an Arrow file, and then its CRC.

Arrow can write a column in one piece only from memory. So the buffers of a `LongTable` stand before an Arrow file
without rows, whose metadata says where they are.
"""

import io
import json
import os
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32

from imagedata._arrow import as_numpy
from imagedata._index.columns import Texts
from imagedata._index.metadata import with_metadata

_BUFFERS = b"imagedata.buffers"
_CHECKED_AT_ONCE = 1 << 16


class LongTable(NamedTuple):
    """A table that need not fit in memory. Each column, of numbers or text without nulls, comes in chunks."""

    schema: pa.Schema
    chunks: Callable[[str], Iterable[pa.Array]]  # of the column of that name, as often as it is asked
    metadata: Any


def load_into_memory(table: pa.Table | LongTable) -> pa.Table:
    if isinstance(table, LongTable):
        columns = [pa.chunked_array(table.chunks(field.name), field.type) for field in table.schema]
        table = with_metadata(pa.table(columns, table.schema), table.metadata)
    return table.combine_chunks()


def write(table: pa.Table | LongTable, out: BinaryIO) -> None:
    summed = _ChecksumWriter(out)
    table = _write_buffers(table, summed) if isinstance(table, LongTable) else table.combine_chunks()
    with pa.ipc.new_file(summed, table.schema) as writer:
        writer.write_table(table)
    out.write(summed.crc.to_bytes(4, "little"))


def has_valid_checksum(file: io.FileIO) -> bool:
    """Check the file's CRC. It is read rather than mapped, so that the check does not make the whole table resident."""
    crc, size = 0, os.fstat(file.fileno()).st_size - 4
    for offset in range(0, size, _CHECKED_AT_ONCE):
        crc = crc32(os.pread(file.fileno(), min(size - offset, _CHECKED_AT_ONCE), offset), crc)
    return size > 0 and os.pread(file.fileno(), 4, size) == crc.to_bytes(4, "little")


def read(file: io.FileIO, mapped: bool) -> pa.Table:
    """The table, memory-mapped or else copied into memory."""
    # Arrow maps by path only, and Python's own mmap would keep a descriptor for each table.
    with (pa.memory_map if mapped else pa.OSFile)(f"/proc/self/fd/{file.fileno()}") as source:
        data = source.read_buffer(source.size() - 4)
    table = pa.ipc.open_file(data).read_all()
    if _BUFFERS not in (table.schema.metadata or {}):
        return table
    rows, columns = json.loads(table.schema.metadata[_BUFFERS])
    arrays = [
        pa.Array.from_buffers(field.type, rows, [None, *(data[start:end] for start, end in buffers)])
        for field, buffers in zip(table.schema, columns, strict=True)
    ]
    return pa.Table.from_arrays(arrays, schema=table.schema)


class _ChecksumWriter:
    """Takes the CRC of what is written through it."""

    closed = False

    def __init__(self, out: BinaryIO) -> None:
        self._out, self.crc = out, 0

    def write(self, data: Any) -> None:
        self.crc = crc32(data, self.crc)
        self._out.write(data)

    def write_buffer(self, parts: Iterable[np.ndarray]) -> tuple[int, int]:
        """Write arrays as one aligned buffer, and return its start and end."""
        start = self._out.tell()
        for part in parts:
            self.write(part.view(np.uint8).data)
        end = self._out.tell()
        self.write(bytes(-end % 8))
        return start, end


def _write_buffers(table: LongTable, out: _ChecksumWriter) -> pa.Table:
    """Write all columns, and return an empty table whose metadata says where they are."""
    columns, rows = [], 0
    for field in table.schema:
        if field.type == pa.large_string():
            bounds = out.write_buffer(_join_bounds(table.chunks(field.name)))
            texts = map(Texts, table.chunks(field.name))
            columns.append([bounds, out.write_buffer(each.data[each.bounds[0] :] for each in texts)])
            rows = (bounds[1] - bounds[0]) // 8 - 1
        else:
            start, end = out.write_buffer(map(as_numpy, table.chunks(field.name)))
            columns.append([(start, end)])
            rows = (end - start) // field.type.byte_width
    empty = with_metadata(pa.Table.from_batches([], table.schema), table.metadata)
    return empty.replace_schema_metadata(empty.schema.metadata | {_BUFFERS: json.dumps([rows, columns])})


def _join_bounds(chunks: Iterable[pa.Array]) -> Iterable[np.ndarray]:
    yield (joined := np.zeros(1, np.int64))
    for bounds in (Texts(chunk).bounds for chunk in chunks if len(chunk)):
        yield (joined := bounds[1:] + (joined[-1] - bounds[0]))
