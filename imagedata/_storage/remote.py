"""A storage whose client runs in another process."""

import contextlib
import io
import secrets
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa

from imagedata._errors import Error
from imagedata._stats import Counters
from imagedata._storage.base import LISTING
from imagedata._storage.link import Link
from imagedata._storage.merging import read_merged
from imagedata._storage.retries import RetryingCaller
from imagedata._storage.spans import TO_END, UNKNOWN, UNSTAMPED, Bytes, Entry, Span
from imagedata._storage.upload import Upload
from imagedata._storage.urls import join
from imagedata._storage.wire import Setup

# What one call may ask for, so that its deadline is fair and the client process stays small.
_SPANS = 256
_FOLDERS = 16
_BYTES = 32 << 20
_PIECE = 8 << 20  # a longer span is fetched in pieces, side by side


class RemoteStorage:
    """One endpoint, through any of the drivers."""

    def __init__(self, setup: Setup, timeout: float, counters: Counters) -> None:
        self._caller = RetryingCaller(Link(setup, counters), timeout)
        self._upload_link: Link | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_upload_link": None}

    def stat(self, url: str) -> Entry:
        (is_dir, size, stamp), _ = self._caller.call(url, "stat", url)
        # Nothing shows that an unstamped file is the one seen before, so say that it is not.
        return Entry(url, is_dir, size, stamp, secrets.token_hex(8) if stamp == UNSTAMPED else "")

    def list(self, url: str, *, depth: int) -> pa.Table:
        tables, todo = [LISTING.empty_table()], [""]
        while todo:
            folders, todo = todo[-_FOLDERS:], todo[:-_FOLDERS]
            listings, _ = self._caller.call(url, "list", [join(url, folder[:-1]) for folder in folders])
            rows = []
            for folder, listing in zip(folders, listings, strict=True):
                for name, is_dir, size, stamp in listing:
                    rows.append((folder + name, is_dir, size, stamp))
                    if is_dir and folder.count("/") + 1 < depth and not name.startswith("."):
                        todo.append(f"{folder}{name}/")
            if rows:
                tables.append(pa.table([*zip(*rows, strict=True)], schema=LISTING))
        return pa.concat_tables(tables).combine_chunks()

    def read(self, spans: Sequence[Span], *, most: int | None = None) -> Sequence[Bytes]:
        return read_merged(lambda merged: self._read(merged, most), spans)

    def _read(self, spans: Sequence[Span], most: int | None) -> Sequence[Bytes]:
        chunks: list[Bytes] = []
        batch: list[tuple[Any, ...]] = []
        total = 0
        for url, size, stamp, offset, length, _ in spans:
            if size != UNKNOWN:
                left = max(size - offset, 0)
                length = min(left, (left if most is None else most) if length == TO_END else length)
            if len(batch) == _SPANS or total + length > _BYTES:
                chunks += self._fetch(batch, most)
                batch, total = [], 0
            if length > _BYTES and size != UNKNOWN:
                chunks.append(self._fetch_long(Span(url, size, stamp, offset, length)))
            else:
                batch.append((url, size, stamp, offset, length))
                total += length
        return [*chunks, *self._fetch(batch, most)]

    @contextlib.contextmanager
    def create(self, url: str) -> Iterator[BinaryIO]:
        # A write cannot be tried again, so it must not hang on a process that its owner may end.
        self._upload_link = self._upload_link or self._caller.link.make_private()
        file = io.BufferedWriter(Upload(url, self._upload_link, self._caller), _PIECE)
        try:
            yield file
        except BaseException:
            with contextlib.suppress(Error):
                file.close()
            raise
        file.close()

    def rename(self, url: str, to: str) -> None:
        self._caller.call(url, "rename", url, to)

    def remove(self, url: str) -> None:
        self._caller.call(url, "remove", url)

    def close(self) -> None:
        self._caller.link.close()
        if self._upload_link:
            self._upload_link.close()

    def _fetch(self, spans: Sequence[tuple[Any, ...]], most: int | None) -> Sequence[memoryview]:
        chunks: list[Any] = [None] * len(spans)
        while missing := [number for number, chunk in enumerate(chunks) if chunk is None]:
            wanted = [spans[number] for number in missing]
            lengths, payload = self._caller.call(wanted[0][0], "read", wanted, most)
            end = 0
            for number, length in zip(missing, lengths, strict=True):
                if length is not None:  # else a busy server has put it off
                    chunks[number] = payload[end : (end := end + length)]
        return chunks

    def _fetch_long(self, span: Span) -> memoryview:
        url, size, stamp, offset, length, _ = span
        combined = memoryview(bytearray(length))
        for start in range(0, length, _BYTES):
            end = min(start + _BYTES, length)
            pieces = [
                (url, size, stamp, offset + at, min(_PIECE, end - at)) for at in range(start, end, _PIECE)
            ]
            for at, chunk in zip(range(start, end, _PIECE), self._fetch(pieces, None), strict=True):
                combined[at : at + len(chunk)] = chunk
        return combined.toreadonly()
