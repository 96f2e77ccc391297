"""Steps that move pixels."""

from dataclasses import dataclass
from typing import Any

from imagedata._errors import SampleError
from imagedata.transforms import _matrices as matrices
from imagedata.transforms import _ops as ops
from imagedata.transforms import _sizes as sizes
from imagedata.transforms._arguments import WARP_INTERPOLATIONS, as_list, is_count
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Chance, Step

_HORIZONTAL, _VERTICAL = ops.Flip(False), ops.Flip(True)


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

    _random = False

    def __post_init__(self) -> None:
        sides = as_list(self.size)
        given = [side for side in sides if side is not None]
        if len(sides) not in (1, 2) or not all(map(is_count, given)) or not (given or self.max_size):
            self._refuse("size", "a positive integer, (height, width), (height, None) or (None, width)")
        sides = [side and int(side) for side in sides]
        if self.max_size is not None:
            if len(sides) == 2:
                self._refuse("max_size", "None where size is a pair")
            if not is_count(self.max_size, least=(sides[0] or 0) + 1):
                self._refuse("max_size", "an integer greater than size")
        self._set(
            size=tuple(sides) if len(sides) == 2 else sides[0],
            interpolation=self._interpolation("interpolation"),
            max_size=self.max_size and int(self.max_size),
            antialias=self._antialias("antialias"),
        )

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        _, height, width = shape
        if isinstance(self.size, tuple):
            rows = self.size[0] or max(1, round(self.size[1] * height / width))
            columns = self.size[1] or max(1, round(rows * width / height))
        else:
            rows, columns = sizes.resized_size(self.size, self.max_size, height, width)
        return [ops.Resize(rows, columns, self.interpolation)]


@dataclass(frozen=True)
class RandomResize(Step):
    """Resize the shorter side to a size from `min_size` up to, but not including, `max_size`."""

    min_size: int
    max_size: int
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._set(
            min_size=self._count("min_size"),
            max_size=self._count("max_size", least=int(self.min_size) + 1),
            interpolation=self._interpolation("interpolation"),
            antialias=self._antialias("antialias"),
        )

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        size = self.min_size + rng.up_to(self.max_size - self.min_size - 1)
        return [ops.Resize(*sizes.resized_size(size, None, shape[1], shape[2]), self.interpolation)]


@dataclass(frozen=True)
class CenterCrop(Step):
    """Cut out the middle, padding a smaller image with zeros."""

    size: Any

    _random = False

    def __post_init__(self) -> None:
        self._set(size=self._height_and_width("size"))

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [sizes.central_crop(shape[1], shape[2], self.size)]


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
        self._set(
            size=self._height_and_width("size"),
            padding=self._padding("padding", "padding_mode"),
            fill=self._fill("fill"),
        )

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        _, height, width = shape
        rows, columns = self.size
        left, top, right, bottom = self.padding
        spare_rows, spare_columns = top + height + bottom - rows, left + width + right - columns
        more_rows = more_columns = 0
        if spare_rows < 0 or spare_columns < 0:
            if not self.pad_if_needed:
                raise SampleError(
                    f"RandomCrop needs {columns} x {rows} pixels, and the image has {width} x {height}. "
                    "Put a Resize before it, or pass pad_if_needed=True"
                )
            more_rows, more_columns = max(0, -spare_rows), max(0, -spare_columns)
        y, x = rng.up_to(spare_rows + 2 * more_rows), rng.up_to(spare_columns + 2 * more_columns)
        if self.padding_mode == "constant":
            return [ops.Crop(y - top - more_rows, x - left - more_columns, rows, columns, self.fill)]
        return [
            ops.Pad(left, top, right, bottom, self.padding_mode),
            ops.Pad(more_columns, more_rows, more_columns, more_rows, self.padding_mode),
            ops.Crop(y, x, rows, columns),
        ]


@dataclass(frozen=True)
class RandomResizedCrop(Step):
    """Cut out a random share `scale` of the area, with a width over height in `ratio`, and resize it."""

    size: Any
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._set(
            size=self._height_and_width("size"),
            scale=self._range("scale", least=0),
            ratio=self._range("ratio", least=1e-6),
            interpolation=self._interpolation("interpolation"),
            antialias=self._antialias("antialias"),
        )

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        crop = sizes.random_crop(shape[1], shape[2], self.scale, self.ratio, rng)
        return [crop, ops.Resize(self.size[0], self.size[1], self.interpolation)]


@dataclass(frozen=True)
class RandomHorizontalFlip(Chance):
    """Swap left and right with probability `p`."""

    p: float = 0.5

    _mirrors = True

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [_HORIZONTAL] if rng.fraction() < self.p else []


@dataclass(frozen=True)
class RandomVerticalFlip(Chance):
    """Swap top and bottom with probability `p`."""

    p: float = 0.5

    _mirrors = True

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [_VERTICAL] if rng.fraction() < self.p else []


@dataclass(frozen=True)
class RandomRotate90(Step):
    """Turn anticlockwise by 0, 1, 2 or 3 right angles. No pixel is blended."""

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        (_, height, width), turns = shape, rng.up_to(3)
        if turns % 2 == 0:
            return [_HORIZONTAL, _VERTICAL] if turns else []
        matrix = (0, -1, width, 1, 0, 0) if turns == 1 else (0, 1, 0, -1, 0, height)
        return [ops.Warp(matrix, width, height, "nearest", ops.BLACK)]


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
        self._set(
            degrees=self._range("degrees", around=0),
            interpolation=self._interpolation("interpolation", WARP_INTERPOLATIONS),
            center=self._point("center"),
            fill=self._fill("fill"),
        )

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        turn = matrices.rotation(shape[1], shape[2], rng.uniform(*self.degrees), self.center, self.expand)
        return [ops.Warp(*turn, self.interpolation, self.fill, truncates=False)]


@dataclass(frozen=True)
class RandomAffine(Step):
    """Shear, turn clockwise and scale about `center` (x, y), and then shift. The size stays.

    `degrees` is ``(min, max)`` or ±one number. `translate` is the largest shift across and down, as shares of
    the size. `scale` is ``(min, max)``. `shear` is like `degrees` for x, or has four numbers for x and y.
    """

    degrees: Any
    translate: Any = None
    scale: Any = None
    shear: Any = None
    interpolation: Any = "nearest"
    fill: Any = 0
    center: Any = None

    def __post_init__(self) -> None:
        translate = self._point("translate") or (0.0, 0.0)
        if not all(0 <= share <= 1 for share in translate):
            self._refuse("translate", "two shares from 0 to 1")
        shear = (0.0,) if self.shear is None else self._numbers("shear")
        if len(shear) not in (1, 2, 4) or (len(shear) == 1 and shear[0] < 0):
            self._refuse("shear", "one angle that is not negative, or two or four angles")
        self._set(
            degrees=self._range("degrees", around=0),
            translate=translate,
            scale=(1.0, 1.0) if self.scale is None else self._range("scale", least=1e-6),
            shear=(-shear[0], shear[0], 0.0, 0.0) if len(shear) == 1 else (*shear, 0.0, 0.0)[:4],
            interpolation=self._interpolation("interpolation", WARP_INTERPOLATIONS),
            fill=self._fill("fill"),
            center=self._point("center"),
        )

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        _, height, width = shape
        across, down = self.translate[0] * width, self.translate[1] * height
        matrix = matrices.affine(
            self.center or (width / 2, height / 2),
            rng.uniform(*self.degrees),
            (round(rng.uniform(-across, across)), round(rng.uniform(-down, down))),
            rng.uniform(*self.scale),
            (rng.uniform(*self.shear[:2]), rng.uniform(*self.shear[2:])),
        )
        return [ops.Warp(matrix, height, width, self.interpolation, self.fill)]
