"""MXNet's RecordIO, as im2rec and InsightFace write it.

A record is one or more parts: the magic number, a word with a 3-bit flag and a 29-bit length, the data, and padding
to 4 bytes. Where the data holds the magic number, the writer ends a part and leaves the number out.
"""

import itertools
import math
import re
import struct
from array import array
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from imagedata._errors import SampleError
from imagedata._formats import places
from imagedata._formats.base import Field, Format, ImageOptions, Payload, Scan, ScanOptions
from imagedata._formats.file import File
from imagedata._index import CatalogRow, as_arrow
from imagedata._storage import Bytes

_MAGIC = b"\x0a\x23\xd7\xce"
_FRAME = struct.Struct("<4sI")
_HEADER = struct.Struct("<IfQQ")  # how many labels follow, the label if none do, and two ids
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_HEAD = 64  # bytes that are read of each record, which hold up to 8 labels
_SMALLEST_IMAGE = 16  # bytes


def scan(file: File, options: ScanOptions) -> Scan:
    extents, ids, counts, labels = array("q"), array("Q"), array("q"), array("f")
    is_insightface = False
    for offset, length, size, start in _read_records(file, options):
        count, label, number, _ = _HEADER.unpack(start[: _HEADER.size].ljust(_HEADER.size, b"\xff"))
        if (end := _HEADER.size + 4 * count) > size:
            raise file.error(
                f"the record at byte {offset:,} has no header of an image. Write the file with im2rec or "
                "mxnet.recordio.pack, or copy it again."
            )
        if count > 1 and size - end < _SMALLEST_IMAGE:  # a range of keys: of all images, or of one person's
            is_insightface = True
            continue
        if not count:
            labels.append(label)
        else:
            start = start if end <= len(start) else bytes(_join_parts(file.at(offset, length)))
            labels.frombytes(start[_HEADER.size : end])
        extents.extend((offset, length))
        counts.append(count or 1)
        ids.append(number)
    column = _make_labels(np.asarray(labels), np.cumsum([0, *counts]), is_insightface)
    fields = [Field("image", "image"), Field("label", "value", is_list=pa.types.is_large_list(column.type))]
    return places.make_scan(
        len(ids),
        [*fields, Field("id", "value")],
        {"label": column, "id": as_arrow(np.asarray(ids))},
        {"image": {"offset": extents[::2], "length": extents[1::2]}},
    )


def extract(data: Bytes, row: CatalogRow, options: ImageOptions) -> Payload:
    content = _join_parts(data)
    return places.take_image(content[_HEADER.size + 4 * int.from_bytes(content[:4], "little") :], options)


def _peek(data: Bytes, row: CatalogRow) -> Bytes:
    content = data[_FRAME.size :][: int.from_bytes(data[4:8], "little") & 0x1FFFFFFF]
    return content[_HEADER.size + 4 * int.from_bytes(content[:4], "little") :]


def _make_labels(values: np.ndarray, bounds: np.ndarray, takes_first: bool) -> pa.Array:
    """The format has only floats, so labels that are all whole numbers are taken for classes."""
    if not (takes_first or bounds[-1] == len(bounds) - 1):
        return pa.LargeListArray.from_arrays(as_arrow(bounds), as_arrow(values))
    first = values[bounds[:-1]]
    is_whole = (np.abs(first) < 1 << 62).all() and (first == np.rint(first)).all()
    return as_arrow(first.astype(np.int64) if is_whole else first)


def _read_records(file: File, options: ScanOptions) -> Iterator[tuple[int, int, int, bytes]]:
    """Each record's offset and length in the file, the size of its content, and the start of that."""
    stream, offsets = file.open_buffered(), _read_index(file, options)
    # The starts of the listed records are read many at a time. That only saves time, so the index may be wrong.
    listed = itertools.chain(
        zip(offsets.tolist(), file.at_each(offsets, _HEAD), strict=True), [(math.inf, b"")]
    )
    offset, found, (at, known) = 0, 0, next(listed)
    for number in itertools.count(1):
        first, size, start = offset, -len(_MAGIC), b""
        while True:
            while at < offset:
                at, known = next(listed)
            if at == offset:
                head, found = bytes(known), found + (offset == first)
            else:
                stream.seek(offset)
                head = stream.read(_HEAD)
            if not head and offset == first and offset == file.find_size():
                return _require_whole_index(file, len(offsets), found, number - 1)
            magic, word = _FRAME.unpack_from(head.ljust(_FRAME.size))
            flag, length = word >> 29, word & 0x1FFFFFFF
            if magic != _MAGIC or flag not in ((_WHOLE, _FIRST) if offset == first else (_MIDDLE, _LAST)):
                raise file.error(f"it is truncated or damaged near byte {first:,}. Copy it again.")
            offset, size = offset + _FRAME.size + length + -length % 4, size + len(_MAGIC) + length
            start = start or head[_FRAME.size : _FRAME.size + length]
            if offset > file.size:
                raise file.error(f"it is truncated in record {number - 1:,}. Copy it again.")
            if flag in (_WHOLE, _LAST):
                break
        options.limits.check("members", number, "it has {:,} records or more", file.name)
        options.limits.check("member_bytes", size, "a record has {:,} bytes", file.name)
        if flag == _LAST:  # the header itself may have been split
            start = bytes(_join_parts(file.at(first, offset - first))[:_HEAD])
        yield first, offset - first, size, start


def _read_index(file: File, options: ScanOptions) -> np.ndarray:
    """The offsets in the .idx file, if there is one."""
    text = file.read_sidecar(".idx", options.limits.member_bytes) or b""
    return np.unique(np.array(re.findall(rb"(?m)\t([0-9]{1,18})\r?$", text), "S18").astype(np.int64))


def _require_whole_index(file: File, listed: int, found: int, count: int) -> None:
    """MXNet would read only the records that a true but shortened index lists."""
    if 0 < listed == found < count:
        raise file.error(
            f"its .idx lists only {listed:,} of its {count:,} records. Copy that again, or move it away to read all. "
            'To choose among them, pass their ids as labels=, with key_field="id".'
        )


def _join_parts(data: Bytes) -> Bytes:
    parts, offset, view = [], 0, memoryview(data)
    while offset < len(view):
        if view[offset : offset + 4] != _MAGIC:
            raise SampleError("it does not start with RecordIO's number. The file is damaged: copy it again.")
        length = int.from_bytes(view[offset + 4 : offset + 8], "little") & 0x1FFFFFFF
        parts.append(view[offset + _FRAME.size :][:length])
        offset += _FRAME.size + length + -length % 4
    return parts[0] if len(parts) == 1 else _MAGIC.join(parts)


FORMAT = Format(
    name="recordio",
    title="RecordIO",
    suffixes=(".rec",),
    sniff=lambda head: head.startswith(_MAGIC),
    scan=scan,
    extract=extract,
    peek=_peek,
    companions=r"\.(idx|lst)$|(^|/)property$",
    scans_whole_file=True,
)
