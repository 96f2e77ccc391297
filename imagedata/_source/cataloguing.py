"""Join the scans of a source's files into its catalog."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._errors import SourceError
from imagedata._formats import folder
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
from imagedata._source.access import Access
from imagedata._source.catalog import Catalog, CatalogFile, Contents
from imagedata._source.locating import Located
from imagedata._source.parts import Part
from imagedata._source.records import RecordFile, Records
from imagedata._source.scanning import SavedScan, Scanner
from imagedata._storage import UNKNOWN, Entry, urls

_NOT_A_CONTAINER = (
    "the file is not a zip, tar, Parquet or TFRecord file. If it is a list of images, pass it as "
    "labels=, with the folder or archive of the images as the source."
)


def open_catalog(access: Access, located: Located) -> Catalog:
    """The saved catalog, which is joined again if any file is new."""
    first = located.parts[0]
    if first.listing is None:
        # Whoever may no longer read the file must not get past this on the strength of a saved index.
        access.storage.read([first.entry.span(0, min(first.entry.size, 1))])
        Scanner(access, located.name, [part.entry for part in located.parts]).share_all()
        versions: list[Any] = [[(part.entry, part.path) for part in located.parts]]
    else:
        versions = [[part.entry.url for part in located.parts]]
        versions += [column for part in located.parts for column in part.listing or ()]
    key = digest("joined", dataclasses.asdict(access.options), *versions)
    table = load_or_build(key, lambda: _join(access, located), access.store)
    catalog = Catalog(table, key, located.name, [(part.prefix, part.inner) for part in located.parts], access)
    catalog.spell_inner_as_stored()
    return catalog


def unwalked_catalog(access: Access, root: Entry, names: pa.Array) -> Catalog:
    """The catalog of a folder that is taken to hold the listed files, and is never walked."""
    unknown = as_arrow(np.full(len(names), UNKNOWN))
    is_dir = as_arrow(np.zeros(len(names), bool))
    listing = pa.table({"name": names, "is_dir": is_dir, "size": unknown, "stamp": unknown})
    located = Located(urls.for_display(root.url), [Part(root, listing=listing)], [])
    key = digest("unwalked", root.url, names)
    return Catalog(
        load_or_build(key, lambda: _join(access, located), access.store),
        key,
        located.name,
        [("", "")],
        access,
    )


def _join(access: Access, located: Located) -> pa.Table | LongTable:
    name, parts, _ = located
    scanner = Scanner(access, name, [part.entry for part in parts])
    if parts[0].listing is None:
        scans = _without_metadata_files(scanner.scan_all())
    else:
        scans = [SavedScan(folder.scan(part.listing).rows, "folder") for part in parts]
    format, warnings = _one_format(located, scans), _empty_shards(parts, scans)
    counts, limits = [len(scan.rows) for scan in scans], access.options.limits
    if sum(counts) > limits.members:
        raise SourceError(f"{name}: {limits.explain_excess('members', f'it has {sum(counts):,} members')}")

    schemas: dict[str, int] = {}
    files = []
    for part, scan in zip(parts, scans, strict=True):
        schema = schemas.setdefault(json.dumps(scan.fields or []), len(schemas))
        files.append(
            CatalogFile(part.entry, len(scan.rows), part.path, schema, scan.unpacked_bytes, scan.compressed)
        )
    contents = Contents(format, files, list(map(json.loads, schemas)), None, warnings)
    has_records = _has_records(located, scans)
    if len(parts) == 1 and format != "folder" and not has_records:
        return with_metadata(make_rows_table([]), contents._replace(is_scan=True))

    keys: Iterable[pa.Array] | None = None
    if has_records:
        shards = [
            RecordFile(part.entry, len(scan.rows), part.path, scan.fields or [])
            for part, scan in zip(parts, scans, strict=True)
        ]
        records = Records(name, format, shards, scanner)
        roles = records.choose_roles(access.options)
        keys = records.keys(roles.key)
        contents = contents._replace(roles=roles, warnings=warnings + records.warnings(roles.image))

    def chunks(column: str) -> Iterable[pa.Array]:
        if column == "file":
            return (as_arrow(np.full(count, file, np.int32)) for file, count in enumerate(counts))
        return keys if column == "name" and keys else (as_array(scan.rows[column]) for scan in scans)

    return LongTable(make_rows_table([]).schema, chunks, contents)


def _without_metadata_files(scans: list[SavedScan]) -> list[SavedScan]:
    """Records without images that lie beside archives only describe them, as img2dataset's do."""
    archive = next((scan for scan in scans if scan.format and scan.fields is None), None)
    if archive is None:
        return scans
    nothing = SavedScan(make_rows_table([]), archive.format)
    return [
        nothing if scan.fields is not None and all(field.kind != "image" for field in scan.fields) else scan
        for scan in scans
    ]


def _one_format(located: Located, scans: list[SavedScan]) -> str:
    """A file of no known format is passed over only if nothing suggests that it is a shard."""
    names = sorted({scan.format for scan in scans if scan.format})
    if len(names) > 1:
        raise SourceError(f"{located.name}: it mixes the formats {quote(names)}. Select one with a pattern.")
    for part, scan in _likely_shards(located.parts, scans):
        # TensorFlow writes a shard without records as an empty file.
        if not scan.format and (part.entry.size or names != ["tfrecord"]):
            raise SourceError(f"{urls.for_display(part.entry.url)}: {scan.cause or _NOT_A_CONTAINER}")
    if not names:
        held = quote([os.path.basename(part.entry.url) for part in located.parts], 3)
        cause = f"Of the first, {scans[0].cause}" if scans[0].cause else "Check the path."
        raise SourceError(f"{located.name}: it holds no images and no archives, only {held}. {cause}")
    return names[0]


def _likely_shards(parts: list[Part], scans: list[SavedScan]) -> list[tuple[Part, SavedScan]]:
    """The files that were named, that have a shard's suffix, or whose names differ from a shard's in digits."""
    shapes = [re.sub(r"[0-9]+", "", part.entry.url) for part in parts]
    of_shards = {shape for shape, scan in zip(shapes, scans, strict=True) if scan.format}
    each = zip(parts, scans, shapes, strict=True)
    return [(part, scan) for part, scan, shape in each if part.certain or shape in of_shards]


def _empty_shards(parts: list[Part], scans: list[SavedScan]) -> list[str]:
    empty = [
        part.entry for part, _ in _likely_shards(parts, scans) if not (part.entry.size or part.entry.is_dir)
    ]
    if not empty:
        return []
    return [
        f"These shards are empty and are left out: {quote([urls.for_display(entry.url) for entry in empty], 10)}. HDFS "
        "lists a file as empty while it is being written, so wait for the writer, or else delete them."
    ]


def _has_records(located: Located, scans: list[SavedScan]) -> bool:
    kinds = {
        scan.fields is not None: part
        for part, scan in zip(located.parts, scans, strict=True)
        if len(scan.rows)
    }
    if len(kinds) > 1:
        raise SourceError(
            f"{located.name}: {urls.for_display(kinds[True].entry.url)} was written by imagedata.pack, and "
            f"{urls.for_display(kinds[False].entry.url)} was not, so their labels differ in kind. Open them apart."
        )
    return True in kinds
