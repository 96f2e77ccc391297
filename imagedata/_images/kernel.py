"""The C extension as the rest of the package sees it. Without it, each function declines, and Pillow does the work."""

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from imagedata._images.exif import TURNS, read_orientation
from imagedata._images.fusing import mirror_axis
from imagedata._images.header import (
    Header,
    Payload,
    make_damage_error,
    make_leftover_error,
    make_truncation_error,
)
from imagedata._images.source import Source
from imagedata.transforms import _random

try:
    import imagedata._images._kernel as _kernel

    _absence = None
except ImportError as error:
    _absence = str(error)

HAS_KERNEL = _absence is None
make_generator = _kernel.make_generator if HAS_KERNEL else _random.make_generator
SEEK_LEAST_BYTES = _kernel.SEEK_LEAST_BYTES if HAS_KERNEL else 0  # a smaller file gets no seek entry
DTYPES = frozenset(map(np.dtype, ("float32", "float16", "uint8")))

# `probe` packs a header into one number: its position in this list, and above that the width and the height.
_KINDS = [
    *[("JPEG", "L", 1), ("JPEG", "RGB", 3), ("JPEG", "CMYK", 4)],
    *[("PNG", "L", 1), ("PNG", "LA", 2), ("PNG", "RGB", 3), ("PNG", "RGBA", 4), ("PNG", "P", 1)],
]
_SIDE_MASK = (1 << 29) - 1

View: TypeAlias = tuple[list[Any], np.ndarray]  # fused ops, and the CHW array for their result
Task: TypeAlias = tuple[Any, ...]
Failure: TypeAlias = tuple[str, str] | None  # its kind and libjpeg's message
SeekEntry: TypeAlias = tuple[int, bytes]  # the checksum of an image, and its packed points
Outcome: TypeAlias = tuple[Failure, float, SeekEntry | None]  # with the seconds that the task took
RunTasks: TypeAlias = Callable[[list[Task]], list[Outcome]]


@functools.cache
def advise_once() -> None:
    if not HAS_KERNEL:
        logging.getLogger("imagedata").warning(
            "imagedata's C kernel is missing (%s), so images decode through Pillow, several times slower. "
            "Install a C compiler and the headers of Python and libjpeg-turbo (on Debian and Ubuntu: "
            "apt install build-essential python3-dev libjpeg-dev), then reinstall with pip's "
            "--force-reinstall --no-cache-dir. For a way that needs no root, see docs/transforms.md",
            _absence,
        )


def read_header(data: bytes | memoryview) -> Header | None:
    """The header of a JPEG or a plain 8-bit PNG; None for anything else, and for a broken header."""
    found = _kernel.probe(data) if HAS_KERNEL else None
    return found and _make_header(found[0], read_orientation(data[found[1] : found[2]]) if found[1] else 1)


def check(data: bytes | memoryview, strict: bool = False) -> bool:
    """Whether the kernel decodes the whole file. Raises SampleError for a bad JPEG.

    With `strict`, so is one that decodes without using up its coded data.
    """
    failure = _kernel.check(data)
    if failure and failure[0] == "left over" and strict:
        raise make_leftover_error()
    return failure is None or failure[0] == "left over" or check_outcome(failure)


def reads_file(source: Source) -> bool:
    """Whether the kernel decodes this image itself. It gives one channel or three, and no palette's indices."""
    return source.header.native and (source.mode is not None or source.header.mode in ("L", "RGB"))


def undo_mirroring(fused: list[Any], source: Source) -> list[Any]:
    """The ops that give the same from the image as it is stored. The kernel itself only swaps the axes."""
    _, mirror_x, mirror_y = TURNS[source.orientation]
    if not (mirror_x or mirror_y):
        return fused
    (first, *rest), (_, height, width) = fused, source.shape
    x = mirror_axis(first.x, width) if mirror_x else first.x
    return [first._replace(x=x, y=mirror_axis(first.y, height) if mirror_y else first.y), *rest]


def make_task(image: Payload, source: Source, views: list[View]) -> Task:
    """To run each view's ops, which have been through `undo_mirroring`, on a file or on HWC bytes."""
    return image, views, source.shape[0], source.orientation > 4, source.drop_alpha, source.indexed


def render_all(tasks: list[Task], seek_file: int | None = None) -> list[Outcome]:
    """In one call, without the GIL. `seek_file` is a descriptor, or -1 to make entries although there are none."""
    return _kernel.render(tasks) if seek_file is None else _kernel.render(tasks, seek_file)


def render(image: Payload, source: Source, views: list[View], run_tasks: RunTasks | None = None) -> bool:
    """Run the fused ops of one image's views. False means that Pillow should try."""
    task = make_task(image, source, [(undo_mirroring(fused, source), out) for fused, out in views])
    return check_outcome((run_tasks or render_all)([task])[0][0])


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


@functools.lru_cache(maxsize=4096)
def _make_header(packed: int, orientation: int) -> Header:
    format, mode, channels = _KINDS[packed & 15]
    return Header(format, mode, channels, packed >> 4 & _SIDE_MASK, packed >> 33, orientation, False, True)
