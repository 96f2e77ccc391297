"""A node-local cache in front of any storage."""

import hashlib
import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO

import pyarrow as pa

from imagedata._storage.base import Storage
from imagedata._storage.shelves import Place, Shelves
from imagedata._storage.spans import TO_END, UNKNOWN, UNSTAMPED, Bytes, Entry, Span


class CachedStorage:
    """Keeps each span that is read, under the version of its file. A hit never touches the storage."""

    def __init__(self, storage: Storage, folder: str, limit: int | None) -> None:
        self._storage = storage
        self._shelves = Shelves(folder, limit)
        self._this_open = secrets.token_hex(16)

    def read(self, spans: Sequence[Span], *, most: int | None = None) -> Sequence[Bytes]:
        places = [self._place(span, most) for span in spans]
        parts = [self._shelves.get(place) for place in places]
        if missing := [number for number, part in enumerate(parts) if part is None]:
            fetched = self._storage.read([spans[number] for number in missing], most=most)
            self._shelves.put([(places[number], data) for number, data in zip(missing, fetched, strict=True)])
            for number, data in zip(missing, fetched, strict=True):
                parts[number] = data
        return [part for part in parts if part is not None]

    def stat(self, url: str) -> Entry:
        return self._storage.stat(url)

    def list(self, url: str, *, depth: int) -> pa.Table:
        return self._storage.list(url, depth=depth)

    def create(self, url: str) -> AbstractContextManager[BinaryIO]:
        return self._storage.create(url)

    def rename(self, url: str, to: str) -> None:
        self._storage.rename(url, to)

    def remove(self, url: str) -> None:
        self._storage.remove(url)

    def close(self) -> None:
        self._shelves.close()
        self._storage.close()

    def _place(self, span: Span, most: int | None) -> Place:
        """An archive's spans share a shelf, and so do the whole files of a folder."""
        url, size, stamp, offset, length = span
        # Where no version tells old bytes from new, they serve only the open that fetched them.
        scope = self._this_open if stamp in (UNKNOWN, UNSTAMPED) else ""
        version = f"{url} {size} {stamp} {scope}"
        if length != TO_END:
            return Place(_digest(version), f"{offset}+{length}")
        cut = None if most is None or 0 <= size <= most else most
        return Place(_digest(f"{url.rpartition('/')[0]} {scope}"), _digest(f"{version} {offset} {cut}"))


def _digest(text: str) -> str:
    """A name that gives away nothing of a URL, which may hold a password."""
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
