"""The sizes in the images' headers, which are read once for the node, or with ``index=`` once for the cluster."""

import functools
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from imagedata._dataset.indexed_source import IndexedSource
from imagedata._errors import SampleError
from imagedata._images.reading import read_header
from imagedata._images.sizes import Size, read_size
from imagedata._index import as_arrow, as_numpy, digest, load_or_build, load_table
from imagedata._parallel import parallel_map
from imagedata._progress import progress
from imagedata._source import CatalogReader, Streams
from imagedata._storage import portable_version

_BLOCK = 1 << 14  # samples in one saved table, so that nodes can divide the work and a subset needs only some
_PREFIXES = 1 << 10, 1 << 13, 1 << 15, 1 << 18  # bytes of an image that are tried in turn, before all of it
_SCHEMA = pa.schema([("size", pa.int32())])
_AT_ONCE, _THREADS = 128, 8
_ADVICE = "Pass index= to keep them for all nodes, or give the set width and height columns."


def read_sizes(source: IndexedSource, sample_ids: np.ndarray) -> np.ndarray:
    """The stored height and width and the EXIF orientation of each, or zeros where the header cannot be read."""
    (reader, rows), context = source.schema.images, source.context
    blocks = np.unique(sample_ids // _BLOCK).tolist()

    def own_rows(block: int) -> np.ndarray:
        return rows[block * _BLOCK : (block + 1) * _BLOCK]

    sizes = np.zeros((source.count, 3), np.int32)
    with progress("Reading sizes", min(len(blocks) * _BLOCK, source.count), _ADVICE) as advance:

        def build(block: int) -> pa.Table:
            return pa.table({"size": as_arrow(_read_rows(reader, own_rows(block).tolist(), advance).ravel())})

        keys = {block: _make_key(source, block) for block in blocks}
        missing = {
            _make_shared_key(source, block): block
            for block, key in keys.items()
            if context.shared_index and key and load_table(key, context.store) is None
        }
        if (shared := context.shared_index) and missing:
            shared.fill(missing, lambda key: shared.save(key, build(missing[key])), 1, lambda _: None)

        def share_or_build(block: int) -> pa.Table:
            table = shared.load(_make_shared_key(source, block)) if shared else None
            fits = table is not None and table.schema == _SCHEMA and len(table) == 3 * len(own_rows(block))
            return table if fits else build(block)

        for block, key in keys.items():
            table = (
                load_or_build(key, functools.partial(share_or_build, block), context.store)
                if key
                else build(block)
            )
            sizes[block * _BLOCK : (block + 1) * _BLOCK] = as_numpy(table["size"]).reshape(-1, 3)
    return sizes[sample_ids]


def _make_key(source: IndexedSource, block: int) -> str | None:
    """None if the storage gives no versions, so that nothing can be kept."""
    reader, rows = source.schema.images
    if reader.catalog.format.is_in_memory:  # its cells may name files, which can change while it does not
        return None
    if not reader.catalog.format.is_loose:
        return digest("sizes", source.saved_as, block)
    versions = [reader.find_version(row)[1] for row in rows[block * _BLOCK : (block + 1) * _BLOCK].tolist()]
    return None if None in versions else digest("sizes", source.saved_as, block, versions)


def _make_shared_key(source: IndexedSource, block: int) -> str:
    entries = source.schema.images.reader.catalog.entries
    return digest("sizes", source.identity, list(map(portable_version, entries)), block)


def _read_rows(reader: CatalogReader, rows: list[int], advance: Callable[[int], None]) -> np.ndarray:
    streams = Streams() if reader.must_stream else None
    order = np.argsort(reader.locate(np.array(rows)).address, kind="stable")

    def read(positions: np.ndarray) -> list[Size]:
        found = _read_headers(reader, [rows[at] for at in positions], streams)
        advance(len(positions))
        return found

    chunks, sizes = np.split(order, range(_AT_ONCE, len(rows), _AT_ONCE)), np.zeros((len(rows), 3), np.int32)
    for positions, found in zip(chunks, parallel_map(read, chunks, 1 if streams else _THREADS), strict=True):
        sizes[positions] = found
    return sizes


def peek_sizes(reader: CatalogReader, rows: list[int]) -> list[Size | None]:
    """None where the start of a row does not give the size."""
    found: dict[int, Size | None] = dict.fromkeys(rows)
    for length in _PREFIXES:
        wanted = [row for row, size in found.items() if not size]
        if wanted and (starts := reader.peek(wanted, length)):
            found.update(zip(wanted, map(read_size, starts), strict=True))
    return [size if (size := found[row]) and 0 < min(size) <= max(size) < 1 << 31 else None for row in rows]


def _read_headers(reader: CatalogReader, rows: list[int], streams: Streams | None) -> list[Size]:
    found = dict(zip(rows, peek_sizes(reader, rows), strict=True))
    wanted = [row for row, size in found.items() if not size]
    for start in range(0, len(wanted), 16):
        for row, data in zip(wanted[start:], reader.fetch(wanted[start : start + 16], streams), strict=False):
            try:
                header = read_header(reader.extract(row, data), reader.catalog.context.options.limits)
                found[row] = header.height, header.width, header.orientation
            except SampleError:
                pass
    return [found[row] or (0, 0, 0) for row in rows]
