"""The EXIF turn."""

import struct

import numpy as np

_ORIENTATION_TAG = 0x0112
_INTEGER_TYPES = {1: "B", 3: "H", 4: "I", 8: "h", 9: "i"}

# For each orientation, what shows the stored image upright: (swap the axes, then mirror x, mirror y).
TURNS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def read_orientation(exif: bytes | memoryview) -> int:
    """The orientation in an EXIF block, 1 to 8. Viewers ignore a broken block, so that gives 1.

    Pillow's reader takes as long as decoding a small image, and warns about tags that do not matter here.
    """
    exif = exif[6:] if exif[:6] == b"Exif\0\0" else exif
    order = {b"II*\0": "<", b"MM\0*": ">"}.get(bytes(exif[:4]))
    if order is None:
        return 1
    try:
        (directory,) = struct.unpack_from(order + "I", exif, 4)
        (entries,) = struct.unpack_from(order + "H", exif, directory)
        for entry in range(directory + 2, directory + 2 + 12 * entries, 12):
            tag, kind = struct.unpack_from(order + "HH", exif, entry)
            if tag == _ORIENTATION_TAG and kind in _INTEGER_TYPES:
                (value,) = struct.unpack_from(order + _INTEGER_TYPES[kind], exif, entry + 8)
                return value if value in TURNS else 1
    except struct.error:
        pass
    return 1


def turn_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of stored HWC `pixels` as they are shown."""
    swap, mirror_x, mirror_y = TURNS[orientation]
    if swap:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]
