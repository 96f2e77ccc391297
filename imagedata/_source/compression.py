"""Files that are compressed as a whole, such as a ``.tar.gz``. They can only be read from their start."""

import bz2
import functools
import io
import itertools
import lzma
import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa
from isal import igzip, isal_zlib

from imagedata._errors import Error, SourceError
from imagedata._formats import File, messages
from imagedata._limits import Limits

_DAMAGE: Any = (OSError, EOFError, isal_zlib.error, lzma.LZMAError, pa.ArrowException)
_BLOCK = 1 << 20


def _read_blocks(reader: Any) -> Iterator[bytes]:
    return iter(functools.partial(reader.read, _BLOCK), b"")


def _inflate_zlib(stream: BinaryIO) -> Iterator[bytes]:
    """TensorFlow's ZLIB option, which has no file class."""
    inflater = isal_zlib.decompressobj()
    while not inflater.eof:
        data = inflater.unconsumed_tail or stream.read(_BLOCK)
        if not (block := inflater.decompress(data, _BLOCK)) and not data:
            raise EOFError("the stream ends early")
        yield block


_COMPRESSIONS: dict[bytes, Callable[[Any], Iterator[bytes]]] = {
    rb"\x1f\x8b\x08": lambda stream: _read_blocks(igzip.GzipFile(fileobj=stream, mode="rb")),
    rb"BZh[1-9]1AY": lambda stream: _read_blocks(bz2.BZ2File(stream)),
    rb"\xfd7zXZ\0": lambda stream: _read_blocks(lzma.LZMAFile(stream)),  # noqa: SIM115
    rb"\x28\xb5\x2f\xfd": lambda stream: _read_blocks(pa.CompressedInputStream(stream, "zstd")),
    rb"\x78[\x01\x5e\x9c\xda]": _inflate_zlib,
}


def _expand_snappy(stream: BinaryIO) -> Iterator[bytes]:
    """One raw block, which starts with its size as a varint."""
    data = stream.read()
    if (size := messages.read_varint(data)) > 32 * len(data):
        raise EOFError("it claims more than Snappy can pack")
    yield pa.decompress(data, size, "snappy", asbytes=True)


# These have no signature, and MDS shards are compressed with them.
_BY_SUFFIX: dict[str, Callable[[Any], Iterator[bytes]]] = {
    ".mds.br": lambda stream: _read_blocks(pa.CompressedInputStream(stream, "brotli")),
    ".mds.snappy": _expand_snappy,
}


def is_compressed(head: bytes, name: str = "") -> bool:
    return _find_compression(head, name) is not None


def _find_compression(head: bytes, name: str) -> Callable[[Any], Iterator[bytes]] | None:
    named = (blocks for suffix, blocks in _BY_SUFFIX.items() if name.endswith(suffix))
    return next(named, None) or next(
        (blocks for magic, blocks in _COMPRESSIONS.items() if re.match(magic, head)), None
    )


def decompress(file: File) -> Iterator[bytes]:
    """The content of a compressed file, block by block."""
    file.seek(0)
    return _decompress_stream(file.name, file.open_buffered())


def unpack_small_file(name: str, blocks: Iterator[bytes], limits: Limits) -> Iterator[bytes]:
    """The content of a file that is to be held in memory, and may be compressed."""
    blocks = itertools.chain([head := next(blocks, b"")], blocks)
    if not is_compressed(head[:16]) or head.startswith(b"x^"):  # zlib may start so, but so may text
        return blocks
    stored = b"".join(blocks)
    # Measure it first, so that one that is too large is refused before any of it is kept.
    sizes = map(len, _decompress_stream(name, io.BufferedReader(io.BytesIO(stored))))
    for size in itertools.accumulate(sizes):
        limits.check("member_bytes", size, "it unpacks to {:,} bytes or more", name)
    return _decompress_stream(name, io.BufferedReader(io.BytesIO(stored)))


def _decompress_stream(name: str, stream: io.BufferedReader) -> Iterator[bytes]:
    blocks = _find_compression(stream.peek(16)[:16], name)
    assert blocks
    try:
        yield from blocks(stream)
    except Error:
        raise
    except _DAMAGE as error:
        raise SourceError(
            f"{name}: the compressed file is truncated or damaged ({error}). Copy it again."
        ) from None
