"""Steps that change the values of pixels."""

from dataclasses import dataclass
from typing import Any

from imagedata.transforms._step import Step


@dataclass(frozen=True)
class Normalize(Step):
    """``(x / max_pixel_value - mean) / std``, with one number for all channels or one for each."""

    mean: Any
    std: Any
    max_pixel_value: float = 255

    def __post_init__(self) -> None:
        mean, std = self._numbers("mean"), self._numbers("std")
        if 0 in std:
            self._refuse("std", "other than zero")
        if len(mean) != len(std) and min(len(mean), len(std)) > 1:
            self._refuse("std", "as long as mean")
        top, *others = self._numbers("max_pixel_value", "a positive number")
        if others or top <= 0:
            self._refuse("max_pixel_value", "a positive number")
        self._settle(mean=mean, std=std, max_pixel_value=top)


@dataclass(frozen=True)
class Standardize(Step):
    """Give each image zero mean and unit variance over all its channels. A flat image becomes zeros."""


@dataclass(frozen=True)
class ColorJitter(Step):
    """Change brightness, contrast, saturation and hue by random amounts, in a random order.

    Each is ``(min, max)``, or one number: the distance to either side of no change. The first three are
    factors; `hue` is a share of the colour circle, at most 0.5 either way.
    """

    brightness: Any = 0
    contrast: Any = 0
    saturation: Any = 0
    hue: Any = 0

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation"):
            span = (1.0, 1.0) if getattr(self, name) is None else self._range(name, around=1, least=0)
            self._settle(**{name: span})
        hue = (0.0, 0.0) if self.hue is None else self._range("hue", around=0)
        if hue[0] < -0.5 or hue[1] > 0.5:
            self._refuse("hue", "within -0.5 and 0.5")
        self._settle(hue=hue)


@dataclass(frozen=True)
class Grayscale(Step):
    """``0.299 R + 0.587 G + 0.114 B``, as one channel or as three equal ones."""

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        if self.num_output_channels not in (1, 3):
            self._refuse("num_output_channels", "1 or 3")
        self._settle(num_output_channels=int(self.num_output_channels))


@dataclass(frozen=True)
class RandomGamma(Step):
    """With probability `p`, ``255 * (x / 255) ** g`` for a `g` drawn evenly from `gamma`.

    `gamma` is ``(min, max)``, or one number: the distance to either side of 1.
    """

    gamma: Any = (0.8, 1.2)
    p: float = 1.0

    def __post_init__(self) -> None:
        gamma = self._range("gamma", around=1)
        # Albumentations counts in percent; its (80, 120) would turn every image black.
        if gamma[0] <= 0 or gamma[1] > 10:
            self._refuse("gamma", "a range of exponents above 0 and up to 10, such as (0.8, 1.2)")
        self._settle(gamma=gamma, p=self._probability("p"))
