"""Tables in the node's store. Each is built once, under a lock, and again if it is damaged."""

import contextlib
import functools
import hashlib
import json
import logging
import weakref
from collections.abc import Callable
from typing import Any, BinaryIO

import pyarrow as pa

from imagedata._arrow import as_array, as_numpy
from imagedata._errors import Error, printable
from imagedata._index import table_file
from imagedata._index.columns import Texts
from imagedata._index.metadata import read_metadata
from imagedata._store import Store

# Part of every file name. Raise it when a table's layout, or what a scan or a label rule gives, changes.
VERSION = 10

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
    if thing.type in (pa.large_string(), pa.large_binary()):
        texts = Texts(thing)
        return [texts.bounds - texts.bounds[0], texts.data[texts.bounds[0] :]]
    if pa.types.is_large_list(thing.type):
        return [as_numpy(as_array(thing).offsets), *_buffers(as_array(thing).values)]
    if pa.types.is_fixed_size_list(thing.type):
        return _buffers(as_array(thing).flatten())
    return [as_numpy(thing.fill_null(0) if thing.null_count else thing)]


def load_table(key: str, store: Store, *, mapped: bool = True) -> pa.Table | None:
    """The saved table, or None if there is no sound one."""
    if (file := store.open(name := _file_name(key))) is None:
        return None
    with file, contextlib.suppress(OSError):
        if table_file.has_valid_checksum(file):
            return table_file.read(file, mapped)
        store.discard(name, file)
    return None


def load_or_build(
    key: str, build: Callable[[], pa.Table | table_file.LongTable], store: Store, *, mapped: bool = True
) -> pa.Table:
    """The table that is saved under `key`. If there is none, one process builds it while the others wait."""
    if (table := load_table(key, store, mapped=mapped)) is not None:
        return table
    built: list[pa.Table | table_file.LongTable] = []
    building = False

    def write(out: BinaryIO) -> None:
        nonlocal building
        building = True
        built.append(build())
        building = False
        table_file.write(built[0], out)

    try:
        with store.create(_file_name(key), write) as file:
            if not built and not table_file.has_valid_checksum(file):
                raise OSError(0, "it is damaged")
            table = table_file.read(file, mapped)
    except OSError as error:
        if building or isinstance(error, Error):
            raise
        _warn_unsaved(store, error)
        return table_file.load_into_memory(built[0] if built else build())
    built.clear()
    pa.default_memory_pool().release_unused()  # or every forked worker would inherit what the build used
    return table


def load_or_rebuild(
    key: str, build: Callable[[], tuple[pa.Table, bool]], store: Store
) -> tuple[pa.Table, str]:
    """Load or build a table, and return it with its key. `build` also says whether its input is unversioned.

    Unversioned inputs are side files in a folder whose listing has no times. They are read at every ``open``, and the
    table is saved under a digest of itself, for the workers.
    """
    build = functools.cache(build)

    def unless_unversioned() -> pa.Table:
        table, is_unversioned = build()
        return pa.table({}) if is_unversioned else table

    if (table := load_or_build(key, unless_unversioned, store)).schema.metadata:
        return table, key
    table = build()[0]
    key = digest(key, read_metadata(table), *table.columns)
    return load_or_build(key, lambda: table, store), key


def _warn_unsaved(store: Store, error: OSError) -> None:
    if store not in _warned:  # a source has a table for each of its shards
        _warned.add(store)
        remedy = "Set IMAGEDATA_CACHE_DIR to" if store.is_default else "Raise cache_limit, or set cache= to"
        message = (
            "The index cannot be saved in %s (%s), so every process builds its own. %s a writable folder."
        )
        _log.warning(message, printable(store.folder), error.strerror or error, remedy)


def _file_name(key: str) -> str:
    return f"index{VERSION}-{key}.arrow"
