"""Random erasing."""

from dataclasses import dataclass
from typing import Any

from imagedata._errors import ArgumentError
from imagedata.transforms import _ops as ops
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._sizes import random_patch
from imagedata.transforms._step import Form, Step


@dataclass(frozen=True)
class RandomErasing(Step):
    """With probability `p`, fill a rectangle with `value`, or with standard normal noise if that is "random".

    The rectangle has a share `scale` of the area, and a height over width in `ratio`. `value` is on the scale
    that the image has at this place, before or after `Normalize`. `inplace` makes no difference to the result.
    """

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: Any = 0.0
    inplace: bool = False

    def __post_init__(self) -> None:
        scale = self._range("scale", least=0)
        if scale[1] > 1:
            self._refuse("scale", "within 0 and 1")
        is_noise = isinstance(self.value, str) and self.value == "random"
        self._set(
            p=self._probability("p"),
            scale=scale,
            ratio=self._range("ratio", least=1e-6),
            value="random"
            if is_noise
            else self._numbers("value", "a number, one for each channel, or 'random'"),
        )

    def _check(self, form: Form) -> Form:
        if form.channels and not form.scaled_by and self.value != "random" and not ops.fits_bytes(self.value):
            raise ArgumentError(
                f"RandomErasing's value is {self.value}, and the image holds 0 to 255 at that place. "
                "Give a value on that scale, or put RandomErasing after Normalize"
            )
        return super()._check(form)

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        patch = rng.fraction() < self.p and random_patch(shape[1], shape[2], self.scale, self.ratio, rng)
        if not patch:
            return []
        if self.value == "random":
            return [ops.Erase(*patch, ops.BLACK, (1.0,), rng.seed(32))]
        return [ops.Erase(*patch, self.value)]
