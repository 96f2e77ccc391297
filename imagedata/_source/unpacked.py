"""Local copies of what cannot be read at random: compressed containers, and Parquet's row groups."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO, TypeVar

from imagedata._errors import Error, SourceError, StorageError, printable
from imagedata._formats import File
from imagedata._index import digest
from imagedata._source import copy_files
from imagedata._source.compression import decompress
from imagedata._source.streams import StreamedFile
from imagedata._storage import Bytes, Entry, Storage
from imagedata._store import OverLimitError, Store, format_size

Result = TypeVar("Result")

_log = logging.getLogger("imagedata")

_WITHOUT_COPY = (
    "Without a copy, it can be read only in the order in which it is stored, which need not be the dataset's. "
    "Pass shuffle_buffer= to the Loader, which follows that order, or pack the set as a zip, which is read where it "
    "lies."
)
_MASKS_WITHOUT_COPY = (
    "Without a copy, masks can be read only beside compressed images of the same order and shards. Put the masks "
    "into a zip, which is read where it lies."
)


class UnpackedCopies:
    """Makes each copy once per node, in the store, and again if it is missing or damaged."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._announced = False

    def __reduce__(self) -> tuple[Any, ...]:
        return UnpackedCopies, (self.store,)

    def find_shortage(self, name: str, sizes: dict[Entry, int], *, of_masks: bool = False) -> Error | None:
        """The error that refuses a source whose copies would not all fit. None if they would."""
        stems = {_stem(entry) for entry in sizes}
        try:
            self.store.check_room(sum(sizes.values()), lambda copy: copy.split("-")[0] in stems)
        except OSError as error:
            return self._explain(name, error, _MASKS_WITHOUT_COPY if of_masks else _WITHOUT_COPY)
        return None

    def announce(self, name: str, size: int) -> None:
        """Before the first copy, say where it goes and how much room the source will take."""
        first, self._announced = not self._announced, True
        if first:
            message = "%s has no random access: unpacking about %s into %s"
            _log.warning(message, name, format_size(size), printable(self.store.folder))

    def has(self, entry: Entry, group: str | None) -> bool:
        """Whether the copy of a row group, or without one of a compressed file, is there."""
        with self.store.open(_copy_name(entry, group), pin=False) or contextlib.nullcontext() as copy:
            return copy is not None

    def open_content(self, storage: Storage, file: File) -> File:
        """What a compressed file on `storage` holds, for a scan. It is streamed if the copy cannot be made."""
        try:
            return _UnpackedFile(self, storage, file)
        except Error as error:
            if not isinstance(error.__cause__, OSError):  # then the fault is the source's, and not the disk's
                raise
            return StreamedFile(storage, file)

    def read_if_ready(self, entry: Entry, offset: int, length: int) -> Bytes | None:
        """As `read`, but None unless the copy is there and sound. It makes no file objects, to be quick."""
        if (descriptor := self.store.open_descriptor(_copy_name(entry))) < 0:
            return None
        try:
            return copy_files.read_stream(descriptor, offset, length)
        except OSError:
            return None
        finally:
            os.close(descriptor)

    def read(self, file: File, offset: int, length: int, before: Callable[[], None]) -> Bytes:
        """A range of what a compressed file holds. `before` is called if it must be unpacked first."""
        read = functools.partial(copy_files.read_stream, offset=offset, length=length)
        return self._read(file, _copy_name(file.entry), read, functools.partial(_write_stream, file), before)

    def read_cell(
        self,
        file: File,
        group: str,
        number: int,
        cells: Callable[[], Iterable[bytes]],
        before: Callable[[], None],
    ) -> bytes:
        """One cell of a row group. `before` and then `cells` are called if the group must be unpacked first."""
        name = _copy_name(file.entry, group)
        read = functools.partial(copy_files.read_cell, name=name, number=number)
        return self._read(file, name, read, lambda out: copy_files.write_cells(out, name, cells()), before)

    def _read(
        self,
        file: File,
        name: str,
        read: Callable[[int], Result | None],
        write: Callable[[BinaryIO], None],
        before: Callable[[], None] = lambda: None,
        *,
        pin: bool = True,
    ) -> Result:
        """Call `read` on a copy, which `write` makes if it is missing. If `read` gives None, the copy is made again."""

        def announce_and_write(out: BinaryIO) -> None:
            before()
            write(out)

        try:
            for _ in range(2):
                with self.store.create(name, announce_and_write, pin=pin) as copy:
                    if (result := read(copy.fileno())) is not None:
                        return result
                    self.store.discard(name, copy)
        except Error:
            raise
        except OSError as error:
            raise self._explain(file.name, error) from error
        raise file.error(
            "it unpacks to less than its index says, or the copy does not read back. Write the file again, "
            f"or check the disk of {printable(self.store.folder)}."
        )

    def _explain(self, name: str, error: OSError, without_copy: str = _WITHOUT_COPY) -> Error:
        where = printable(self.store.folder)
        if isinstance(error, OverLimitError):
            return SourceError(
                f"{name} must be unpacked into {where}, but {error.strerror}. Raise the limit, or close other "
                f"datasets that use the folder. {without_copy}"
            )
        return StorageError(
            f"{name} cannot be unpacked into {where}: {error.strerror}. Pass cache= with a folder that has "
            f"room. {without_copy}"
        )


class _UnpackedFile(File):
    """An unpacked copy as a file to scan. It is kept open, so that the scan goes on if the copy is deleted."""

    def __init__(self, unpacked: UnpackedCopies, storage: Storage, file: File) -> None:
        self._unpacked, self._file, self._name = unpacked, file, _copy_name(file.entry)
        self._descriptor = -1
        size = self._reopen(lambda descriptor: copy_files.stream_size(descriptor, self._name))
        super().__init__(storage, file.entry._replace(url=unpacked.store.folder, size=size), file.url)

    def __del__(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def at(self, offset: int, length: int) -> Bytes:
        if (length := min(length, self.size - offset)) <= 0:
            return b""
        read = functools.partial(copy_files.read_stream, offset=offset, length=length)
        return data if (data := read(self._descriptor)) is not None else self._reopen(read)

    def _read_ranges(self, offsets: list[int], lengths: list[int]) -> Iterable[Bytes]:
        return map(self.at, offsets, lengths)

    def _reopen(self, read: Callable[[int], Result | None]) -> Result:
        def keep_and_read(descriptor: int) -> Result | None:
            old, self._descriptor = self._descriptor, os.dup(descriptor)
            if old >= 0:
                os.close(old)
            return read(self._descriptor)

        write = functools.partial(_write_stream, self._file)
        return self._unpacked._read(self._file, self._name, keep_and_read, write, pin=False)


@functools.lru_cache(maxsize=1 << 14)
def _stem(entry: Entry) -> str:
    return digest(entry)


def _copy_name(entry: Entry, group: str | None = None) -> str:
    return f"{_stem(entry)}-{group or 'all'}.bin"


def _write_stream(file: File, out: BinaryIO) -> None:
    copy_files.write_stream(out, _copy_name(file.entry), decompress(file))
