"""The frame round each record: its length, the CRC of that, the content, and the CRC of that."""

import struct
from collections.abc import Iterator

import google_crc32c

from imagedata._errors import SampleError, SourceError
from imagedata._formats.file import File
from imagedata._limits import Limits
from imagedata._storage import Bytes

_HEAD, _TAIL = 12, 4


def _crc(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)  # TensorFlow's mask


def sniff(head: bytes) -> bool:
    return _crc(head[:8]) == head[8:_HEAD]


def read_records(file: File, limits: Limits) -> Iterator[tuple[int, bytes]]:
    """Each record, in its frame, with its offset."""
    stream, offset, number = file.open_buffered(), 0, 0
    while head := stream.read(_HEAD):
        length = int.from_bytes(head[:8], "little")
        if len(head) == _HEAD and not sniff(head):
            raise file.error(
                f"the length of record {number} fails its CRC. The file is damaged: copy it again."
            )
        if offset + _HEAD + length + _TAIL > file.size:
            raise _make_truncation_error(file, number)
        limits.check("member_bytes", length, "a record has {:,} bytes", file.name)
        limits.check("members", number + 1, "it has {:,} records or more", file.name)
        record = head + stream.read(length + _TAIL)
        if len(record) < _HEAD + length + _TAIL:  # in a compressed file, whose size was not known yet
            raise _make_truncation_error(file, number)
        yield offset, record
        offset, number = offset + len(record), number + 1


def _make_truncation_error(file: File, number: int) -> SourceError:
    return file.error(
        f"the file is truncated in record {number}. Copy it again, or write it again and close the writer."
    )


def unframe_record(record: Bytes) -> bytes:
    data = bytes(record[_HEAD:-_TAIL])
    if _crc(data) != record[-_TAIL:]:
        raise SampleError("its CRC is wrong. The file is damaged: copy it again.")
    return data


def frame_record(data: bytes) -> bytes:
    length = struct.pack("<Q", len(data))
    return b"".join([length, _crc(length), data, _crc(data)])
