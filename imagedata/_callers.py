"""Who called us. Trainers and wrappers often treat a dataset or a loader specially without telling it."""

import sys
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import Any

_LIGHTNING = ("lightning.", "lightning_fabric.", "pytorch_lightning.")


def frames() -> Iterator[FrameType]:
    """The stack, from whoever iterates over this outwards."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def find_caller(modules: str | tuple[str, ...], *classes: str) -> Any:
    """The nearest object with a method under way, if it is of one of these classes of these modules. Else None."""
    for frame in frames():
        owner = frame.f_code.co_qualname.partition(".")[0]
        if owner in classes and module_of(frame).startswith(modules) and "self" in frame.f_locals:
            return frame.f_locals["self"]
    return None


def find_in_lightning(*classes: str) -> Any:
    return find_caller(_LIGHTNING, *classes)


def warn_user(text: str) -> None:
    """A Python warning that points at the first line outside this library."""
    for level, frame in enumerate(frames(), 1):
        if not (frame.f_back and module_of(frame).startswith("imagedata.")):
            warnings.warn(text, stacklevel=level)
            return
