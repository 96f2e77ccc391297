"""Finds the messages of an Arrow stream or file, and has pyarrow read them without the bytes that are not wanted.

pyarrow does not tell where a batch lies, so the few FlatBuffers fields that say so are read here.
"""

import contextlib
import mmap
import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._errors import Error, printable
from imagedata._formats.file import File
from imagedata._storage import Bytes

FILE_MAGIC, MARKER = b"ARROW1", b"\xff\xff\xff\xff"
_RECORD_BATCH, _DICTIONARY = 3, 2
_FIRST_READ = 2048  # bytes, which hold the metadata of a batch with a few dozen columns


class Message(NamedTuple):
    offset: int
    metadata: bytes  # with the marker and the length before it
    is_batch: bool  # of records, and not a schema or a dictionary
    body_length: int
    compressed: np.ndarray | None  # the offset and length in the body of each buffer, if they are compressed

    @property
    def body_offset(self) -> int:
        return self.offset + len(self.metadata)


@contextlib.contextmanager
def translate_errors(file: File) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, OverflowError, struct.error) as error:
        raise file.error(
            f"the Arrow file is truncated or damaged ({printable(str(error))}). Copy it again, or write it again and "
            "close the writer."
        ) from None


def list_messages(file: File) -> Iterator[Message]:
    """The schema, and then the dictionaries and batches in the order in which they must be read."""
    if file.at(0, len(FILE_MAGIC)) != FILE_MAGIC:
        offset = 0
        while message := read_message(file, offset):
            yield message
            offset = message.body_offset + message.body_length
        return
    # Only the footer counts in a file, and some writers put no message of the schema before the batches.
    yield Message(0, pa.ipc.open_file(file).schema.serialize().to_pybytes(), False, 0, None)
    (length,) = struct.unpack("<i6x", file.at(file.size - 10, 10))
    footer, seen = _Table.root(bytes(file.at(file.size - 10 - length, length))), set()
    for offset in [*footer.structs(2, 3)[:, 0].tolist(), *footer.structs(3, 3)[:, 0].tolist()]:
        if offset < 0 or offset in seen or not (message := read_message(file, offset)):
            raise ValueError("its footer names a batch that is not there")
        seen.add(offset)
        yield message


def read_message(file: File, offset: int) -> Message | None:
    """None for the mark at a stream's end."""
    head = bytes(file.at(offset, _FIRST_READ))
    marker, length = struct.unpack_from("<4sI", head)
    if marker != MARKER or offset + 8 + length > file.size:
        raise ValueError(f"no message starts at byte {offset:,}")
    if not length:
        return None
    metadata = head[: 8 + length] if 8 + length <= len(head) else bytes(file.at(offset, 8 + length))
    message = _Table.root(metadata[8:])
    kind, body_length, batch = message.number(1, "B"), message.number(3, "q"), None
    if not 0 <= body_length <= file.size - offset - len(metadata):
        raise ValueError(f"the message at byte {offset:,} ends after the file")
    if kind in (_RECORD_BATCH, _DICTIONARY) and (batch := message.table(2)) and kind == _DICTIONARY:
        batch = batch.table(1)
    compressed = batch.structs(2, 2) if batch and batch.table(3) else None
    return Message(offset, metadata, kind == _RECORD_BATCH, body_length, compressed)


def measure_unpacked(message: Message, body: Bytes) -> int:
    """What the message's buffers take once they are decompressed, by their own word."""
    if message.compressed is None:
        return message.body_length
    buffers = [(at, size) for at, size in message.compressed.tolist() if size]
    stated = [max(struct.unpack_from("<q", body, at)[0], size) for at, size in buffers]
    # No codec packs more than this into a byte.
    if sum(stated) > (1 << 15) * (message.body_length + 64):
        raise ValueError("a buffer claims an impossible size")
    return sum(stated)


def make_blank_body(message: Message) -> Any:
    """Zeros, which take no memory until they are written to."""
    return mmap.mmap(-1, max(message.body_length, 1))


def open_stream(pieces: Iterable[Any], columns: list[int] | None = None) -> pa.ipc.RecordBatchStreamReader:
    """A reader of messages, given as each one's metadata and body. Its batches point into the bodies."""
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns)
    return pa.ipc.open_stream(pa.PythonFile(_Pieces(iter(pieces)), "r"), options=options)


class _Pieces:
    closed = False

    def __init__(self, pieces: Iterator[Any]) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def read(self, size: int) -> memoryview:
        while size and not self._rest and (piece := next(self._pieces, None)) is not None:
            self._rest = memoryview(piece)
        wanted, self._rest = self._rest[:size], self._rest[size:]
        return wanted

    def close(self) -> None:
        pass


class _Table(NamedTuple):
    """A table of FlatBuffers, whose fields go by their numbers."""

    data: bytes
    start: int

    @classmethod
    def root(cls, data: bytes) -> "_Table":
        return cls(data, 0)._follow(0)

    def number(self, field: int, kind: str) -> int:
        return self._read(kind, at) if (at := self._find(field)) else 0

    def table(self, field: int) -> "_Table | None":
        return self._follow(at) if (at := self._find(field)) else None

    def structs(self, field: int, words: int) -> np.ndarray:
        """A vector of structs that are this many 64-bit words long."""
        if not (vector := self.table(field)):
            return np.empty((0, words), np.int64)
        count = self._read("I", vector.start)
        return np.frombuffer(self.data, "<i8", count * words, vector.start + 4).reshape(-1, words)

    def _find(self, field: int) -> int:
        layout, slot = self.start - self._read("i", self.start), 4 + 2 * field
        offset = self._read("H", layout + slot) if slot < self._read("H", layout) else 0
        return offset and self.start + offset

    def _follow(self, at: int) -> "_Table":
        return _Table(self.data, at + self._read("I", at))

    def _read(self, kind: str, at: int) -> int:
        return struct.unpack_from(f"<{kind}", self.data, at)[0]
