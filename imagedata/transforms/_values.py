"""Steps that change the values of pixels."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from imagedata._errors import ArgumentError
from imagedata.transforms import _ops as ops
from imagedata.transforms import _tables as tables
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Chance, Form, Step

_LARGEST_STD = 4  # as a multiple of the pixels' whole range. A larger one leaves images nearly flat


@dataclass(frozen=True)
class Normalize(Step):
    """``(x / max_pixel_value - mean) / std``, with one number for all channels or one for each.

    `inplace` makes no difference to the result.
    """

    mean: Any
    std: Any
    max_pixel_value: float = 255
    inplace: bool = False

    _random = False
    _scales = True

    def __post_init__(self) -> None:
        mean, std = self._numbers("mean"), self._numbers("std")
        if 0 in std:
            self._refuse("std", "other than zero")
        if len(mean) != len(std) and min(len(mean), len(std)) > 1:
            self._refuse("std", "as long as mean")
        top, *others = self._numbers("max_pixel_value", "a positive number")
        if others or top <= 0:
            self._refuse("max_pixel_value", "a positive number")
        if top >= 255 and (max(map(abs, mean)) > 1 or max(map(abs, std)) > _LARGEST_STD):
            raise ArgumentError(
                f"Normalize divides by {top:g} first, so mean and std must be on the scale of 0 to 1, and not "
                f"{mean} and {std}. If they are on the scale of the pixels, pass max_pixel_value=1"
            )
        self._set(mean=mean, std=std, max_pixel_value=top)

    def _check(self, form: Form) -> Form:
        top = self.max_pixel_value
        if form.scaled_by and top >= 255:
            raise ArgumentError(
                f"Normalize divides by {top:g}, and {form.scaled_by} before it has scaled the values already. "
                "Leave one of them out, or give the later Normalize max_pixel_value=1"
            )
        mean, std = (top * max(map(abs, values)) for values in (self.mean, self.std))
        if form.holds_bytes and (mean > 255 or std > 255 * _LARGEST_STD or (0 < mean < 1 and std < 1)):
            raise ArgumentError(
                f"Normalize with max_pixel_value={top:g} expects pixels of about {mean:g} ± {std:g}, and they run from "
                "0 to 255 at that place. Give a mean and std on the scale of 0 to 1 and leave max_pixel_value out, "
                "or pass mode=None to get 16 bits as they are stored"
            )
        return super()._check(form)

    def _require_scale(self) -> ops.RequireScale | None:
        remedy = "Pass it the value of white as max_pixel_value=, such as 1 or 65535"
        return ops.RequireScale("Normalize", remedy) if self.max_pixel_value == 255 else None

    @functools.cached_property
    def _op(self) -> ops.Normalize:
        mean, std = np.broadcast_arrays(self.mean, self.std)
        return ops.Normalize(
            tuple((1 / (self.max_pixel_value * std)).tolist()), tuple((-mean / std).tolist())
        )

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [self._op]


@dataclass(frozen=True)
class Standardize(Step):
    """Give each image zero mean and unit variance over all its channels. A flat image becomes zeros."""

    _random = False
    _scales = True

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [ops.Standardize()]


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

    _needs_bytes = True
    _channels = (1, 3)

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation"):
            span = (1.0, 1.0) if getattr(self, name) is None else self._range(name, around=1, least=0)
            self._set(**{name: span})
        self._set(hue=(0.0, 0.0) if self.hue is None else self._hue_range("hue"))

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        changes = self._draw_changes(rng)
        return [ops.Jitter(tuple(changes))] if changes else []

    def _draw_changes(self, rng: Rng) -> list[Any]:
        undrawn = [
            (ops.Brightness, self.brightness, (1, 1)),
            (ops.Contrast, self.contrast, (1, 1)),
            (ops.Saturation, self.saturation, (1, 1)),
            (ops.Hue, self.hue, (0, 0)),
        ]
        changes = []
        while undrawn:
            change, amounts, neutral = undrawn.pop(rng.up_to(len(undrawn) - 1))
            if amounts != neutral:
                changes.append(change(rng.uniform(*amounts)))
        return changes


@dataclass(frozen=True)
class Grayscale(Step):
    """``0.299 R + 0.587 G + 0.114 B``, as one channel or as three equal ones."""

    num_output_channels: int = 1

    _random = False
    _channels = (1, 2, 3, 4)

    def __post_init__(self) -> None:
        if self.num_output_channels not in (1, 3):
            self._refuse("num_output_channels", "1 or 3")
        self._set(num_output_channels=int(self.num_output_channels))

    def _check(self, form: Form) -> Form:
        return form._replace(channels=self.num_output_channels)

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [ops.Grayscale(self.num_output_channels)]


@dataclass(frozen=True)
class RandomGrayscale(Chance):
    """With probability `p`, turn the image grey. It keeps its number of channels."""

    p: float = 0.1

    _channels = (1, 3)

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [ops.Grayscale(shape[0])] if rng.fraction() < self.p else []


@dataclass(frozen=True)
class RandomSolarize(Step):
    """With probability `p`, invert the values from `threshold` up, on the scale of 0 to 255."""

    threshold: float
    p: float = 0.5

    _needs_bytes = True
    _channels = (1, 3)

    def __post_init__(self) -> None:
        self._set(threshold=self._number("threshold"), p=self._probability("p"))

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [tables.solarize(self.threshold)] if rng.fraction() < self.p else []


@dataclass(frozen=True)
class RandomGamma(Step):
    """With probability `p`, ``255 * (x / 255) ** g`` for a `g` drawn evenly from `gamma`.

    `gamma` is ``(min, max)``, or one number: the distance to either side of 1.
    """

    gamma: Any = (0.8, 1.2)
    p: float = 1.0

    _needs_bytes = True

    def __post_init__(self) -> None:
        gamma = self._range("gamma", around=1)
        # Albumentations counts in percent; its (80, 120) would turn every image black.
        if gamma[0] <= 0 or gamma[1] > 10:
            self._refuse("gamma", "a range of exponents above 0 and up to 10, such as (0.8, 1.2)")
        self._set(gamma=gamma, p=self._probability("p"))

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [ops.Gamma(rng.uniform(*self.gamma))] if rng.fraction() < self.p else []
