"""timm's RandAugment and AutoAugment as steps. Their formulas differ from torchvision's."""

import functools
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from imagedata import transforms as T
from imagedata._errors import ArgumentError
from imagedata.torch._chains.image_state import timm_name
from imagedata.transforms import _matrices as matrices
from imagedata.transforms import _ops as ops
from imagedata.transforms import _tables as tables
from imagedata.transforms._arguments import WARP_INTERPOLATIONS, interpolation_names
from imagedata.transforms._ops import Matrix, Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Step

_FULL_MAGNITUDE = 10

_WARPS = ("Rotate", "ShearX", "ShearY", "TranslateX", "TranslateY", "TranslateXRel", "TranslateYRel")
_INVERT = tables.solarize(0)


@functools.cache
def _add_to_dark_half(amount: int) -> ops.Table:
    return ops.Table(bytes(value + amount if value < 128 else value for value in range(256)))


def _make_pillow_blur(sigma: float) -> ops.Blur:
    """Pillow's Gaussian is three box filters. Parts of pixels at its ends give each a third of the variance."""
    variance = sigma**2 / 3
    reach = int((math.sqrt(12 * variance + 1) - 1) / 2)
    end = (2 * reach + 1) * (variance - reach * (reach + 1) / 3) / (2 * ((reach + 1) ** 2 - variance))
    box = [end, *[1.0] * (2 * reach + 1), end]
    weights = tuple(np.convolve(np.convolve(box, box), box).tolist())
    return ops.Blur(weights, weights, "edge")


# Each takes the magnitude as a share of the full one, and the random source.
_COLOUR_OPS: dict[str, Any] = {
    "AutoContrast": lambda share, rng: ops.AutoContrast(),
    "Equalize": lambda share, rng: ops.Equalize(),
    "Invert": lambda share, rng: _INVERT,
    "Posterize": lambda share, rng: tables.posterize(int(share * 4)),
    "PosterizeIncreasing": lambda share, rng: tables.posterize(4 - int(share * 4)),
    "PosterizeOriginal": lambda share, rng: tables.posterize(4 + int(share * 4)),
    "Solarize": lambda share, rng: tables.solarize(min(256, int(share * 256))),
    "SolarizeIncreasing": lambda share, rng: tables.solarize(256 - min(256, int(share * 256))),
    "SolarizeAdd": lambda share, rng: _add_to_dark_half(min(128, int(share * 110))),
    "Desaturate": lambda share, rng: ops.Saturation(max(0.5 - share / 2, 0)),
    "GaussianBlur": lambda share, rng: _make_pillow_blur(0.1 + 1.9 * min(share, 1)),
    "GaussianBlurRand": lambda share, rng: _make_pillow_blur(rng.uniform(0.1, 2 * min(share, 1))),
}
for _name, _kind in (
    ("Color", ops.Saturation),
    ("Contrast", ops.Contrast),
    ("Brightness", ops.Brightness),
    ("Sharpness", ops.Sharpness),
):
    _COLOUR_OPS[_name] = lambda share, rng, kind=_kind: kind(share * 1.8 + 0.1)
    _COLOUR_OPS[f"{_name}Increasing"] = lambda share, rng, kind=_kind: kind(
        max(0.1, 1 + rng.sign() * share * 0.9)
    )


def translate(step: Any) -> Step | None:
    name = timm_name(step)
    if name == "AugmentOp":
        return _translate_op(step)
    if name == "RandAugment":
        weights = None if step.choice_weights is None else tuple(map(float, step.choice_weights))
        return RandAugment(tuple(map(_translate_op, step.ops)), step.num_layers, weights)
    if name == "AutoAugment":
        return AutoAugment([T.RandomApply(list(map(_translate_op, each)), 1) for each in step.policy])
    return None


def _translate_op(op: Any) -> "AugmentOp":
    """Raises ArgumentError for an op that the user has added or changed."""
    name, module = getattr(op, "name", None), sys.modules[type(op).__module__]
    if timm_name(op) != "AugmentOp" or (name not in _COLOUR_OPS and name not in _WARPS):
        raise ArgumentError("the op is unknown")
    # Compared as text, since a partial that has been pickled no longer equals the original.
    own = module.NAME_TO_OP[name], module.LEVEL_TO_ARG[name]
    if repr((op.aug_fn, op.level_fn)) != repr(own) or op.aug_fn.__module__ != module.__name__:
        raise ArgumentError("the op was changed")
    return AugmentOp(
        str(name),
        op.prob,
        op.magnitude,
        op.magnitude_std,
        op.magnitude_max or _FULL_MAGNITUDE,
        interpolation_names(op.kwargs["resample"], WARP_INTERPOLATIONS),
        op.kwargs["fillcolor"],
        op.hparams.get("translate_const", 0),
        op.hparams.get("translate_pct", 0.45),
    )


@dataclass(frozen=True)
class AugmentOp(Step):
    name: str
    p: float
    magnitude: float
    deviation: float  # of the magnitude; infinity draws it evenly from zero up
    most: float  # magnitude
    interpolations: tuple[str, ...]
    fill: Any
    shift_pixels: float
    shift_share: float

    _needs_bytes = True
    _channels = (1, 3)

    def __post_init__(self) -> None:
        self._set(fill=self._fill("fill"))

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        if rng.fraction() >= self.p:
            return []
        magnitude = self.magnitude
        if self.deviation == math.inf:
            magnitude *= rng.fraction()
        elif self.deviation > 0:
            magnitude += self.deviation * rng.normal()
        share = max(0.0, min(magnitude, self.most)) / _FULL_MAGNITUDE
        if self.name in _COLOUR_OPS:
            return [_COLOUR_OPS[self.name](share, rng)]
        _, height, width = shape
        matrix = self._matrix(height, width, rng.sign() * share)
        return [ops.Warp(matrix, height, width, rng.choice(self.interpolations), self.fill)]

    def _matrix(self, height: int, width: int, share: float) -> Matrix:
        if self.name == "Rotate":
            return matrices.rotation(height, width, share * 30)[0]
        across = "X" in self.name
        if self.name.startswith("Shear"):
            return (1, share * 0.3, 0, 0, 1, 0) if across else (1, 0, 0, share * 0.3, 1, 0)
        if self.name.endswith("Rel"):
            pixels = share * self.shift_share * (width if across else height)
        else:
            pixels = share * self.shift_pixels
        return (1, 0, pixels, 0, 1, 0) if across else (1, 0, 0, 0, 1, pixels)


@dataclass(frozen=True)
class RandAugment(Step):
    """timm's RandAugment. With `weights`, no op is drawn twice."""

    choices: tuple[AugmentOp, ...]
    layers: int
    weights: tuple[float, ...] | None

    _needs_bytes = True

    def _draw(self, shape: Shape, rng: Rng) -> Sequence[Step]:
        if self.weights is None:
            return [rng.choice(self.choices) for _ in range(self.layers)]
        weights, drawn = list(self.weights), []
        for _ in range(self.layers):
            position = rng.weighted_index(weights)
            weights[position] = 0
            drawn.append(self.choices[position])
        return drawn


class AutoAugment(T.RandomChoice):
    def _name(self) -> str:
        return "AutoAugment"
