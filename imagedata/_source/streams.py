"""Compressed files and Parquet's row groups, read in order and without a copy on the disk."""

import collections
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator

from imagedata._formats import File
from imagedata._source.compression import decompress
from imagedata._storage import Bytes, Storage

_BYTES_KEPT = 8 << 20  # this much is kept behind the last read, since scans step back a little
_MOST_RESTARTS, _WITHIN_READS = 4, 64  # a stream that restarts this often is being read out of order


class Stream:
    """Data that can only be produced in order, as a series of blocks.

    A read from before the blocks it keeps restarts it.
    """

    def __init__(
        self, start: Callable[[], Iterable[bytes]], extent: Callable[[bytes], int], kept: int
    ) -> None:
        """`extent` says how far a block moves the position, and `kept` how far back blocks are kept."""
        self._start, self._extent, self._kept = start, extent, kept
        self._rest: Iterator[bytes] | None = None
        self._recent: collections.deque[tuple[int, bytes]] = collections.deque()
        self.end = 0  # of the blocks made so far
        self.is_finished = False

    @classmethod
    def of_bytes(cls, file: File) -> "Stream":
        """The content of a compressed file. A position is an offset in it."""
        return cls(lambda: decompress(file), len, _BYTES_KEPT)

    @classmethod
    def of_cells(cls, cells: Callable[[], Iterable[bytes]]) -> "Stream":
        """The cells of a row group. A position is a cell's number."""
        return cls(cells, lambda _: 1, 0)

    def has_passed(self, position: int) -> bool:
        return position < (self._recent[0][0] if self._recent else self.end)

    def read(self, offset: int, length: int) -> bytes:
        """A range of bytes, cut at the end."""
        blocks = self.find(offset, offset + length)
        return b"".join(memoryview(data)[max(offset - at, 0) : offset + length - at] for at, data in blocks)

    def find(self, start: int, stop: int) -> list[tuple[int, bytes]]:
        """The blocks that reach into a range of positions, each with its own position."""
        if self._rest is None or self.has_passed(start):
            self._rest, self.end, self.is_finished = iter(self._start()), 0, False
            self._recent.clear()
        rest, self._rest, recent = self._rest, None, self._recent  # an error ends the iterator for good
        while self.end < stop and not self.is_finished:
            if (block := next(rest, None)) is None:
                self.is_finished = True
                break
            recent.append((self.end, block))
            self.end += self._extent(block)
            while len(recent) > 1 and recent[1][0] <= start - self._kept:
                recent.popleft()
        self._rest = rest
        return [(at, block) for at, block in recent if at < stop and at + self._extent(block) > start]


class Streams:
    """The open stream in each source, for one sequence of reads. Only one thread may use it at a time."""

    def __init__(self) -> None:
        self._current: dict[Hashable, tuple[tuple[int, int], Stream]] = {}
        self._reads = 0
        self._restarts: collections.deque[int] = collections.deque(maxlen=_MOST_RESTARTS)

    def get(
        self, reader: Hashable, group: tuple[int, int], position: int, make: Callable[[], Stream]
    ) -> Stream | None:
        """The stream of a file and its row group. None once the reads have turned out to jump about."""
        self._reads += 1
        last, stream = self._current.get(reader, (group, None))
        if stream and (group < last or (group == last and stream.has_passed(position))):
            self._restarts.append(self._reads)
            if len(self._restarts) == _MOST_RESTARTS and self._reads - self._restarts[0] < _WITHIN_READS:
                self._restarts.clear()  # the caller may well go on in stored order
                return None
        if stream is None or group != last:
            self._current[reader] = group, (stream := make())
        return stream


class StreamedFile(File):
    """The content of a compressed file, for a scan. Its size is huge until a read has met the end."""

    def __init__(self, storage: Storage, file: File) -> None:
        super().__init__(storage, file.entry._replace(url="/", size=sys.maxsize), file.url)
        self._stream = Stream.of_bytes(file)

    def at(self, offset: int, length: int) -> Bytes:
        data = self._stream.read(offset, length) if offset < self.size and length > 0 else b""
        if self._stream.is_finished:
            self.size = self._stream.end
        return data

    def _read_ranges(self, offsets: list[int], lengths: list[int]) -> Iterable[Bytes]:
        return map(self.at, offsets, lengths)

    def find_size(self) -> int:
        if self.size == sys.maxsize:
            self.at(sys.maxsize - 1, 1)
        return self.size
