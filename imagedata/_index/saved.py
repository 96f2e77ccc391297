"""Tables built once per node, under a lock. Only a cache: a damaged one is built again."""

import contextlib
import hashlib
import json
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import pyarrow as pa
from isal import isal_zlib

from imagedata._index.columns import Texts, as_numpy, whole
from imagedata._index.home import cache_home, prepare, replacing

# Part of every file name. Raise it when a table's layout, or what a scan or a label rule gives, changes.
_VERSION = 3

_log = logging.getLogger("imagedata")


def digest(*things: Any) -> str:
    """A key for JSON values, bytes and Arrow columns. Loader states hold some, so it must not change."""
    hashed = hashlib.sha256()
    for thing in things:
        for part in _buffers(thing):
            hashed.update(b"%d:" % memoryview(part).nbytes)
            hashed.update(part)
    return hashed.hexdigest()[:32]


def _buffers(thing: Any) -> list[Any]:
    if isinstance(thing, bytes | memoryview):
        return [thing]
    if not isinstance(thing, pa.Array | pa.ChunkedArray):
        return [json.dumps(thing, sort_keys=True, default=repr).encode()]
    if thing.type == pa.large_string():
        texts = Texts(thing)
        return [texts.bounds - texts.bounds[0], texts.data[texts.bounds[0] :]]
    if pa.types.is_fixed_size_list(thing.type):
        return _buffers(whole(thing).flatten())
    return [as_numpy(thing.fill_null(0) if thing.null_count else thing)]


def load(key: str) -> pa.Table | None:
    """The saved table, memory-mapped, or None if there is no sound one."""
    path = _path(key)
    try:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size - 4
            if size < 0 or _checksum(file, size) != file.read(4):
                return None
        return _mapped(path)
    except OSError:
        return None


def saved(key: str, build: Callable[[], pa.Table]) -> pa.Table:
    """The table for `key`. One process builds it while the others wait."""
    if (table := load(key)) is not None:
        return table
    path = _path(key)
    with contextlib.ExitStack() as stack:
        try:
            prepare(path.parent)
            stack.enter_context(filelock.FileLock(path.with_suffix(".lock")).acquire(poll_interval=0.02))
        except OSError as error:
            return _unsaved(build().combine_chunks(), error)
        if (table := load(key)) is not None:
            return table
        table = build().combine_chunks()
        try:
            with replacing(path) as file:
                _write(table, file)
            table = _mapped(path)
        except OSError as error:
            return _unsaved(table, error)
    pa.default_memory_pool().release_unused()  # or every forked worker would inherit what the build used
    return table


def _mapped(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as mapped:
        return pa.ipc.open_file(mapped.read_buffer(mapped.size() - 4)).read_all()


def _path(key: str) -> Path:
    return cache_home() / "indexes" / f"imagedata-{_VERSION}-{key}.arrow"


def _write(table: pa.Table, file: BinaryIO) -> None:
    """An Arrow file, then its CRC."""
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    size = file.tell()
    file.seek(0)
    file.write(_checksum(file, size))


def _checksum(file: BinaryIO, size: int) -> bytes:
    """Read rather than mapped, so that checking does not make the whole table resident."""
    crc = 0
    while size and (block := file.read(min(size, 1 << 16))):
        crc = isal_zlib.crc32(block, crc)
        size -= len(block)
    return crc.to_bytes(4, "little")


def _unsaved(table: pa.Table, error: OSError) -> pa.Table:
    _log.warning(
        "The index cannot be saved (%s), so every process builds its own. "
        "Set IMAGEDATA_CACHE_DIR to a writable local folder.",
        error,
    )
    return table
