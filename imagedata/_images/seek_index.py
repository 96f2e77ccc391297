"""Where the kernel keeps the seek entries of a source's images: one log in the node's store.

An entry lets later decodes of the same bytes skip the compressed data that a crop does not need. The kernel makes,
finds and checks entries (`csrc/seek.h`, `csrc/png.c`, `csrc/seek_file.h`), and this module gives it the file.
"""

import collections
import contextlib
import hashlib
import os
import time
from collections.abc import Sequence
from typing import Any

from imagedata._errors import ArgumentError
from imagedata._images import kernel
from imagedata._store import Store

SWITCH = "IMAGEDATA_SEEK_INDEX"
DEFAULT_BOUND = 5e9  # bytes, for all sources together, in a store that the user has not named with cache=

_PREFIX = "seek1-"  # the number is the version of the entries' format
# Entries are written a few at a time, since each write takes the store's lock.
_LEAST_WRITTEN, _LONGEST_WAIT = 8, 1.0


class SeekIndex:
    """A `kernel.SeekFile`. Thread-safe, fork-safe and picklable. It holds no descriptor between calls."""

    def __init__(self, store: Store, group: str) -> None:
        self._store, self._group = store, group
        self._unwritten: collections.deque[kernel.SeekEntry] = collections.deque()
        self._written_at = 0.0

    @classmethod
    def of(cls, store: Store, sources: Sequence[str]) -> "SeekIndex | None":
        """None if the environment turns it off."""
        setting = os.environ.get(SWITCH, "").strip().lower()
        if setting in ("0", "off", "false", "no"):
            return None
        if setting not in ("", "1", "on", "true", "yes"):
            raise ArgumentError(f"{SWITCH} must be 0 or 1, not {setting!r}")
        return cls(store, _PREFIX + hashlib.sha256(ascii(sources).encode()).hexdigest()[:32])

    def __reduce__(self) -> tuple[Any, ...]:
        return SeekIndex, (self._store, self._group)

    def open(self) -> int:
        return self._store.open_log(self._group)

    def keep(self, entries: list[kernel.SeekEntry]) -> None:
        self._unwritten += entries
        waiting = len(self._unwritten)
        if waiting >= _LEAST_WRITTEN or (waiting and time.monotonic() > self._written_at + _LONGEST_WAIT):
            self._write()

    def _write(self) -> None:
        self._written_at, entries = time.monotonic(), []
        with contextlib.suppress(IndexError):
            while True:
                entries.append(self._unwritten.popleft())
        self._store.append_to_log(
            self._group,
            kernel.seek_entries_size(entries),
            lambda descriptor, end: kernel.add_seek_entries(descriptor, end, entries),
            bound=(_PREFIX, DEFAULT_BOUND) if self._store.is_default else None,
        )
