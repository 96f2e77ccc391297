"""The central directory, as columns.

``zipfile`` makes an object per member, which for ImageNet takes seconds and most of a gigabyte.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._errors import SourceError, printable
from imagedata._formats.base import ScanOptions
from imagedata._formats.file import File
from imagedata._formats.zip.member import ENCRYPTED, LOCAL_HEADER, LOCKED
from imagedata._index import Texts, as_arrow, as_numpy, make_rows_table, paths
from imagedata._index.columns import cut, view_at_every_byte

END = struct.Struct("<4sHHHHIIH")
END64 = struct.Struct("<4sQHHIIQQQQ")
LOCATOR = struct.Struct("<4sIQI")
HEADER = np.dtype(
    [
        *(("signature", "<u4"), ("made_by", "<u2"), ("needs", "<u2"), ("flags", "<u2"), ("method", "<u2")),
        *(("time", "<u4"), ("crc", "<u4"), ("stored", "<u4"), ("size", "<u4")),
        *(("name", "<u2"), ("extra", "<u2"), ("comment", "<u2"), ("disk", "<u2")),
        *(("internal", "<u2"), ("external", "<u4"), ("offset", "<u4")),
    ]
)
SIGNATURE = 0x02014B50
SEE_ZIP64 = 0xFFFFFFFF
UTF8_FLAG = 0x800

_BLOCK = 1 << 21  # holds the longest record many times, and stays in the processor's cache
_REPACK = "Unpack it with the program that made it, and pack it again with zip -0 -r."


class _EndRecord(NamedTuple):
    start: int  # of the directory
    size: int
    count: int  # type: ignore[assignment]
    shift: int  # what stored offsets fall short by
    zip64: bool


def scan_members(file: File, options: ScanOptions) -> pa.Table:
    """Every member, with the range that holds its local header and its data."""
    end = _read_end_record(file)
    blocks, count, position, stop = [], 0, end.start, end.start + end.size
    while position < stop and max(count, end.count) <= options.limits.members:
        data = np.frombuffer(file.at(position, min(_BLOCK, stop - position)), np.uint8)
        starts, headers, used = _walk(data)
        if not used:
            raise _make_damage_error(file)
        blocks.append(_parse_block(file, data, starts, headers, options.metadata_encoding))
        count, position = count + len(starts), position + used
    options.limits.check("members", max(count, end.count), "it has {:,} members or more", file.name)
    # Without zip64 records, Finder lets the count wrap and others leave it at its largest value.
    if count != end.count and (end.zip64 or end.count not in (count % 65536, 65535)):
        raise _make_damage_error(file)
    if not blocks:
        return make_rows_table([])
    table = pa.concat_tables(blocks).combine_chunks()
    offset, length = _compute_ranges(file, end, as_numpy(table["offset"]), as_numpy(table["length"]))
    codec, size = as_numpy(table["codec"]), as_numpy(table["size"])
    if size.any() and (codec[size > 0] == ENCRYPTED).all():
        raise file.error(f"the zip {LOCKED}")
    return table.set_column(2, "offset", as_arrow(offset)).set_column(3, "length", as_arrow(length))


def _read_end_record(file: File) -> _EndRecord:
    base = max(file.size - (END64.size + LOCATOR.size + END.size + 65535), 0)
    tail = bytes(file.at(base, file.size - base))
    at = len(tail) - END.size + 4
    while at > 0 and (at := tail.rfind(b"PK\x05\x06", 0, at)) >= 0:  # a comment may hold the signature too
        _, disk, _, _, count, size, offset, _ = END.unpack_from(tail, at)
        stop, at64 = base + at, at - LOCATOR.size - END64.size
        zip64 = at64 >= 0 and tail.startswith(b"PK\x06\x06", at64)
        if zip64:
            _, _, _, _, disk, _, _, count, size, offset = END64.unpack_from(tail, at64)
            stop = base + at64
        start = stop - size
        if not size and not count and not stop:
            return _EndRecord(0, 0, 0, 0, zip64)
        if size and start >= 0 and bytes(file.at(start, 4)) == b"PK\x01\x02":
            if disk:
                raise file.error("this is one part of a split zip. Join the parts with zip -s 0 --out.")
            if start < offset:
                raise _make_damage_error(file)
            # A zip stored inside a cut-off one ends like a zip with something prepended.
            if start == offset or (start - offset) % 2**32 == 0 or bytes(file.at(0, 4)) != b"PK\x03\x04":
                return _EndRecord(start, size, count, start - offset, zip64)
    raise file.error(
        "the zip is truncated or damaged: it does not end in its directory. Copy or download it again."
    )


def _walk(data: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The records that follow one another from the start of `data`, and the bytes that they fill."""
    starts = np.flatnonzero(data[: max(len(data) - HEADER.itemsize + 1, 0)] == ord("P"))
    starts = starts[view_at_every_byte(data, "<u4")[starts] == SIGNATURE]
    headers = view_at_every_byte(data, f"V{HEADER.itemsize}")[starts].view(HEADER)
    ends = starts + HEADER.itemsize + headers["name"] + headers["extra"] + headers["comment"]
    # The signature also turns up by chance inside a record. Follow the chain, one unbroken stretch at a time.
    breaks = np.flatnonzero(ends != np.append(starts[1:], np.int64(-1)))
    chained, position = np.zeros(len(starts), bool), 0
    while (first := np.searchsorted(starts, position)) < len(starts) and starts[first] == position:
        last = breaks[np.searchsorted(breaks, first)]
        chained[first : last + 1] = True
        position = int(ends[last])
    kept = np.flatnonzero(chained & (ends <= len(data)))
    return starts[kept], headers.take(kept), int(ends[kept[-1]]) if len(kept) else 0


def _parse_block(
    file: File, data: np.ndarray, starts: np.ndarray, headers: np.ndarray, encoding: str
) -> pa.Table:
    extras = starts + HEADER.itemsize + headers["name"]
    size, stored, offset = _read_zip64_fields(file, data, extras, headers)
    names = cut(data, starts + HEADER.itemsize, extras)
    if Texts(names).data.max(initial=0) < 128:
        names = names.view(pa.large_string())
    else:
        rest = cut(data, extras, extras + headers["extra"]).to_pylist()
        each = zip(names.to_pylist(), rest, headers["flags"].tolist(), strict=True)
        names = pa.array([_decode_name(file, *member, encoding) for member in each], pa.large_string())
    # The local header's extra field may be of any length, so this is only a bound.
    length = np.minimum(stored, 1 << 62) + headers["name"] + (LOCAL_HEADER.size + 65535)
    codec = np.where(headers["flags"] & 1, ENCRYPTED, headers["method"].astype(np.int32))
    names = paths.normalise(names)
    return make_rows_table(names, offset=offset, length=length, size=size, check=headers["crc"], codec=codec)


def _read_zip64_fields(
    file: File, data: np.ndarray, extras: np.ndarray, headers: np.ndarray
) -> list[np.ndarray]:
    """Size, stored size and offset, from the zip64 extra field where the header refers to it."""
    fields = [headers[name].astype(np.int64) for name in ("size", "stored", "offset")]
    rows = np.flatnonzero(np.maximum.reduce(fields) == SEE_ZIP64)
    at = extras[rows]
    stop = at + headers["extra"][rows]
    shorts, longs = view_at_every_byte(data, "<u2"), view_at_every_byte(data, "<i8")
    while len(rows):  # all members look at their next extra field together
        if (at + 4 > stop).any():
            raise _make_damage_error(file)
        found = shorts[at] == 1
        value = at + 4
        for field in fields:
            wide = found & (field[rows] == SEE_ZIP64)
            if (value[wide] + 8 > stop[wide]).any():
                raise _make_damage_error(file)
            field[rows[wide]] = longs[value[wide]]
            value += 8 * wide
        rows, at, stop = rows[~found], (at + 4 + shorts[at + 2])[~found], stop[~found]
    if min(field.min() for field in fields) < 0:
        raise _make_damage_error(file)
    return fields


def _decode_name(file: File, name: bytes, extra: bytes, flags: int, encoding: str) -> str:
    if flags & UTF8_FLAG:
        encoding = "utf-8"
    for kind, field in _extra_fields(extra):
        # WinZip and WinRAR state the UTF-8 name beside the local one, with the CRC of the latter.
        if kind == 0x7075 and field[1:5] == zlib.crc32(name).to_bytes(4, "little") and field[5:]:
            name, encoding = field[5:], "utf-8"
    try:
        return name.decode(encoding)
    except UnicodeError:
        raise make_encoding_error(file, name, encoding) from None


def make_encoding_error(file: File, name: bytes, encoding: str) -> SourceError:
    return file.error(
        f"the member name {printable(repr(name)[1:])} is not {encoding.upper()}. Pass metadata_encoding= with "
        'the code page of the system that made the archive, such as "cp437", "cp932" or "gbk".'
    )


def _extra_fields(extra: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 4 <= len(extra):
        kind, size = struct.unpack_from("<HH", extra, at)
        yield kind, extra[at + 4 : at + 4 + size]
        at += 4 + size


def _compute_ranges(
    file: File, end: _EndRecord, offset: np.ndarray, most: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each member's true offset, and its length: up to the next member, so that one read gets it all."""
    if end.shift and end.shift % 2**32 == 0 and not end.zip64:
        # Finder writes past 4 GB without zip64 records, and its offsets wrap round.
        wraps = np.cumsum(np.diff(np.append(offset, end.start - end.shift), prepend=0) < 0)
        if wraps[-1] << 32 != end.shift:
            raise file.error(f"the zip is over 4 GB, but lacks the zip64 records for that. {_REPACK}")
        offset = offset + (wraps[:-1] << 32)
    else:
        offset = offset + end.shift
    if offset.min() < 0 or offset.max() >= end.start:
        raise _make_damage_error(file)
    following = np.append(offset[1:], end.start)
    if (following <= offset).any():
        ordered = np.append(np.sort(offset), end.start)
        following = ordered[np.searchsorted(ordered, offset, side="right")]
    return offset, np.minimum(following - offset, most)


def _make_damage_error(file: File) -> SourceError:
    return file.error("the zip's directory is damaged. Copy it again, or try to mend it with zip -FF.")
