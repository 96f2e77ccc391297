"""An image's size from the first bytes of its file."""

import contextlib
import struct

from imagedata._errors import SampleError
from imagedata._images import kernel, pillow, png
from imagedata._images.exif import read_orientation

Size = tuple[int, int, int]  # the stored height and width, and the EXIF orientation

_HAS_EXIF = 8  # among the flags of an extended WebP


def read_size(start: bytes | memoryview) -> Size | None:
    """None if these bytes do not tell. PNG and WebP are read by hand, since Pillow wants all of a file."""
    start = bytes(start)
    with contextlib.suppress(SampleError, struct.error):
        if start.startswith(b"\xff\xd8"):
            header = kernel.read_header(start) or pillow.read_header(start)
            return header.height, header.width, header.orientation
        if start.startswith(png.SIGNATURE + b"\0\0\0\rIHDR"):
            return _read_png(start)
        if start.startswith(b"RIFF") and start[8:12] == b"WEBP" and len(start) >= 30:
            return _read_webp(start)
    return None


def _read_png(start: bytes) -> Size:
    (width, height), at, orientation = struct.unpack_from(">II", start, 16), len(png.SIGNATURE), 1
    while (chunk := struct.unpack_from(">I4s", start, at))[1] != b"IDAT":
        if chunk[1] == b"eXIf":
            orientation = read_orientation(start[at + 8 : at + 8 + chunk[0]])
        at += chunk[0] + 12
    return height, width, orientation


def _read_webp(start: bytes) -> Size | None:
    if (kind := start[12:16]) == b"VP8 ":
        width, height = struct.unpack_from("<HH", start, 26)
        return height & 0x3FFF, width & 0x3FFF, 1
    if kind == b"VP8L":
        bits = int.from_bytes(start[21:25], "little")
        return (bits >> 14 & 0x3FFF) + 1, (bits & 0x3FFF) + 1, 1
    if kind == b"VP8X" and not start[20] & _HAS_EXIF:  # which would stand at the end
        return int.from_bytes(start[27:30], "little") + 1, int.from_bytes(start[24:27], "little") + 1, 1
    return None
