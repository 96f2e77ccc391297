"""Write a zip of stored members.

``zipfile`` holds an object per member until it closes. Here the directory waits in a temporary file.
"""

import shutil
import struct
import tempfile
from collections.abc import Iterable
from typing import BinaryIO

from isal import isal_zlib

from imagedata._formats import manifest
from imagedata._formats.base import OutputSample, OutputShard
from imagedata._formats.zip.directory import END, END64, LOCATOR, SEE_ZIP64, UTF8_FLAG

_SHARED = struct.Struct("<HHHHHIIIH")  # the fields that the local and the central header have in common
_VERSION = 45  # 4.5 brought zip64
_UNIX = 3 << 8
_FIRST_OF_1980 = 0x21


def write(out: BinaryIO, shard: OutputShard, samples: Iterable[OutputSample]) -> None:
    offset = count = 0
    with tempfile.TemporaryFile() as directory:
        for member, data in manifest.make_members(shard, samples, paired=False):
            name, crc = member.encode(), isal_zlib.crc32(data)
            shared = _SHARED.pack(
                _VERSION, UTF8_FLAG, 0, 0, _FIRST_OF_1980, crc, len(data), len(data), len(name)
            )
            extra = struct.pack("<HHQ", 1, 8, offset) if offset >= SEE_ZIP64 else b""
            attributes = struct.pack("<HHHHII", len(extra), 0, 0, 0, 0o100644 << 16, min(offset, SEE_ZIP64))
            directory.write(
                b"PK\x01\x02" + struct.pack("<H", _UNIX | _VERSION) + shared + attributes + name + extra
            )
            local = b"PK\x03\x04" + shared + b"\0\0" + name
            out.write(local + data)
            offset, count = offset + len(local) + len(data), count + 1
        size = directory.tell()
        directory.seek(0)
        shutil.copyfileobj(directory, out)
    if count >= 0xFFFF or max(offset, size) >= SEE_ZIP64:
        out.write(END64.pack(b"PK\x06\x06", 44, _UNIX | _VERSION, _VERSION, 0, 0, count, count, size, offset))
        out.write(LOCATOR.pack(b"PK\x06\x07", 0, offset + size, 1))
    count = min(count, 0xFFFF)
    out.write(END.pack(b"PK\x05\x06", 0, 0, count, count, min(size, SEE_ZIP64), min(offset, SEE_ZIP64), 0))
