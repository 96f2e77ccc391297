"""Local copies of what cannot be read at random: compressed containers, and Parquet's row groups."""

import bz2
import contextlib
import errno
import functools
import logging
import lzma
import os
import re
import shutil
import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import pyarrow as pa
from isal import igzip, isal_zlib

from imagedata._errors import Error, SourceError, StorageError
from imagedata._formats import File
from imagedata._index import digest
from imagedata._index.home import cache_home, prepare, replacing
from imagedata._storage import Entry

_log = logging.getLogger("imagedata")

_DAMAGE: Any = (OSError, EOFError, isal_zlib.error, lzma.LZMAError, pa.ArrowException)
_BLOCK = 1 << 20
_PLACE = struct.Struct("<QQI")  # of a cell: offset, length, CRC. They follow the cells, last first.
_RESERVE = 64 << 20  # of the disk, which a stream of unknown length must leave free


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
    """Each copy is made once per node, under a lock, and appears whole or not at all."""

    def __init__(self, cache: str | None, limit: int | None) -> None:
        self._cache = cache
        self._limit = limit
        self._checked = False

    @functools.cached_property
    def _folder(self) -> Path:
        return (Path(self._cache) if self._cache else cache_home()) / f"unpacked-{os.getuid()}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Unpacked, (self._cache, self._limit)

    def path(self, entry: Entry) -> str:
        """Where `stream` puts a file's content."""
        return f"{self._folder}/{_stem(entry)}all.bin"

    def check_room(self, name: str, sizes: dict[Entry, int]) -> None:
        """Before the first copy: refuse a source that will not fit, and say where and how much."""
        if self._checked:
            return
        with self._translated(name):
            prepare(self._folder)
            stems, own, used = {_stem(entry) for entry in sizes}, 0, 0
            for path in self._folder.glob("imagedata-*.bin"):
                with contextlib.suppress(FileNotFoundError):
                    used += (size := path.stat().st_size)
                    own += size if path.name[: path.name.rindex("-") + 1] in stems else 0
            needed = max(sum(sizes.values()) - own, 0)
            self._require(name, needed, used)
        self._checked = True
        _log.warning("%s has no random access: unpacking about %s into %s", name, _size(needed), self._folder)

    def stream(self, file: File) -> str:
        """The path of a compressed file's content."""

        def write(out: BinaryIO) -> None:
            blocks = decompressor(bytes(file.at(0, 16)))
            assert blocks is not None
            for block in _undamaged(file, blocks(file.buffered())):
                self._require(file.name, len(block) + _RESERVE, out.tell() - _RESERVE)
                out.write(block)
            out.flush()
            os.fsync(out.fileno())  # the copy has no checksum to show what a power cut left of it

        return self._made(file.name, self.path(file.entry), write)

    def cell(self, file: File, group: str, place: int, cells: Callable[[], Iterable[bytes]]) -> bytes:
        """One cell of a group. `cells` is called if the group is not here, or is damaged."""

        def write(out: BinaryIO) -> None:
            places = []
            for cell in cells():
                places.append(_PLACE.pack(out.tell(), len(cell), isal_zlib.crc32(cell)))
                out.write(cell)
            out.write(b"".join(reversed(places)))

        path = f"{self._folder}/{_stem(file.entry)}{group}.bin"
        with self._translated(file.name):
            if (data := _read_cell(path, place)) is None:
                data = _read_cell(self._made(file.name, path, write), place)
        if data is None:
            raise file.error("a row group has fewer rows than its footer says. Write the file again.")
        return data

    def _made(self, name: str, path: str, write: Callable[[BinaryIO], None]) -> str:
        with self._translated(name):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with filelock.FileLock(Path(path).with_suffix(".lock")).acquire(poll_interval=0.01):
                if not os.path.exists(path):
                    with replacing(Path(path)) as out:
                        write(out)
        return path

    def _require(self, name: str, needed: int, used: int) -> None:
        if self._limit is not None and used + needed > self._limit:
            raise SourceError(
                f"{name} must be unpacked, which takes {self._folder} to {_size(used + needed)} or more, over "
                "cache_limit. Raise the limit, or pack the set as a zip, which is read where it lies."
            )
        if needed > (free := shutil.disk_usage(self._folder).free):
            raise OSError(errno.ENOSPC, f"{_size(needed)} are needed and {_size(free)} free")

    @contextlib.contextmanager
    def _translated(self, name: str) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except OSError as error:
            raise StorageError(
                f"{name} cannot be unpacked into {self._folder}: {error.strerror}. Pass cache= with a folder "
                "that has room, or pack the set as a zip, which is read where it lies."
            ) from None


@functools.lru_cache(maxsize=1 << 14)
def _stem(entry: Entry) -> str:
    return f"imagedata-{digest(entry)}-"


def _read_cell(path: str, place: int) -> bytes | None:
    """None if the file is missing, or is damaged and has now been removed."""
    with contextlib.suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
        end = os.fstat(file.fileno()).st_size
        if (at := end - (place + 1) * _PLACE.size) >= 0:
            offset, length, crc = _PLACE.unpack(os.pread(file.fileno(), _PLACE.size, at))
            if length and offset + length <= end:
                data = os.pread(file.fileno(), length, offset)
                if isal_zlib.crc32(data) == crc:
                    return data
        os.remove(path)
    return None


def _undamaged(file: File, blocks: Iterator[bytes]) -> Iterator[bytes]:
    try:
        yield from blocks
    except Error:
        raise
    except _DAMAGE as error:
        raise file.error(f"the compressed file is truncated or damaged ({error}). Copy it again.") from None


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
