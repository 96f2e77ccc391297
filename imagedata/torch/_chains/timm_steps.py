"""timm's crops and erasing as steps, under timm's names. Nothing here imports timm."""

import math
from dataclasses import dataclass
from typing import Any

from imagedata._errors import SampleError
from imagedata.torch._chains import timm_policies
from imagedata.torch._chains.image_state import ImageState, timm_name
from imagedata.transforms import _ops as ops
from imagedata.transforms import _sizes as sizes
from imagedata.transforms._arguments import interpolation_names
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Step


def translate(step: Any, state: ImageState) -> Step | None:
    name = timm_name(step)
    if name == "RandomErasing":
        if not state.in_floats:
            return None
        ratio = math.exp(step.log_aspect_ratio[0]), math.exp(step.log_aspect_ratio[1])
        area, count = (step.min_area, step.max_area), (step.min_count, step.max_count)
        return RandomErasing(step.probability, area, ratio, count, step.mode)
    if state.dtype is not None:
        return None
    if name == "RandomResizedCropAndInterpolation":
        interpolations = interpolation_names(step.interpolation)
        return RandomResizedCropAndInterpolation(step.size, step.scale, step.ratio, interpolations)
    if name == "ResizeKeepRatio":
        scale = step.random_scale_prob, tuple(step.random_scale_range), step.random_scale_area
        aspect = step.random_aspect_prob, tuple(step.random_aspect_range)
        return ResizeKeepRatio(
            step.size, step.longest, interpolation_names(step.interpolation), *scale, *aspect
        )
    if name in ("CenterCropOrPad", "RandomCropOrPad"):
        kind = CenterCropOrPad if name == "CenterCropOrPad" else RandomCropOrPad
        return kind(step.size, step.fill, step.padding_mode)
    return TrimBorder(step.border_size) if name == "TrimBorder" else timm_policies.translate(step)


@dataclass(frozen=True)
class RandomResizedCropAndInterpolation(Step):
    size: Any
    scale: Any
    ratio: Any
    interpolations: tuple[str, ...]

    def __post_init__(self) -> None:
        scale, ratio = self._range("scale", least=0), self._range("ratio", least=1e-6)
        self._set(size=self._height_and_width("size"), scale=scale, ratio=ratio)

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        crop = sizes.random_crop(shape[1], shape[2], self.scale, self.ratio, rng)
        return [crop, ops.Resize(self.size[0], self.size[1], rng.choice(self.interpolations))]


@dataclass(frozen=True)
class ResizeKeepRatio(Step):
    """`longest` is 0 to cover `size`, and 1 to fit within it."""

    size: tuple[int, int]
    longest: float
    interpolations: tuple[str, ...]
    scale_probability: float
    scale: tuple[float, float]
    scales_area: bool
    aspect_probability: float
    aspect: tuple[float, float]

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        _, height, width = shape
        reductions = height / self.size[0], width / self.size[1]
        reduction = max(reductions) * self.longest + min(reductions) * (1 - self.longest)
        factor = stretch = 1.0
        if rng.fraction() < self.scale_probability:
            factor = rng.uniform(*self.scale) ** (-0.5 if self.scales_area else 1)
        if rng.fraction() < self.aspect_probability:
            stretch = math.sqrt(rng.log_uniform(*self.aspect))
        rows, columns = (
            round(height * (factor / stretch) / reduction),
            round(width * (factor * stretch) / reduction),
        )
        return [ops.Resize(max(rows, 1), max(columns, 1), rng.choice(self.interpolations))]


@dataclass(frozen=True)
class CenterCropOrPad(Step):
    size: Any
    fill: Any
    padding_mode: str

    def __post_init__(self) -> None:
        self._set(size=self._height_and_width("size"), fill=tuple(map(math.floor, self._fill("fill"))))

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        _, height, width = shape
        top, left, rows, columns, _ = crop = self._crop(height, width, rng)
        if self.padding_mode == "constant":
            return [crop]
        margins = max(-left, 0), max(-top, 0), max(left + columns - width, 0), max(top + rows - height, 0)
        return [ops.Pad(*margins, self.padding_mode), ops.Crop(max(top, 0), max(left, 0), rows, columns)]

    def _crop(self, height: int, width: int, rng: Rng) -> ops.Crop:
        return sizes.central_crop(height, width, self.size, self.fill)


class RandomCropOrPad(CenterCropOrPad):
    def _crop(self, height: int, width: int, rng: Rng) -> ops.Crop:
        rows, columns = self.size
        top, left = (min(spare, 0) + rng.up_to(abs(spare)) for spare in (height - rows, width - columns))
        return ops.Crop(top, left, rows, columns, self.fill)


@dataclass(frozen=True)
class TrimBorder(Step):
    border: int

    _random = False

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        _, height, width = shape
        if min(height, width) <= 2 * self.border:
            raise SampleError(
                f"TrimBorder({self.border}) leaves nothing of {width} x {height} pixels. Lower crop_border_pixels"
            )
        return [ops.Crop(self.border, self.border, height - 2 * self.border, width - 2 * self.border)]


@dataclass(frozen=True)
class RandomErasing(Step):
    """Several rectangles share the area. They hold zeros, or by `mode` one "rand" colour or "pixel" noise."""

    p: float
    area: tuple[float, float]
    ratio: tuple[float, float]
    count: tuple[int, int]
    mode: str

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        if rng.fraction() >= self.p:
            return []
        count = self.count[0] + rng.up_to(self.count[1] - self.count[0])
        erased: list[Op] = []
        for _ in range(count):
            scale = self.area[0] / count, self.area[1] / count
            if patch := sizes.random_patch(shape[1], shape[2], scale, self.ratio, rng):
                colour = tuple(rng.normal() for _ in range(shape[0])) if self.mode == "rand" else ops.BLACK
                erased.append(ops.Erase(*patch, colour, (float(self.mode == "pixel"),), rng.seed(32)))
        return erased
