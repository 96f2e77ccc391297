"""Merges the scans of a source's files into its catalog."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._errors import SourceError
from imagedata._formats import FORMATS, Field, Format, folder, places
from imagedata._formats.field_names import quote
from imagedata._index import (
    LongTable,
    as_array,
    as_arrow,
    digest,
    load_or_build,
    make_rows_table,
    with_metadata,
)
from imagedata._source.catalog import Catalog, CatalogInfo, CatalogRef
from imagedata._source.context import ReadContext
from imagedata._source.locating import LocatedSource
from imagedata._source.records import CatalogFile, Records
from imagedata._source.scanning import SavedScan, ScanInfo, Scanner
from imagedata._source.shards import Shard
from imagedata._storage import UNKNOWN, Entry, urls

_TITLES = [format.title for format in FORMATS.values() if format.suffixes]
_NOT_A_CONTAINER = (
    f"the file is not a {', '.join(_TITLES[:-1])} or {_TITLES[-1]} file. If it is "
    "a list of images, pass it as labels=, and if it is data.yaml or holds boxes, as boxes=, with the folder or "
    "archive of the images as the source."
)


def open_catalog(context: ReadContext, located: LocatedSource) -> Catalog:
    """Load the saved catalog, or build it if any file is new or has changed."""
    first = located.shards[0]
    if first.listing is None:
        # Read one byte, so that a user who has lost access to the file is refused even if its index is saved.
        context.storage.read([first.entry.span(0, min(first.entry.size, 1))])
        Scanner(context, located.name, [shard.entry for shard in located.shards]).share_all()
        versions: list[Any] = [[(shard.entry, shard.path) for shard in located.shards]]
    else:
        versions = [[shard.entry.url for shard in located.shards]]
        versions += [column for shard in located.shards for column in shard.listing or ()]
    return _load_or_merge(digest("joined", dataclasses.asdict(context.options), *versions), context, located)


def make_unwalked_catalog(context: ReadContext, root: Entry, names: pa.Array) -> Catalog:
    """The catalog of a folder that is taken to hold the listed files, and is never walked."""
    unknown = as_arrow(np.full(len(names), UNKNOWN))
    is_dir = as_arrow(np.zeros(len(names), bool))
    listing = pa.table({"name": names, "is_dir": is_dir, "size": unknown, "stamp": unknown})
    located = LocatedSource(urls.for_display(root.url), [Shard(root, listing=listing)], [])
    return _load_or_merge(digest("unwalked", root.url, names), context, located)


def _load_or_merge(key: str, context: ReadContext, located: LocatedSource) -> Catalog:
    name, shards, _ = located
    ref = CatalogRef(key, name, [shard.prefix for shard in shards], [shard.inner for shard in shards])
    return Catalog(load_or_build(key, lambda: _merge_scans(context, located), context.store), ref, context)


def _merge_scans(context: ReadContext, located: LocatedSource) -> pa.Table | LongTable:
    name, shards, _ = located
    scanner = Scanner(context, name, [shard.entry for shard in shards])
    if shards[0].listing is None:
        scans = _drop_metadata_files(scanner.scan_all())
    else:
        scans = [SavedScan(folder.make_rows(shard.listing), ScanInfo(folder.FORMAT.name)) for shard in shards]
    format, warnings = _choose_format(located, scans), _check_empty_shards(shards, scans)
    counts = [len(scan.rows) for scan in scans]
    context.options.limits.check("members", sum(counts), "it has {:,} members", name)

    numbers: dict[str, int] = {}
    schemas: list[Sequence[Field]] = []
    files = []
    for shard, (rows, info) in zip(shards, scans, strict=True):
        if (schema := numbers.setdefault(json.dumps(info.fields), len(schemas))) == len(schemas):
            schemas.append(info.fields or [])
        files.append(
            CatalogFile(shard.entry, len(rows), shard.path, schema, info.unpacked_bytes, info.compressed)
        )
    contents = CatalogInfo(format.name, files, schemas, None, warnings)
    has_records = _has_records(located, scans)
    if len(shards) == 1 and not format.is_loose and not has_records:
        return with_metadata(make_rows_table([]), contents._replace(is_scan=True))

    keys: Iterable[pa.Array] | None = None
    image = None  # the field, if it lies apart
    if has_records:
        records = Records(name, format, files, schemas, scanner)
        roles = records.choose_roles(context.options)
        keys = records.keys(roles.key)
        image = records.fields[roles.image] if records.lies_apart(roles.image) else None
        contents = contents._replace(roles=roles, warnings=warnings + records.warnings(roles.image))

    def chunks(column: str) -> Iterable[pa.Array]:
        if column == "file":
            return (as_arrow(np.full(count, file, np.int32)) for file, count in enumerate(counts))
        if column == "name":
            return keys or (as_array(scan.rows[column]) for scan in scans)
        return (
            as_array(places.find_places(scan.rows, image if len(scan.rows) else None, column))
            for scan in scans
        )

    return LongTable(make_rows_table([]).schema, chunks, contents)


def _drop_metadata_files(scans: list[SavedScan]) -> list[SavedScan]:
    """Empty the scans of imageless record files beside archives, such as img2dataset's, which only describe those."""
    archive = next((scan for scan in scans if scan.info.format and scan.info.fields is None), None)
    if archive is None:
        return scans
    nothing = SavedScan(make_rows_table([]), ScanInfo(archive.info.format))
    return [
        nothing
        if scan.info.fields is not None and all(field.kind != "image" for field in scan.info.fields)
        else scan
        for scan in scans
    ]


def _choose_format(located: LocatedSource, scans: list[SavedScan]) -> Format:
    """The one format of all scans. A file of unknown format is refused if it looks like a shard, and else ignored."""
    names = sorted({scan.info.format for scan in scans if scan.info.format})
    if len(names) > 1:
        raise SourceError(f"{located.name}: it mixes the formats {quote(names)}. Select one with a pattern.")
    for shard, scan in _find_likely_shards(located.shards, scans):
        if not scan.info.format and (shard.entry.size or not (names and FORMATS[names[0]].may_be_empty)):
            raise SourceError(f"{urls.for_display(shard.entry.url)}: {scan.info.cause or _NOT_A_CONTAINER}")
    if not names:
        held = quote([os.path.basename(shard.entry.url) for shard in located.shards], 3)
        cause = f"Of the first, {scans[0].info.cause}" if scans[0].info.cause else "Check the path."
        raise SourceError(f"{located.name}: it holds no images and no archives, only {held}. {cause}")
    return FORMATS[names[0]]


def _find_likely_shards(shards: list[Shard], scans: list[SavedScan]) -> list[tuple[Shard, SavedScan]]:
    """The files that were named, that have a shard's suffix, or whose names differ from a shard's in digits."""
    shapes = [re.sub(r"[0-9]+", "", shard.entry.url) for shard in shards]
    of_shards = {shape for shape, scan in zip(shapes, scans, strict=True) if scan.info.format}
    each = zip(shards, scans, shapes, strict=True)
    return [(shard, scan) for shard, scan, shape in each if shard.certain or shape in of_shards]


def _check_empty_shards(shards: list[Shard], scans: list[SavedScan]) -> list[str]:
    """A warning if any shard is an empty file."""
    empty = [
        shard.entry
        for shard, _ in _find_likely_shards(shards, scans)
        if not (shard.entry.size or shard.entry.is_dir)
    ]
    if not empty:
        return []
    return [
        f"These shards are empty and are left out: {quote([urls.for_display(entry.url) for entry in empty], 10)}. HDFS "
        "lists a file as empty while it is being written, so wait for the writer, or else delete them."
    ]


def _has_records(located: LocatedSource, scans: list[SavedScan]) -> bool:
    kinds = {
        scan.info.fields is not None: shard
        for shard, scan in zip(located.shards, scans, strict=True)
        if len(scan.rows)
    }
    if len(kinds) > 1:
        raise SourceError(
            f"{located.name}: {urls.for_display(kinds[True].entry.url)} was written by imagedata.pack, and "
            f"{urls.for_display(kinds[False].entry.url)} was not, so their labels differ in kind. Open them apart."
        )
    return True in kinds
