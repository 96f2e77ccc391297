"""How many bytes the store holds, and which entries go when more are needed.

    imagedata-<uid>/total                 the bytes of all entries; its lock guards every change of size
    imagedata-<uid>/swept                 its mtime is the last time that all entries were looked at
    imagedata-<uid>/entries/<name>        a file, or a group: a folder of blobs or a log, with their bytes in "used"
    imagedata-<uid>/entries/<name>.draft  a file that is being written, locked by its writer
    imagedata-<uid>/pins/<id>/            "lock", and an empty <name>.pin for each entry that a dataset uses

Bytes are counted before they are written, so the limit holds after a crash too. Entries that no open
dataset has pinned are evicted, least recently used first. A full store takes in no more blobs: under
shuffling none is likelier to be needed than another, so replacing them would only lose hits. A dataset
cannot do without its files, however, so they may take the room of pinned groups.
"""

import contextlib
import errno
import os
import shutil
import time
import zlib
from collections.abc import Callable
from typing import NamedTuple

from imagedata._store.locks import is_locked, open_private

DRAFT = ".draft"
PIN = ".pin"

_COUNT_BYTES = 12  # a number and its CRC
_BLOCK = 4096
_NAME_BYTES = 160  # a name's share of the folders that list it
_BASE_BYTES = 6 * _BLOCK  # the store's own folders and counters
GROUP_BYTES = 2 * _BLOCK + _NAME_BYTES

_DAY = 24 * 3600
_UNUSED_SECONDS = 30 * _DAY
_KEEP_FREE = 1 << 30  # of the disk, or a twentieth of a small one
_KEEP_FREE_FOR_FILES = 64 << 20


class NoRoomError(OSError):
    """The disk cannot hold this, even after eviction."""


class OverLimitError(NoRoomError):
    """The store's limit does not allow this, even after eviction."""


class _StoreEntry(NamedTuple):
    last_use: float
    name: str
    cost: int
    is_group: bool
    pinned: bool


class Ledger:
    """The store's byte counts. It is valid only while `descriptor`, that of the file "total", is locked."""

    def __init__(self, root: str, limit: float | None, descriptor: int) -> None:
        self._root, self._limit, self._descriptor = root, limit, descriptor
        self._total = _parse_count(os.pread(descriptor, _COUNT_BYTES, 0)) or 0
        self._disk = shutil.disk_usage(root)
        self._free = self._disk.free
        if not self._total:
            self._recount()

    def add(self, cost: int) -> None:
        self._total, self._free = max(self._total + cost, _BASE_BYTES), self._free - cost
        os.pwrite(self._descriptor, _format_count(self._total), 0)

    def reserve(self, cost: int, *, required: bool, evict: bool = True) -> None:
        """Count `cost` more bytes, or raise NoRoomError. What is `required` may evict pinned groups."""
        if evict and self._shortfall(cost, required) > 0:
            self._evict(cost, required)
        self._require(cost, required)
        self.add(cost)

    def check_room(self, size: int, is_wanted: Callable[[str], bool]) -> int:
        """Raise unless files of `size` bytes in all could be held at once. Returns how many are missing."""
        entries = self._recount()
        missing = max(size - sum(entry.cost for entry in entries if is_wanted(entry.name)), 0)
        evictable = [e for e in entries if not is_wanted(e.name) and (e.is_group or not e.pinned)]
        if missing:
            self._require(missing, True, sum(entry.cost for entry in evictable))
        return missing

    def make_room_among(self, prefix: str, bound: float, cost: int) -> None:
        """Evict entries whose names start with `prefix` until `cost` more bytes keep them within `bound`."""
        entries = [entry for entry in self._recount() if entry.name.startswith(prefix)]
        if cost + sum(entry.cost for entry in entries if entry.pinned) > bound:
            raise OverLimitError(errno.EDQUOT, f"they would hold more than {format_size(bound)}")
        excess = cost + sum(entry.cost for entry in entries) - bound
        for entry in entries:
            if excess > 0 and not entry.pinned:
                self._delete(entry)
                excess -= entry.cost

    def tidy(self) -> None:
        """Evict what is a month old, once a day, and what an earlier job with a higher limit has left."""
        swept = f"{self._root}/swept"
        due = not os.path.exists(swept) or time.time() - os.stat(swept).st_mtime > _DAY
        if due or self._total > (self._limit or self._total):
            for entry in self._recount():
                old = time.time() - entry.last_use > _UNUSED_SECONDS
                if not entry.pinned and (old or self._total > (self._limit or self._total)):
                    self._delete(entry)
            os.close(open_private(swept))
            os.utime(swept)

    def live_pins(self) -> list[str]:
        """The pin folders of open datasets. Those of closed ones are deleted."""
        live = []
        for name in os.listdir(f"{self._root}/pins"):
            if is_locked(f"{self._root}/pins/{name}/lock"):
                live.append(f"{self._root}/pins/{name}")
            else:
                shutil.rmtree(f"{self._root}/pins/{name}", ignore_errors=True)
        return live

    def _room_on_disk(self, required: bool) -> int:
        return self._free - min(_KEEP_FREE_FOR_FILES if required else _KEEP_FREE, self._disk.total // 20)

    def _shortfall(self, cost: int, required: bool) -> float:
        over_limit = self._total + cost - self._limit if self._limit else cost - self._free
        return max(over_limit, cost - self._room_on_disk(required))

    def _require(self, cost: int, required: bool, evictable: int = 0) -> None:
        if self._limit and (total := self._total + cost - evictable) > self._limit:
            raise OverLimitError(
                errno.EDQUOT, f"it would hold {format_size(total)} or more, over cache_limit"
            )
        if cost > (room := self._room_on_disk(required) + evictable):
            cause = f"{format_size(cost)} are needed and {format_size(max(room, 0))} free"
            raise NoRoomError(errno.ENOSPC, f"the disk is nearly full ({cause})")

    def _evict(self, cost: int, required: bool) -> None:
        entries = [e for e in self._recount() if not e.pinned or (required and e.is_group)]
        self._require(cost, required, sum(entry.cost for entry in entries))
        # Free a little more than is needed, so that files that stream through do not each list the store.
        spare = int(self._limit or 0) // 20
        for entry in sorted(entries, key=lambda entry: entry.pinned):
            if self._shortfall(cost if entry.pinned else cost + spare, required) > 0:
                self._delete(entry)

    def _recount(self) -> list[_StoreEntry]:
        """All entries, least recently used first. This also corrects the total after a crash or deletion."""
        pinned = {name for folder in self.live_pins() for name in os.listdir(folder)}
        entries = []
        with os.scandir(f"{self._root}/entries") as listing:
            for item in listing:
                with contextlib.suppress(FileNotFoundError):
                    info, is_group = item.stat(), item.is_dir()
                    cost = read_used(item.path) if is_group else cost_of(info.st_size)
                    in_use = is_locked(item.path) if item.name.endswith(DRAFT) else item.name + PIN in pinned
                    entries.append(_StoreEntry(info.st_mtime, item.name, cost, is_group, in_use))
        self._total = _BASE_BYTES + sum(entry.cost for entry in entries)
        self.add(0)
        return sorted(entries)

    def _delete(self, entry: _StoreEntry) -> None:
        path = f"{self._root}/entries/{entry.name}"
        with contextlib.suppress(FileNotFoundError):
            if entry.is_group:
                with os.scandir(path) as blobs:
                    for blob in blobs:
                        if blob.name != "used":  # it goes last, so that what a crash leaves is still counted
                            os.remove(blob)
                shutil.rmtree(path)
            else:
                os.remove(path)
        self.add(-entry.cost)


def cost_of(size: int) -> int:
    """What a file of `size` bytes counts towards the limit."""
    return -(-size // _BLOCK) * _BLOCK + _NAME_BYTES if size else 0


def read_used(group: str) -> int:
    """The bytes that a group holds. If its count is damaged, its files are added up."""
    try:
        with open(f"{group}/used", "rb", buffering=0) as file:
            if (count := _parse_count(file.read(_COUNT_BYTES))) is not None:
                return count
        with os.scandir(group) as files:
            return GROUP_BYTES + sum(cost_of(file.stat().st_size) for file in files if file.name != "used")
    except FileNotFoundError:
        return 0


def write_used(group: str, count: int) -> None:
    with open(open_private(f"{group}/used"), "wb", buffering=0) as file:
        file.write(_format_count(count))


def _format_count(count: int) -> bytes:
    return count.to_bytes(8) + zlib.crc32(count.to_bytes(8)).to_bytes(4)


def _parse_count(stored: bytes) -> int | None:
    return count if stored == _format_count(count := int.from_bytes(stored[:8])) else None


def format_size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
