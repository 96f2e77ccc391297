"""The C extension as the rest of the package sees it. Without it, each function declines, and Pillow does the work."""

import functools
import logging
from typing import Any, TypeAlias

import numpy as np

from imagedata._images.exif import TURNS, read_orientation
from imagedata._images.fusing import mirror_axis
from imagedata._images.header import Header, make_damage_error, make_leftover_error, make_truncation_error
from imagedata._images.source import Source
from imagedata.transforms._ops import Resample

try:
    import imagedata._images._kernel as _kernel

    _absence = None
except ImportError as error:
    _absence = str(error)

HAS_KERNEL = _absence is None
DTYPES = frozenset(map(np.dtype, ("float32", "float16", "uint8")))

View: TypeAlias = tuple[list[Any], np.ndarray]  # fused ops, and the CHW array for their result
Task: TypeAlias = tuple[Any, ...]
Failure: TypeAlias = tuple[str, str] | None  # its kind and libjpeg's message
SeekEntry: TypeAlias = tuple[int, bytes]  # the checksum of an image, and its packed points
Outcome: TypeAlias = tuple[Failure, float, SeekEntry | None]  # with the seconds that the task took

NOT_TRIED: Outcome = ("declined", ""), 0.0, None


@functools.cache
def advise_once() -> None:
    if not HAS_KERNEL:
        logging.getLogger("imagedata").warning(
            "imagedata's C kernel is missing (%s), so images decode through Pillow, several times slower. "
            "Install a C compiler and the headers of Python and libjpeg-turbo (on Debian and Ubuntu: "
            "apt install build-essential python3-dev libjpeg-dev libdeflate-dev), then reinstall with pip's "
            "--force-reinstall --no-cache-dir. For a way that needs no root, see docs/transforms.md",
            _absence,
        )


def read_header(data: bytes | memoryview) -> Header | None:
    """The header of a JPEG or a plain 8-bit PNG; None for anything else, and for a broken header."""
    found = _kernel.probe(data) if HAS_KERNEL else None
    return found and _header(found[0], read_orientation(found[1]) if found[1] else 1)


def check(data: bytes | memoryview, strict: bool = False) -> bool:
    """Whether the kernel decodes the whole file. Raises SampleError for a bad JPEG.

    With `strict`, so is one that decodes without using up its coded data.
    """
    failure = _kernel.check(data)
    if failure and failure[0] == "left over" and strict:
        raise make_leftover_error()
    return failure is None or failure[0] == "left over" or check_outcome(failure)


def make_task(source: Source, views: list[View]) -> Task:
    """To run each view's ops on a file, or on HWC uint8 pixels."""
    payload, _, (channels, height, width), _, orientation, drop_alpha, indexed, *_ = source
    transposed, mirror_x, mirror_y = TURNS[orientation]
    if mirror_x or mirror_y:

        def undo_mirroring(op: Resample) -> Resample:
            x, y = (
                mirror_axis(op.x, width) if mirror_x else op.x,
                mirror_axis(op.y, height) if mirror_y else op.y,
            )
            return op._replace(x=x, y=y)

        views = [([undo_mirroring(ops[0]), *ops[1:]], out) for ops, out in views]
    return payload, views, channels, transposed, drop_alpha, indexed


def render_all(tasks: list[Task], seek_file: int | None = None) -> list[Outcome]:
    """In one call, without the GIL. `seek_file` is a descriptor, or -1 to make entries although there are none."""
    return _kernel.render(tasks) if seek_file is None else _kernel.render(tasks, seek_file)


def render(source: Source, views: list[View]) -> bool:
    return check_outcome(render_all([make_task(source, views)])[0][0])


def check_outcome(failure: Failure) -> bool:
    """False means that Pillow should try. Raises SampleError for a bad JPEG."""
    if failure is None or failure[0] == "declined":
        return failure is None
    raise (
        make_truncation_error("JPEG") if failure[0] == "truncated" else make_damage_error("JPEG", failure[1])
    )


def seek_entries_size(entries: list[SeekEntry]) -> int:
    """The most that they add to a seek file, which may also be new."""
    return sum(len(points) for _, points in entries) + (len(entries) + 1) * _kernel.SEEK_ENTRY_BYTES + 8


def add_seek_entries(descriptor: int, end: int, entries: list[SeekEntry]) -> None:
    _kernel.add_seek_entries(descriptor, end, entries)


@functools.lru_cache(maxsize=1024)
def _header(stored: tuple[str, str, int, int, int], orientation: int) -> Header:
    return Header(*stored, orientation, wide=False, native=True)
