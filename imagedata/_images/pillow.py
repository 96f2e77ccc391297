"""Decoding through Pillow: every file that the kernel does not read itself."""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageMode

from imagedata._errors import SampleError
from imagedata._images import jpeg, png
from imagedata._images.exif import read_orientation
from imagedata._images.header import Header, make_damage_error, make_truncation_error, make_unsupported_error

# Plain raster formats only: some of Pillow's other plugins run programs.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "PPM", "AVIF", "JPEG2000")
_TIFF_WIDTH, _TIFF_HEIGHT, _TIFF_BITS, _TIFF_PHOTOMETRIC = 256, 257, 258, 262
_UNSUPPORTED = re.compile(
    "cannot handle|unknown (pixel|raw) mode|unsupported|not (supported|available)", re.I
)


def read_header(data: bytes | memoryview) -> Header:
    image, chunks = _open(data)
    exif = chunks.exif if chunks else image.info.get("exif")
    mode = ImageMode.getmode(image.mode)
    return Header(
        "JPEG" if image.format == "MPO" else image.format,
        image.mode,
        len(mode.bands),
        image.width,
        image.height,
        # Pillow turns a TIFF by itself, and gives no EXIF block for one.
        read_orientation(exif) if isinstance(exif, bytes) else 1,
        wide=np.dtype(mode.typestr).itemsize > 1,
        native=False,
        floats=image.mode == "F",
    )


def load(data: bytes | memoryview) -> tuple[Any, png.Png | None]:
    """The decoded PIL image, and a PNG's chunks. The caller has checked the size."""
    image, chunks = _open(jpeg.add_missing_end(data) if data[:2] == b"\xff\xd8" else data)
    if chunks:
        png.check_complete(chunks)
    with _translate_errors(image.format, data):
        if image.format == "TIFF":
            # Given no memory to decode into, this plugin applies Pillow's pixel limit instead of ours.
            stored_size = image.tag_v2[_TIFF_WIDTH], image.tag_v2[_TIFF_HEIGHT]
            image.im = Image.new(image.mode, stored_size).im
        image.load()
    return image, chunks


def as_stored(data: bytes | memoryview) -> np.ndarray:
    return np.asarray(load(data)[0])


def as_converted(data: bytes | memoryview) -> np.ndarray:
    """Pillow's plain conversion to RGB, which drops alpha and clips 16 bits."""
    image, _ = load(data)
    image.info.pop("transparency", None)
    with _translate_errors(image.format, data):
        return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def as_shown(data: bytes | memoryview) -> np.ndarray:
    """L, LA, RGB or RGBA pixels, on the scale of 0..255 unless they are uint16."""
    image, chunks = load(data)
    if chunks and chunks.key:
        return _with_colour_key(image, chunks)
    if image.mode.startswith(("I", "F")):
        return _read_wide_grey(image)
    if image.mode not in ("L", "LA", "RGB", "RGBA") or "transparency" in image.info:
        with _translate_errors(image.format, data):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return np.asarray(image)


def _open(data: bytes | memoryview) -> tuple[Any, png.Png | None]:
    """Asks the plugins directly, because Image.open applies Pillow's process-wide pixel limit."""
    prefix = bytes(data[:16])
    if not prefix:
        raise SampleError("the file is empty. Copy it again, or remove it")
    chunks = png.parse(data) if prefix.startswith(png.SIGNATURE) else None
    Image.init()
    for format in filter(Image.OPEN.__contains__, FORMATS):
        factory, accepts = Image.OPEN[format]
        if accepts and accepts(prefix) is True:
            with _translate_errors(format, data):
                return factory(io.BytesIO(chunks.bare if chunks else data), ""), chunks
    raise SampleError(
        f"the file is not an image in a format that can be read: it begins with {prefix!r}. "
        "Convert it to JPEG or PNG, or remove it"
    )


@contextlib.contextmanager
def _translate_errors(format: str, data: bytes | memoryview) -> Iterator[None]:
    """Pillow's plugins answer a bad file with exceptions of almost any type."""
    try:
        yield
    except MemoryError:
        raise
    except Image.DecompressionBombError as error:  # the WebP and GIF plugins apply it themselves
        raise SampleError(
            f"the {format} is past Pillow's own limit. If that is intended, raise PIL.Image.MAX_IMAGE_PIXELS"
        ) from error
    except Exception as error:
        if "truncated" in str(error).lower():
            raise make_truncation_error(format) from error
        if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(str(error)):
            raise make_unsupported_error(format, f"Pillow does not read it ({error})") from error
        if format == "JPEG" and (kind := jpeg.find_rare_kind(data)):  # Pillow calls those broken
            raise make_unsupported_error(format, f"Pillow does not read this {kind} one") from error
        raise make_damage_error(format, f"Pillow cannot read it ({error})") from error


def _read_wide_grey(image: Any) -> np.ndarray:
    pixels = np.asarray(image)
    if image.mode == "I" and image.format == "PPM":  # Pillow has scaled it to 16 bits
        return pixels.astype(np.uint16)
    if image.mode in ("I", "F"):
        if not 0 <= pixels.min() <= pixels.max() <= 255:
            raise SampleError(
                f"the {image.format} holds values from {pixels.min():g} to {pixels.max():g}, and does not "
                "say which are black and white. Pass mode=None to get them as stored"
            )
        return pixels
    if image.format == "TIFF":
        if image.tag_v2[_TIFF_BITS][0] == 12:
            pixels = pixels << 4 | pixels >> 8
        if image.tag_v2.get(_TIFF_PHOTOMETRIC) == 0:  # zero is white
            pixels = ~pixels
    return pixels


def _with_colour_key(image: Any, chunks: png.Png) -> np.ndarray:
    """A PNG's pixels, with white in place of the colour that it declares transparent."""
    top = 2**chunks.depth - 1
    key = np.array(chunks.key) & top
    pixels = np.atleast_3d(np.array(image.convert("L") if image.mode == "1" else image))
    if chunks.depth < 8:
        key *= 255 // top
    elif chunks.depth == 16 and image.mode == "RGB":
        # Pillow keeps each sample's high byte. Told the other byte order, it keeps the low one.
        again, _ = _open(chunks.bare)
        again.tile = [again.tile[0]._replace(args="RGB;16L")]
        pixels = pixels.astype(np.uint16) << 8 | np.asarray(again)
    pixels[(pixels == key).all(axis=2)] = max(top, 255)
    return pixels
