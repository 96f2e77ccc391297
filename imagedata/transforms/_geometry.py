"""Steps that move pixels."""

from dataclasses import dataclass
from typing import Any

from imagedata.transforms._step import Step, is_count, listed


@dataclass(frozen=True)
class Resize(Step):
    """Resize the shorter side to `size`, or to exactly ``(height, width)``.

    ``(32, None)`` fixes the height and keeps the proportions; ``(None, 32)`` does so for the width.
    `max_size` bounds the longer side where `size` is one number, and sets it where `size` is None.
    """

    size: Any
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def __post_init__(self) -> None:
        sides = listed(self.size)
        given = [side for side in sides if side is not None]
        if len(sides) not in (1, 2) or not all(map(is_count, given)) or not (given or self.max_size):
            self._refuse("size", "a positive integer, (height, width), (height, None) or (None, width)")
        sides = [side and int(side) for side in sides]
        if self.max_size is not None:
            if len(sides) == 2:
                self._refuse("max_size", "None where size is a pair")
            if not is_count(self.max_size, least=(sides[0] or 0) + 1):
                self._refuse("max_size", "an integer greater than size")
        self._settle(
            size=tuple(sides) if len(sides) == 2 else sides[0],
            interpolation=self._interpolation("interpolation"),
            max_size=self.max_size and int(self.max_size),
            antialias=self._antialias("antialias"),
        )


@dataclass(frozen=True)
class CenterCrop(Step):
    """Cut out the middle, padding a smaller image with zeros."""

    size: Any

    def __post_init__(self) -> None:
        self._settle(size=self._height_and_width("size"))


@dataclass(frozen=True)
class RandomCrop(Step):
    """Pad, then cut out `size` at a random place.

    `padding` is one number, ``(left and right, top and bottom)`` or ``(left, top, right, bottom)``.
    An image that is still smaller than `size` is a bad sample, unless `pad_if_needed`.
    """

    size: Any
    padding: Any = None
    pad_if_needed: bool = False
    fill: Any = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        sides = listed(0 if self.padding is None else self.padding)
        if len(sides) not in (1, 2, 4) or not all(is_count(side, least=0) for side in sides):
            self._refuse("padding", "1, 2 or 4 integers that are not negative")
        if self.padding_mode not in ("constant", "edge", "reflect", "symmetric"):
            self._refuse("padding_mode", "'constant', 'edge', 'reflect' or 'symmetric'")
        self._settle(
            size=self._height_and_width("size"),
            padding=tuple(map(int, sides * (4 // len(sides)))),
            fill=(0.0,) if self.fill is None else self._numbers("fill"),
        )


@dataclass(frozen=True)
class RandomResizedCrop(Step):
    """Cut out a random share `scale` of the area, with a width over height in `ratio`, and resize it."""

    size: Any
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._settle(
            size=self._height_and_width("size"),
            scale=self._range("scale", least=0),
            ratio=self._range("ratio", least=1e-6),
            interpolation=self._interpolation("interpolation"),
            antialias=self._antialias("antialias"),
        )


@dataclass(frozen=True)
class RandomHorizontalFlip(Step):
    """Swap left and right with probability `p`."""

    p: float = 0.5

    def __post_init__(self) -> None:
        self._settle(p=self._probability("p"))


@dataclass(frozen=True)
class RandomRotation(Step):
    """Turn anticlockwise about `center` (x, y) by an angle from ``(min, max)``, or from ±`degrees`.

    With `expand` the result grows to hold the whole turned image.
    """

    degrees: Any
    interpolation: Any = "nearest"
    expand: bool = False
    center: Any = None
    fill: Any = 0

    def __post_init__(self) -> None:
        if self.center is not None and len(self._numbers("center", "(x, y)")) != 2:
            self._refuse("center", "(x, y)")
        self._settle(
            degrees=self._range("degrees", around=0),
            interpolation=self._interpolation("interpolation", ("nearest", "bilinear", "bicubic")),
            center=None if self.center is None else self._numbers("center"),
            fill=(0.0,) if self.fill is None else self._numbers("fill"),
        )
