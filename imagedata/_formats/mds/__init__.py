"""MosaicML Streaming's shards. Each describes its own columns, so index.json only says which files count.

A shard is the number of its samples, their offsets and its end, JSON, and the samples. A sample is the size of each
column whose size varies, and then the columns.
"""

import contextlib
import itertools
import json
import struct
from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._errors import SourceError, printable
from imagedata._formats import column_types, field_names, places, signatures
from imagedata._formats.base import Field, Format, Scan, ScanOptions
from imagedata._formats.file import File
from imagedata._formats.mds import encodings

_LONGEST_JSON = 1 << 20
_HEAD = 64  # bytes of a value that show whether it is an image, and hold an array's shape


class _Column(NamedTuple):
    name: str
    encoding: str
    size: int | None


def sniff(head: bytes) -> bool:
    """There is no signature, but offsets that rise from just behind their own end are as good as one."""
    words = np.frombuffer(head, "<u4", len(head) // 4).tolist()
    if len(words) < 3 or not 0 < words[1] - (start := 4 * words[0] + 8) <= _LONGEST_JSON:
        return False
    offsets = words[1 : words[0] + 2]
    return offsets == sorted(offsets) and b'{"'.startswith(head[start : start + 2])


def scan(file: File, options: ScanOptions) -> Scan:
    """Reads the file from start to end, but leaves out the images where the storage is local."""
    stream = file.open_buffered()
    try:
        bounds, columns = _read_header(file, stream, options)
        fields: list[Field] = []
        kept: dict[str, Any] = {}
        for number, column, offset, size in _list_cells(stream, bounds, columns):
            stream.seek(offset)
            head = stream.read(min(size, _HEAD))
            if not number:
                fields.append(field := _describe(column, head))
                kept[column.name] = array("q") if field.kind == "image" else []
            if isinstance(cells := kept[column.name], array):
                start, check, codec = encodings.locate_image(column.encoding, head)
                cells.extend((offset + start, size - start, check, codec))
            elif encodings.is_value(column.encoding):
                cells.append(encodings.read_value(column.encoding, head + stream.read(size - len(head))))
    except (ValueError, LookupError, TypeError, RecursionError, struct.error) as error:
        if isinstance(error, SourceError):
            raise
        raise _make_damage_error(file) from None
    if bounds[-1] > file.find_size():
        raise _make_damage_error(file)
    return _make_scan(file, len(bounds) - 1, fields, kept, columns)


def _read_header(file: File, stream: Any, options: ScanOptions) -> tuple[list[int], list[_Column]]:
    (count,) = struct.unpack("<I", stream.read(4))
    if 4 * count > file.size:
        raise _make_damage_error(file)
    options.limits.check("members", count, "it has {:,} samples", file.name)
    bounds = np.frombuffer(file.at(4, 4 * count + 4), "<u4", count + 1).astype(np.int64)
    start = 4 * count + 8
    if not 0 < bounds[0] - start <= _LONGEST_JSON or (np.diff(bounds) < 0).any() or bounds[-1] > file.size:
        raise _make_damage_error(file)
    options.limits.check(
        "member_bytes", int(np.diff(bounds).max(initial=0)), "a sample has {:,} bytes", file.name
    )
    about = json.loads(bytes(file.at(start, int(bounds[0]) - start)))
    each = zip(about["column_names"], about["column_encodings"], about["column_sizes"], strict=True)
    columns = [_Column(str(name), str(encoding), size and int(size)) for name, encoding, size in each]
    if len({column.name for column in columns}) < len(columns) or any(
        (each.size or 0) < 0 for each in columns
    ):
        raise _make_damage_error(file)
    return bounds.tolist(), columns


def _list_cells(
    stream: Any, bounds: list[int], columns: list[_Column]
) -> Iterator[tuple[int, _Column, int, int]]:
    """The sample's number, the column, the offset and the size of each value."""
    header = struct.Struct(f"<{sum(not column.size for column in columns)}I")
    for number, (start, end) in enumerate(itertools.pairwise(bounds)):
        stream.seek(start)
        stored = iter(header.unpack(stream.read(header.size)))
        sizes = [column.size or next(stored) for column in columns]
        if (offset := start + header.size) + sum(sizes) != end:
            raise ValueError("the sizes do not add up")
        for column, size in zip(columns, sizes, strict=True):
            yield number, column, offset, size
            offset += size


def _describe(column: _Column, head: bytes) -> Field:
    """A column's field, judged by its encoding and the start of its first value."""
    name, encoding, _ = column
    is_named_so = field_names.normalise(name) in field_names.IMAGE
    if encoding.startswith("ndarray"):
        shape = encodings.read_array_header(encoding, head)[1]
        is_image = is_named_so or (len(shape) in (2, 3) and sorted(shape)[-2] > 5)
        return Field(name, "image") if is_image else Field(name, "value", is_list=True)
    if encoding == "bytes" and not (is_named_so or (len(head) == _HEAD and signatures.detect_suffix(head))):
        return Field(name, "text" if field_names.is_label(name) else "other")
    if encoding in encodings.IMAGES:
        return Field(name, "image")
    is_value = field_names.is_label(name) or (encodings.is_value(encoding) and encoding != "json")
    return Field(name, "text" if encoding == "str" else "value" if is_value else "other")


def _make_scan(
    file: File, count: int, fields: list[Field], kept: dict[str, Any], columns: list[_Column]
) -> Scan:
    values, found = {}, {}
    for name, cells in kept.items():
        if isinstance(cells, array):
            found[name] = {
                part: cells[at::4] for at, part in enumerate(("offset", "length", "check", "codec"))
            }
        elif cells:
            with contextlib.suppress(
                pa.ArrowException, OverflowError, UnicodeError
            ):  # `read_field` explains it
                values[name] = column_types.simplify(pa.array(cells))
    if count and not found and (pickled := [column.name for column in columns if column.encoding == "pkl"]):
        raise file.error(f"{field_names.quote(pickled)} holds pickles. {places.NEVER_UNPICKLED}")
    return places.make_scan(count, fields, values, found)


def _explain_missing_field(file: File, field: Field, options: ScanOptions) -> pa.Array:
    if field.kind == "image":
        raise file.error(f"'{printable(field.name)}' holds its images. Read them with read_bytes().")
    raise file.error(
        f"'{printable(field.name)}' holds pickles, which are never loaded, or values of an unknown encoding or of "
        "several types. Use another column, or write it again with an encoding such as int, str or json."
    )


def _make_damage_error(file: File) -> SourceError:
    return file.error("the MDS shard is truncated or damaged. Copy it again.")


FORMAT = Format(
    name="mds",
    title="MDS",
    suffixes=(".mds",),
    sniff=sniff,
    scan=scan,
    extract=encodings.extract,
    peek=encodings.peek,
    read_field=_explain_missing_field,
    scans_whole_file=True,
    forms_tables=True,
)
