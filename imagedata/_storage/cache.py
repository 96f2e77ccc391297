"""A node-local cache in front of any storage."""

import functools
import hashlib
import time
from collections.abc import Sequence

from imagedata._errors import Error
from imagedata._storage.base import Storage
from imagedata._storage.spans import TO_END, UNKNOWN, UNSTAMPED, Bytes, Span
from imagedata._store import Blob, BlobKey, Store

_VERSION_BYTES = 32
_NO_VERSION = bytes(_VERSION_BYTES)


class CachedStorage:
    """Reads from a storage, and keeps each span in the store under the version of its file.

    Where a span names no version, the blob begins with one, and serves if it was fetched or checked
    after this dataset was opened. So a local file is asked for its version once in each job, whichever
    rank or worker gets there first, and a remote one is fetched again.
    """

    def __init__(self, storage: Storage, store: Store) -> None:
        self._storage = storage
        self._store = store
        self._opened = time.time_ns()

    def read(self, spans: Sequence[Span], *, most: int | None = None) -> Sequence[Bytes]:
        keys = [_key(span, most) for span in spans]
        chunks = [self._get_if_current(span, key) for span, key in zip(spans, keys, strict=True)]
        if missing := [number for number, chunk in enumerate(chunks) if chunk is None]:
            # The time and versions are taken first, so that a file that changes meanwhile looks stale.
            now, wanted = time.time_ns(), [spans[number] for number in missing]
            versions = [b"" if _is_versioned(span) else self._version(span.url) for span in wanted]
            blobs = []
            fetched = self._storage.read(wanted, most=most)
            for number, version, data in zip(missing, versions, fetched, strict=True):
                chunks[number] = data
                blobs.append((keys[number], Blob(version + data if version else data, now)))
            self._store.put(blobs)
        return [chunk for chunk in chunks if chunk is not None]

    def close(self) -> None:
        self._store.close()
        self._storage.close()

    def _get_if_current(self, span: Span, key: BlobKey) -> Bytes | None:
        if (blob := self._store.get(key)) is None:
            return None
        if _is_versioned(span):
            return blob.data
        if blob.time < self._opened:
            now, version = time.time_ns(), self._version(span.url)
            if version == _NO_VERSION or blob.data[:_VERSION_BYTES] != version:
                return None
            self._store.touch(key, now)
        return blob.data[_VERSION_BYTES:]

    def _version(self, url: str) -> bytes:
        """A digest of a local file's version. A remote file gets none, since asking would cost as much as reading."""
        try:
            return _digest(repr(self._storage.stat(url))).encode() if url.startswith("/") else _NO_VERSION
        except Error:  # the read that follows reports it
            return _NO_VERSION


def _is_versioned(span: Span) -> bool:
    return span.stamp != UNKNOWN and span.stamp != UNSTAMPED


def _key(span: Span, most: int | None) -> BlobKey:
    """The store's key for a span. The spans of one archive share a group, and so do the files of one folder."""
    url, size, stamp, offset, length, tag = span
    if length != TO_END:
        return _group(f"{url} {size} {stamp} {tag}"), f"{offset}+{length}"
    cut = None if most is None or 0 <= size <= most else most
    return _group(url.rpartition("/")[0]), _digest(f"{url} {size} {stamp} {tag} {offset} {cut}")


def _digest(text: str) -> str:
    """A name that gives away nothing of a URL, which may hold a password."""
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=_VERSION_BYTES // 2).hexdigest()


_group = functools.lru_cache(1 << 12)(_digest)
