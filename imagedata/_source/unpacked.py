"""Local copies of what cannot be read at random: compressed containers, and Parquet's row groups."""

import bz2
import contextlib
import functools
import io
import logging
import lzma
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, TypeVar

import pyarrow as pa
from isal import igzip, isal_zlib

from imagedata._errors import Error, SourceError, StorageError, printable
from imagedata._formats import File
from imagedata._index import digest
from imagedata._source import copies
from imagedata._storage import Bytes, Entry, Storage
from imagedata._store import OverLimitError, Store, size_text

Result = TypeVar("Result")

_log = logging.getLogger("imagedata")

_DAMAGE: Any = (OSError, EOFError, isal_zlib.error, lzma.LZMAError, pa.ArrowException)
_BLOCK = 1 << 20


def _blocks(reader: Any) -> Iterator[bytes]:
    return iter(functools.partial(reader.read, _BLOCK), b"")


def _zlib_blocks(stream: BinaryIO) -> Iterator[bytes]:
    """TensorFlow's ZLIB option, which has no file class."""
    inflater = isal_zlib.decompressobj()
    while not inflater.eof:
        data = inflater.unconsumed_tail or stream.read(_BLOCK)
        if not (block := inflater.decompress(data, _BLOCK)) and not data:
            raise EOFError("the stream ends early")
        yield block


_COMPRESSIONS: dict[bytes, Callable[[Any], Iterator[bytes]]] = {
    rb"\x1f\x8b\x08": lambda stream: _blocks(igzip.GzipFile(fileobj=stream, mode="rb")),
    rb"BZh[1-9]1AY": lambda stream: _blocks(bz2.BZ2File(stream)),
    rb"\xfd7zXZ\0": lambda stream: _blocks(lzma.LZMAFile(stream)),  # noqa: SIM115
    rb"\x28\xb5\x2f\xfd": lambda stream: _blocks(pa.CompressedInputStream(stream, "zstd")),
    rb"\x78[\x01\x5e\x9c\xda]": _zlib_blocks,
}


def decompressor(head: bytes) -> Callable[[Any], Iterator[bytes]] | None:
    return next((blocks for magic, blocks in _COMPRESSIONS.items() if re.match(magic, head)), None)


class Unpacked:
    """Makes each copy once per node, in the store, and again if it is missing or damaged."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._checked = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Unpacked, (self.store,)

    def check_room(self, name: str, sizes: dict[Entry, int]) -> None:
        """Before the first copy: refuse a source that will not fit, and say where and how much."""
        if self._checked:
            return
        stems = {_stem(entry) for entry in sizes}
        with self._translated(name):
            missing = self.store.check_room(sum(sizes.values()), lambda copy: copy.split("-")[0] in stems)
        first, self._checked = not self._checked, True  # of the threads that scan shards
        if missing and first:
            message = "%s has no random access: unpacking about %s into %s"
            _log.warning(message, name, size_text(missing), printable(self.store.folder))

    def content(self, storage: Storage, file: File) -> File:
        """What a compressed file on `storage` holds, for a scan."""
        return _Content(self, storage, file)

    def read(self, file: File, offset: int, length: int, before: Callable[[], None]) -> Bytes:
        """A range of what a compressed file holds. `before` is called if it must be unpacked first."""

        def write(out: BinaryIO) -> None:
            before()
            _write_stream(file, out)

        name = _stream_name(file.entry)
        return self._read(file, name, lambda copy: copies.read_stream(copy.fileno(), offset, length), write)

    def cell(self, file: File, group: str, number: int, cells: Callable[[], Iterable[bytes]]) -> bytes:
        """One cell of a row group. `cells` is called if the group must be unpacked first."""
        name = f"{_stem(file.entry)}-{group}.bin"
        return self._read(
            file,
            name,
            lambda copy: copies.read_cell(copy.fileno(), name, number),
            lambda out: copies.write_cells(out, name, cells()),
        )

    def _read(
        self,
        file: File,
        name: str,
        read: Callable[[io.FileIO], Result | None],
        write: Callable[[BinaryIO], None],
    ) -> Result:
        """What `read` finds in a copy. If that is None, the copy is damaged and is made again."""
        try:
            for _ in range(2):
                with self.store.create(name, write) as copy:
                    if (result := read(copy)) is not None:
                        return result
                    self.store.discard(name, copy)
        except OSError:
            with self._translated(file.name):
                raise
        raise file.error(
            "it unpacks to less than its index says, or the copy does not read back. Write the file again, "
            f"or check the disk of {printable(self.store.folder)}."
        )

    @contextlib.contextmanager
    def _translated(self, name: str) -> Iterator[None]:
        where, zip_it = printable(self.store.folder), "or pack the set as a zip, which is read where it lies"
        try:
            yield
        except Error:
            raise
        except OverLimitError as error:
            raise SourceError(
                f"{name} must be unpacked into {where}, but {error.strerror}. Raise the limit, close other "
                f"datasets that use the folder, {zip_it}."
            ) from None
        except OSError as error:
            raise StorageError(
                f"{name} cannot be unpacked into {where}: {error.strerror}. Pass cache= with a folder "
                f"that has room, {zip_it}."
            ) from None


class _Content(File):
    """Reads one copy, and keeps it open, so that a scan goes on if the copy is deleted."""

    def __init__(self, unpacked: Unpacked, storage: Storage, file: File) -> None:
        self._unpacked, self._file, self._name = unpacked, file, _stream_name(file.entry)
        self._descriptor = -1
        size = self._reopen(lambda descriptor: copies.stream_size(descriptor, self._name))
        super().__init__(storage, file.entry._replace(url=unpacked.store.folder, size=size), file.url)

    def __del__(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def at(self, offset: int, length: int) -> Bytes:
        if (length := min(length, self.size - offset)) <= 0:
            return b""
        read = functools.partial(copies.read_stream, offset=offset, length=length)
        return data if (data := read(self._descriptor)) is not None else self._reopen(read)

    def _reopen(self, read: Callable[[int], Result | None]) -> Result:
        def keep_and_read(copy: io.FileIO) -> Result | None:
            old, self._descriptor = self._descriptor, os.dup(copy.fileno())
            if old >= 0:
                os.close(old)
            return read(self._descriptor)

        write = functools.partial(_write_stream, self._file)
        return self._unpacked._read(self._file, self._name, keep_and_read, write)


@functools.lru_cache(maxsize=1 << 14)
def _stem(entry: Entry) -> str:
    return digest(entry)


def _stream_name(entry: Entry) -> str:
    return f"{_stem(entry)}-all.bin"


def _write_stream(file: File, out: BinaryIO) -> None:
    head = bytes(file.at(0, 16))
    file.seek(0)
    copies.write_stream(out, _stream_name(file.entry), decompress(file.name, file.buffered(), head))


def decompress(name: str, stream: Any, head: bytes) -> Iterator[bytes]:
    """The content of a compressed stream that starts with `head`."""
    blocks = decompressor(head)
    assert blocks is not None
    try:
        yield from blocks(stream)
    except Error:
        raise
    except _DAMAGE as error:
        raise SourceError(
            f"{name}: the compressed file is truncated or damaged ({error}). Copy it again."
        ) from None
