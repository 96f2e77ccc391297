"""A PNG's chunks, as far as Pillow needs help with them.

Pillow refuses a whole file over a broken or oversized text chunk, yet checks no CRC of the pixel data, and it
compares colour keys at the wrong depth.
"""

import struct
import zlib
from typing import NamedTuple

from imagedata._images.header import make_damage_error, make_truncation_error

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_SHAPE_THE_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_SAMPLES_PER_PIXEL = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# For each of Adam7's passes: the first column and row, and the distances between columns and between rows.
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))


class Png(NamedTuple):
    bare: bytes  # the file without its metadata
    depth: int  # bits per sample
    key: tuple[int, ...]  # the grey or RGB samples that stand for "transparent", if any
    exif: bytes
    compressed: list[memoryview]  # the pixel data
    inflated_size: int  # of the pixel data, according to the header


def parse(data: bytes | memoryview) -> Png:
    """Take a PNG apart. Raises SampleError if a chunk that shapes the pixels is cut or damaged."""
    view = memoryview(data)
    kept: list[bytes | memoryview] = [SIGNATURE]
    bodies: dict[bytes, list[memoryview]] = {}
    position = len(SIGNATURE)
    while position + 8 <= len(view):
        length, kind = struct.unpack_from(">I4s", view, position)
        if kind == b"IEND":
            break
        chunk = view[position : position + length + 12]
        position += length + 12
        if kind in _SHAPE_THE_PIXELS:
            if position > len(view):
                raise make_truncation_error("PNG")
            if zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
                raise make_damage_error("PNG", f"its {kind.decode()} chunk fails its checksum")
            kept.append(chunk)
        if kind in _SHAPE_THE_PIXELS or kind == b"eXIf":
            bodies.setdefault(kind, []).append(chunk[8:-4])
    if b"IDAT" not in bodies:
        raise (
            make_truncation_error("PNG")
            if position + 8 > len(view)
            else make_damage_error("PNG", "it has no pixel data")
        )
    if [len(body) for body in bodies.get(b"IHDR", [])] != [13]:
        raise make_damage_error("PNG", "it needs exactly one header chunk")
    width, height, depth, colour, interlaced = struct.unpack(">IIBBxxB", bodies[b"IHDR"][0])
    if colour not in _SAMPLES_PER_PIXEL:
        raise make_damage_error("PNG", f"there is no colour type {colour}")
    if colour == 3 and b"PLTE" not in bodies:
        raise make_damage_error("PNG", "its palette is missing")

    samples = _SAMPLES_PER_PIXEL[colour]
    transparent = bodies.get(b"tRNS", [b""])[0]
    keyed = colour in (0, 2) and len(transparent) == 2 * samples
    return Png(
        bare=b"".join([*kept, _END]),
        depth=depth,
        key=struct.unpack(f">{samples}H", transparent) if keyed else (),
        exif=bytes(bodies.get(b"eXIf", [b""])[0]),
        compressed=bodies[b"IDAT"],
        inflated_size=_inflated_size(width, height, samples * depth, interlaced),
    )


def check_complete(png: Png) -> None:
    """Raise SampleError unless there is data for every row: Pillow leaves missing ones black."""
    inflater = zlib.decompressobj()
    missing = png.inflated_size
    try:
        for piece in png.compressed:
            missing -= len(inflater.decompress(piece, missing))
            if not missing:
                return
    except zlib.error as error:
        raise make_damage_error("PNG", error) from None
    raise make_truncation_error("PNG")


def _inflated_size(width: int, height: int, bits_per_pixel: int, interlaced: bool) -> int:
    size = 0
    for left, top, across, down in _ADAM7 if interlaced else ((0, 0, 1, 1),):
        if columns := len(range(left, width, across)):
            size += len(range(top, height, down)) * (1 + (columns * bits_per_pixel + 7) // 8)
    return size
