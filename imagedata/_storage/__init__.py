"""Bytes at a URL. The only layer that knows about connections, forks, retries and deadlines."""

from imagedata._storage.base import Storage
from imagedata._storage.cache import CachedStorage
from imagedata._storage.local import portable_version, tolerate_chmod
from imagedata._storage.router import Router
from imagedata._storage.spans import TO_END, UNKNOWN, Bytes, Entry, Span

__all__ = [
    "TO_END",
    "UNKNOWN",
    "Bytes",
    "CachedStorage",
    "Entry",
    "Router",
    "Span",
    "Storage",
    "portable_version",
    "tolerate_chmod",
]
