"""Walks an LMDB file's B+ tree. The lmdb package cannot do this for us: it maps local files only, and locks them.

Only what the newest transaction reaches is seen, and so no key that was deleted or overwritten.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._errors import SourceError
from imagedata._formats.file import File
from imagedata._index import as_array, take
from imagedata._index.columns import cut, view_at_every_byte
from imagedata._limits import Limits

MAGIC = b"\xde\xc0\xef\xbe"
PAGE_HEADER = 16  # its number (8), padding (2), flags (2), and where its free room starts (2) and ends (2)
_NODE_HEADER = (
    8  # the value's size or a child's page (4), flags or more of that page (2), and the key's size (2)
)
_META = struct.Struct(
    "<16x4sI16xI44x48s8xQ"
)  # magic, version, page size, the main database, and the transaction
_DATABASE = struct.Struct("<4xHH24xQQ")  # flags, depth, keys, and the root's page
_BRANCH, _LEAF = 1, 2  # of a page
_OVERFLOWS, _IS_DATABASE, _HAS_DUPLICATES = 1, 2, 4  # of a node
_BYTES_AT_ONCE = 1 << 23
_DEEPEST = 32


class Entries(NamedTuple):
    """The live keys in their order, and where their values lie."""

    keys: pa.Array
    offsets: np.ndarray
    sizes: np.ndarray


def read_entries(file: File, limits: Limits) -> Entries:
    page_size, database = _read_meta(file)
    entries, flags = _walk(file, page_size, database, limits)
    if flags.tolist() == [_IS_DATABASE]:  # all is in one named database
        database = bytes(file.at(int(entries.offsets[0]), _DATABASE.size))
        entries, flags = _walk(file, page_size, database.ljust(_DATABASE.size), limits)
    if (flags & (_IS_DATABASE | _HAS_DUPLICATES)).any():
        raise file.error(
            "it has several named databases, or several values for a key. Read it with the lmdb package, and write "
            "it with imagedata.pack."
        )
    return entries


def _read_meta(file: File) -> tuple[int, bytes]:
    """The page size, and the main database as the newer of the two first pages describes it."""
    magic, version, page_size, *first = _META.unpack(bytes(file.at(0, _META.size)).ljust(_META.size))
    if magic != MAGIC or version != 1:
        raise file.error(
            "it is no file of a 64-bit LMDB 0.9. Copy it with that version's mdb_dump and mdb_load."
        )
    if page_size.bit_count() != 1 or not 256 <= page_size <= 1 << 16:
        raise _make_damage_error(file)
    magic, _, _, *second = _META.unpack(bytes(file.at(page_size, _META.size)).ljust(_META.size))
    if magic != MAGIC:
        raise _make_damage_error(file)
    return page_size, max(first, second, key=lambda meta: meta[1])[0]


def _walk(file: File, page_size: int, database: bytes, limits: Limits) -> tuple[Entries, np.ndarray]:
    """A database's entries and their flags. Each level's pages are read many at a time."""
    _, depth, count, root = _DATABASE.unpack(database)
    if depth > _DEEPEST or count > file.size // _NODE_HEADER or (count and root > file.size):
        raise _make_damage_error(file)
    limits.check("members", count, "it has {:,} keys", file.name)
    if not count:
        raise file.error("it holds no keys. Write it again, and commit the transaction.")
    pages = np.array([root], np.int64)
    for _ in range(depth - 1):
        children = [nodes.words | nodes.flags << 32 for nodes in _read_nodes(file, page_size, pages, _BRANCH)]
        # A page that is named twice would multiply at each level.
        if len(np.unique(pages := np.concatenate(children))) != len(pages):
            raise _make_damage_error(file)
    keys, offsets, sizes, flags = zip(
        *(_read_leaves(file, page_size, nodes) for nodes in _read_nodes(file, page_size, pages, _LEAF)),
        strict=True,
    )
    entries = Entries(as_array(pa.chunked_array(keys)), np.concatenate(offsets), np.concatenate(sizes))
    if len(entries.keys) != count and not (np.concatenate(flags) & _HAS_DUPLICATES).any():
        raise _make_damage_error(file)
    return entries, np.concatenate(flags)


class _Nodes(NamedTuple):
    data: np.ndarray  # some pages, end to end
    starts: np.ndarray  # of each node's key in them
    pages: np.ndarray  # each node's page in the file
    words: np.ndarray
    flags: np.ndarray
    key_sizes: np.ndarray


def _read_nodes(file: File, page_size: int, pages: np.ndarray, kind: int) -> Iterator[_Nodes]:
    if ((pages + 1) > file.size // page_size).any() or (pages < 2).any():
        raise _make_damage_error(file)
    for first in range(0, len(pages), step := _BYTES_AT_ONCE // page_size):
        own = pages[first : first + step]
        data = np.frombuffer(b"".join(file.at_each(own * page_size, page_size)), np.uint8)
        short, tops = view_at_every_byte(data, "<u2"), np.arange(len(own)) * page_size
        counts = (short[tops + 12].astype(np.int64) - PAGE_HEADER) // 2
        if (
            (view_at_every_byte(data, "<i8")[tops] != own).any()
            or (short[tops + 10] & (_BRANCH | _LEAF) != kind).any()
            or ((counts < 1) | (counts > page_size // _NODE_HEADER)).any()
        ):
            raise _make_damage_error(file)
        top, numbers = (
            np.repeat(tops, counts),
            np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts),
        )
        within = short[top + PAGE_HEADER + 2 * numbers].astype(np.int64)
        if (within > page_size - _NODE_HEADER).any():
            raise _make_damage_error(file)
        low, high, flags, key_sizes = (short[top + within + at].astype(np.int64) for at in (0, 2, 4, 6))
        # The keys of a page do not overlap, so they cannot take more room than it has.
        if (within + _NODE_HEADER + key_sizes > page_size).any() or key_sizes.sum() > len(data):
            raise _make_damage_error(file)
        yield _Nodes(
            data, top + within + _NODE_HEADER, np.repeat(own, counts), low | high << 16, flags, key_sizes
        )


def _read_leaves(
    file: File, page_size: int, nodes: _Nodes
) -> tuple[pa.Array, np.ndarray, np.ndarray, np.ndarray]:
    data, starts, pages, sizes, flags, key_sizes = nodes
    within, overflows = starts % page_size + key_sizes, flags & _OVERFLOWS != 0
    if (within + np.where(overflows, 8, sizes) > page_size).any():
        raise _make_damage_error(file)
    offsets, first_pages = (
        pages * page_size + within,
        view_at_every_byte(data, "<u8")[(starts + key_sizes)[overflows]],
    )
    offsets[overflows] = np.minimum(first_pages, file.size).astype(np.int64) * page_size + PAGE_HEADER
    if (offsets + sizes > file.size).any():
        raise _make_damage_error(file)
    # Nodes lie in any order in their page, and `cut` takes ranges that follow one another.
    order = np.argsort(starts)
    if (starts[order][1:] < (starts + key_sizes)[order][:-1]).any():
        raise _make_damage_error(file)
    keys = take(cut(data, starts[order], (starts + key_sizes)[order]), np.argsort(order))
    return keys, offsets, sizes, flags


def _make_damage_error(file: File) -> SourceError:
    return file.error("the LMDB file is truncated or damaged. Copy it again while nothing writes to it.")
