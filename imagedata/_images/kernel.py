"""The C extension as the rest of the package sees it. Without it, each function declines, and Pillow does the work."""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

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
from imagedata.transforms._ops import Shape
from imagedata.transforms._step import Step

try:
    import imagedata._images._kernel as _kernel

    _absence = None
except ImportError as error:
    _absence = str(error)

HAS_KERNEL = _absence is None
Rng: type[_random.Rng] = type("Rng", (_kernel.Generator, _random.Rng), {}) if HAS_KERNEL else _random.Rng
DTYPES = frozenset(map(np.dtype, ("float32", "float16", "uint8")))

# `probe` packs a header into one number: its position in this list, and above that the turn, the width and the height.
KINDS = [
    *[("JPEG", "L", 1), ("JPEG", "RGB", 3), ("JPEG", "CMYK", 4)],
    *[("PNG", "L", 1), ("PNG", "LA", 2), ("PNG", "RGB", 3), ("PNG", "RGBA", 4), ("PNG", "P", 1)],
]
_SIDE_MASK = (1 << 29) - 1

Failure: TypeAlias = tuple[str, str] | None  # its kind and libjpeg's message
SeekEntry: TypeAlias = tuple[int, bytes]  # the checksum of an image, and its packed points


class SeekFile(Protocol):
    """Where the kernel finds seek entries and leaves new ones, for files that are large enough."""

    def open(self) -> int:
        """A descriptor, which the kernel closes, or -1 if there is no file yet."""

    def keep(self, entries: list[SeekEntry]) -> None: ...


class ChunkRules(NamedTuple):
    """All that the kernel needs to take a file through some steps by itself."""

    steps: tuple[Step, ...]
    channels: tuple[int, ...]  # that the first step gets, for each of `KINDS`. 0 leaves such files alone
    exif: bool
    drop_alpha: bool
    most_pixels: int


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
    packed = _kernel.probe(data) if HAS_KERNEL else None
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


def render(
    image: Payload,
    source: Source,
    drawn: list[list[Any]],
    outs: list[np.ndarray],
    seek_file: SeekFile | None = None,
) -> bool:
    """Run each view's ops on a file or on HWC bytes, into a CHW array. False means that Pillow should try."""
    return check_outcome(_kernel.render(image, source.for_kernel, drawn, outs, seek_file))


def render_chunk(
    payloads: Sequence[Any],
    seeds: Sequence[int],
    rules: ChunkRules,
    allocate: Callable[[list[Shape | None]], list[np.ndarray | None]],
    seek_file: SeekFile | None,
) -> tuple[list[np.ndarray | None], list[float]]:
    """Read the headers, have the steps draw, and then make all images while the GIL is let go once.

    Returns each image, or None for a sample that needs more or is bad, and the seconds that each image took.
    """
    if not HAS_KERNEL:
        return [None] * len(payloads), []
    return _kernel.render_chunk(tuple(payloads), tuple(seeds), rules, Rng(0), allocate, seek_file)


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
def _make_header(packed: int) -> Header:
    (format, mode, channels), orientation = KINDS[packed & 7], (packed >> 3 & 7) + 1
    return Header(format, mode, channels, packed >> 6 & _SIDE_MASK, packed >> 35, orientation, False, True)
