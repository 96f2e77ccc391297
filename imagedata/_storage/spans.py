"""Versions of files, and ranges in them. Client processes import this, so it stays light."""

from typing import NamedTuple

from imagedata._errors import SourceError, SourceNotFoundError
from imagedata._storage.urls import for_display

Bytes = bytes | memoryview

UNKNOWN = -1  # as a size and stamp: whichever version is there now
TO_END = -1  # as a length: the rest of the file
UNSTAMPED = 0  # as a stamp: the server tells neither mtime nor ETag


class Entry(NamedTuple):
    """A file or folder. Size and stamp together are a file's version."""

    url: str
    is_dir: bool
    size: int
    stamp: int  # the mtime or a hash of the ETag: only ever compared
    tag: str = ""  # more evidence of replacement, such as a local file's inode and ctime

    def span(self, offset: int, length: int) -> "Span":
        return Span(self.url, self.size, self.stamp, offset, length, self.tag)


class Span(NamedTuple):
    """A range of bytes in one version of a file."""

    url: str
    size: int
    stamp: int
    offset: int
    length: int
    tag: str = ""


def make_changed_error(url: str) -> SourceError:
    """The error for a file that is no longer the version that was opened."""
    return SourceError(
        f"{for_display(url)} has changed since the dataset was opened: it was replaced, deleted or given other "
        "permissions. Open it again."
    )


def translate_path_error(url: str, error: BaseException) -> SourceError | None:
    """Our error for one that says that a path is missing or is a folder. None for any other."""
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return SourceNotFoundError(f"{for_display(url)} does not exist. Check the path.")
    if isinstance(error, IsADirectoryError):
        return SourceError(f"{for_display(url)} is a folder where a file is needed. Check the path.")
    return None
