"""Files on a mounted file system."""

import contextlib
import itertools
import operator
import os
import stat
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from imagedata._arrow import as_arrow
from imagedata._errors import Error, SourceError, SourcePermissionError, StorageError
from imagedata._storage.base import LISTING
from imagedata._storage.spans import (
    TO_END,
    UNKNOWN,
    UNSTAMPED,
    Entry,
    Span,
    make_changed_error,
    translate_path_error,
)
from imagedata._storage.urls import for_display

_FILE_VERSION = operator.itemgetter(0, 1, 2, 5)  # of a span: all but its range
_TOLERANT = ":tolerant"


class LocalStorage:
    """Opens the file for each call: a few microseconds, for no state to fork and no limit on shards."""

    def stat(self, url: str) -> Entry:
        with _translate_errors(url):
            info = os.stat(url)
        return Entry(url, stat.S_ISDIR(info.st_mode), info.st_size, info.st_mtime_ns, _tag(info))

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

    def read(self, spans: Sequence[Span], *, most: int | None = None) -> Sequence[bytes]:
        chunks = []
        for (url, size, stamp, tag), of_file in itertools.groupby(spans, _FILE_VERSION):
            try:
                # Without O_NONBLOCK, a named pipe among the images would hang here.
                descriptor = os.open(url, os.O_RDONLY | os.O_NONBLOCK)
                try:
                    for _, _, _, offset, length, _ in of_file:
                        if length == TO_END:
                            length = max(os.fstat(descriptor).st_size - offset, 0)
                            length = length if most is None else min(length, most)
                        chunks.append(_read_fully(descriptor, offset, length))
                    if size != UNKNOWN:  # checked afterwards, to catch a writer that was at work meanwhile
                        info = os.fstat(descriptor)
                        if (info.st_size, info.st_mtime_ns) != (size, stamp) or _is_replaced(info, tag):
                            raise make_changed_error(url)
                finally:
                    os.close(descriptor)
            except FileNotFoundError as error:
                raise (_translate_error(url, error) if size == UNKNOWN else make_changed_error(url)) from None
            except OSError as error:
                raise _translate_error(url, error) from None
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


def _tag(info: os.stat_result) -> str:
    return f"{info.st_ino}:{info.st_ctime_ns}:{info.st_mode},{info.st_uid},{info.st_gid},{info.st_nlink}"


def _is_replaced(info: os.stat_result, tag: str) -> bool:
    """Whether a file with the same size and mtime may be another one, or was written to, as by ``cp -p``.

    chmod, chown and ln move the ctime just as a write does, and so may hide one.
    """
    if not tag or (now := _tag(info)) == tag.removesuffix(_TOLERANT):
        return False
    (inode, _, permissions), (old_inode, _, old_permissions, *is_tolerant) = now.split(":"), tag.split(":")
    return not is_tolerant or inode != old_inode or permissions == old_permissions


def _read_fully(descriptor: int, offset: int, length: int) -> bytes:
    data = os.pread(descriptor, length, offset)
    while len(data) < length and (more := os.pread(descriptor, length - len(data), offset + len(data))):
        data += more
    return data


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
