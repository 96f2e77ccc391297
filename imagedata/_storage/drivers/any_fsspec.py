"""Any file system that fsspec has a back end for."""

import contextlib
import hashlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from imagedata._errors import ArgumentError, SourceError
from imagedata._storage.drivers import Child, Driver, RangeReader, Status, Version, Writer
from imagedata._storage.spans import UNKNOWN, UNSTAMPED, Bytes
from imagedata._storage.urls import for_display, join, scheme

# What back ends call a file's version, the best evidence first.
_STAMPS = (
    "etag",
    "generation",
    "sha",
    "blob_id",
    "mtime",
    "modificationtime",
    "lastmodified",
    "last_modified",
    "modify",
)

_BLOCK = 16 << 20  # the size of an upload's parts, of which object stores take at most 10,000


class AnyFsspec(Driver):
    recheck_seconds = 0.0  # fsspec has no way to read one given version

    def start(self) -> None:
        with self._translate_setup_errors():
            self.fs = self._file_system(self._backend_options())
        if not isinstance(self.fs.dircache, dict):
            self.fs.dircache.use_listings_cache = False

    def stat(self, url: str) -> Status:
        self._forget_listings()
        return status_of(self.fs.info(self._path(url)))

    def list(self, url: str) -> Sequence[Child]:
        children = []
        for info in self._entries(url):
            name = info["name"].rstrip("/").rpartition("/")[2]
            is_dir, size, stamp = status_of(info)
            if info["type"] == "link":
                with contextlib.suppress(FileNotFoundError):  # reading it will say so
                    is_dir, size, stamp = self.stat(join(url, name))
            children.append((name, is_dir, *((UNKNOWN, UNKNOWN) if stamp == UNSTAMPED else (size, stamp))))
        if not children and not self.stat(url)[0]:
            raise NotADirectoryError
        return children

    def open(self, url: str, version: Version | None) -> RangeReader:
        path = self._path(url)
        size = version.size if version else None

        def read(offset: int, length: int | None) -> Bytes:
            known = size
            if known is None:  # back ends disagree on ranges that begin at or past the end
                is_dir, known, _ = self.stat(url)
                if is_dir:
                    raise IsADirectoryError
            end = known if length is None else min(offset + length, known)
            data = self._range(path, offset, end) if offset < end else b""
            if size is None and len(data) != max(end - offset, 0):
                raise OSError("it sent fewer bytes than the file has")
            return data

        return read

    def create(self, url: str) -> Writer:
        path = self._path(url)
        if not self.fs.async_impl:  # those are object stores, where this would make a bucket
            self.fs.makedirs(self.fs._parent(path), exist_ok=True)
        return self.fs.open(path, "wb", block_size=_BLOCK)

    def rename(self, url: str, to: str) -> None:
        if self.fs.async_impl:  # mv would take brackets and stars in a name for a pattern
            self.fs.cp_file(self._path(url), self._path(to))
            self.fs.rm_file(self._path(url))
        else:
            self.stat(url)
            with contextlib.suppress(FileNotFoundError):
                self.remove(to)
            self.fs.mv(self._path(url), self._path(to))

    def remove(self, url: str) -> None:
        if (is_dir := self.stat(url)[0]) and self.list(url):
            raise SourceError(f"{for_display(url)} is a folder that is not empty. Check the path.")
        self._remove(self._path(url), is_dir)

    def explain(self, url: str, error: BaseException) -> Exception:
        if type(error).__name__ in ("NoCredentialsError", "PartialCredentialsError"):
            error = PermissionError(str(error))
        if isinstance(error, NotImplementedError):
            return SourceError(
                f"{for_display(url)}: its fsspec back end cannot do this. Use another storage."
            )
        if type(error) is TypeError:  # many back ends look at their options only on first use
            return ArgumentError(f"{for_display(url)}: {self.cause(error)}. Check storage_options.")
        return super().explain(url, error)

    @contextlib.contextmanager
    def _translate_setup_errors(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:  # fsspec's text says what to install
            raise SourceError(
                f"{for_display(self.endpoint)} needs another package: {self.cause(error)}."
            ) from None
        except (TypeError, ValueError) as error:
            raise ArgumentError(
                f"{for_display(self.endpoint)}: {self.cause(error)}. Check the URL and storage_options."
            ) from None

    def _backend_options(self) -> dict[str, Any]:
        import fsspec

        backend = fsspec.get_filesystem_class(scheme(self.endpoint))
        # These two may be meant for HDFS, and many back ends choke on options they do not know.
        foreign = {"user", "config"} - set(inspect.signature(backend.__init__).parameters)
        return {name: value for name, value in self.options.items() if name not in foreign}

    def _forget_listings(self) -> None:
        """Clear the back end's cache of listings if that is a plain dict, which cannot be switched off."""
        if isinstance(self.fs.dircache, dict):
            self.fs.dircache.clear()

    def _entries(self, url: str) -> Sequence[Mapping[str, Any]]:
        """What the back end lists in a folder, without the folder itself."""
        self._forget_listings()
        folder = self._path(url).rstrip("/")
        return [
            info for info in self.fs.ls(self._path(url), detail=True) if info["name"].rstrip("/") != folder
        ]

    def _file_system(self, options: dict[str, Any]) -> Any:
        import fsspec

        return fsspec.core.url_to_fs(self.endpoint, **options)[0]

    def _path(self, url: str) -> str:
        return self.fs._strip_protocol(url)

    def _range(self, path: str, start: int, end: int) -> Bytes:
        if self.fs.async_impl:
            return self.fs.cat_file(path, start=start, end=end)
        with self.fs.open(path, "rb", cache_type="none") as file:  # cat_file would read megabytes ahead
            file.seek(start)
            return file.read(end - start)

    def _remove(self, path: str, is_dir: bool) -> None:
        (self.fs.rmdir if is_dir else self.fs.rm_file)(path)


def stamp_of(evidence: object) -> int:
    """A positive int64 for an ETag or a time in any form."""
    if evidence is None:
        return UNSTAMPED
    # One server may give an ETag quoted or bare, and marked as weak or not.
    text = str(evidence).removeprefix("W/").strip('"')
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1 | 1


def status_of(info: Mapping[str, Any]) -> Status:
    fields = {name.lower(): value for name, value in info.items()}
    evidence = next((fields[name] for name in _STAMPS if fields.get(name)), None)
    if (
        evidence and "fileid" in fields
    ):  # WebHDFS numbers its files, which shows one that was put with the old time
        evidence = evidence, fields["fileid"]
    return info["type"] == "directory", int(info.get("size") or 0), stamp_of(evidence)
