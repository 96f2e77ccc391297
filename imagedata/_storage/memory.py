"""fsspec's ``memory://``, the one back end that a client process cannot reach."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa

from imagedata._storage.base import LISTING
from imagedata._storage.spans import (
    TO_END,
    UNKNOWN,
    Bytes,
    Entry,
    Span,
    make_changed_error,
    translate_path_error,
)


class MemoryStorage:
    """A forked worker sees the files as they were at the fork, and any other process sees none."""

    def stat(self, url: str) -> Entry:
        with _open_file_system(url) as fs:
            return Entry(url, *_status(fs.info(url)))

    def list(self, url: str, *, depth: int) -> pa.Table:
        with _open_file_system(url) as fs:
            root, rows = fs.info(url)["name"].rstrip("/") + "/", []
            for path, info in fs.find(url, depth, withdirs=True, detail=True).items():
                name = path[len(root) :]
                if name and "/." not in "/" + name.rpartition("/")[0]:
                    rows.append(
                        dict(zip(LISTING.names, (name, *_status(fs.info(info["name"]))), strict=True))
                    )
        return pa.Table.from_pylist(rows, LISTING)

    def read(self, spans: Sequence[Span], *, most: int | None = None) -> Sequence[Bytes]:
        chunks = []
        for url, size, stamp, offset, length, _ in spans:
            with _open_file_system(url) as fs:
                if size != UNKNOWN and (not fs.exists(url) or _status(fs.info(url)) != (False, size, stamp)):
                    raise make_changed_error(url)
                if fs.isdir(url):
                    raise IsADirectoryError
                count = most if length == TO_END else length
                chunks.append(fs.cat_file(url, offset, None if count is None else offset + count))
        return chunks

    @contextlib.contextmanager
    def create(self, url: str) -> Iterator[BinaryIO]:
        with _open_file_system(url) as fs:
            file = fs.open(url, "wb")
        with file:
            yield file

    def rename(self, url: str, to: str) -> None:
        with _open_file_system(url) as fs:
            fs.cp_file(url, to)
            fs.rm_file(url)

    def remove(self, url: str) -> None:
        with _open_file_system(url) as fs:
            (fs.rmdir if fs.isdir(url) else fs.rm_file)(url)

    def close(self) -> None:
        pass


@contextlib.contextmanager
def _open_file_system(url: str) -> Iterator[Any]:
    import fsspec

    try:
        yield fsspec.filesystem("memory")
    except (FileNotFoundError, IsADirectoryError) as error:
        raise translate_path_error(url, error) or error from None


def _status(info: dict[str, Any]) -> tuple[bool, int, int]:
    if info["type"] == "directory":
        return True, 0, 0
    return False, info["size"], int(info["created"].timestamp() * 1e6)
