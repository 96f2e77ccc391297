"""The encodings of an MDS column: how a value is read, and how an image is taken out of one."""

import json
import math
import struct
from typing import Any

import numpy as np
from PIL import Image

from imagedata._errors import SampleError, printable
from imagedata._formats import column_types, places, raw
from imagedata._formats.base import ImageOptions, Payload
from imagedata._index import CatalogRow
from imagedata._storage import Bytes

# A row's codec is a position here. An array's is `_ARRAY` plus its dtype's code, and its `check` holds its shape.
IMAGES = ("bytes", "jpeg", "png", "pil", "jpeg_array", "list[jpeg]", "list[png]", "list[pil]")
_ARRAY = 100
_DTYPES = {
    **{bits: f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{bits + 1: f"int{bits}" for bits in (8, 16, 32, 64)},
    **{bits + 2: f"float{bits}" for bits in (16, 32, 64)},
}
_CODES = {name: code for code, name in _DTYPES.items()}
_SIDE_BITS = 21
_TEXTS: dict[str, Any] = {
    "str": str,
    "str_int": int,
    "str_float": float,
    "str_decimal": float,
    "json": json.loads,
}


def is_value(encoding: str) -> bool:
    return encoding in ("int", "bytes", *_CODES, *_TEXTS) or encoding.startswith("ndarray")


def read_value(encoding: str, data: bytes) -> Any:
    """Raises ValueError or LookupError for one that does not fit its encoding."""
    if encoding in _TEXTS:
        return _TEXTS[encoding](data.decode())
    if encoding == "bytes":
        return data
    if encoding.startswith("ndarray"):
        code, shape, start = read_array_header(encoding, data)
        return np.frombuffer(data, _DTYPES[code], offset=start).reshape(shape).tolist()
    return np.frombuffer(data, "int64" if encoding == "int" else encoding).item()


def read_array_header(encoding: str, data: bytes) -> tuple[int, list[int], int]:
    """The dtype's code, the shape and the start of the values. What the encoding states is not stored again."""
    dtype, _, sides = encoding.partition(":")[2].partition(":")
    code, start = (_CODES[dtype], 0) if dtype else (data[0], 1)
    if sides:
        return code, list(map(int, sides.split(","))), start
    shape = np.frombuffer(data, f"<u{1 << data[start] % 4}", data[start] >> 2, start + 1)
    return code, shape.tolist(), start + 1 + shape.nbytes


def locate_image(encoding: str, data: bytes) -> tuple[int, int, int]:
    """Where the image starts in a value, and its row's `check` and `codec`."""
    if encoding in IMAGES:
        return 0, 0, IMAGES.index(encoding)
    code, shape, start = read_array_header(encoding, data)
    fits = len(shape) <= 3 and all(0 < side < 1 << _SIDE_BITS for side in shape)
    return start, sum(side << _SIDE_BITS * axis for axis, side in enumerate(shape)) * fits, _ARRAY + code


def extract(data: Bytes, row: CatalogRow, options: ImageOptions) -> Payload:
    if row.codec >= _ARRAY:
        sides = (row.check >> _SIDE_BITS * axis & (1 << _SIDE_BITS) - 1 for axis in range(3))
        shape, dtype = tuple(filter(None, sides)), np.dtype(_DTYPES.get(row.codec - _ARRAY, "uint8"))
        if len(shape) < 2:  # flat pixels, which raw_shape= describes
            shape = raw.find_layout({}, options).shape or ()
        return raw.reshape(data, raw.RawLayout(shape or None, dtype, False, None))
    if (encoding := IMAGES[row.codec]).startswith(("jpeg_array", "list")):
        data = data[4:] if encoding.startswith("list") else data
        column_types.require_one_image(int.from_bytes(data[:4], "little"))
        data = data[8:]
    return _read_pil(data, options) if "pil" in encoding else places.take_image(data, options)


def peek(data: Bytes, row: CatalogRow) -> Bytes:
    return data if row.codec < IMAGES.index("pil") else b""


def _read_pil(data: Bytes, options: ImageOptions) -> np.ndarray:
    """Width, height, the length of the mode's name, that name, and the pixels."""
    width, height, length = struct.unpack("<III", bytes(data[:12]).ljust(12))
    mode, pixels = printable(str(data[12:][: min(length, 8)], "latin-1")), data[12 + length :]
    options.limits.check("pixels", width * height, "it has {:,} pixels")
    if mode in ("P", "PA") and not options.is_mask:
        raise SampleError(
            "it was stored without its palette. Write it again as RGB, or with the encoding png."
        )
    try:
        if math.ceil(width / 8) * height > len(pixels):
            raise ValueError("not enough image data")
        image = Image.frombytes(mode, (width, height), bytes(pixels))
        if mode == "1" or (len(image.getbands()) > 2 and mode not in ("RGB", "RGBA")):
            image = image.convert("L" if mode == "1" else "RGB")
    except (ValueError, KeyError, OverflowError) as error:
        raise SampleError(
            f"its raw pixels are damaged ({printable(str(error))}). Copy the file again."
        ) from None
    return np.asarray(image)
