"""Our step for each of torchvision's, in both its versions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from imagedata import transforms as T
from imagedata._errors import ArgumentError
from imagedata.torch._chains import timm_steps
from imagedata.torch._chains.form import Form, timm_name
from imagedata.transforms import _ops as ops
from imagedata.transforms._arguments import as_list
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Step


def flatten(transform: Any) -> list[Any]:
    if type(transform) in (v1.Compose, v2.Compose):
        return [step for part in transform.transforms for step in flatten(part)]
    return [] if transform is None else [transform]


def translate(step: Any, form: Form) -> Step | None:
    """None if we have no step that gives the same on an image of this form. May raise ArgumentError."""
    # The older steps turn a tv_tensors.Image into a plain tensor, but only when they change it.
    if form.dtype is np.uint8 or (form.tv_image and not isinstance(step, v2.Transform)):
        return None
    if timm_name(step):
        return timm_steps.translate(step, form)
    name = type(step).__name__
    if type(step) not in (getattr(v1, name, None), getattr(v2, name, None)):
        return None
    translation = _ANYWHERE.get(name) or (None if form.in_floats else _ON_BYTES.get(name))
    return translation(step, form) if translation else None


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


def _are_bytes(form: Form) -> bool:
    return form.dtype in (None, torch.uint8)


def _fill(step: Any, form: Form) -> list[float]:
    """On our scale of bytes."""
    fill = as_list(0 if step.fill is None else step.fill)
    top = 1 if form.scaled else 255
    if not all(isinstance(value, int | float) and 0 <= value <= top for value in fill):
        raise ArgumentError("the fill is no colour")
    return [int(value) if _are_bytes(form) else value * 255 / top for value in fill]


def _if_resized_as_pillow(ours: Any, step: Any, form: Form) -> Step | None:
    """On tensors, antialiasing is optional, nearest picks other pixels, and only v2 on bytes clips bicubic."""
    clips = form.dtype == torch.uint8 and isinstance(step, v2.Transform)
    as_pillow = ours.interpolation == "bilinear" or (ours.interpolation == "bicubic" and clips)
    return ours if form.dtype is None or (step.antialias and as_pillow) else None


def _resize(step: Any, form: Form) -> Step | None:
    return _if_resized_as_pillow(T.Resize(step.size, step.interpolation, step.max_size), step, form)


def _random_resize(step: Any, form: Form) -> Step | None:
    return _if_resized_as_pillow(T.RandomResize(step.min_size, step.max_size, step.interpolation), step, form)


def _random_resized_crop(step: Any, form: Form) -> Step | None:
    ours = T.RandomResizedCrop(step.size, step.scale, step.ratio, step.interpolation)
    return _if_resized_as_pillow(ours, step, form)


def _random_crop(step: Any, form: Form) -> Step | None:
    padding = step.padding
    if isinstance(step, v2.Transform) and padding:
        if step.pad_if_needed and step.padding_mode != "constant":  # v2 mirrors once, where we mirror twice
            return None
        left, right, top, bottom = padding
        padding = left, top, right, bottom
    return T.RandomCrop(step.size, padding, step.pad_if_needed, _fill(step, form), step.padding_mode)


def _rotation(step: Any, form: Form) -> Step | None:
    if form.dtype is not None and step.expand:  # a tensor grows to another size
        return None
    kind = RandomRotation if form.dtype is None else T.RandomRotation
    return kind(step.degrees, step.interpolation, step.expand, step.center, _fill(step, form))


def _affine(step: Any, form: Form) -> Step:
    arguments = step.degrees, step.translate, step.scale, step.shear, step.interpolation
    return T.RandomAffine(*arguments, _fill(step, form), step.center)


def _jitter(step: Any, form: Form) -> Step | None:
    amounts = step.brightness, step.contrast, step.saturation, step.hue
    if _are_bytes(form):
        return ColorJitter(*amounts, on_tensor=form.dtype is not None)
    return T.ColorJitter(*amounts) if form.scaled else None


def _solarize(step: Any, form: Form) -> Step | None:
    if not (_are_bytes(form) or form.scaled):
        return None
    return T.RandomSolarize(step.threshold * (255 if form.scaled else 1), step.p)


def _rand_augment(step: Any, form: Form) -> Step | None:
    kind = T.RandAugment if isinstance(step, v2.Transform) else RandAugment
    arguments = step.num_ops, step.magnitude, step.num_magnitude_bins, step.interpolation, _fill(step, form)
    return kind(*arguments) if _are_bytes(form) or form.scaled else None


def _trivial_augment(step: Any, form: Form) -> Step | None:
    kind = T.TrivialAugmentWide if isinstance(step, v2.Transform) else TrivialAugmentWide
    arguments = step.num_magnitude_bins, step.interpolation, _fill(step, form)
    return kind(*arguments) if _are_bytes(form) or form.scaled else None


def _erasing(step: Any, form: Form) -> Step | None:
    # Version 1 takes no PIL image. On a float tensor, the value must wait until our image is scaled alike.
    takes_form = (
        form.in_floats or form.dtype == torch.uint8 or (form.dtype is None and isinstance(step, v2.Transform))
    )
    value = "random" if step.value is None else step.value
    return T.RandomErasing(step.p, step.scale, step.ratio, value) if takes_form else None


def _translate_all(steps: Any, form: Form) -> list[Step] | None:
    ours = [translate(step, form) for part in steps for step in flatten(part)]
    return [step for step in ours if step] if all(ours) else None


def _random_apply(step: Any, form: Form) -> Step | None:
    ours = _translate_all(step.transforms, form)
    return T.RandomApply(ours, step.p) if ours else None


def _random_choice(step: Any, form: Form) -> Step | None:
    choices = []
    for part in step.transforms:
        if not (ours := _translate_all([part], form)):
            return None
        choices.append(ours[0] if len(ours) == 1 else T.RandomApply(ours, 1))
    return T.RandomChoice(choices, step.p)


_Translation = Callable[[Any, Form], Step | None]

_ANYWHERE: dict[str, _Translation] = {
    "Identity": lambda step, form: Identity(),
    "RandomHorizontalFlip": lambda step, form: T.RandomHorizontalFlip(step.p),
    "RandomVerticalFlip": lambda step, form: T.RandomVerticalFlip(step.p),
    "RandomErasing": _erasing,
    "RandomApply": _random_apply,
    "RandomChoice": _random_choice,
}
_ON_BYTES: dict[str, _Translation] = {
    "Resize": _resize,
    "RandomResize": _random_resize,
    "RandomResizedCrop": _random_resized_crop,
    "CenterCrop": lambda step, form: T.CenterCrop(step.size),
    "RandomCrop": _random_crop,
    "RandomRotation": _rotation,
    "RandomAffine": _affine,
    "ColorJitter": _jitter,
    "Grayscale": lambda step, form: T.Grayscale(step.num_output_channels),
    "RandomGrayscale": lambda step, form: T.RandomGrayscale(step.p),
    "RandomSolarize": _solarize,
    "GaussianBlur": lambda step, form: T.GaussianBlur(step.kernel_size, step.sigma),
    "RandAugment": _rand_augment,
    "TrivialAugmentWide": _trivial_augment,
}
