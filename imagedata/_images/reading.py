"""Reading any payload, through the kernel where it can and through Pillow otherwise."""

from typing import NamedTuple

import numpy as np

from imagedata._errors import SampleError
from imagedata._images import jpeg, kernel, modes, pillow, tiff
from imagedata._images.header import Deferred, Header, Payload, check_size
from imagedata._limits import Limits

_RAW_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


class ImageInfo(NamedTuple):
    width: int  # as a viewer shows it
    height: int
    mode: str  # as Pillow names the stored one
    format: str  # "JPEG", "PNG" and so on, or "raw"


def probe(payload: Payload, limits: Limits) -> ImageInfo:
    """Describe an image without decoding it. Raises SampleError."""
    header = read_header(payload, limits)
    width, height = (header.height, header.width) if header.orientation > 4 else (header.width, header.height)
    return ImageInfo(width, height, header.mode, header.format)


def check(payload: Payload, limits: Limits, *, strict: bool = False) -> None:
    """Raise SampleError unless the whole image decodes. `strict` also refuses what loads but may be garbled."""
    header = read_header(payload, limits)
    if not (isinstance(payload, np.ndarray) or (header.native and kernel.check(payload, strict))):
        read_pixels(payload, header, None, False, strict)


def read_header(payload: Payload, limits: Limits, as_stored: bool = True) -> Header:
    """Raises SampleError for what is no image, or is past the limit. Unless `as_stored`, a mode is to be applied."""
    if type(payload) is memoryview or type(payload) is bytes:
        header = (
            kernel.read_header(payload) or tiff.read_header(payload, as_stored) or pillow.read_header(payload)
        )
    elif isinstance(payload, Deferred):
        header = payload.read_header(lambda stored: read_header(stored, limits, as_stored))
    elif isinstance(payload, np.ndarray):
        header = _raw_header(payload)
    else:
        return read_header(memoryview(payload), limits, as_stored)
    check_size(header.width, header.height, limits)
    return header


def read_pixels(
    payload: Payload, header: Header, mode: str | None, drop_alpha: bool, strict: bool = False
) -> np.ndarray:
    """The whole image as HWC, before the EXIF turn. Grey keeps one channel, whatever the mode."""
    if isinstance(payload, np.ndarray):
        pixels = payload
    elif header.format == tiff.FORMAT:
        pixels = tiff.as_stored(payload)
    else:
        if header.format == "JPEG":  # Pillow hides libjpeg's warnings about damaged data
            _check_jpeg(payload, header, strict)
        read = pillow.as_converted if drop_alpha else pillow.as_shown
        pixels = read(payload) if mode else pillow.as_stored(payload)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.shape[:2] != (header.height, header.width):
        raise SampleError("the image has another size than its header says. Replace or remove it")
    return modes.flatten(pixels, grey=mode == "L", drop_alpha=drop_alpha) if mode else pixels


def _check_jpeg(data: bytes | memoryview, header: Header, strict: bool) -> None:
    if not kernel.HAS_KERNEL:
        jpeg.check(data, strict)
    elif header.native:
        kernel.check(data)


def _raw_header(pixels: np.ndarray) -> Header:
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif" or pixels.shape[2:] == (0,):
        raise SampleError(
            f"an array of {pixels.dtype} with shape {pixels.shape} is not an image: it needs numbers, as "
            "(height, width) or (height, width, channels). Check raw_shape and raw_dtype"
        )
    height, width, channels = (*pixels.shape, 1)[:3]
    mode = _RAW_MODES.get(channels, f"{channels} channels")
    if channels == 1 and pixels.itemsize > 1:
        mode = "F" if pixels.dtype.kind == "f" else "I;16" if pixels.dtype.str[1:] == "u2" else "I"
    wide = pixels.dtype.str[1:] not in ("u1", "b1")
    return Header(
        "raw", mode, channels, width, height, 1, wide, native=False, floats=pixels.dtype.kind == "f"
    )
