"""What ``pack`` stores beside the images, so that keys, labels and class names survive.

Version 1 is the JSON object ``{"version": 1, "classes": [...] or null}``. Parquet holds it in the
schema's metadata, and TFRecord in a feature of the first record. A zip or tar ends in the member
``__imagedata__/samples.parquet``, with that metadata and the columns `member`, `key` and `label`.

Version 2 is for sets with masks or objects. Its object also has "targets", which says for the fields `mask` and
`objects` how to read them. A mask is an encoded image, and a sample's objects are JSON text. In a zip or tar the
column `objects` holds that text, and the column `mask` names a member.
"""

import io
import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SampleError, printable
from imagedata._formats import column_types, places
from imagedata._formats.base import (
    FIELD_PREFIX,
    Field,
    ImageOptions,
    OutputSample,
    OutputShard,
    Scan,
    ScanOptions,
)
from imagedata._formats.file import File
from imagedata._formats.signatures import detect_suffix, fits_name
from imagedata._index import CatalogRow, RowLookup, as_array, as_scalar, paths

FIELD = "imagedata"
MEMBER = "__imagedata__/samples.parquet"  # WebDataset passes over folders with such names
SPARK_CLASSES = "imagedata.classes"  # in the metadata of a Spark column, which Spark keeps in Parquet
SPARK_TARGET = "imagedata.target"  # there too: a column's entry of "targets", as JSON text
MASK, OBJECTS = "mask", "objects"
TARGET_TYPES = {MASK: pa.large_binary(), OBJECTS: pa.large_string()}
_VERSIONS = (1, 2)


def make_header(shard: OutputShard) -> bytes:
    """A set is written in the earliest version that holds it, so that earlier releases read what they can."""
    version = {"version": 2, "targets": shard.targets} if shard.targets else {"version": 1}
    return json.dumps(version | {"classes": shard.classes}).encode()


def apply_header(file: File, stored: bytes, fields: Iterable[Field]) -> list[Field]:
    """The fields with the class names and the targets that a header states."""
    try:
        header = json.loads(stored)
        if (version := header["version"]) in _VERSIONS:
            names = header["classes"] and [str(name) for name in header["classes"]]
            named = [field._replace(classes=names) if field.name == "label" else field for field in fields]
            return apply_targets(named, header["targets"] if version > 1 else {})
    except (ValueError, KeyError, TypeError, AttributeError):
        raise file.error("what imagedata.pack stored in it is damaged. Copy or pack it again.") from None
    raise file.error(f"it was packed in version {version!r} of the format. Upgrade imagedata to read it.")


def apply_targets(fields: Iterable[Field], targets: dict[str, Any]) -> list[Field]:
    def apply(field: Field) -> Field:
        if field.name not in TARGET_TYPES or not (stated := targets.get(field.name)):
            return field
        stated = stated | {"classes": stated["classes"] and list(map(str, stated["classes"]))}
        return field._replace(kind="image" if field.name == MASK else "other", packed=stated)

    return list(map(apply, fields))


def make_members(
    shard: OutputShard, samples: Iterable[OutputSample], *, paired: bool
) -> Iterator[tuple[str, bytes]]:
    """The names and contents of an archive's members. `paired` lays them out as WebDataset does."""
    import pyarrow.parquet as pq

    names = io.StringIO()
    repeated = _find_repeated_stems(shard.keys)
    targets: dict[str, list[str]] = {name: [] for name in shard.targets}
    for i, sample in enumerate(samples):
        key, image = shard.keys[i].as_py(), sample["image"]
        if paired:
            # WebDataset ends a sample's name at the first dot, and picks a decoder by what follows.
            stem = f"{i:08d}"
            name = stem + (detect_suffix(image) or ".img")
            if shard.labels is not None:
                yield _make_label_member(stem, shard.labels[i].as_py())
        elif _is_plain(key) and not repeated[i].as_py():
            is_apt = paths.is_image(key) and (not shard.reencoded or fits_name(image, key))
            name = key if is_apt else key + (detect_suffix(image) or "")
        else:
            name = f"__renamed__/{i:08d}{detect_suffix(image) or ''}"
        names.write(name + "\n")
        yield name, image
        if MASK in sample:
            suffix = detect_suffix(sample[MASK]) or ".npy"
            targets[MASK].append(f"{i:08d}.mask{suffix}" if paired else f"__masks__/{i:08d}{suffix}")
            yield targets[MASK][-1], sample[MASK]
        if OBJECTS in sample:
            targets[OBJECTS].append(sample[OBJECTS])
    listed = pc.split_pattern(pa.array([names.getvalue()[:-1]], pa.large_string()), "\n").flatten()
    columns = {"member": listed, "key": shard.keys} | (
        {} if shard.labels is None else {"label": shard.labels}
    )
    columns |= {name: pa.array(values, pa.large_string()) for name, values in targets.items()}
    out = io.BytesIO()
    pq.write_table(pa.table(columns, metadata={FIELD: make_header(shard)}), out, write_page_checksum=True)
    yield MEMBER, out.getvalue()


def _find_repeated_stems(keys: pa.Array) -> pa.Array:
    """Which keys might give the same member name as another: equal ones, or ``a`` beside ``a.jpg``."""
    counts = pc.value_counts(keys)
    twice = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    stems = pc.replace_substring_regex(keys, r"\.\w+$", "")
    bare = pc.is_in(keys, stems.filter(pc.not_equal(stems, keys)))
    return pc.or_(pc.is_in(keys, twice), bare)


def _is_plain(key: str) -> bool:
    """Whether unzip would put a member of this name inside its folder, and we would find it again."""
    odd = re.search(r"^/|^__|[\\:]", key) or paths.is_hidden(key) or key != printable(key)
    return not odd and key == posixpath.normpath(key) and len(key.encode()) < 1024


def _make_label_member(stem: str, label: Any) -> tuple[str, bytes]:
    if isinstance(label, int | str):
        return stem + (".cls" if isinstance(label, int) else ".txt"), str(label).encode()
    return stem + ".json", json.dumps({"label": label}).encode()


def apply_manifest(table: pa.Table, file: File, extract: Callable[..., Any], options: ScanOptions) -> Scan:
    """The records that an archive's manifest lists, or all its members if it has none."""
    if (at := pc.index(table["name"], as_scalar(MEMBER)).as_py()) < 0:
        return Scan(table)
    import pyarrow.parquet as pq

    row = RowLookup(table)[at]
    try:
        content = extract(file.at(row.offset, row.length), row, ImageOptions(options.limits))
        listed = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read()
        header, keys = (listed.schema.metadata or {})[FIELD.encode()], listed["key"]
        rows = pc.index_in(listed["member"], as_array(table["name"]))
        masks = pc.index_in(listed[MASK], as_array(table["name"])) if MASK in listed.column_names else rows
    except (SampleError, pa.ArrowException, KeyError) as error:
        raise file.error(f"{MEMBER} is damaged ({error}). Copy or pack the set again.") from None
    images = paths.build_tree(table["name"]).image
    images[rows.drop_null().to_numpy()] = False
    images[masks.drop_null().to_numpy()] = False
    if rows.null_count or masks.null_count or images.any():
        raise file.error(
            f"images were added or removed after it was packed, so {MEMBER} no longer fits. "
            "Pack it again, or delete that member to take the labels from folders."
        )
    records = table.take(rows).append_column(FIELD_PREFIX + "key", keys.cast(pa.large_string()))
    found = [Field("key", "text"), Field("image", "image")]
    for name in ("label", OBJECTS):
        if name in listed.column_names:
            records = records.append_column(
                FIELD_PREFIX + name, column_types.simplify(as_array(listed[name]))
            )
            found.append(Field(name, "value"))
    apart = {}
    if MASK in listed.column_names:
        apart[MASK] = {part: table[part].take(masks) for part in CatalogRow._fields[1:]}
        found.append(Field(MASK, "image"))
    return places.make_scan(records, apply_header(file, header, found), {}, apart)
