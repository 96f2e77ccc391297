"""The cache's files, which all processes of one user on a node share.

    imagedata-<uid>/total             bytes charged to all shelves; its lock guards every change
    imagedata-<uid>/leases/<time>     locked by the processes of a dataset that was opened at that time
    imagedata-<uid>/shelves/<shelf>/  entries, and "used": the bytes charged, with the last use as mtime

An entry ends in a checksum of its name and bytes, so readers need no lock, and whatever a crash
leaves half written is a miss. Bytes are charged before they are written, so the limit holds too.

A full cache takes nothing new in: under shuffling no entry is likelier to be needed than another,
and swapping them would only lose hits. Room is made solely from shelves that have not been used
since the oldest dataset still open was opened.
"""

import contextlib
import fcntl
import logging
import os
import shutil
import stat
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from isal.isal_zlib import crc32

from imagedata._errors import ArgumentError, printable
from imagedata._storage.spans import Bytes

_log = logging.getLogger("imagedata")

_BLOCK = 4096
_NAME_BYTES = 96  # an entry's share of its folder
_SHELF_BYTES = 2 * _BLOCK
_LOCK_SECONDS = 5.0  # then go on without storing: the holder may be a stopped job
_SWEEP_SECONDS = 30.0  # between looks for room that found none
_KEEP_FREE = 1 << 30  # of the disk, or a twentieth of a small one


class Place(NamedTuple):
    shelf: str
    name: str


class Shelves:
    """Thread-safe and fork-safe. Once made it never raises: what cannot be stored is read again."""

    def __init__(self, folder: str | os.PathLike[str], limit: int | None) -> None:
        if limit is not None and (
            isinstance(limit, bool) or not isinstance(limit, int | float) or limit <= 0
        ):
            raise ArgumentError(f"cache_limit must be a number of bytes above 0, not {limit!r}")
        self.__setstate__((os.path.abspath(os.path.expanduser(folder)), limit, time.time_ns()))
        try:
            self._enter()
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise ArgumentError(
                f"cache={self._folder!r} cannot be used: {error.strerror}. Pass a local folder of your own."
            ) from None
        except OSError as error:
            self._complain(error)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._folder, self._limit, self._opened

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._folder, self._limit, self._opened = state
        self._root = f"{self._folder}/imagedata-{os.geteuid()}"
        self._lease: weakref.finalize[Any, Any] | None = None
        self._touched: set[str] = set()
        self._next_sweep = 0.0
        self._patience = _LOCK_SECONDS
        self._complained = False

    def get(self, place: Place) -> Bytes | None:
        try:
            if self._lease is None:
                self._enter()
            if place.shelf not in self._touched:
                self._touched.add(place.shelf)
                _touch(f"{self._root}/shelves/{place.shelf}/used")
            descriptor = os.open(f"{self._root}/shelves/{place.shelf}/{place.name}", os.O_RDONLY)
            try:
                entry = memoryview(os.pread(descriptor, os.lseek(descriptor, 0, os.SEEK_END), 0))
            finally:
                os.close(descriptor)
        except OSError:
            return None
        return entry[:-4] if entry[-4:] == _checksum(place, entry[:-4]) else None

    def put(self, entries: Sequence[tuple[Place, Bytes]]) -> None:
        """Store those that there is room for."""
        try:
            if self._lease is None or not os.path.isdir(self._root):
                self._enter()
            with self._locked():
                disk = os.statvfs(self._root)
                free = disk.f_bavail * disk.f_frsize - min(_KEEP_FREE, disk.f_blocks * disk.f_frsize // 20)
                for place, data in entries:
                    free = self._store(place, data, free)
        except OSError as error:
            self._complain(error)

    def close(self) -> None:
        if self._lease:
            self._lease()
        self._lease = None

    def _enter(self) -> None:
        """Make the folders, and take this dataset's lease."""
        os.makedirs(self._folder, 0o700, exist_ok=True)
        os.makedirs(self._root, 0o700, exist_ok=True)
        info = os.lstat(self._root)
        if info.st_uid != os.geteuid() or not stat.S_ISDIR(info.st_mode):
            raise PermissionError(0, f"{self._root} is a link, or belongs to another user")
        os.chmod(self._root, 0o700)
        for name in ("leases", "shelves"):
            os.makedirs(f"{self._root}/{name}", 0o700, exist_ok=True)
        with self._locked():
            self.close()
            descriptor = os.open(f"{self._root}/leases/{self._opened}", os.O_RDWR | os.O_CREAT, 0o600)
            self._lease = weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            self._oldest_lease()
            if self._limit and (excess := _number(f"{self._root}/total") - self._limit) > 0:
                self._sweep(excess, spare="")  # an earlier job had a higher limit
        self._next_sweep = 0.0

    def _store(self, place: Place, data: Bytes, free: int) -> int:
        """Returns what is left of the `free` bytes on the disk."""
        shelf = f"{self._root}/shelves/{place.shelf}"
        path, used = f"{shelf}/{place.name}", _number(f"{shelf}/used")
        cost = _charge(len(data) + 4) + (0 if used else _SHELF_BYTES)
        with contextlib.suppress(FileNotFoundError):
            cost = max(cost - _charge(os.stat(path).st_size), 0)  # another process was quicker, or crashed
        total = _number(f"{self._root}/total")
        if (short := max(cost - free, total + cost - self._limit if self._limit else 0)) > 0:
            freed = self._sweep(short, spare=place.shelf)
            if freed < short:
                if cost > free + freed:
                    self._complain(OSError(0, "its disk is nearly full"))
                return free + freed
            total, free = _number(f"{self._root}/total"), free + freed
        self._book(shelf, total + cost, used + cost)
        try:
            # Not truncated first: a process may be reading the same bytes from it.
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.truncate(len(data) + 4)  # the size tells what has been charged for it
                file.write(data)
                file.write(_checksum(place, data))
        except OSError:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)
            refund = _charge(len(data) + 4)
            self._book(shelf, max(total + cost - refund, 0), max(used + cost - refund, 0))
            raise
        return free - cost

    def _book(self, shelf: str, total: int, used: int) -> None:
        _set_number(f"{self._root}/total", total)
        with contextlib.suppress(FileExistsError):
            os.mkdir(shelf, 0o700)
        _set_number(f"{shelf}/used", used)
        _touch(f"{shelf}/used")

    def _sweep(self, wanted: int, spare: str) -> int:
        """Delete unused shelves, oldest first, until `wanted` bytes are free. Returns how many are."""
        if time.monotonic() < self._next_sweep:
            return 0
        shelves = []
        for name in os.listdir(f"{self._root}/shelves"):
            used = f"{self._root}/shelves/{name}/used"
            shelves.append((os.stat(used).st_mtime_ns if os.path.exists(used) else 0, name, _number(used)))
        before, total = _number(f"{self._root}/total"), sum(charged for _, _, charged in shelves)
        oldest_lease = self._oldest_lease()
        for last_use, name, charged in sorted(shelves):
            if before - total < wanted and last_use < oldest_lease and name != spare:
                _delete_shelf(f"{self._root}/shelves/{name}")
                total -= charged
        _set_number(f"{self._root}/total", total)
        if before - total < wanted:
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
        return before - total

    def _oldest_lease(self) -> int:
        """When the oldest open dataset was opened. Deletes the leases of closed ones."""
        held = [self._opened]
        for name in os.listdir(f"{self._root}/leases"):
            with open(f"{self._root}/leases/{name}", "rb") as lease:
                try:
                    fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    os.remove(lease.name)
                except BlockingIOError:
                    held.append(int(name))
        return min(held)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        # Not filelock: this file has content, and leases need flock's shared locks in any case.
        descriptor = os.open(f"{self._root}/total", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            deadline = time.monotonic() + self._patience
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() > deadline:
                    self._patience = 0.0  # or every batch would wait as long
                    raise TimeoutError(0, "another process holds its lock")
                time.sleep(0.002)
            self._patience = _LOCK_SECONDS
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a child forked meanwhile would keep it locked
            os.close(descriptor)

    def _complain(self, error: OSError) -> None:
        if not self._complained:
            self._complained = True
            message = "The cache in %s cannot store more: %s. The rest is read from the source each time."
            _log.warning(message, printable(self._folder), error.strerror)


def _checksum(place: Place, data: Bytes) -> bytes:
    return crc32(data, crc32((place.shelf + place.name).encode())).to_bytes(4)


def _charge(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK + _NAME_BYTES


def _number(path: str) -> int:
    try:
        with open(path, "rb", buffering=0) as file:
            return int.from_bytes(file.read(8))
    except FileNotFoundError:
        return 0


def _set_number(path: str, number: int) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=0) as file:
        file.write(number.to_bytes(8))


def _touch(path: str) -> None:
    now = time.time_ns()  # the file system's own clock lags behind the one that leases go by
    os.utime(path, ns=(now, now))


def _delete_shelf(shelf: str) -> None:
    with os.scandir(shelf) as entries:
        for entry in entries:
            if entry.name != "used":  # goes last, so that what a crash leaves is still charged
                os.remove(entry)
    shutil.rmtree(shelf)
