"""Reads a mask's values as they are stored."""

import numpy as np

from imagedata._errors import SampleError
from imagedata._images import kernel
from imagedata._images.decoded_cache import read_through
from imagedata._images.fusing import fuse
from imagedata._images.header import Payload
from imagedata._images.reading import read_header, read_pixels
from imagedata._images.source import Source
from imagedata._limits import Limits

_PNG_DEPTH_AT = 24


def read_mask(payload: Payload, limits: Limits) -> np.ndarray:
    """(height, width). Raises SampleError."""
    return _one_channel(read_through(payload, lambda stored: _read(stored, limits)))


def _read(payload: Payload, limits: Limits) -> np.ndarray:
    """HWC, as stored. A palette image gives its indices."""
    header = read_header(payload, limits)
    if header.native and header.mode in ("L", "P"):
        shape = 1, header.height, header.width
        out = np.empty(shape, np.uint8)
        if kernel.render(payload, Source(header, shape, indexed=True), [(fuse([], shape, limits).ops, out)]):
            return out.transpose(1, 2, 0)
    pixels = read_pixels(payload, header, None, False)
    if pixels.dtype == bool:
        return pixels.astype(np.uint8)
    if (header.format, header.mode) == ("PNG", "L"):  # Pillow stretches 2 and 4 bits over a byte
        return pixels // np.uint8(255 // (2 ** int(payload[_PNG_DEPTH_AT]) - 1))
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def _one_channel(pixels: np.ndarray) -> np.ndarray:
    """Programs often save a grey mask as RGB, or with an alpha channel that is the same everywhere."""
    if pixels.shape[2] in (2, 4) and (pixels[..., -1] == pixels[0, 0, -1]).all():
        pixels = pixels[..., :-1]
    if pixels.shape[2] > 1 and (pixels != pixels[..., :1]).any():
        raise SampleError(
            "it has colours, and a mask needs one value for each pixel. Name the set's masks of class numbers "
            "if it has them, or save each mask as a palette or grey PNG of class numbers"
        )
    return pixels[..., 0]
