"""Bytes at a URL. The only layer that knows about connections, forks, retries and deadlines."""

from imagedata._storage.base import TO_END, UNKNOWN, Bytes, Entry, Span, Storage, changed
from imagedata._storage.router import Router

__all__ = ["TO_END", "UNKNOWN", "Bytes", "Entry", "Router", "Span", "Storage", "changed"]
