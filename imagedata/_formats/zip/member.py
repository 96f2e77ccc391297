"""One member's bytes: past its local header, decompressed and checked."""

import bz2
import lzma
import struct
import threading
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from isal import isal_zlib

from imagedata._errors import SampleError
from imagedata._formats.base import ImageOptions
from imagedata._index import CatalogRow
from imagedata._storage import Bytes

try:
    import imagedata._formats._zip_members as _in_c

    extract_many = _in_c.extract_stored
except ImportError:  # there was no compiler
    extract_many = None

LOCAL_HEADER = struct.Struct("<4s22xHH")
ENCRYPTED = -1  # in place of the compression method
LOCKED = "is protected by a password. Unpack it, and pack it again without one."

_DAMAGE: Any = (isal_zlib.error, lzma.LZMAError, OSError, ValueError, EOFError)
_AGAIN = "The archive is damaged: copy it again."


def extract(data: Bytes, row: CatalogRow, options: ImageOptions) -> Bytes:
    if len(data) < LOCAL_HEADER.size or (header := LOCAL_HEADER.unpack_from(data))[0] != b"PK\x03\x04":
        raise SampleError(f"its header is not where the directory says. {_AGAIN}")
    body = memoryview(data)[LOCAL_HEADER.size + header[1] + header[2] :]
    content = _decompress(body, row, options) if row.codec else body[: row.size]
    if len(content) != row.size or isal_zlib.crc32(content) != row.check:
        raise SampleError(f"its CRC is wrong. {_AGAIN}")
    return content


def peek(data: Bytes, row: CatalogRow) -> Bytes:
    if len(data) < LOCAL_HEADER.size or row.codec not in (0, 8):
        return b""
    body = memoryview(data)[LOCAL_HEADER.size + sum(LOCAL_HEADER.unpack_from(data)[1:]) :]
    try:
        return _METHODS[8](body, 4 * len(data)) if row.codec else body
    except _DAMAGE:
        return b""


def _decompress(body: memoryview, row: CatalogRow, options: ImageOptions) -> bytes:
    if row.codec == ENCRYPTED:
        raise SampleError(f"it {LOCKED}")
    if row.codec not in _METHODS:
        raise SampleError(f"compression method {row.codec} is not supported. Pack it again with zip -0 -r.")
    options.limits.check("member_bytes", row.size, "it unpacks to {:,} bytes")
    try:
        return _METHODS[row.codec](body, row.size) if row.size else b""
    except _DAMAGE as error:
        raise SampleError(f"it does not decompress ({error}), so its CRC cannot match. {_AGAIN}") from None


class _InputBuffers(threading.local):
    """Reusable input buffers for inflate64, which never frees its input, nor its copy of what follows a stream.

    So each thread gives it the same few buffers, each filled exactly. They are small, because the library
    also takes no limit on its output.
    """

    def __init__(self) -> None:
        self.buffers = [bytearray(1 << power) for power in range(10, -1, -1)]


_input_buffers = _InputBuffers()


def _decompress_deflate64(body: memoryview, size: int) -> bytes:
    import inflate64  # only the few zips that need it pay for this import

    inflater, content = inflate64.Inflater(), bytearray()
    for buffer in _input_buffers.buffers:
        while len(body) >= len(buffer) and not inflater.eof and len(content) <= size:
            buffer[:], body = body[: len(buffer)], body[len(buffer) :]
            content += inflater.inflate(buffer)
    return bytes(content)


def _decompress_lzma(body: memoryview, size: int) -> bytes:
    # A zip keeps the five bytes of properties after four of its own, and leaves out the length.
    stream = b"".join([body[4:9], b"\xff" * 8, body[9:]])
    return lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=1 << 31).decompress(stream, size)


# None of these gives much more than `size` bytes, whatever the stream holds.
_METHODS: dict[int, Callable[[memoryview, int], bytes]] = {
    8: lambda body, size: isal_zlib.decompressobj(-15).decompress(body, size),
    9: _decompress_deflate64,
    12: lambda body, size: bz2.BZ2Decompressor().decompress(body, size),
    14: _decompress_lzma,
    93: lambda body, size: pa.CompressedInputStream(pa.BufferReader(body), "zstd").read(size),
    95: lambda body, size: lzma.LZMADecompressor(memlimit=1 << 31).decompress(body, size),
}
