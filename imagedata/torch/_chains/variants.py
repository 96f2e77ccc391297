"""Steps that only a translation uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from imagedata import transforms as T
from imagedata._errors import ArgumentError
from imagedata.transforms import _ops as ops
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Form, Step

# Where torchvision on bytes rounds otherwise than our step of that name, a subclass follows it.


@dataclass(frozen=True)
class ColorJitter(T.ColorJitter):
    """Truncates after each change."""

    on_tensor: bool = False  # there the hue is turned in floats

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        changes = self._draw_changes(rng)
        return [ops.Jitter((op,)) if self.on_tensor and type(op) is ops.Hue else op for op in changes]


class RandomRotation(T.RandomRotation):
    def _draw(self, shape: Shape, rng: Rng) -> list[Any]:
        return [op._replace(truncates=True) for op in super()._draw(shape, rng) if isinstance(op, ops.Warp)]


class RandAugment(T.RandAugment):
    """Version 1 spaces its thresholds on the scale of bytes, so they fall on whole values."""

    def _solarize_threshold(self, level: int) -> float:
        return self._level_to_magnitude(255, 0, level)


class TrivialAugmentWide(T.TrivialAugmentWide):
    def _solarize_threshold(self, level: int) -> float:
        return self._level_to_magnitude(255, 0, level)


@dataclass(frozen=True)
class Identity(Step):
    _random = False

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return []


@dataclass(frozen=True)
class RGB(Step):
    _random = False

    def _check(self, form: Form) -> Form:
        return form._replace(channels=3)

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [] if shape[0] == 3 else [ops.Grayscale(3)]


@dataclass(frozen=True)
class PadIfSmaller(Step):
    """Pads on the right and at the bottom."""

    size: int
    fill: ops.Colour

    _random = False

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [ops.Crop(0, 0, max(shape[1], self.size), max(shape[2], self.size), self.fill)]


@dataclass(frozen=True)
class WithMaskFill(Step):
    """A step that names a fill for masks. Ours have one for the whole dataset, so the two must agree."""

    step: Step
    mask_fill: float

    def _name(self) -> str:
        return self.step._name()

    def _check(self, form: Form) -> Form:
        if form.targets and form.targets.mask_fill not in (None, self.mask_fill):
            raise ArgumentError(
                f"{self._name()} fills masks with {self.mask_fill}, and the dataset with {form.targets.mask_fill}. "
                f"Pass mask_fill={self.mask_fill} to open"
            )
        return self.step._check(form)

    def _draw(self, shape: Shape, rng: Rng) -> Sequence[Step]:
        return (self.step,)
