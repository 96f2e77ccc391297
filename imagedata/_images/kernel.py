"""The C extension as the rest of the package sees it. Without it, each function declines, and Pillow does the work."""

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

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
probe: Callable[[Payload], int | None] = _kernel.probe if HAS_KERNEL else lambda _: None
SEEK_LEAST_BYTES = _kernel.SEEK_LEAST_BYTES if HAS_KERNEL else 0  # a smaller file gets no seek entry
DTYPES = frozenset(map(np.dtype, ("float32", "float16", "uint8")))

# `probe` packs a header into one number: its position in this list, and above that the turn, the width and the height.
_KINDS = [
    *[("JPEG", "L", 1), ("JPEG", "RGB", 3), ("JPEG", "CMYK", 4)],
    *[("PNG", "L", 1), ("PNG", "LA", 2), ("PNG", "RGB", 3), ("PNG", "RGBA", 4), ("PNG", "P", 1)],
]
_SIDE_MASK = (1 << 29) - 1

# A file or HWC bytes, `Source.for_kernel`, and for each view its ops and the CHW array for their result. The kernel
# ignores any further items.
Task: TypeAlias = tuple[Any, ...]
Failure: TypeAlias = tuple[str, str] | None  # its kind and libjpeg's message
SeekEntry: TypeAlias = tuple[int, bytes]  # the checksum of an image, and its packed points
# Each task's failure, each task's seconds, and the seek entries that any have made.
Outcomes: TypeAlias = tuple[list[Failure], list[float], list[SeekEntry]]
RunTasks: TypeAlias = Callable[[list[Task]], Outcomes]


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
    packed = probe(data) if HAS_KERNEL else None
    return _make_header(packed) if packed else None


def check(data: bytes | memoryview, strict: bool = False) -> bool:
    """Whether the kernel decodes the whole file. Raises SampleError for a bad JPEG.

    With `strict`, so is one that decodes without using up its coded data.
    """
    failure = _kernel.check(data)
    if failure and failure[0] == "left over" and strict:
        raise make_leftover_error()
    return failure is None or failure[0] == "left over" or check_outcome(failure)


def count_ops(source: Source, drawn: list[Any]) -> int:
    """How many of the first ops the kernel runs, given an image of bytes with one channel or three."""
    return _kernel.count_ops(source.for_kernel, drawn)


def render_all(tasks: list[Task], seek_file: int | None = None) -> Outcomes:
    """In one call, without the GIL. A task is declined unless the kernel runs all its ops.

    `seek_file` is a descriptor, or -1 to make entries although there are none.
    """
    return _kernel.render(tasks) if seek_file is None else _kernel.render(tasks, seek_file)


def render(
    image: Payload,
    source: Source,
    drawn: list[list[Any]],
    outs: list[np.ndarray],
    run_tasks: RunTasks | None = None,
) -> bool:
    """Run the ops of one image's views. False means that Pillow should try."""
    (failure,), _, _ = (run_tasks or render_all)([(image, source.for_kernel, drawn, outs)])
    return check_outcome(failure)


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


def _make_header(packed: int) -> Header:
    (format, mode, channels), orientation = _KINDS[packed & 7], (packed >> 3 & 7) + 1
    return Header(format, mode, channels, packed >> 6 & _SIDE_MASK, packed >> 35, orientation, False, True)
