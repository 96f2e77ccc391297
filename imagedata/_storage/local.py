"""Files on a mounted file system."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from imagedata._arrow import as_arrow
from imagedata._errors import Error, SourceError, SourcePermissionError, StorageError
from imagedata._storage.base import LISTING
from imagedata._storage.local_reads import Status, get_status, read_spans
from imagedata._storage.spans import (
    UNKNOWN,
    UNSTAMPED,
    Bytes,
    Entry,
    Span,
    make_changed_error,
    translate_path_error,
)
from imagedata._storage.urls import for_display

_TOLERANT = ":tolerant"


class LocalStorage:
    """Opens the file for each call: a few microseconds, for no state to fork and no limit on shards."""

    def stat(self, url: str) -> Entry:
        with _translate_errors(url):
            info = os.stat(url)
        return Entry(url, stat.S_ISDIR(info.st_mode), info.st_size, info.st_mtime_ns, _tag(get_status(info)))

    def list(self, url: str, *, depth: int) -> pa.Table:
        with _translate_errors(url):
            found = list(_walk(url, "", depth, frozenset()))
        unknown = as_arrow(np.full(len(found), UNKNOWN))
        names, folders = [name for name, _ in found], np.array([is_dir for _, is_dir in found], bool)
        try:
            return pa.table([as_arrow(names), as_arrow(folders), unknown, unknown], schema=LISTING)
        except UnicodeEncodeError as error:
            raise SourceError(
                f"{for_display(url)}: the name {for_display(error.object)} is not UTF-8. Rename it, e.g. with convmv."
            ) from None

    def read(self, spans: Sequence[Span], *, most: int | None = None) -> Sequence[Bytes]:
        try:
            chunks, statuses = read_spans(
                tuple(spans), sys.maxsize if most is None else min(most, sys.maxsize)
            )
        except OSError as error:
            url = error.filename
            if type(error) is FileNotFoundError and any(
                span.url == url and span.size != UNKNOWN for span in spans
            ):
                raise make_changed_error(url) from None
            raise _translate_error(url, error) from None
        # The versions are those after reading, so that a writer who was at work meanwhile is caught.
        for (url, size, stamp, _, _, tag), status in statuses:
            if size != UNKNOWN and (status[:2] != (size, stamp) or _is_replaced(status, tag)):
                raise make_changed_error(url)
        return chunks

    @contextlib.contextmanager
    def create(self, url: str) -> Iterator[BinaryIO]:
        with _translate_errors(url):
            os.makedirs(os.path.dirname(url), exist_ok=True)
            with open(url, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())

    def rename(self, url: str, to: str) -> None:
        with _translate_errors(url):
            os.replace(url, to)

    def remove(self, url: str) -> None:
        with _translate_errors(url):
            (os.rmdir if os.path.isdir(url) else os.remove)(url)

    def close(self) -> None:
        pass


def portable_version(entry: Entry) -> list[object] | None:
    """What identifies a file's content on every node, or None if its server gives no version.

    Of a mounted file's tag only the ctime counts, since some file systems number their inodes on each node.
    """
    if entry.url.startswith("/"):
        return [entry.url, entry.size, entry.stamp, entry.tag.split(":")[1:2]]
    return None if entry.stamp == UNSTAMPED else list(entry)


def tolerate_chmod(entry: Entry) -> Entry:
    """The entry for a reader that checks all bytes against checksums, so that chmod, chown and ln need not stop it."""
    return entry._replace(tag=entry.tag + _TOLERANT) if entry.url.startswith("/") else entry


def _tag(status: Status) -> str:
    _, _, inode, ctime, mode, owner, group, links = status
    return f"{inode}:{ctime}:{mode},{owner},{group},{links}"


def _is_replaced(status: Status, tag: str) -> bool:
    """Whether a file with the same size and mtime may be another one, or was written to, as by ``cp -p``.

    chmod, chown and ln move the ctime just as a write does, and so may hide one.
    """
    if not tag or (now := _tag(status)) == tag.removesuffix(_TOLERANT):
        return False
    (inode, _, permissions), (old_inode, _, old_permissions, *is_tolerant) = now.split(":"), tag.split(":")
    return not is_tolerant or inode != old_inode or permissions == old_permissions


def _walk(folder: str, prefix: str, depth: int, above: frozenset[str]) -> Iterator[tuple[str, bool]]:
    """Follow links, since class folders often are links, but not round a loop as os.walk would."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as listing:
        entries = [(entry.name, entry.is_dir()) for entry in listing]
    for name, is_dir in entries:
        yield prefix + name, is_dir
        if is_dir and depth > 1 and not name.startswith("."):
            yield from _walk(os.path.join(folder, name), f"{prefix}{name}/", depth - 1, above | {real})


@contextlib.contextmanager
def _translate_errors(url: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except OSError as error:
        raise _translate_error(error.filename or url, error) from None


def _translate_error(url: str, error: OSError) -> Error:
    if isinstance(error, PermissionError):
        return SourcePermissionError(f"{for_display(url)}: permission denied. Check its owner and mode.")
    return translate_path_error(url, error) or StorageError(
        f"{for_display(url)}: {error.strerror}. Check the disk or mount."
    )
