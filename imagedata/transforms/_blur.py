"""Gaussian blur."""

import math
from dataclasses import dataclass
from typing import Any

from imagedata.transforms import _ops as ops
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Step


@dataclass(frozen=True)
class GaussianBlur(Step):
    """Blur with a standard deviation from `sigma`, which is ``(min, max)`` or one number.

    `kernel_size` is one odd number, or ``(width, height)``. The image is mirrored at its edges.
    """

    kernel_size: Any
    sigma: Any = (0.1, 2.0)

    def __post_init__(self) -> None:
        sides, sigma = self._height_and_width("kernel_size"), self._numbers("sigma")
        if not all(side % 2 for side in sides):
            self._refuse("kernel_size", "odd")
        if len(sigma) > 2 or not 0 < sigma[0] <= sigma[-1]:
            self._refuse("sigma", "a positive number, or (min, max) with 0 < min <= max")
        self._set(kernel_size=sides, sigma=(sigma[0], sigma[-1]))

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        sigma = rng.uniform(*self.sigma)
        width, height = self.kernel_size
        across = _weights(width, sigma)
        return [ops.Blur(across, across if height == width else _weights(height, sigma), "reflect")]


def _weights(count: int, sigma: float) -> tuple[float, ...]:
    reach = min(count // 2, int(5 * sigma))  # further out, a weight is under 4 millionths of the middle one
    side = [math.exp(-0.5 * (distance / sigma) ** 2) for distance in range(1, reach + 1)]
    return (*reversed(side), 1.0, *side)
