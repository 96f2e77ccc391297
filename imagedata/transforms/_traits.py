"""What every op must say about itself. Nothing has a default, so a new op cannot leave the targets behind."""

import enum
from collections.abc import Callable
from typing import Any, TypeVar

Kind = TypeVar("Kind", bound=type)

# The kernel's bounds, as csrc/ops.h has them.
MAX_BLUR_TAPS, MAX_NUMBER = 255, 1e6


class Effect(enum.Enum):
    MOVES = "moves pixels"
    POINTWISE = "changes each pixel by itself, so that a later crop or flip may as well come first"
    IN_PLACE = "leaves each pixel in its place, but looks at others or at that place"
    NONE = "changes no pixel, and is there for the targets"
    STOPS = "ends a plan, since what follows cannot be drawn yet"


def traits(
    effect: Effect, *, in_kernel: bool | Callable[[Any], bool], colour_field: str | None
) -> Callable[[Kind], Kind]:
    """Give an op's class these attributes. It is a decorator because a NamedTuple cannot have a base class.

    `in_kernel` says whether the kernel runs the op as it stands on an image of bytes. `colour_field` names the op's
    field that has a value for each channel.
    """

    def decorate(kind: Any) -> Any:
        if (effect is Effect.MOVES) != (hasattr(kind, "forward") and hasattr(kind, "size_after")):
            raise TypeError(
                f"{kind.__name__} must have forward and size_after if and only if it moves pixels"
            )
        kind.effect, kind.colour_field = effect, colour_field
        kind.in_kernel = in_kernel if callable(in_kernel) else lambda op: in_kernel
        return kind

    return decorate
