"""Reading each argument of a step into one spelling, or refusing it."""

import math
import numbers
import warnings
from typing import Any, NoReturn

from imagedata._errors import ArgumentError

# In the order of Pillow's constants, which torchvision also accepts.
INTERPOLATIONS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
WARP_INTERPOLATIONS = ("nearest", "bilinear", "bicubic")


def as_list(value: Any) -> list[Any]:
    """The items of a list, tuple, array or tensor; anything else is one item."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple | range) else [value]


def is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, numbers.Real) and least <= float(value) < 2**31 and float(value).is_integer()


def interpolation_names(values: Any, choices: tuple[str, ...] = INTERPOLATIONS) -> tuple[str, ...]:
    """Of one interpolation or several."""
    names = tuple(map(_interpolation_name, as_list(values)))
    if not set(names) <= set(choices):
        raise ArgumentError(f"an interpolation must be one of {choices}, not {values!r}")
    return names


def _interpolation_name(value: Any) -> Any:
    """Reads a name, torchvision's InterpolationMode or Pillow's constant."""
    value = getattr(value, "value", value)
    if isinstance(value, int) and 0 <= value < len(INTERPOLATIONS):
        return INTERPOLATIONS[value]
    return "nearest" if value == "nearest-exact" else value  # the same thing on a PIL image


class Arguments:
    """For frozen dataclasses, which check and set their fields once, in ``__post_init__``."""

    def _set(self, **fields: Any) -> None:
        vars(self).update(fields)

    def _refuse(self, name: str, wanted: str) -> NoReturn:
        raise ArgumentError(f"{type(self).__name__}: {name} must be {wanted}, not {getattr(self, name)!r}")

    def _numbers(self, name: str, wanted: str = "a number or a list of numbers") -> tuple[float, ...]:
        values = as_list(getattr(self, name))
        if not values or not all(isinstance(v, numbers.Real) and math.isfinite(v) for v in values):
            self._refuse(name, wanted)
        return tuple(map(float, values))

    def _number(self, name: str) -> float:
        value, *others = self._numbers(name, "a number")
        if others:
            self._refuse(name, "a number")
        return value

    def _padding(self, name: str, mode: str) -> tuple[int, ...]:
        """Left, top, right and bottom. `mode` names the field that says what they are filled with."""
        sides = as_list(0 if getattr(self, name) is None else getattr(self, name))
        if len(sides) not in (1, 2, 4) or not all(is_count(side, least=0) for side in sides):
            self._refuse(name, "1, 2 or 4 integers that are not negative")
        if getattr(self, mode) not in ("constant", "edge", "reflect", "symmetric"):
            self._refuse(mode, "'constant', 'edge', 'reflect' or 'symmetric'")
        return tuple(map(int, sides * (4 // len(sides))))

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

    def _hue_range(self, name: str) -> tuple[float, float]:
        hue = self._range(name, around=0)
        if hue[0] < -0.5 or hue[1] > 0.5:
            self._refuse(name, "within -0.5 and 0.5")
        return hue

    def _probability(self, name: str) -> float:
        value = getattr(self, name)
        if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
            self._refuse(name, "a probability from 0 to 1")
        return float(value)

    def _count(self, name: str, least: int = 1) -> int:
        if not is_count(getattr(self, name), least):
            self._refuse(name, f"an integer of {least} or more")
        return int(getattr(self, name))

    def _fill(self, name: str) -> tuple[float, ...]:
        return (0.0,) if getattr(self, name) is None else self._numbers(name)

    def _point(self, name: str) -> tuple[float, ...] | None:
        point = None if getattr(self, name) is None else self._numbers(name, "(x, y)")
        if point is not None and len(point) != 2:
            self._refuse(name, "(x, y)")
        return point

    def _height_and_width(self, name: str) -> tuple[int, int]:
        sides = as_list(getattr(self, name))
        if len(sides) not in (1, 2) or not all(map(is_count, sides)):
            self._refuse(name, "a positive integer or (height, width)")
        return int(sides[0]), int(sides[-1])

    def _interpolation(self, name: str, choices: tuple[str, ...] = INTERPOLATIONS) -> str:
        value = _interpolation_name(getattr(self, name))
        if value not in choices:
            self._refuse(name, f"one of {', '.join(map(repr, choices))}")
        return value

    def _antialias(self, name: str) -> bool:
        if getattr(self, name) is False:
            message = f"{type(self).__name__} always antialiases, as torchvision does on PIL images"
            warnings.warn(f"{message}; antialias=False is ignored", stacklevel=4)
        return True
