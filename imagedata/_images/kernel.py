"""The C extension as the rest of the package sees it. Without it, each function answers "not me"."""

import functools
import logging
from typing import Any

import numpy as np

from imagedata._images.exif import TURNS, read_orientation
from imagedata._images.fusing import mirrored
from imagedata._images.header import Header, damaged, truncated
from imagedata._images.source import Source
from imagedata.transforms._ops import Resample

try:
    import imagedata._images._kernel as _kernel

    _absence = None
except ImportError as error:
    _absence = str(error)

HAS_KERNEL = _absence is None
DTYPES = frozenset(map(np.dtype, ("float32", "float16", "uint8")))


@functools.cache
def advise_once() -> None:
    if not HAS_KERNEL:
        logging.getLogger("imagedata").warning(
            "imagedata's C kernel is missing (%s), so images decode through Pillow, several times slower. "
            "Install a C compiler and the headers of Python, libjpeg-turbo and libdeflate (on Debian and "
            "Ubuntu: apt install build-essential python3-dev libjpeg-dev libdeflate-dev), then reinstall "
            "with pip's --force-reinstall --no-cache-dir",
            _absence,
        )


def read_header(data: bytes | memoryview) -> Header | None:
    """The header of a JPEG or a plain 8-bit PNG; None for anything else, and for a broken header."""
    found = _kernel.probe(data) if HAS_KERNEL else None
    return found and _header(found[0], read_orientation(found[1]) if found[1] else 1)


def check(data: bytes | memoryview) -> bool:
    """Whether the kernel decodes the whole file. Raises SampleError for a bad JPEG."""
    failure = _kernel.check(data)
    return failure is None or _decline(failure)


def render(source: Source, views: list[tuple[list[Any], np.ndarray]]) -> bool:
    """Run each view's ops on a file, or on HWC uint8 pixels, into its CHW array of one or three channels.

    False means that Pillow should try. Raises SampleError for a bad JPEG.
    """
    channels, height, width = source.shape
    transposed, mirror_x, mirror_y = TURNS[source.orientation]
    if mirror_x or mirror_y:

        def unmirrored(op: Resample) -> Resample:
            x, y = mirrored(op.x, width) if mirror_x else op.x, mirrored(op.y, height) if mirror_y else op.y
            return op._replace(x=x, y=y)

        views = [([unmirrored(ops[0]), *ops[1:]], out) for ops, out in views]
    failure = _kernel.render(source.payload, views, channels, transposed, source.drop_alpha, source.indexed)
    return failure is None or _decline(failure)


@functools.lru_cache(maxsize=1024)
def _header(stored: tuple[str, str, int, int, int], orientation: int) -> Header:
    return Header(*stored, orientation, wide=False, native=True)


def _decline(failure: tuple[str, str]) -> bool:
    kind, message = failure
    if kind == "declined":
        return False
    raise truncated("JPEG") if kind == "truncated" else damaged("JPEG", message)
