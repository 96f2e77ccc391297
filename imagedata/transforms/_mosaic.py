"""YOLO's mosaic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from imagedata._errors import ArgumentError
from imagedata.transforms import _sizes as sizes
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Form, Step

# The mosaic draws apart from the later steps, from the sample's seed with these bits turned.
_FOR_PARTNERS, _FOR_CENTRE = 0x5DEECE66D1234567, 0x2545F4914F6CDD1D


@dataclass(frozen=True)
class Mosaic(Step):
    """As the first step, fit the sample and three others to `size`, around a random point of a canvas twice as large.

    That happens with probability `p`. Otherwise the sample stands alone in the middle of the canvas.
    """

    size: Any
    p: float = 1.0
    fill: Any = 114

    def __post_init__(self) -> None:
        self._set(size=self._height_and_width("size"), p=self._probability("p"), fill=self._fill("fill"))
        if len(self.fill) not in (1, 3) or min(self.fill) < 0 or max(self.fill) > 255:
            self._refuse("fill", "one or three numbers from 0 to 255")

    def _check(self, form: Form) -> Form:
        """Called only where it does not belong: the decoder takes it from the first place itself."""
        raise ArgumentError("Mosaic must be the first step, and not inside another. For chance, give it p=")

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        """The image that the steps start from is the canvas already."""
        return []

    def _draw_partners(self, seed: int) -> tuple[int, Rng]:
        """How many other samples it needs, and the numbers to choose them by."""
        rng = Rng(seed ^ _FOR_PARTNERS)
        return 3 * (rng.fraction() < self.p), rng

    def _place(self, shapes: Sequence[Shape], seed: int) -> list[tuple[int, int, int, int]]:
        """The top, left, height and width of each image on the canvas. They may reach outside it."""
        rng, (height, width) = Rng(seed ^ _FOR_CENTRE), self.size
        fitted = [sizes.fitted_size(shape[1], shape[2], self.size) for shape in shapes]
        if len(fitted) == 1:
            ((rows, columns),) = fitted
            return [(height - (rows + 1) // 2, width - (columns + 1) // 2, rows, columns)]
        y, x = int(height * rng.uniform(0.5, 1.5)), int(width * rng.uniform(0.5, 1.5))
        return [
            (y - rows * (corner < 2), x - columns * (corner % 2 == 0), rows, columns)
            for corner, (rows, columns) in enumerate(fitted)
        ]
