"""What every op must say about itself. Nothing has a default, so a new op cannot leave the targets behind."""

import enum
from collections.abc import Callable
from typing import Any, TypeVar

Kind = TypeVar("Kind", bound=type)


class Effect(enum.Enum):
    MOVES = "moves pixels"
    POINTWISE = "changes each pixel by itself, so that a later crop or flip may as well come first"
    IN_PLACE = "leaves each pixel in its place, but looks at others or at that place"
    NONE = "changes no pixel, and is there for the targets"
    STOPS = "ends a plan, since what follows cannot be drawn yet"


def traits(effect: Effect, *, colour_field: str | None) -> Callable[[Kind], Kind]:
    """Give an op's class these attributes. It is a decorator because a NamedTuple cannot have a base class.

    `colour_field` names the op's field that has a value for each channel.
    """

    def decorate(kind: Any) -> Any:
        if (effect is Effect.MOVES) != (hasattr(kind, "forward") and hasattr(kind, "size_after")):
            raise TypeError(
                f"{kind.__name__} must have forward and size_after if and only if it moves pixels"
            )
        kind.effect, kind.colour_field = effect, colour_field
        return kind

    return decorate
