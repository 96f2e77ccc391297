"""One version of a file, for a format to scan."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from imagedata._errors import SourceError, SourceNotFoundError
from imagedata._storage import TO_END, UNKNOWN, Bytes, Entry, Span, Storage, urls

_RANGES_AT_ONCE = 4096


class File(io.RawIOBase):
    """A seekable file over a storage. `name` is for messages, also where `entry` is an unpacked copy."""

    def __init__(
        self, storage: Storage, entry: Entry, name: str, reach: Callable[[int], None] | None = None
    ) -> None:
        """`reach` is called with the end of each read, for a progress bar."""
        self.name = urls.for_display(name)
        self.url = name
        self.size = entry.size
        self.entry = entry
        self.storage = storage
        self._reach = reach
        self._position = 0

    def at(self, offset: int, length: int) -> Bytes:
        """The bytes of a range, cut at the end of the file."""
        length = min(length, self.size - offset)
        if length <= 0:
            return b""
        if self._reach:
            self._reach(offset + length)
        return self.storage.read([self.entry.span(offset, length)])[0]

    def at_each(self, offsets: np.ndarray, lengths: np.ndarray | int) -> Iterator[Bytes]:
        """As `at` for each range, with many in one call to the storage."""
        lengths = np.clip(self.size - offsets, 0, lengths)
        for first in range(0, len(offsets), _RANGES_AT_ONCE):
            own = slice(first, first + _RANGES_AT_ONCE)
            yield from self._read_ranges(offsets[own].tolist(), lengths[own].tolist())

    def _read_ranges(self, offsets: list[int], lengths: list[int]) -> Iterable[Bytes]:
        if self._reach:
            self._reach(offsets[-1])
        return self.storage.read(list(map(self.entry.span, offsets, lengths)))

    def find_size(self) -> int:
        """The size. A file that is decompressed while it is read must be read to its end for this."""
        return self.size

    def open_buffered(self) -> io.BufferedReader:
        """A stream for reading from start to end. It reads far ahead if the storage is remote."""
        return io.BufferedReader(self, 1 << 23 if urls.scheme(self.entry.url) else 1 << 15)

    def read_sidecar(self, suffix: str, most: int) -> bytes | None:
        """The file of the same name with another suffix, if there is one."""
        span = Span(os.path.splitext(self.url)[0] + suffix, UNKNOWN, UNKNOWN, 0, TO_END)
        try:
            return bytes(self.storage.read([span], most=most)[0])
        except SourceNotFoundError:
            return None

    def error(self, cause: str) -> SourceError:
        return SourceError(f"{self.name}: {cause}")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self.at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        """Do nothing. No descriptor is held, and a buffered stream that is collected must not close this file."""
