"""The formats of unpacked copies: a *stream* holds a compressed file's bytes, and *cells* a row group's rows.

Each checksum starts from the copy's name and the entry's number, so one that has moved or was swapped fails too.
The tables follow the data, last entry first, so that a reader finds an entry from the file's size alone.
"""

import array
import os
import struct
from collections.abc import Iterable
from typing import BinaryIO

from isal.isal_zlib import crc32

_CELL = struct.Struct("<QQI")  # offset, length, CRC
_CRC = struct.Struct("I").unpack_from
_BLOCK = 8192  # of a stream. Its table holds the running CRC at each boundary, so any range is one check.


def write_cells(out: BinaryIO, name: str, cells: Iterable[bytes]) -> None:
    table = []
    for number, cell in enumerate(cells):
        table.append(_CELL.pack(out.tell(), len(cell), crc32(cell, _seed(name, number))))
        out.write(cell)
    out.write(b"".join(reversed(table)))


def read_cell(descriptor: int, name: str, number: int) -> bytes | None:
    """One row of a row group, or None if the copy is damaged."""
    end = os.lseek(descriptor, 0, os.SEEK_END)
    if (at := end - (number + 1) * _CELL.size) < 0:
        return None
    offset, length, crc = _CELL.unpack(os.pread(descriptor, _CELL.size, at).ljust(_CELL.size))
    if offset + length > end:
        return None
    data = os.pread(descriptor, length, offset)
    return data if crc32(data, _seed(name, number)) == crc else None


def write_stream(out: BinaryIO, name: str, chunks: Iterable[bytes]) -> None:
    table, rest = array.array("I", [_seed(name, 0)]), b""
    for chunk in chunks:
        out.write(chunk)
        data = memoryview(rest + chunk)
        complete = len(data) - len(data) % _BLOCK
        for start in range(0, complete, _BLOCK):
            table.append(crc32(data[start : start + _BLOCK], table[-1]))
        rest = bytes(data[complete:])
    if rest:
        table.append(crc32(rest, table[-1]))
    table.reverse()
    out.write(table.tobytes())


def stream_size(descriptor: int, name: str) -> int | None:
    """The length of the content, or None if the copy has lost its end."""
    end = os.lseek(descriptor, 0, os.SEEK_END)
    complete = end >= 4 and array.array("I", os.pread(descriptor, 4, end - 4))[0] == _seed(name, 0)
    return _content_size(end) if complete else None


def read_stream(descriptor: int, offset: int, length: int) -> memoryview | None:
    """A range of the content, or None if the copy is damaged."""
    end = os.lseek(descriptor, 0, os.SEEK_END)
    if offset + length > (size := _content_size(end)):
        return None
    first, last = offset // _BLOCK, -(-(offset + length) // _BLOCK)
    start = first * _BLOCK
    data = os.pread(descriptor, min(last * _BLOCK, size) - start, start)
    table = os.pread(descriptor, 4 * (last - first + 1), end - 4 * (last + 1))
    if len(table) < 4 or crc32(data, _CRC(table, len(table) - 4)[0]) != _CRC(table)[0]:
        return None
    return memoryview(data)[offset - start : offset - start + length]


def _content_size(end: int) -> int:
    return end - 4 - 4 * -(-(end - 4) // (_BLOCK + 4))


def _seed(name: str, number: int) -> int:
    return crc32(name.encode(), number)
