"""Reads spans in the client process.

Each comes from the version of the file that it names, and versions are checked as rarely as is safe.
"""

import functools
import threading
import time
from collections.abc import Sequence

from imagedata._errors import SourceError, SourceNotFoundError
from imagedata._storage.client.threads import pool, request_all
from imagedata._storage.drivers import Driver, RangeReader, Version
from imagedata._storage.spans import TO_END, UNKNOWN, Bytes, make_changed_error
from imagedata._storage.wire import BusyError, UnavailableError

_OPEN_FILES = 8192  # more than most sets have shards; an open file is block locations, and no descriptor
_SLOW = 2.0  # seconds that mark a read as having waited for a dead replica


class SpanReader:
    """Reads for all connections of a client process, and keeps recently used files open."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._file = functools.lru_cache(_OPEN_FILES)(functools.partial(_OpenFile, driver))

    def read(self, spans: Sequence[tuple[str, int, int, int, int]], most: int | None) -> list[Bytes | None]:
        """The bytes of each span. Where the file's size is known, the span must lie within it.

        None stands for a span that a busy server put off while it served others. If the whole batch were
        asked for again, it might never get past a rate limit.
        """
        used = set()
        refusals: list[BusyError] = []

        def try_fetch(span: tuple[str, int, int, int, int]) -> Bytes | None:
            try:
                return fetch(span)
            except BusyError as error:
                refusals.append(error)
                return None

        def fetch(span: tuple[str, int, int, int, int]) -> Bytes:
            url, size, stamp, offset, length = span
            if size == UNKNOWN:
                with self._driver.translate_errors(url):
                    return self._driver.open(url, None)(offset, most if length == TO_END else length)
            # A file that is read whole is one image of millions, and would push the archives out.
            file = (
                _OpenFile(self._driver, url, size, stamp) if length == size else self._file(url, size, stamp)
            )
            used.add(file)
            return file.read(offset, length)

        chunks = request_all(try_fetch, spans)
        if refusals and len(refusals) == len(spans):
            raise refusals[-1]
        now = time.monotonic()
        request_all(
            _OpenFile.check, [file for file in used if now - file.checked >= self._driver.recheck_seconds]
        )
        return chunks


class _OpenFile:
    """One version of a file, opened on first use and again whenever its reader fails or is slow."""

    def __init__(self, driver: Driver, url: str, size: int, stamp: int) -> None:
        self._driver, self._url, self._version = driver, url, Version(size, stamp)
        self._reader: RangeReader | None = None
        self._opening = threading.Lock()
        self.checked = 0.0

    def read(self, offset: int, length: int) -> Bytes:
        reader = self._reader
        if reader:
            # A reader goes stale when blocks move or tokens expire, which is no reason to bother the caller.
            try:
                return self._read(reader, offset, length)
            except BusyError:
                raise
            except (UnavailableError, SourceError):
                pass
        try:
            return self._read(self._reopen(reader), offset, length)
        except BusyError:
            raise
        except (UnavailableError, SourceNotFoundError):
            self.check()
            raise

    def check(self) -> None:
        """Raise if the file has been replaced or deleted."""
        began = time.monotonic()
        try:
            with self._driver.translate_errors(self._url):
                self._driver.check(self._url, self._version)
        except SourceNotFoundError:
            raise make_changed_error(self._url) from None
        self.checked = began

    def _read(self, reader: RangeReader, offset: int, length: int) -> Bytes:
        began = time.monotonic()
        try:
            data = reader(offset, length) if length else b""
        except BaseException as error:
            raise self._driver.explain(self._url, error) from None
        if len(data) != length:
            raise UnavailableError(self._url, f"it sent {len(data):,} bytes where {length:,} were asked for")
        if time.monotonic() - began > _SLOW and not self._opening.locked():
            # New locations may put a live replica first. If the NameNode is away too, the old ones stay.
            pool.submit(self._reopen, reader)
        return data

    def _reopen(self, stale: RangeReader | None) -> RangeReader:
        # The lock spares the NameNode a question per thread, but nobody queues behind one that hangs.
        locked = self._opening.acquire(timeout=_SLOW)
        try:
            if self._reader is None or self._reader is stale:
                with self._driver.translate_errors(self._url):
                    self._reader = self._driver.open(self._url, self._version)
                if self._driver.recheck_seconds:  # then opening has checked it
                    self.checked = time.monotonic()
            return self._reader
        finally:
            if locked:
                self._opening.release()
