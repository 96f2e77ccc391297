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
from imagedata._formats import FORMATS, Field, Format, folder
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
from imagedata._source.parts import SourcePart
from imagedata._source.records import CatalogFile, Records
from imagedata._source.scanning import SavedScan, ScanInfo, Scanner
from imagedata._storage import UNKNOWN, Entry, urls

_NOT_A_CONTAINER = (
    f"the file is not a {' or '.join(format.title for format in FORMATS.values() if format.suffixes)} file. If it is "
    "a list of images, pass it as labels=, with the folder or archive of the images as the source."
)


def open_catalog(context: ReadContext, located: LocatedSource) -> Catalog:
    """Load the saved catalog, or build it if any file is new or has changed."""
    first = located.parts[0]
    if first.listing is None:
        # Read one byte, so that a user who has lost access to the file is refused even if its index is saved.
        context.storage.read([first.entry.span(0, min(first.entry.size, 1))])
        Scanner(context, located.name, [part.entry for part in located.parts]).share_all()
        versions: list[Any] = [[(part.entry, part.path) for part in located.parts]]
    else:
        versions = [[part.entry.url for part in located.parts]]
        versions += [column for part in located.parts for column in part.listing or ()]
    return _load_or_merge(digest("joined", dataclasses.asdict(context.options), *versions), context, located)


def make_unwalked_catalog(context: ReadContext, root: Entry, names: pa.Array) -> Catalog:
    """The catalog of a folder that is taken to hold the listed files, and is never walked."""
    unknown = as_arrow(np.full(len(names), UNKNOWN))
    is_dir = as_arrow(np.zeros(len(names), bool))
    listing = pa.table({"name": names, "is_dir": is_dir, "size": unknown, "stamp": unknown})
    located = LocatedSource(urls.for_display(root.url), [SourcePart(root, listing=listing)], [])
    return _load_or_merge(digest("unwalked", root.url, names), context, located)


def _load_or_merge(key: str, context: ReadContext, located: LocatedSource) -> Catalog:
    name, parts, _ = located
    ref = CatalogRef(key, name, [part.prefix for part in parts], [part.inner for part in parts])
    return Catalog(load_or_build(key, lambda: _merge_scans(context, located), context.store), ref, context)


def _merge_scans(context: ReadContext, located: LocatedSource) -> pa.Table | LongTable:
    name, parts, _ = located
    scanner = Scanner(context, name, [part.entry for part in parts])
    if parts[0].listing is None:
        scans = _drop_metadata_files(scanner.scan_all())
    else:
        scans = [SavedScan(folder.make_rows(part.listing), ScanInfo(folder.FORMAT.name)) for part in parts]
    format, warnings = _choose_format(located, scans), _check_empty_shards(parts, scans)
    counts, limits = [len(scan.rows) for scan in scans], context.options.limits
    if sum(counts) > limits.members:
        raise SourceError(f"{name}: {limits.explain_excess('members', f'it has {sum(counts):,} members')}")

    numbers: dict[str, int] = {}
    schemas: list[Sequence[Field]] = []
    files = []
    for part, (rows, info) in zip(parts, scans, strict=True):
        if (schema := numbers.setdefault(json.dumps(info.fields), len(schemas))) == len(schemas):
            schemas.append(info.fields or [])
        files.append(
            CatalogFile(part.entry, len(rows), part.path, schema, info.unpacked_bytes, info.compressed)
        )
    contents = CatalogInfo(format.name, files, schemas, None, warnings)
    has_records = _has_records(located, scans)
    if len(parts) == 1 and not format.is_loose and not has_records:
        return with_metadata(make_rows_table([]), contents._replace(is_scan=True))

    keys: Iterable[pa.Array] | None = None
    if has_records:
        records = Records(name, format, files, schemas, scanner)
        roles = records.choose_roles(context.options)
        keys = records.keys(roles.key)
        contents = contents._replace(roles=roles, warnings=warnings + records.warnings(roles.image))

    def chunks(column: str) -> Iterable[pa.Array]:
        if column == "file":
            return (as_arrow(np.full(count, file, np.int32)) for file, count in enumerate(counts))
        return keys if column == "name" and keys else (as_array(scan.rows[column]) for scan in scans)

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
    for part, scan in _find_likely_shards(located.parts, scans):
        if not scan.info.format and (part.entry.size or not (names and FORMATS[names[0]].may_be_empty)):
            raise SourceError(f"{urls.for_display(part.entry.url)}: {scan.info.cause or _NOT_A_CONTAINER}")
    if not names:
        held = quote([os.path.basename(part.entry.url) for part in located.parts], 3)
        cause = f"Of the first, {scans[0].info.cause}" if scans[0].info.cause else "Check the path."
        raise SourceError(f"{located.name}: it holds no images and no archives, only {held}. {cause}")
    return FORMATS[names[0]]


def _find_likely_shards(
    parts: list[SourcePart], scans: list[SavedScan]
) -> list[tuple[SourcePart, SavedScan]]:
    """The files that were named, that have a shard's suffix, or whose names differ from a shard's in digits."""
    shapes = [re.sub(r"[0-9]+", "", part.entry.url) for part in parts]
    of_shards = {shape for shape, scan in zip(shapes, scans, strict=True) if scan.info.format}
    each = zip(parts, scans, shapes, strict=True)
    return [(part, scan) for part, scan, shape in each if part.certain or shape in of_shards]


def _check_empty_shards(parts: list[SourcePart], scans: list[SavedScan]) -> list[str]:
    """A warning if any shard is an empty file."""
    empty = [
        part.entry
        for part, _ in _find_likely_shards(parts, scans)
        if not (part.entry.size or part.entry.is_dir)
    ]
    if not empty:
        return []
    return [
        f"These shards are empty and are left out: {quote([urls.for_display(entry.url) for entry in empty], 10)}. HDFS "
        "lists a file as empty while it is being written, so wait for the writer, or else delete them."
    ]


def _has_records(located: LocatedSource, scans: list[SavedScan]) -> bool:
    kinds = {
        scan.info.fields is not None: part
        for part, scan in zip(located.parts, scans, strict=True)
        if len(scan.rows)
    }
    if len(kinds) > 1:
        raise SourceError(
            f"{located.name}: {urls.for_display(kinds[True].entry.url)} was written by imagedata.pack, and "
            f"{urls.for_display(kinds[False].entry.url)} was not, so their labels differ in kind. Open them apart."
        )
    return True in kinds
