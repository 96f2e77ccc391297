"""Our step for each of torchvision's, in both its versions."""

import collections
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from imagedata import transforms as T
from imagedata._errors import ArgumentError
from imagedata.torch._chains import timm_steps
from imagedata.torch._chains.image_state import ImageState, timm_name
from imagedata.torch._chains.variants import (
    ColorJitter,
    Identity,
    PadIfSmaller,
    RandAugment,
    RandomRotation,
    TrivialAugmentWide,
    WithMaskFill,
)
from imagedata.transforms._arguments import as_list
from imagedata.transforms._containers import library_of
from imagedata.transforms._policies import OP_NAMES, SIGNED_OPS
from imagedata.transforms._step import Step


def is_modified(step: Any) -> bool:
    """Whether the user has attached or replaced code of a step, which only calling it would run."""
    if isinstance(step, torch.nn.Module) and (step._forward_hooks or step._forward_pre_hooks):
        return True
    library, kind = library_of(type(step)), type(step)
    classes = [cls for cls in kind.__mro__ if library_of(cls) == library]
    methods = [getattr(value, "__func__", value) for cls in classes for value in vars(cls).values()]
    if any(isinstance(each, FunctionType) and library_of(each) != library for each in methods):
        return True
    return any(callable(getattr(kind, name, None)) for name in getattr(step, "__dict__", ()))


def flatten(transform: Any) -> list[Any]:
    if type(transform) in (v1.Compose, v2.Compose) and not is_modified(transform):
        return [step for part in transform.transforms for step in flatten(part)]
    return [] if transform is None else [transform]


def translate(step: Any, state: ImageState) -> Step | None:
    """Our step that gives the same as theirs on an image in this state, or None. It may raise ArgumentError."""
    if is_modified(step):
        return None
    # The older steps turn a tv_tensors.Image into a plain tensor, but only when they change it.
    if state.dtype is np.uint8 or (state.tv_image and not isinstance(step, v2.Transform)):
        return None
    if timm_name(step):
        return timm_steps.translate(step, state)
    name = type(step).__name__
    if name == "PadIfSmaller" and isinstance(step, v2.Transform) and not state.in_floats:
        return _keep_mask_fill(_pad_if_smaller(step, state), step)
    if type(step) not in (getattr(v1, name, None), getattr(v2, name, None)):
        return None
    translation = _ANYWHERE.get(name) or (None if state.in_floats else _ON_BYTES.get(name))
    return _keep_mask_fill(translation(step, state), step) if translation else None


def _are_bytes(state: ImageState) -> bool:
    return state.dtype in (None, torch.uint8)


def _look_up_fill(step: Any, kind: type) -> Any:
    """Version 2 also takes a fill for each type of input."""
    if not isinstance(fills := step.fill, dict):
        return fills
    if kind not in fills and "others" not in fills and not isinstance(fills, collections.defaultdict):
        raise ArgumentError("the fill is missing")
    return fills[kind] if kind in fills or "others" not in fills else fills["others"]


def _keep_mask_fill(ours: Step | None, step: Any) -> Step | None:
    fills = getattr(step, "fill", None)
    is_stated = isinstance(fills, dict) and tv_tensors.Mask in fills
    return WithMaskFill(ours, fills[tv_tensors.Mask]) if ours and is_stated else ours  # type: ignore[index]


def _convert_fill(step: Any, state: ImageState) -> list[float]:
    """On our scale of bytes."""
    fill = _look_up_fill(step, state.image_type)
    fill = as_list(0 if fill is None else fill)
    top = 1 if state.scaled else 255
    if not all(isinstance(value, int | float) and 0 <= value <= top for value in fill):
        raise ArgumentError("the fill is no colour")
    return [int(value) if _are_bytes(state) else value * 255 / top for value in fill]


def _keep_if_like_pillow(ours: Any, step: Any, state: ImageState) -> Step | None:
    """On tensors, antialiasing is optional, nearest picks other pixels, and only v2 on bytes clips bicubic."""
    clips = state.dtype == torch.uint8 and isinstance(step, v2.Transform)
    as_pillow = ours.interpolation == "bilinear" or (ours.interpolation == "bicubic" and clips)
    return ours if state.dtype is None or (step.antialias and as_pillow) else None


def _resize(step: Any, state: ImageState) -> Step | None:
    return _keep_if_like_pillow(T.Resize(step.size, step.interpolation, step.max_size), step, state)


def _random_resize(step: Any, state: ImageState) -> Step | None:
    return _keep_if_like_pillow(T.RandomResize(step.min_size, step.max_size, step.interpolation), step, state)


def _random_resized_crop(step: Any, state: ImageState) -> Step | None:
    ours = T.RandomResizedCrop(step.size, step.scale, step.ratio, step.interpolation)
    return _keep_if_like_pillow(ours, step, state)


def _scale_jitter(step: Any, state: ImageState) -> Step | None:
    return _keep_if_like_pillow(
        T.ScaleJitter(step.target_size, step.scale_range, step.interpolation), step, state
    )


def _shortest_size(step: Any, state: ImageState) -> Step | None:
    return _keep_if_like_pillow(
        T.RandomShortestSize(step.min_size, step.max_size, step.interpolation), step, state
    )


def _iou_crop(step: Any, state: ImageState) -> Step:
    ratios = step.min_aspect_ratio, step.max_aspect_ratio
    return T.RandomIoUCrop(step.min_scale, step.max_scale, *ratios, step.options, step.trials)


def _distort(step: Any, state: ImageState) -> Step | None:
    ours = T.RandomPhotometricDistort(step.brightness, step.contrast, step.saturation, step.hue, step.p)
    return ours if _are_bytes(state) or state.scaled else None


def _pad_if_smaller(step: Any, state: ImageState) -> Step | None:
    """torchvision's segmentation reference defines this class in its script, so it is tried before it is believed."""
    if not (hasattr(step, "fill") and isinstance(size := getattr(step, "size", None), int) and size > 2):
        return None
    fill, probe = _convert_fill(step, state), np.arange(6, dtype=np.uint8).reshape(1, 2, 3) + 7
    expected = np.full((3, size, size), np.reshape(fill, (-1, 1, 1)))
    expected[:, :2, :3] = probe
    padded = step(tv_tensors.Image(probe.repeat(3, 0)))
    return PadIfSmaller(size, tuple(map(float, fill))) if np.array_equal(padded, expected) else None


def _random_crop(step: Any, state: ImageState) -> Step | None:
    padding = step.padding
    if isinstance(step, v2.Transform) and padding:
        if step.pad_if_needed and step.padding_mode != "constant":  # v2 mirrors once, where we mirror twice
            return None
        left, right, top, bottom = padding
        padding = left, top, right, bottom
    return T.RandomCrop(step.size, padding, step.pad_if_needed, _convert_fill(step, state), step.padding_mode)


def _rotation(step: Any, state: ImageState) -> Step | None:
    if state.dtype is not None and step.expand:  # a tensor grows to another size
        return None
    kind = RandomRotation if state.dtype is None else T.RandomRotation
    return kind(step.degrees, step.interpolation, step.expand, step.center, _convert_fill(step, state))


def _affine(step: Any, state: ImageState) -> Step:
    arguments = step.degrees, step.translate, step.scale, step.shear, step.interpolation
    return T.RandomAffine(*arguments, _convert_fill(step, state), step.center)


def _jitter(step: Any, state: ImageState) -> Step | None:
    amounts = step.brightness, step.contrast, step.saturation, step.hue
    if _are_bytes(state):
        return ColorJitter(*amounts, on_tensor=state.dtype is not None)
    return T.ColorJitter(*amounts) if state.scaled else None


def _solarize(step: Any, state: ImageState) -> Step | None:
    if not (_are_bytes(state) or state.scaled):
        return None
    return T.RandomSolarize(step.threshold * (255 if state.scaled else 1), step.p)


def _has_stock_ops(step: Any) -> bool:
    """Version 2 keeps its ops in a table, which programs edit to drop or weaken some."""
    if not isinstance(step, v2.Transform):
        return True
    space, prefix = step._AUGMENTATION_SPACE, f"{type(step).__name__}.<lambda>"
    return list(space) == list(OP_NAMES) and all(
        (library_of(magnitudes), getattr(magnitudes, "__qualname__", ""), signed)
        == ("torchvision", prefix, name in SIGNED_OPS)
        for name, (magnitudes, signed) in space.items()
    )


def _rand_augment(step: Any, state: ImageState) -> Step | None:
    kind = T.RandAugment if isinstance(step, v2.Transform) else RandAugment
    arguments = (
        step.num_ops,
        step.magnitude,
        step.num_magnitude_bins,
        step.interpolation,
        _convert_fill(step, state),
    )
    return kind(*arguments) if _has_stock_ops(step) and (_are_bytes(state) or state.scaled) else None


def _trivial_augment(step: Any, state: ImageState) -> Step | None:
    kind = T.TrivialAugmentWide if isinstance(step, v2.Transform) else TrivialAugmentWide
    arguments = step.num_magnitude_bins, step.interpolation, _convert_fill(step, state)
    return kind(*arguments) if _has_stock_ops(step) and (_are_bytes(state) or state.scaled) else None


def _random_erasing(step: Any, state: ImageState) -> Step | None:
    # Version 1 takes no PIL image. On a float tensor, the value must wait until our image is scaled alike.
    takes_form = (
        state.in_floats
        or state.dtype == torch.uint8
        or (state.dtype is None and isinstance(step, v2.Transform))
    )
    value = "random" if step.value is None else step.value
    return T.RandomErasing(step.p, step.scale, step.ratio, value) if takes_form else None


def _translate_all(steps: Any, state: ImageState) -> list[Step] | None:
    ours = [translate(step, state) for part in steps for step in flatten(part)]
    return [step for step in ours if step] if all(ours) else None


def _random_apply(step: Any, state: ImageState) -> Step | None:
    ours = _translate_all(step.transforms, state)
    return T.RandomApply(ours, step.p) if ours else None


def _random_choice(step: Any, state: ImageState) -> Step | None:
    choices = []
    for part in step.transforms:
        if not (ours := _translate_all([part], state)):
            return None
        choices.append(ours[0] if len(ours) == 1 else T.RandomApply(ours, 1))
    return T.RandomChoice(choices, step.p)


_Translator = Callable[[Any, ImageState], Step | None]

_ANYWHERE: dict[str, _Translator] = {
    "Identity": lambda step, state: Identity(),
    "RandomHorizontalFlip": lambda step, state: T.RandomHorizontalFlip(step.p),
    "RandomVerticalFlip": lambda step, state: T.RandomVerticalFlip(step.p),
    "SanitizeBoundingBoxes": lambda step, state: T.SanitizeBoundingBoxes(step.min_size, step.min_area),
    "ClampBoundingBoxes": lambda step, state: Identity(),
    "ConvertBoundingBoxFormat": lambda step, state: (
        Identity() if getattr(step.format, "value", step.format) == "XYXY" else None
    ),
    "RandomErasing": _random_erasing,
    "RandomApply": _random_apply,
    "RandomChoice": _random_choice,
}
_ON_BYTES: dict[str, _Translator] = {
    "Resize": _resize,
    "RandomResize": _random_resize,
    "RandomResizedCrop": _random_resized_crop,
    "CenterCrop": lambda step, state: T.CenterCrop(step.size),
    "RandomCrop": _random_crop,
    "Pad": lambda step, state: T.Pad(step.padding, _convert_fill(step, state), step.padding_mode),
    "RandomZoomOut": lambda step, state: T.RandomZoomOut(_convert_fill(step, state), step.side_range, step.p),
    "ScaleJitter": _scale_jitter,
    "RandomShortestSize": _shortest_size,
    "RandomIoUCrop": _iou_crop,
    "RandomPhotometricDistort": _distort,
    "RandomRotation": _rotation,
    "RandomAffine": _affine,
    "ColorJitter": _jitter,
    "Grayscale": lambda step, state: T.Grayscale(step.num_output_channels),
    "RandomGrayscale": lambda step, state: T.RandomGrayscale(step.p),
    "RandomSolarize": _solarize,
    "GaussianBlur": lambda step, state: T.GaussianBlur(step.kernel_size, step.sigma),
    "RandAugment": _rand_augment,
    "TrivialAugmentWide": _trivial_augment,
}
