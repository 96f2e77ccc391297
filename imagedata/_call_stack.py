"""Finds callers on the stack: the user's line for a warning, and a trainer that has no hook to announce itself."""

import sys
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import Any


def walk_stack() -> Iterator[FrameType]:
    """Yield the frames of the stack, from the caller outwards."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def find_caller(modules: str | tuple[str, ...], *classes: str) -> Any:
    """The nearest object on the stack that is of one of these classes of these modules, or None."""
    for frame in walk_stack():
        owner = frame.f_code.co_qualname.partition(".")[0]
        if owner in classes and module_of(frame).startswith(modules) and "self" in frame.f_locals:
            return frame.f_locals["self"]
    return None


def warn_user(text: str) -> None:
    """A Python warning that points at the first line outside this library."""
    for level, frame in enumerate(walk_stack(), 1):
        if not (frame.f_back and module_of(frame).startswith("imagedata.")):
            warnings.warn(text, stacklevel=level)
            return
