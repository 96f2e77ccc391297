"""Tables built once per node, under a lock. Only a cache: a damaged one is built again."""

import contextlib
import hashlib
import io
import json
import logging
import os
import weakref
from collections.abc import Callable
from typing import Any, BinaryIO

import pyarrow as pa
from isal import isal_zlib

from imagedata._errors import printable
from imagedata._index.columns import Texts, as_array, as_numpy
from imagedata._store import Store

# Part of every file name. Raise it when a table's layout, or what a scan or a label rule gives, changes.
_VERSION = 5

_log = logging.getLogger("imagedata")
_warned: weakref.WeakSet[Store] = weakref.WeakSet()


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
        return _buffers(as_array(thing).flatten())
    return [as_numpy(thing.fill_null(0) if thing.null_count else thing)]


def load(key: str, store: Store | None = None) -> pa.Table | None:
    """The saved table, memory-mapped, or None if there is no sound one."""
    store, name = store or Store(), _name(key)
    if (file := store.open(name)) is None:
        return None
    with file, contextlib.suppress(OSError):
        if _is_sound(file):
            return _map(file)
        store.discard(name, file)
    return None


def saved(key: str, build: Callable[[], pa.Table], store: Store | None = None) -> pa.Table:
    """The table for `key`. One process builds it while the others wait."""
    store = store or Store()
    if (table := load(key, store)) is not None:
        return table
    built: list[pa.Table] = []
    building = False

    def write(out: BinaryIO) -> None:
        nonlocal building
        building = True
        built.append(build().combine_chunks())
        building = False
        _write(built[0], out)

    try:
        with store.create(_name(key), write) as file:
            if not built and not _is_sound(file):
                raise OSError(0, "it is damaged")
            table = _map(file)
    except OSError as error:
        if building:
            raise
        _warn_unsaved(store, error)
        return built[0] if built else build().combine_chunks()
    built.clear()
    pa.default_memory_pool().release_unused()  # or every forked worker would inherit what the build used
    return table


def _warn_unsaved(store: Store, error: OSError) -> None:
    if store not in _warned:  # a source has a table for each of its shards
        _warned.add(store)
        remedy = "Set IMAGEDATA_CACHE_DIR to" if store.is_default else "Raise cache_limit, or set cache= to"
        message = (
            "The index cannot be saved in %s (%s), so every process builds its own. %s a writable folder."
        )
        _log.warning(message, printable(store.folder), error.strerror or error, remedy)


def _name(key: str) -> str:
    return f"index{_VERSION}-{key}.arrow"


def _map(file: io.FileIO) -> pa.Table:
    # Arrow maps by path only, and Python's own mmap would keep a descriptor for each table.
    with pa.memory_map(f"/proc/self/fd/{file.fileno()}") as mapped:
        return pa.ipc.open_file(mapped.read_buffer(mapped.size() - 4)).read_all()


def _write(table: pa.Table, out: BinaryIO) -> None:
    """An Arrow file, then its CRC."""
    summed = _Summed(out)
    with pa.ipc.new_file(summed, table.schema) as writer:
        writer.write_table(table)
    out.write(summed.crc.to_bytes(4, "little"))


class _Summed:
    """Takes the CRC of what is written through it."""

    closed = False

    def __init__(self, out: BinaryIO) -> None:
        self._out, self.crc = out, 0

    def write(self, data: bytes) -> None:
        self.crc = isal_zlib.crc32(data, self.crc)
        self._out.write(data)


def _is_sound(file: io.FileIO) -> bool:
    """The file is read rather than mapped, so that checking does not make the whole table resident."""
    crc, size = 0, os.fstat(file.fileno()).st_size - 4
    for offset in range(0, size, 1 << 16):
        crc = isal_zlib.crc32(os.pread(file.fileno(), min(size - offset, 1 << 16), offset), crc)
    return size > 0 and os.pread(file.fileno(), 4, size) == crc.to_bytes(4, "little")
