"""Steps that look at an image's boxes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from imagedata.transforms import _ops as ops
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Step

_MOST_ROUNDS = 100  # after so many choices of an overlap that no crop reaches, the image stays whole


@dataclass(frozen=True)
class RandomIoUCrop(Step):
    """SSD's crop: one whose overlap with some box reaches a value drawn from `sampler_options`.

    An option of 1 leaves the image whole. Objects whose centres lie outside the crop are dropped.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Any = None
    trials: int = 40

    _needs_boxes = _draws_from_boxes = True

    def __post_init__(self) -> None:
        if not 0 < self._probability("min_scale") <= self._probability("max_scale"):
            self._refuse("min_scale", "above 0, and at most max_scale")
        if not 0 < self._number("min_aspect_ratio") <= self._number("max_aspect_ratio"):
            self._refuse("min_aspect_ratio", "above 0, and at most max_aspect_ratio")
        default = 0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0
        options = default if self.sampler_options is None else self._numbers("sampler_options")
        self._set(sampler_options=options, trials=self._count("trials"))

    def _draw_from_boxes(self, shape: Shape, rng: Rng, boxes: np.ndarray) -> list[Op]:
        _, height, width = shape
        corners = boxes.tolist()  # most tries fail, and NumPy would take longer to say so of a few boxes
        for _ in range(_MOST_ROUNDS if corners else 0):
            if (least := rng.choice(self.sampler_options)) >= 1:
                break
            for _ in range(self.trials):
                columns = int(width * rng.uniform(self.min_scale, self.max_scale))
                rows = int(height * rng.uniform(self.min_scale, self.max_scale))
                if not (rows and self.min_aspect_ratio <= columns / rows <= self.max_aspect_ratio):
                    continue
                left, top = int((width - columns) * rng.fraction()), int((height - rows) * rng.fraction())
                if _overlaps_enough(corners, window := (left, top, left + columns, top + rows), least):
                    return [ops.FilterObjects(centre_within=window), ops.Crop(top, left, rows, columns)]
        return []


def _overlaps_enough(corners: list[list[float]], window: tuple[int, int, int, int], least: float) -> bool:
    """Whether a box whose centre is in the window has at least this intersection over union with it."""
    left, top, right, bottom = window
    for x0, y0, x1, y1 in corners:
        if 2 * left < x0 + x1 < 2 * right and 2 * top < y0 + y1 < 2 * bottom:
            shared = (min(x1, right) - max(x0, left)) * (min(y1, bottom) - max(y0, top))
            if shared >= least * ((x1 - x0) * (y1 - y0) + (right - left) * (bottom - top) - shared):
                return True
    return False


@dataclass(frozen=True)
class SanitizeBoundingBoxes(Step):
    """Drop the objects whose boxes have a side under `min_size`, an area under `min_area`, or less than the share
    `min_visible` left after clipping. All that belongs to an object goes with it, whatever `labels_getter` says.
    """

    min_size: float = 1.0
    min_area: float = 1.0
    labels_getter: Any = "default"
    min_visible: float = 0.0

    _random = False
    _needs_boxes = True

    def __post_init__(self) -> None:
        for name in ("min_size", "min_area"):
            if self._number(name) < 1:
                self._refuse(name, "1 or more")
        self._set(min_visible=self._probability("min_visible"), labels_getter="default")

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [ops.FilterObjects(self.min_size, self.min_area, self.min_visible)]
