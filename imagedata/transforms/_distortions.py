"""The colour steps that detectors are trained with."""

import itertools
from dataclasses import dataclass
from typing import Any

from imagedata.transforms import _ops as ops
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Step

_SHUFFLES = [ops.PermuteChannels(*order) for order in itertools.permutations(range(3))]


@dataclass(frozen=True)
class RandomHSV(Step):
    """YOLO's colour step: shift the hue, and multiply the saturation and the value.

    Each is ``(min, max)``, or one number: the distance to either side of no change. `hue` is a share of the colour
    circle, at most 0.5 either way.
    """

    hue: Any = 0.015
    saturation: Any = 0.7
    value: Any = 0.4

    _needs_bytes = True
    _channels = (1, 3)
    _per_channel = ()

    def __post_init__(self) -> None:
        self._set(hue=self._hue_range("hue"))
        for name in ("saturation", "value"):
            self._set(**{name: self._range(name, around=1, least=0)})

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        op = ops.HsvGain(rng.uniform(*self.hue), rng.uniform(*self.saturation), rng.uniform(*self.value))
        return [] if op == (0, 1, 1) else [op]


@dataclass(frozen=True)
class RandomPhotometricDistort(Step):
    """SSD's colour step. Each of four changes, and then a shuffle of the channels, is made with probability `p`.

    The ranges are as in `ColorJitter`. The contrast changes either before the saturation and hue, or after them.
    """

    brightness: Any = (0.875, 1.125)
    contrast: Any = (0.5, 1.5)
    saturation: Any = (0.5, 1.5)
    hue: Any = (-0.05, 0.05)
    p: float = 0.5

    _needs_bytes = True
    _channels = (1, 3)

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation"):
            self._set(**{name: self._range(name, around=1, least=0)})
        self._set(hue=self._hue_range("hue"), p=self._probability("p"))

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        changes: list[Any] = [
            (ops.Brightness, self.brightness),
            (ops.Saturation, self.saturation),
            (ops.Hue, self.hue),
        ]
        changes.insert(rng.choice((1, 3)), (ops.Contrast, self.contrast))
        drawn = [change(rng.uniform(*amounts)) for change, amounts in changes if rng.fraction() < self.p]
        if rng.fraction() < self.p and shape[0] == 3:
            drawn.append(rng.choice(_SHUFFLES))
        return drawn
