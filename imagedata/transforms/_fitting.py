"""Steps that scale or pad a whole image, as detection and generative recipes do."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from imagedata.transforms import _ops as ops
from imagedata.transforms import _sizes as sizes
from imagedata.transforms._arguments import as_list, is_count
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Step

_BUCKET_STEP = 64  # pixels


@dataclass(frozen=True)
class ScaleJitter(Step):
    """Fit the image to `target_size`, and scale it by a further factor from `scale_range`.

    As in torchvision, the first number of `target_size` is set against the width.
    """

    target_size: Any
    scale_range: tuple[float, float] = (0.1, 2.0)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._set(
            target_size=self._height_and_width("target_size"),
            scale_range=self._range("scale_range", least=1e-6),
            interpolation=self._interpolation("interpolation"),
            antialias=self._antialias("antialias"),
        )

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        _, height, width = shape
        factor = min(self.target_size[1] / height, self.target_size[0] / width) * rng.uniform(
            *self.scale_range
        )
        return [ops.Resize(max(int(height * factor), 1), max(int(width * factor), 1), self.interpolation)]


@dataclass(frozen=True)
class RandomShortestSize(Step):
    """Resize the shorter side to one of `min_size`, unless that takes the longer one past `max_size`."""

    min_size: Any
    max_size: int | None = None
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        if not (choices := as_list(self.min_size)) or not all(map(is_count, choices)):
            self._refuse("min_size", "a positive integer, or a list of them")
        self._set(
            min_size=tuple(map(int, choices)),
            max_size=None if self.max_size is None else self._count("max_size"),
            interpolation=self._interpolation("interpolation"),
            antialias=self._antialias("antialias"),
        )

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        _, height, width = shape
        factor = min(
            rng.choice(self.min_size) / min(height, width), (self.max_size or math.inf) / max(height, width)
        )
        return [ops.Resize(max(int(height * factor), 1), max(int(width * factor), 1), self.interpolation)]


@dataclass(frozen=True)
class Pad(Step):
    """`padding` is one number, ``(left and right, top and bottom)`` or ``(left, top, right, bottom)``."""

    padding: Any
    fill: Any = 0
    padding_mode: str = "constant"

    _random = False

    def __post_init__(self) -> None:
        self._set(padding=self._padding("padding", "padding_mode"), fill=self._fill("fill"))

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        left, top, right, bottom = self.padding
        if self.padding_mode != "constant":
            return [ops.Pad(left, top, right, bottom, self.padding_mode)]
        return [ops.Crop(-top, -left, top + shape[1] + bottom, left + shape[2] + right, self.fill)]


@dataclass(frozen=True)
class RandomZoomOut(Step):
    """With probability `p`, put the image at a random place on a canvas that is `side_range` times as large."""

    fill: Any = 0
    side_range: tuple[float, float] = (1.0, 4.0)
    p: float = 0.5

    def __post_init__(self) -> None:
        self._set(
            fill=self._fill("fill"), side_range=self._range("side_range", least=1), p=self._probability("p")
        )

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        if rng.fraction() >= self.p:
            return []
        (_, height, width), factor = shape, rng.uniform(*self.side_range)
        rows, columns = int(height * factor), int(width * factor)
        left, top = int((columns - width) * rng.fraction()), int((rows - height) * rng.fraction())
        return [ops.Crop(-top, -left, rows, columns, self.fill)]


@dataclass(frozen=True)
class Letterbox(Step):
    """Fit the image inside `size`, in the middle of `fill`. Without `upscale`, a smaller image keeps its size."""

    size: Any
    fill: Any = 114
    upscale: bool = True

    _random = False

    def __post_init__(self) -> None:
        self._set(size=self._height_and_width("size"), fill=self._fill("fill"), upscale=bool(self.upscale))

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        rows, columns = sizes.fitted_size(shape[1], shape[2], self.size, self.upscale)
        top, left = (self.size[0] - rows) // 2, (self.size[1] - columns) // 2
        return [
            ops.Resize(rows, columns, "bilinear"),
            ops.Crop(-top, -left, self.size[0], self.size[1], self.fill),
        ]


@dataclass(frozen=True)
class AspectBuckets(Step):
    """Resize the image to cover the one of `sizes` whose ratio is nearest, and crop to it.

    `sizes` lists (height, width), or is one number for the usual buckets of that side. `crop` is "center" or
    "random". A Loader puts only images of one bucket into a batch.
    """

    sizes: Any
    crop: str = "center"
    interpolation: Any = "bilinear"

    def __post_init__(self) -> None:
        if self.crop not in ("center", "random"):
            self._refuse("crop", "'center' or 'random'")
        listed = (
            _list_usual_buckets(int(self.sizes))
            if is_count(self.sizes)
            else list(map(as_list, as_list(self.sizes)))
        )
        if not listed or not all(len(size) == 2 and all(map(is_count, size)) for size in listed):
            self._refuse("sizes", "a positive integer, or a list of (height, width)")
        self._set(
            sizes=tuple(dict.fromkeys((int(height), int(width)) for height, width in listed)),
            interpolation=self._interpolation("interpolation"),
            _random=self.crop == "random",
        )

    @functools.cached_property
    def _ratios(self) -> np.ndarray:
        return np.array([width / height for height, width in self.sizes])

    def _choose(self, ratios: Any) -> Any:
        """The bucket for each width over height."""
        order = np.argsort(self._ratios, kind="stable")
        return order[np.searchsorted((self._ratios[order][1:] + self._ratios[order][:-1]) / 2, ratios)]

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        _, height, width = shape
        size = self.sizes[self._choose(width / height)]
        factor = max(size[0] / height, size[1] / width)
        rows, columns = max(round(height * factor), size[0]), max(round(width * factor), size[1])
        crop = sizes.central_crop(rows, columns, size)
        if self._random:
            crop = crop._replace(top=rng.up_to(rows - size[0]), left=rng.up_to(columns - size[1]))
        return [ops.Resize(rows, columns, self.interpolation), crop]


def _list_usual_buckets(side: int) -> list[Any]:
    """The square, and for each width from a quarter of the side the tallest size within its area, both ways up."""
    step = _BUCKET_STEP if side >= 4 * _BUCKET_STEP else max(side // 8, 1)
    widths = range(max(side // 4 // step, 1) * step, side + 1, step)
    tall = [(side * side // width // step * step, width) for width in widths]
    return [(side, side), *tall, *(size[::-1] for size in tall)]
