"""What is known of an image before it is decoded."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from imagedata._errors import SampleError
from imagedata._limits import Limits


class Header(NamedTuple):
    format: str  # as Pillow names it, or "raw"
    mode: str  # as Pillow names the stored one
    channels: int  # as stored; a palette image has one
    width: int  # as stored, before the EXIF turn
    height: int
    orientation: int  # EXIF's, 1 to 8
    wide: bool  # whether values are stored in more than 8 bits
    native: bool  # whether the kernel reads this file
    floats: bool = False


class Deferred(abc.ABC):
    """An image that is no single file, and makes only the pixels that a plan needs."""

    @abc.abstractmethod
    def read_header(self, read: Callable[[Any], Header]) -> Header:
        """`read` gives the header of a file. The result is never `native`."""

    @abc.abstractmethod
    def render(self, renderer: Any, source: Any, plan: Any, out: np.ndarray | None) -> np.ndarray:
        """As `Renderer.render` does for one view."""


# An encoded image, raw pixels as HW or HWC with the channels L, LA, RGB or RGBA, or else a `Deferred`.
Payload: TypeAlias = Any


def check_size(width: int, height: int, limits: Limits, what: str = "the image") -> None:
    if width < 1 or height < 1:
        raise SampleError(f"{what} is empty ({width} x {height} pixels). Replace or remove it")
    if width * height > limits.pixels:
        found = f"{what} has {width * height:,} pixels ({width} x {height})"
        raise SampleError(limits.explain_excess("pixels", found))


def make_damage_error(format: str, cause: object) -> SampleError:
    return SampleError(f"the {format} is damaged: {str(cause).rstrip('.')}. Replace or remove it")


def make_unsupported_error(
    format: str, feature: str, remedy: str = "Convert it to an 8-bit JPEG or a PNG"
) -> SampleError:
    return SampleError(f"the {format} may be sound, but is unsupported: {feature}. {remedy}")


def make_truncation_error(format: str) -> SampleError:
    return SampleError(
        f"the {format} is truncated: its data ends before the image does. Copy it again, or remove it"
    )


def make_leftover_error() -> SampleError:
    return SampleError(
        "the JPEG has coded data left over after its last block, as when a part of the file is repeated. "
        "It loads, but may be garbled. Look at it, and copy it again if it is"
    )
