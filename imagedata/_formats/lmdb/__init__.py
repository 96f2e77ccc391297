"""LMDB files whose values are images, Caffe's Datums, or numbered images and their texts."""

import contextlib
import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._formats import field_names, places, signatures
from imagedata._formats.base import Field, Format, ImageOptions, Payload, Scan, ScanOptions
from imagedata._formats.file import File
from imagedata._formats.lmdb import datum, tree
from imagedata._formats.lmdb.tree import Entries
from imagedata._index import CatalogRow, as_arrow, as_numpy, take
from imagedata._storage import Bytes

_DATUM = 1  # a row's codec
_COUNT = "^num[-_]samples$"
_ABOUT_THE_SET = rf"{_COUNT}|^(__\w+__|length|len|size|count|keys|total)$"  # keys that are no samples
_NUMBERED = r"^(?P<field>[A-Za-z_]+)-(?P<number>[0-9]{1,18})$"  # such as image-000000001
_MOST_FIELDS = 64
_AT_ONCE = 1 << 16


def scan(file: File, options: ScanOptions) -> Scan:
    entries = tree.read_entries(file, options.limits)
    options.limits.check("member_bytes", int(entries.sizes.max()), "a value has {:,} bytes", file.name)
    counts = _select(entries, as_numpy(pc.match_substring_regex(entries.keys, _COUNT)))
    entries = _select(entries, ~as_numpy(pc.match_substring_regex(entries.keys, _ABOUT_THE_SET)))
    if not len(entries.keys):
        return places.make_scan(0, [], {}, {})
    if scanned := _scan_numbered(file, entries, _read_value(file, counts, 0) if len(counts.keys) else None):
        return scanned
    fields, values = [Field("image", "image"), Field("key", "text")], {"key": _as_text(entries.keys)}
    if places.is_pickle(first := _read_value(file, entries, 0)):
        raise file.error(f"its values are pickles. {places.NEVER_UNPICKLED}")
    if is_datum := datum.is_datum(first):
        fields.append(Field("label", "value"))
        values["label"] = as_arrow(datum.read_labels(file, entries.offsets, entries.sizes))
    place = {"offset": entries.offsets, "length": entries.sizes, "codec": _DATUM * is_datum}
    return places.make_scan(len(entries.keys), fields, values, {"image": place})


def extract(data: Bytes, row: CatalogRow, options: ImageOptions) -> Payload:
    return datum.read_image(data) if row.codec == _DATUM else places.take_image(data, options)


def _scan_numbered(file: File, entries: Entries, stated: bytes | None) -> Scan | None:
    """Keys such as image-000000001 and label-000000001 are the fields of one record. None for other keys."""
    parts = pc.extract_regex(entries.keys, _NUMBERED)
    entries, parts = _select(entries, as_numpy(parts.is_valid())), parts.drop_null()
    names = [name.decode() for name in pc.unique(parts.field("field"))[: _MOST_FIELDS + 1].to_pylist()]
    is_labelled = len(names) > 1 and any(map(field_names.is_label, names))
    if not (is_labelled or (names and stated)) or len(names) > _MOST_FIELDS:
        return None
    numbers = as_numpy(parts.field("number").cast(pa.large_string()).cast(pa.int64()))
    wanted = np.unique(numbers)
    if stated and stated.strip().isdigit() and len(stated) < 19:
        # A set that was written over a longer one still has that one's last keys.
        if len(wanted) < int(stated):
            raise file.error(
                f"num-samples says {int(stated):,}, but it holds {len(wanted):,} samples. Write it again."
            )
        wanted = wanted[: int(stated)]
    fields, found = [], {}
    values: dict[str, pa.Array] = {}
    for name in names:
        is_own = as_numpy(pc.equal(parts.field("field"), as_arrow([name]).cast(pa.large_binary())[0]))
        own, at = _select(entries, is_own), np.searchsorted(wanted, numbers[is_own])
        rows = np.full(len(wanted) + 1, -1)
        rows[at] = np.arange(len(at))
        rows, first = rows[:-1], _read_value(file, own, 0)
        is_image = field_names.normalise(name) in field_names.IMAGE or (
            not field_names.is_label(name) and len(first) > 32 and signatures.detect_suffix(first)
        )
        fields.append(Field(name, "image" if is_image else "text"))
        if is_image:
            found[name] = {"offset": own.offsets[rows], "length": np.where(rows < 0, 0, own.sizes[rows])}
            if not field_names.find_by_usual_name([*names, *values], field_names.KEY):
                fields.append(Field("key", "text"))
                values["key"] = take(_as_text(own.keys), rows)
        else:
            values[name] = take(_as_text(_read_values(file, own)), rows)
    return places.make_scan(len(wanted), fields, values, found)


def _select(entries: Entries, is_wanted: np.ndarray) -> Entries:
    return Entries(
        entries.keys.filter(as_arrow(is_wanted)), entries.offsets[is_wanted], entries.sizes[is_wanted]
    )


def _read_value(file: File, entries: Entries, number: int) -> bytes:
    return bytes(file.at(int(entries.offsets[number]), int(entries.sizes[number])))


def _read_values(file: File, entries: Entries) -> pa.Array:
    if entries.sizes.sum() > file.size:
        raise file.error("its values overlap, so it is damaged. Copy it again.")
    values, data = file.at_each(entries.offsets, entries.sizes), bytearray()
    while chunk := list(itertools.islice(values, _AT_ONCE)):
        data += b"".join(chunk)
    bounds = np.concatenate([[0], entries.sizes.cumsum()])
    return pa.Array.from_buffers(
        pa.large_binary(), len(entries.sizes), [None, *map(pa.py_buffer, (bounds, data))]
    )


def _as_text(values: pa.Array) -> pa.Array:
    """LMDB has only bytes, which may or may not be text."""
    with contextlib.suppress(pa.ArrowInvalid):
        return values.cast(pa.large_string())
    return values


FORMAT = Format(
    name="lmdb",
    title="LMDB",
    suffixes=(".mdb", ".lmdb"),
    sniff=lambda head: head[tree.PAGE_HEADER :].startswith(tree.MAGIC),
    scan=scan,
    extract=extract,
    peek=lambda data, row: b"" if row.codec == _DATUM else data,
    companions=r"(^|/)lock\.mdb$|-lock$",
)
