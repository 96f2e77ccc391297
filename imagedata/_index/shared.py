"""The folder that ``index=`` names, where nodes keep their scans for each other. It is only a cache.

<key>.index      the key, a compressed Arrow stream, and the CRC of both
_work/           entries that are being written, and the claims of those who build them
"""

import contextlib
import logging
import random
import secrets
import time
from collections.abc import Callable, Collection
from typing import Any

import pyarrow as pa
from isal.isal_zlib import crc32

from imagedata._errors import Error, SourceNotFoundError, StorageError
from imagedata._index.claims import Claims
from imagedata._index.local import VERSION, digest
from imagedata._parallel import parallel_map
from imagedata._storage import TO_END, UNKNOWN, Span, Storage, urls

_SUFFIX = ".index"
_LARGEST = 1 << 31  # bytes of an entry
_POLL_SECONDS = 0.3

_log = logging.getLogger("imagedata")


class SharedIndex:
    """Thread-safe and picklable. A folder that fails costs one warning, unless it is `required` to work."""

    def __init__(self, storage: Storage, url: str, *, required: bool = False) -> None:
        self._storage, self._url, self._required = storage, url, required
        self._is_readable = self._is_writable = True

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedIndex, (self._storage, self._url), {"_required": self._required}

    def load(self, key: str) -> pa.Table | None:
        """The table that is saved under `key`, or None if it is missing or damaged."""
        if not self._is_readable:
            return None
        head = _name(key).encode()
        try:
            (found,) = self._storage.read(
                [Span(self._url_of(key), UNKNOWN, UNKNOWN, 0, TO_END)], most=_LARGEST
            )
            data = memoryview(found)
            if data[: len(head)] != head or data[-4:] != crc32(data[:-4]).to_bytes(4):
                return None
            table = pa.ipc.open_stream(pa.py_buffer(data[len(head) : -4])).read_all()
            table.validate(full=True)
        except StorageError as error:
            self._give_up(error)
            return None
        except (Error, pa.ArrowException, OSError):
            return None
        return table

    def save(self, key: str, table: pa.Table) -> None:
        if not self._is_writable:
            return
        out = pa.BufferOutputStream()
        out.write(_name(key).encode())
        with pa.ipc.new_stream(
            out, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
        ) as writer:
            writer.write_table(table)
        data, draft = out.getvalue().to_pybytes(), urls.join(self._url, f"_work/{secrets.token_hex(8)}.draft")
        try:
            with self._storage.create(draft) as file:
                file.write(data + crc32(data).to_bytes(4))
            self._storage.rename(draft, self._url_of(key))
        except Error as error:
            self._give_up(error)

    def fill(
        self, keys: Collection[str], build: Callable[[str], object], threads: int, done: Callable[[str], None]
    ) -> None:
        """Call `build` for the missing entries, but leave to other processes those that they are building.

        `done` hears of each key once its entry is there. If the folder cannot be written, the rest stay missing.
        """
        left = set(keys)

        def try_to_build(key: str) -> bool:
            """Whether the entry is done with. A listing alone cannot tell, since some storages give none."""
            found: list[bool] = []

            def is_done() -> bool:
                found.append(self._exists(key))
                return found[-1]

            with claims.claim(_name(key).removesuffix(_SUFFIX), is_done) as is_ours:
                if is_ours:
                    build(key)
                return is_ours or any(found)

        with Claims(self._storage, urls.join(self._url, "_work"), self._give_up) as claims:
            while self._is_writable:
                present = self._list()
                for key in [key for key in left if _name(key) in present]:
                    left.remove(key)
                    done(key)
                if not left:
                    break
                # Each process has its own order, so that few try the same entry at once.
                order = random.SystemRandom().sample(sorted(left), len(left))
                built = parallel_map(lambda key: self._is_writable and try_to_build(key), order, threads)
                for key, was_built in zip(order, built, strict=True):
                    if was_built:
                        left.remove(key)
                        done(key)
                if len(left) == len(order):
                    time.sleep(_POLL_SECONDS)

    def _list(self) -> set[str]:
        try:
            return set(self._storage.list(self._url, depth=1)["name"].to_pylist())
        except SourceNotFoundError:
            return set()
        except Error as error:
            self._give_up(error)
            return set()

    def _exists(self, key: str) -> bool:
        with contextlib.suppress(SourceNotFoundError):
            return bool(self._storage.stat(self._url_of(key)))
        return False

    def _url_of(self, key: str) -> str:
        return urls.join(self._url, _name(key))

    def _give_up(self, error: Error) -> None:
        """Stop writing, and reading too if the storage does not answer."""
        if self._required:
            raise error
        if self._is_writable:
            message = "Nothing is added to index=%s, so this node scans for itself what is missing there: %s"
            _log.warning(message, urls.for_display(self._url), error)
        self._is_writable = False
        # A full or read-only disk gives the same error as a server that is gone, but gives it at once.
        self._is_readable &= not (
            isinstance(error, StorageError) and urls.scheme(self._url) and self._is_gone()
        )

    def _is_gone(self) -> bool:
        try:
            self._storage.stat(self._url)
        except Error as error:
            return isinstance(error, StorageError)
        return False


def _name(key: str) -> str:
    return digest(VERSION, key) + _SUFFIX
