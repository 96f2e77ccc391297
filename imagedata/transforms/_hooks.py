"""Steps that call other people's code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from imagedata._errors import ArgumentTypeError


@dataclass(frozen=True)
class Pillow:
    """Hand `fn` a PIL image, for torchvision's steps and other code written for Pillow.

    `fn` returns a PIL image. As the last step it may return anything, such as a tensor or several views.
    """

    fn: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise ArgumentTypeError(
                f"Pillow takes one callable, not {self.fn!r}. Wrap each step, or a Compose of them all"
            )


@dataclass(frozen=True)
class Wrap:
    """For adapters, as the last step: `fn` gives the finished array another type that shares its memory."""

    fn: Callable[[Any], Any]
