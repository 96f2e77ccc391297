"""The interface that every storage has."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO, Protocol

import pyarrow as pa

from imagedata._storage.spans import Bytes, Entry, Span

LISTING = pa.schema(
    [("name", pa.large_string()), ("is_dir", pa.bool_()), ("size", pa.int64()), ("stamp", pa.int64())]
)


class Storage(Protocol):
    """Bytes at a URL: an absolute local path, or ``scheme://authority/path`` with nothing escaped.

    A storage is thread-safe and fork-safe, and pickles without its connections. Any method may
    raise SourceNotFoundError, SourcePermissionError, SourceError or StorageError, and no other.
    """

    def stat(self, url: str) -> Entry:
        """Describe `url`. A path that goes on below a file is not found."""

    def list(self, url: str, *, depth: int) -> pa.Table:
        """All entries down to `depth` levels below a folder (1: its children), as LISTING, in any order.

        Names are relative to `url`. Folders that start with a dot are named but not entered.
        Size and stamp are UNKNOWN where they would cost a call per file.
        """

    def read(self, spans: Sequence[Span], *, most: int | None = None) -> Sequence[Bytes]:
        """The bytes of each span, fetched side by side where that helps.

        They come from the version named, or a SourceError says that the file has changed.
        A span that reaches past the end of its file is cut there, and a TO_END span after `most` bytes.
        """

    def create(self, url: str) -> AbstractContextManager[BinaryIO]:
        """Write a file from start to end, making its folders and replacing what was there."""

    def rename(self, url: str, to: str) -> None:
        """Move a file, replacing what was there."""

    def remove(self, url: str) -> None:
        """Delete a file or an empty folder."""

    def close(self) -> None:
        """Let go of descriptors, connections and processes. A later call gets them again."""
