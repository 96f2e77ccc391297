"""What all steps share: reading each argument into one spelling, or refusing it."""

import math
import numbers
import warnings
from typing import Any, NoReturn

from imagedata._errors import ArgumentError

# In the order of Pillow's constants, which torchvision also accepts.
INTERPOLATIONS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


def listed(value: Any) -> list[Any]:
    """The items of a list, tuple, array or tensor; anything else is one item."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple) else [value]


def is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, numbers.Real) and least <= float(value) < 2**31 and float(value).is_integer()


class Step:
    """The base of the steps, which are frozen dataclasses that settle their fields once."""

    def _settle(self, **fields: Any) -> None:
        vars(self).update(fields)

    def _refuse(self, name: str, wanted: str) -> NoReturn:
        raise ArgumentError(f"{type(self).__name__}: {name} must be {wanted}, not {getattr(self, name)!r}")

    def _numbers(self, name: str, wanted: str = "a number or a list of numbers") -> tuple[float, ...]:
        values = listed(getattr(self, name))
        if not values or not all(isinstance(v, numbers.Real) and math.isfinite(v) for v in values):
            self._refuse(name, wanted)
        return tuple(map(float, values))

    def _range(
        self, name: str, *, around: float | None = None, least: float = -math.inf
    ) -> tuple[float, float]:
        """A (min, max) pair. Given `around`, a single number is the distance to either side of that."""
        wanted = "(min, max)" + (
            f" with {least:g} <= min <= max" if least > -math.inf else " with min <= max"
        )
        wanted += "" if around is None else ", or one number that is not negative"
        values = self._numbers(name, wanted)
        if len(values) == 1 and around is not None:
            values = (max(around - values[0], least), around + values[0])
        if len(values) != 2 or not least <= values[0] <= values[1]:
            self._refuse(name, wanted)
        return values[0], values[1]

    def _probability(self, name: str) -> float:
        value = getattr(self, name)
        if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
            self._refuse(name, "a probability from 0 to 1")
        return float(value)

    def _height_and_width(self, name: str) -> tuple[int, int]:
        sides = listed(getattr(self, name))
        if len(sides) not in (1, 2) or not all(map(is_count, sides)):
            self._refuse(name, "a positive integer or (height, width)")
        return int(sides[0]), int(sides[-1])

    def _interpolation(self, name: str, choices: tuple[str, ...] = INTERPOLATIONS) -> str:
        """Reads a name, torchvision's InterpolationMode or Pillow's constant."""
        value = getattr(self, name)
        value = getattr(value, "value", value)
        if isinstance(value, int) and 0 <= value < len(INTERPOLATIONS):
            value = INTERPOLATIONS[value]
        if value == "nearest-exact":  # the same thing on a PIL image
            value = "nearest"
        if value not in choices:
            self._refuse(name, f"one of {', '.join(map(repr, choices))}")
        return value

    def _antialias(self, name: str) -> bool:
        if getattr(self, name) is False:
            message = f"{type(self).__name__} always antialiases, as torchvision does on PIL images"
            warnings.warn(f"{message}; antialias=False is ignored", stacklevel=4)
        return True
