"""Scan a source's files side by side, and join what they hold into one table."""

import collections
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata import _formats as formats
from imagedata._errors import SourceError
from imagedata._formats import File, Options, cells, folder
from imagedata._formats.fields import listed
from imagedata._index import as_arrow, notes, rows_table, whole, with_notes
from imagedata._progress import progress
from imagedata._source.listings import Part
from imagedata._source.locating import Located
from imagedata._source.unpacked import Unpacked, decompressor
from imagedata._storage import Storage, urls

_THREADS = 8  # scans mostly wait for the storage


def scanned(
    storage: Storage, located: Located, format: str | None, options: Options, unpacked: Unpacked
) -> pa.Table:
    """All rows. The notes give the `format`, and under `files` each part's entry, rows and own notes."""
    parts = located.parts
    if parts[0].listing is not None:
        return joined(
            located, [with_notes(folder.scan(part.listing), format="folder") for part in parts], options
        )

    def scan(part: Part) -> pa.Table:
        return _scan(storage, part, located, format, options, unpacked, advance)

    with progress("Indexing", sum(part.entry.size for part in parts)) as advance:
        if len(parts) == 1:
            return joined(located, [scan(parts[0])], options)
        pool = ThreadPoolExecutor(_THREADS, "imagedata-index")
        try:
            tables = list(pool.map(scan, parts))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    return joined(located, tables, options)


def _scan(
    storage: Storage,
    part: Part,
    located: Located,
    format: str | None,
    options: Options,
    unpacked: Unpacked,
    advance: Callable[[int], None],
) -> pa.Table:
    file = File(storage, part.entry, part.entry.url, advance)
    head = bytes(file.at(0, 512))
    compressed = decompressor(head) is not None and not formats.sniffed(head)
    if compressed:
        unpacked.check_room(located.name, {each.entry: each.entry.size for each in located.parts})
        file = unpacked.content(storage, file)
        head = bytes(file.at(0, 512))
    file.shard = part.path or file.shard
    if (name := format or formats.identify(file, head)) is None:
        return with_notes(rows_table([]), unknown=formats.unknown(head), empty=not head)
    return with_notes(
        formats.named(name).scan(file, options), format=name, compressed=compressed and file.size
    )


def joined(located: Located, tables: list[pa.Table], options: Options) -> pa.Table:
    about = [notes(table) for table in tables]
    format = _one_format(located, about)
    if (count := sum(map(len, tables))) > options.limits.members:
        raise SourceError(f"{located.name}: {options.limits.refusal('members', f'it has {count:,} members')}")
    filled = [i for i, table in enumerate(tables) if len(table)] or [0]
    stated = {tuple(about[i].get("classes") or ()) for i in filled}
    if len(stated) > 1 and all(stated):  # sets that were made apart: their names hold, their numbers do not
        for i in filled:
            names = cells.as_names(whole(tables[i]["label"]), about[i].pop("classes"), located.name)
            tables[i] = tables[i].drop_columns("label").append_column("label", names.dictionary_decode())
    for i in filled:
        if _kind(tables[i], about[i]) != _kind(tables[filled[0]], about[filled[0]]):
            names = listed([urls.shown(located.parts[each].entry.url) for each in (filled[0], i)])
            raise SourceError(
                f"{located.name}: {names} differ in their kind of labels. Open them "
                "apart, or pass label_field= with a field that all have, or [] for no labels."
            )
    table = pa.concat_tables([tables[i].replace_schema_metadata() for i in filled])
    counts = [len(table) for table in tables]
    table = table.set_column(1, "file", as_arrow(np.repeat(np.arange(len(tables), dtype=np.int32), counts)))
    common = {name: about[filled[0]].get(name) for name in ("records", "keyed", "untyped", "classes")}
    if common["keyed"]:
        table = table.set_column(0, "name", _distinct(whole(table["name"])))
    warnings = dict.fromkeys(text for each in about for text in each.get("warnings") or ())
    files = [
        {name: value for name, value in each.items() if name not in (*common, "warnings", "format")}
        | {"entry": part.entry, "rows": count}
        for each, part, count in zip(about, located.parts, counts, strict=True)
    ]
    return with_notes(table, format=format, files=files, warnings=list(warnings), **common)


def _kind(table: pa.Table, about: dict[str, Any]) -> tuple[Any, ...]:
    return table.schema.types, about.get("records"), about.get("keyed"), about.get("classes")


def _one_format(located: Located, about: list[dict[str, Any]]) -> str:
    """A file of no known format is passed over only if nothing suggests that it is a shard."""
    names = sorted({each["format"] for each in about if "format" in each})
    if len(names) > 1:
        raise SourceError(f"{located.name}: it mixes the formats {listed(names)}. Select one with a pattern.")
    shapes = [re.sub(r"[0-9]+", "", part.entry.url) for part in located.parts]
    of_shards = {shape for shape, each in zip(shapes, about, strict=True) if "format" in each}
    for part, shape, each in zip(located.parts, shapes, about, strict=True):
        if "unknown" in each and (part.certain or shape in of_shards):
            if each["empty"] and names == ["tfrecord"]:  # as TensorFlow writes a shard without records
                continue
            raise SourceError(f"{urls.shown(part.entry.url)}: {each['unknown']}")
    if not names:
        held = listed([os.path.basename(part.entry.url) for part in located.parts], 3)
        raise SourceError(f"{located.name}: it holds no images and no archives, only {held}. Check the path.")
    return names[0]


def _distinct(keys: pa.Array) -> pa.Array:
    """A key that records share gets #2, #3... after its first use, so that a list can name each."""
    if pc.count_distinct(keys).as_py() == len(keys):
        return keys
    texts = keys.to_pylist()
    taken, uses = set(texts), collections.Counter[str]()
    for i, key in enumerate(texts):
        uses[key] += 1
        while uses[key] > 1 and texts[i] in taken:
            texts[i] = f"{key}#{uses[key]}"
            uses[key] += texts[i] in taken
        taken.add(texts[i])
    return pa.array(texts, pa.large_string())
