"""Translating a torchvision chain into our steps, as far as they give the same result."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from imagedata import transforms as T
from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata.transforms._hooks import Wrap


class _Form(NamedTuple):
    """What torchvision would be holding at some point of the chain."""

    dtype: Any = None  # None for a PIL image
    scaled: bool = False  # divided by 255
    normalize: T.Normalize | None = None
    tv_image: bool = False


def plan_chain(transform: Callable[[Any], Any] | None) -> list[Any]:
    """Steps with which a Decoder(like_torchvision=True) gives what `transform` gives, of the same type.

    Steps are matched by their exact class, since a subclass may do anything. From the first one that is not
    matched, torchvision's own code runs, on a PIL image.
    """
    if transform is not None and not callable(transform):
        raise ArgumentTypeError(
            f"transform must be a callable, such as a Compose of steps, not {transform!r}"
        )
    ours: list[Any] = []
    form = _Form()
    # Crops, flips and resizes may pass conversions, which are kept in case they must run after all.
    conversions = []
    steps = _flatten(transform)
    for place, step in enumerate(steps):
        if geometry := _translate_geometry(step, form):
            ours.append(geometry)
        elif converted := _convert(step, form):
            form = converted
            conversions.append(step)
        else:
            return [*ours, T.Pillow(_Rest(conversions + steps[place:]))]
    if form.dtype != torch.float32:
        return [*ours, T.Pillow(_Rest(conversions))]
    if form.normalize or form.scaled:
        ours.append(form.normalize or T.Normalize(0, 1))
    return [*ours, Wrap(_as_tv_image if form.tv_image else _as_tensor)]


class _Rest(v1.Compose):
    """The steps left to torchvision, under a name that lists them in the stats."""

    def __init__(self, steps: list[Any]) -> None:
        super().__init__(steps)
        self.__name__ = ", ".join(getattr(step, "__name__", type(step).__name__) for step in steps)


def _flatten(transform: Any) -> list[Any]:
    if type(transform) in (v1.Compose, v2.Compose):
        return [step for part in transform.transforms for step in _flatten(part)]
    return [] if transform is None else [transform]


def _translate_geometry(step: Any, form: _Form) -> Any:
    """Our step for a crop, resize or flip, or None."""
    kind = type(step)
    # The older steps turn a tv_tensors.Image into a plain tensor, but only when they change it.
    if form.normalize or (form.tv_image and not isinstance(step, v2.Transform)):
        return None
    try:
        if kind in (v1.RandomHorizontalFlip, v2.RandomHorizontalFlip):
            return T.RandomHorizontalFlip(step.p)
        if kind in (v1.CenterCrop, v2.CenterCrop):
            return T.CenterCrop(step.size)
        if kind in (v1.RandomCrop, v2.RandomCrop):
            return _translate_random_crop(step, form)
        if kind in (v1.Resize, v2.Resize):
            ours: Any = T.Resize(step.size, step.interpolation, step.max_size)
        elif kind in (v1.RandomResizedCrop, v2.RandomResizedCrop):
            ours = T.RandomResizedCrop(step.size, step.scale, step.ratio, step.interpolation)
        else:
            return None
    except ArgumentError:
        return None
    # On tensors, antialiasing is optional, nearest picks other pixels, and only v2 on bytes clips bicubic.
    clips = form.dtype == torch.uint8 and isinstance(step, v2.Transform)
    as_pillow = ours.interpolation == "bilinear" or (ours.interpolation == "bicubic" and clips)
    return ours if form.dtype is None or (step.antialias and as_pillow) else None


def _translate_random_crop(step: Any, form: _Form) -> T.RandomCrop | None:
    padding = step.padding
    if isinstance(step, v2.Transform) and padding:
        if step.pad_if_needed and step.padding_mode != "constant":  # v2 mirrors once, where we mirror twice
            return None
        left, right, top, bottom = padding
        padding = left, top, right, bottom
    ours = T.RandomCrop(step.size, padding, step.pad_if_needed, step.fill, step.padding_mode)
    same_fills = range(1 if form.scaled else 256)
    return ours if all(fill in same_fills for fill in ours.fill) else None


def _convert(step: Any, form: _Form) -> _Form | None:
    """The form after a step that changes only type or scale, or None for any other."""
    kind = type(step)
    if kind is v2.RGB:
        return form
    if kind is v2.ToImage:
        return form._replace(dtype=form.dtype or torch.uint8, tv_image=True)
    if kind is v2.ToPureTensor:
        return form._replace(tv_image=False)
    if form.dtype is None:
        if kind in (v1.PILToTensor, v2.PILToTensor):
            return _Form(torch.uint8)
        if kind in (v1.ToTensor, v2.ToTensor) and torch.get_default_dtype() == torch.float32:
            return _Form(torch.float32, scaled=True)
        return None
    if form.tv_image and not isinstance(step, v2.Transform):
        return None
    if kind in (v2.ToDtype, v1.ConvertImageDtype, v2.ConvertImageDtype):
        if step.dtype == form.dtype:
            return form
        if step.dtype == torch.float32:
            return form._replace(dtype=torch.float32, scaled=kind is not v2.ToDtype or step.scale)
    if kind in (v1.Normalize, v2.Normalize) and form.dtype == torch.float32 and not form.normalize:
        try:
            return form._replace(normalize=T.Normalize(step.mean, step.std, 255 if form.scaled else 1))
        except ArgumentError:
            return None
    return None


def _as_tensor(image: np.ndarray) -> Any:
    return torch.from_numpy(image)


def _as_tv_image(image: np.ndarray) -> Any:
    return torch.from_numpy(image).as_subclass(tv_tensors.Image)
