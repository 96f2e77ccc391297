"""The store's entries: large files that are built once, and groups that hold small blobs or one growing log."""

import contextlib
import functools
import io
import logging
import os
import time
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO, NamedTuple

import platformdirs
from isal.isal_zlib import crc32

from imagedata._errors import ArgumentError, printable
from imagedata._store.folder import StoreFolder
from imagedata._store.ledger import (
    DRAFT,
    GROUP_BYTES,
    Ledger,
    NoRoomError,
    OverLimitError,
    cost_of,
    read_used,
    write_used,
)
from imagedata._store.locks import is_at, locked, open_private

_log = logging.getLogger("imagedata")

_WRITE_BYTES = 1 << 20  # a file is written in pieces of this size, and the ledger counts each
_EVICT_SECONDS = 30.0  # once a search for room for blobs has failed, the next one waits this long

BlobKey = tuple[str, str]  # the group, which is evicted as a whole, and the name in it


class Blob(NamedTuple):
    data: bytes | memoryview
    time: int  # in nanoseconds: when the data was last known to be current


class Store:
    """One dataset's use of the store that all processes of a user share. Thread-safe, fork-safe, picklable.

    `folder` is the user's ``cache=``; without it the store is in the user's cache folder. The entries
    that it reads or writes are pinned until it is closed. Names must be fit for files.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None, limit: float | None = None) -> None:
        if limit is not None and (
            isinstance(limit, bool) or not isinstance(limit, int | float) or limit <= 0
        ):
            raise ArgumentError(f"cache_limit must be a number of bytes above 0, not {limit!r}")
        self.is_default = folder is None
        if folder is None:
            folder = os.environ.get("IMAGEDATA_CACHE_DIR") or platformdirs.user_cache_dir("imagedata")
        self._folder = StoreFolder(os.path.abspath(os.path.expanduser(folder)), limit)
        self._next_eviction = self._next_append = 0.0
        self._warned = False
        if not self.is_default:
            try:
                self._folder.change(lambda _: None)
            except (PermissionError, NotADirectoryError, FileExistsError) as error:
                raise ArgumentError(
                    f"cache={self.folder!r} cannot be used: {error.strerror}. Pass a local folder of your own."
                ) from None
            except OSError as error:
                self._warn(error)

    def __reduce__(self) -> tuple[Any, ...]:
        # Without cache=, a copy on another host goes by that host's environment.
        return Store, (), {} if self.is_default else {"_folder": self._folder, "is_default": False}

    @property
    def folder(self) -> str:
        return self._folder.parent

    def close(self) -> None:
        """Drop the pins and the one descriptor. A later call takes them again."""
        self._folder.close()

    def open(self, name: str, *, pin: bool = True) -> io.FileIO | None:
        """The file of that name, if it is there. Once open, it stays readable whatever is evicted."""
        return io.FileIO(descriptor) if (descriptor := self.open_descriptor(name, pin=pin)) >= 0 else None

    def open_descriptor(self, name: str, *, pin: bool = True) -> int:
        """Like `open`, but this gives a bare descriptor, or -1 if the file is missing."""
        try:
            return os.open(self._path(name), os.O_RDONLY) if self._use(name if pin else None) else -1
        except OSError:
            return -1

    def create(self, name: str, write: Callable[[BinaryIO], None], *, pin: bool = True) -> io.FileIO:
        """The file of that name. If it is missing, one process calls `write` while the others wait.

        It appears whole or not at all. Its reader must check its content, and `discard` it if that is
        damaged. Raises OSError, and NoRoomError as soon as what is written does not fit.
        """
        while (file := self.open(name, pin=pin)) is None:
            path = self._path(name)
            # The draft is its own lock, so that the next writer takes over what a killed one left.
            descriptor = self._folder.change(lambda _: open_private(self._path(name) + DRAFT), required=True)
            with io.FileIO(descriptor, "r+") as draft, locked(descriptor):
                if not is_at(descriptor, path + DRAFT):
                    continue
                try:
                    if file := self.open(name, pin=pin):
                        return file
                    self._fill(draft, path, write)
                    return io.FileIO(os.dup(descriptor))
                finally:
                    self._remove(descriptor, path + DRAFT)
        return file

    def discard(self, name: str, file: io.FileIO) -> None:
        """Delete a damaged file, unless another process has replaced it already."""
        self._remove(file.fileno(), self._path(name))

    def check_room(self, size: int, is_wanted: Callable[[str], bool]) -> int:
        """Raise NoRoomError unless a set of files with `size` bytes in all fits. Returns the bytes missing."""
        return self._folder.change(lambda ledger: ledger.check_room(size, is_wanted), required=True)

    def get(self, key: BlobKey) -> Blob | None:
        """A blob, unless it is missing or damaged. It ends in a checksum, so this needs no lock."""
        group, name = key
        try:
            if not self._use(group):
                return None
            descriptor = os.open(f"{self._folder.root}/entries/{group}/{name}", os.O_RDONLY)
            try:
                info = os.fstat(descriptor)
                stored = memoryview(os.pread(descriptor, info.st_size, 0))
            finally:
                os.close(descriptor)
        except OSError:
            return None
        data = stored[:-4]
        return Blob(data, info.st_mtime_ns) if stored[-4:] == _checksum(key, data) else None

    def read_range(self, key: BlobKey, offset: int, length: int) -> bytes:
        """Some bytes of a blob, or fewer if they are not there. Its reader must check them."""
        try:
            if not self._use(key[0]):
                return b""
            with io.FileIO(self._path("/".join(key))) as file:
                return os.pread(file.fileno(), min(length, os.fstat(file.fileno()).st_size), offset)
        except OSError:
            return b""

    def put(self, blobs: Sequence[tuple[BlobKey, Blob]]) -> bool:
        """Store the blobs that there is room for, and return whether that was all. This never raises."""
        stored = []

        def put_all(ledger: Ledger) -> None:
            for key, blob in blobs:
                self._folder.pin(key[0])
                try:
                    self._put(ledger, key, blob)
                    stored.append(key)
                except NoRoomError as error:
                    if time.monotonic() >= self._next_eviction:
                        self._next_eviction = time.monotonic() + _EVICT_SECONDS
                    if not isinstance(error, OverLimitError):
                        self._warn(error)

        try:
            self._folder.change(put_all)
        except OSError as error:
            self._warn(error)
        return len(stored) == len(blobs)

    def touch(self, key: BlobKey, time: int) -> None:
        """Change a blob's time."""
        with contextlib.suppress(OSError):
            os.utime(self._path("/".join(key)), ns=(time, time))

    def open_log(self, group: str) -> int:
        """A descriptor for reading a group's log, or -1. Its reader must check what it reads."""
        try:
            return os.open(f"{self._path(group)}/log", os.O_RDONLY) if self._use(group) else -1
        except OSError:
            return -1

    def append_to_log(
        self, group: str, most: int, write: Callable[[int, int], None], bound: tuple[str, float] | None = None
    ) -> None:
        """Call `write` with the log's descriptor and size, to add up to `most` bytes. Without room, do nothing.

        `bound` holds all groups whose names start with a prefix to a number of bytes together.
        """
        folder = self._path(group)

        def append(ledger: Ledger) -> None:
            used = read_used(folder)
            cost = GROUP_BYTES + cost_of(most)
            # Listing the store is slow. So evict only when the log has grown by 1/256 of the bound, and free as much.
            if bound and (not used or (used + cost) // (step := bound[1] / 256) != used // step):
                ledger.make_room_among(*bound, max(cost, int(bound[1] / 256)))
            ledger.reserve(cost, required=False)
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder, 0o700)
            write_used(folder, used + cost)
            with io.FileIO(open_private(f"{folder}/log"), "r+") as log:
                write(log.fileno(), os.fstat(log.fileno()).st_size)
                settled = GROUP_BYTES + cost_of(os.fstat(log.fileno()).st_size)
            write_used(folder, settled)
            ledger.add(settled - used - cost)

        if time.monotonic() >= self._next_append:
            try:
                self._folder.change(append)
            except OSError:
                self._next_append = time.monotonic() + _EVICT_SECONDS

    def _path(self, name: str) -> str:
        return f"{self._folder.root}/entries/{name}"

    def _use(self, pinned: str | None) -> bool:
        """Pin an entry if one is named, and return whether the folder may be read. A read-only one of our own may."""
        if pinned:
            try:
                self._folder.pin(pinned)
                return True
            except OSError:
                pass
        return self._folder.is_ours()

    def _fill(self, draft: io.FileIO, path: str, write: Callable[[BinaryIO], None]) -> None:
        def resize(size: int, ledger: Ledger) -> None:
            if is_at(draft.fileno(), path + DRAFT):  # else the folder was deleted, and it serves only once
                cost = cost_of(size) - cost_of(os.fstat(draft.fileno()).st_size)
                if cost > 0:
                    ledger.reserve(cost, required=True)
                else:
                    ledger.add(cost)
            draft.truncate(size)

        def publish(_: Ledger) -> None:
            if is_at(draft.fileno(), path + DRAFT):
                os.rename(path + DRAFT, path)

        def set_size(size: int) -> None:
            self._folder.change(functools.partial(resize, size), required=True)

        if os.fstat(draft.fileno()).st_size:
            set_size(0)
        counted = _CountedWriter(draft.fileno(), set_size)
        out = io.BufferedWriter(counted, _WRITE_BYTES)
        try:
            write(out)
            out.flush()
        finally:
            counted.close()  # which also drops what a failure left in the buffer
        self._folder.change(publish, required=True)

    def _remove(self, descriptor: int, path: str) -> None:
        def remove(ledger: Ledger) -> None:
            if is_at(descriptor, path):
                os.remove(path)
                ledger.add(-cost_of(os.fstat(descriptor).st_size))

        if is_at(descriptor, path):
            self._folder.change(remove, required=True)

    def _put(self, ledger: Ledger, key: BlobKey, blob: Blob) -> None:
        group, size = self._path(key[0]), len(blob.data) + 4
        path, used = f"{group}/{key[1]}", read_used(group)
        cost = cost_of(size) + (0 if used else GROUP_BYTES)
        with contextlib.suppress(FileNotFoundError):
            cost -= cost_of(os.stat(path).st_size)  # an older or damaged one, or another process was quicker
        if cost > 0:
            ledger.reserve(cost, required=False, evict=time.monotonic() >= self._next_eviction)
        else:
            ledger.add(cost)
        with contextlib.suppress(FileExistsError):
            os.mkdir(group, 0o700)
        write_used(group, max(used + cost, 0))
        try:
            # Not emptied first: a process may be reading the same bytes from it.
            with open(open_private(path), "wb") as file:
                file.truncate(size)  # the size tells what has been counted for it
                file.write(blob.data)
                file.write(_checksum(key, blob.data))
            os.utime(path, ns=(blob.time, blob.time))
        except OSError:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)
            write_used(group, max(used + cost - cost_of(size), 0))
            ledger.add(-cost_of(size))
            raise

    def _warn(self, error: OSError) -> None:
        if not self._warned:
            self._warned = True
            message = "The cache in %s cannot store more: %s. The rest is read from the source each time."
            _log.warning(message, printable(self.folder), error.strerror)


class _CountedWriter(io.RawIOBase):
    """Appends to a draft, and has `set_size` count the bytes first."""

    def __init__(self, descriptor: int, set_size: Callable[[int], None]) -> None:
        self._descriptor, self._set_size = descriptor, set_size
        self._position = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: Any) -> int:
        self._set_size(self._position + memoryview(data).nbytes)
        self._position += (written := os.pwrite(self._descriptor, data, self._position))
        return written


def _checksum(key: BlobKey, data: bytes | memoryview) -> bytes:
    return crc32(data, crc32((key[0] + key[1]).encode())).to_bytes(4)
