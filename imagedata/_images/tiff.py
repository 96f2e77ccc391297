"""TIFFs with several bands that Pillow refuses or cuts down to bytes, as satellites and microscopes give them."""

import contextlib
import functools
import importlib.util
import io
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import TiffImagePlugin as tags

from imagedata._errors import SampleError
from imagedata._images import pillow
from imagedata._images.header import Header, make_damage_error, make_unsupported_error

FORMAT = "multiband TIFF"

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GREY, _RGB = 1, 2  # photometric interpretations
_ALPHAS = (1, 2)  # among the kinds of extra samples
_MOST_FOR_PILLOW = 6  # bands
_CUT_DOWN = (
    "A TIFF has more bands or bits than Pillow gives. To get them as stored, run: pip install tifffile"
)


def read_header(data: bytes | memoryview, as_stored: bool) -> Header | None:
    """None unless it is a TIFF that tifffile is to read. Raises SampleError for bands that make no picture."""
    if bytes(data[:4]) not in _SIGNATURES or not (found := _read_tags(data)):
        return None
    width, height, bands, bits, photometric, extra, in_planes = found
    colours = {_GREY: 1, _RGB: 3}.get(photometric, bands)
    is_picture = bands == colours or (bands == colours + 1 and extra in _ALPHAS)
    if bands == 1 or (bits <= 8 and bands <= 4 and (is_picture or photometric == _RGB)):
        return None
    # Pillow gives the leading bands of some interleaved files, as bytes. From planes it gives wrong values.
    if not in_planes and bands <= _MOST_FOR_PILLOW and not (as_stored and _has_tifffile()):
        with contextlib.suppress(SampleError):
            header = pillow.read_header(data)
            if as_stored:
                warnings.warn(_CUT_DOWN, stacklevel=1)
            return header
    if not as_stored and not (is_picture and photometric in (_GREY, _RGB)):
        raise SampleError(
            f"the TIFF has {bands} bands, and does not say which are colours. Pass mode=None to get them"
        )
    return Header(FORMAT, f"{bands} bands", bands, width, height, 1, wide=bits > 8, native=False)


def _read_tags(data: bytes | memoryview) -> tuple[int, ...] | None:
    """With Pillow's parser, so that a missing tifffile is told from a damaged file."""
    try:
        file = io.BytesIO(data)
        found = tags.ImageFileDirectory_v2(file.read(16 if b"+" in bytes(data[:4]) else 8))
        file.seek(found.next)
        found.load(file)
        values = (
            found[tags.IMAGEWIDTH],
            found[tags.IMAGELENGTH],
            found.get(tags.SAMPLESPERPIXEL, 1),
            max(found.get(tags.BITSPERSAMPLE, (1,))),
            found.get(tags.PHOTOMETRIC_INTERPRETATION, _GREY),
            found.get(tags.EXTRASAMPLES, (_ALPHAS[-1],))[0],
            found.get(tags.PLANAR_CONFIGURATION) == 2,
        )
        return tuple(map(int, values))
    except Exception:  # it raises almost any type, and Pillow's plugin will say what is wrong
        return None


@functools.cache
def _has_tifffile() -> bool:
    return importlib.util.find_spec("tifffile") is not None


def as_stored(data: bytes | memoryview) -> np.ndarray:
    """HWC, whether the bands are interleaved or lie in planes."""
    try:
        import tifffile
    except ImportError:
        raise make_unsupported_error(
            "TIFF", "its bands need the tifffile package", "Run: pip install tifffile"
        ) from None
    with _translate_errors(), tifffile.TiffFile(io.BytesIO(data)) as file:
        page: Any = file.pages[0]
        if any(
            start + size > len(data)
            for start, size in zip(page.dataoffsets, page.databytecounts, strict=True)
        ):
            raise ValueError("its data ends before the image does")
        pixels = page.asarray(maxworkers=1).reshape(page.shaped)
    separate, depth, height, width, interleaved = pixels.shape
    if depth > 1:
        raise make_unsupported_error("TIFF", "it holds a volume", "Save each slice as an image")
    return np.moveaxis(pixels[:, 0], 0, 2).reshape(height, width, separate * interleaved)


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (MemoryError, SampleError):
        raise
    except Exception as error:
        if "imagecodecs" in str(error):
            raise make_unsupported_error(
                "TIFF", "its compression needs a further package", "Run: pip install imagecodecs"
            ) from error
        if isinstance(error, NotImplementedError) or "not supported" in str(error):
            raise make_unsupported_error(
                "TIFF", str(error), "Save it uncompressed or with Deflate"
            ) from error
        raise make_damage_error("TIFF", f"tifffile cannot read it ({error})") from error
