"""The C extension as the rest of the package sees it. Without it, each function answers "not me"."""

import functools
import logging

import numpy as np

from imagedata._images.exif import TURNS, read_orientation
from imagedata._images.fused import Pass, mirrored
from imagedata._images.header import Header, Payload, damaged, truncated

try:
    import imagedata._images._kernel as _kernel

    _absence = None
except ImportError as error:
    _absence = str(error)

HAS_KERNEL = _absence is None
FILTERS = (None, "bilinear", "bicubic")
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


def render(
    source: Payload, fused: Pass, orientation: int, drop_alpha: bool, header: Header, out: np.ndarray
) -> bool:
    """Run a pass on a file, or on HWC uint8 pixels, into CHW `out` with one or three channels.

    False means that Pillow should try. Raises SampleError for a bad JPEG.
    """
    x, y = fused.x, fused.y
    if fused.inner:
        out = fused.pad(out)
    if orientation != 1:
        swap, mirror_x, mirror_y = TURNS[orientation]
        width, height = (header.height, header.width) if swap else (header.width, header.height)
        x, y = mirrored(x, width) if mirror_x else x, mirrored(y, height) if mirror_y else y
        if swap:
            x, y, out = y, x, out.swapaxes(1, 2)
    affine = fused.affine.packed if fused.affine else b""
    failure = _kernel.render(source, out, x, y, fused.interpolation == "bicubic", affine, drop_alpha)
    return failure is None or _decline(failure)


@functools.lru_cache(maxsize=1024)
def _header(stored: tuple[str, str, int, int, int], orientation: int) -> Header:
    return Header(*stored, orientation, wide=False, native=True)


def _decline(failure: tuple[str, str]) -> bool:
    kind, message = failure
    if kind == "declined":
        return False
    raise truncated("JPEG") if kind == "truncated" else damaged("JPEG", message)
