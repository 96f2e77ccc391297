"""A user's list of steps, checked once and made ready for the planner."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from imagedata import transforms as T
from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata._images import kernel
from imagedata._images.fused import Affine
from imagedata._images.planner import Planner
from imagedata.transforms._step import Step

_METHODS: dict[type, Callable[..., None]] = {
    T.Resize: Planner.resize,
    T.CenterCrop: Planner.center_crop,
    T.RandomCrop: Planner.random_crop,
    T.RandomResizedCrop: Planner.random_resized_crop,
    T.RandomHorizontalFlip: Planner.flip,
    T.RandomRotation: Planner.rotate,
    T.Normalize: Planner.normalize,
    T.Standardize: Planner.standardize,
    T.Grayscale: Planner.grayscale,
    T.ColorJitter: Planner.jitter,
    T.RandomGamma: Planner.gamma,
}
RANDOM = (
    T.RandomCrop,
    T.RandomResizedCrop,
    T.RandomHorizontalFlip,
    T.RandomRotation,
    T.ColorJitter,
    T.RandomGamma,
)


class Segment(NamedTuple):
    """A run of our steps, and the user's callable that ends it, after which the size is unknown."""

    calls: list[tuple[Callable[..., None], Any]]  # each is a method of Planner and its argument
    hook: Any  # a Pillow step, another callable, or None at the end of the chain


def split(steps: tuple[Any, ...]) -> list[Segment]:
    segments = []
    calls: list[tuple[Callable[..., None], Any]] = []
    for step in steps:
        if type(step) in _METHODS:
            calls.append((_METHODS[type(step)], _affine(step) if isinstance(step, T.Normalize) else step))
        else:
            segments.append(Segment(calls, step))
            calls = []
    return [*segments, Segment(calls, None)] if calls or not segments else segments


def validate(steps: tuple[Any, ...], mode: str | None, dtype: np.dtype) -> None:
    """Refuse what could never work, or would give wrong pixels in silence."""
    channels = len(mode) if mode else None
    scaled_by = None
    for step in steps:
        _validate_kind(step)
        if scaled_by and isinstance(step, T.Pillow | T.ColorJitter | T.RandomGamma):
            raise ArgumentError(
                f"{type(step).__name__} works on values from 0 to 255, and {scaled_by} has scaled them. "
                f"Put {scaled_by} after it"
            )
        for field in ("mean", "std", "fill") if isinstance(step, Step) else ():
            count = len(getattr(step, field, (0,)))
            if channels and count not in (1, channels):
                raise ArgumentError(
                    f"{name_of(step)}'s {field} has {count} values, and the image has {channels} "
                    "channel(s) there. Give one value, or one for each channel"
                )
        if isinstance(step, T.Normalize | T.Standardize):
            scaled_by = name_of(step)
            if dtype == np.uint8:
                raise ArgumentError(
                    f"dtype='uint8' cannot hold what {scaled_by} gives. Pass dtype='float32' or 'float16', "
                    f"or leave {scaled_by} out and scale in the model"
                )
        elif isinstance(step, T.Grayscale):
            channels = step.num_output_channels
        elif not isinstance(step, Step):
            channels = scaled_by = None


def summarize(steps: tuple[Any, ...]) -> str:
    """One line that says where each step runs, for an ordinary JPEG."""
    fused = _count_fused(steps)
    places = {"kernel" if kernel.HAS_KERNEL else "Pillow": ["decode", *map(name_of, steps[:fused])]}
    for step in steps[fused:]:
        places.setdefault("NumPy" if isinstance(step, Step) else "Python", []).append(name_of(step))
    return "; ".join(f"{place}: {', '.join(names)}" for place, names in places.items())


def name_of(step: Any) -> str:
    if isinstance(step, T.Pillow):
        return f"Pillow({name_of(step.fn)})"
    return getattr(step, "__name__", type(step).__name__)


def _validate_kind(step: Any) -> None:
    if type(step) in _METHODS or isinstance(step, T.Pillow):
        return
    if isinstance(step, type):
        raise ArgumentTypeError(f"the step {step.__name__} is a class. Call it: {step.__name__}(...)")
    if not callable(step):
        raise ArgumentTypeError(
            f"a step must come from imagedata.transforms or be a callable, not {step!r}. "
            "Pass one step or a flat list of them"
        )
    modules = [getattr(step, "__module__", None) or "", *(kind.__module__ for kind in type(step).__mro__)]
    if any(module.partition(".")[0] == "torchvision" for module in modules):
        raise ArgumentTypeError(
            f"torchvision's {name_of(step)} does not work on NumPy arrays: some such steps silently do "
            "nothing. Wrap it as imagedata.transforms.Pillow(step), use our step of that name, "
            "or pass the whole chain to imagedata.torch.ImageFolder"
        )


def _count_fused(steps: tuple[Any, ...]) -> int:
    """How many leading steps the first pass takes, supposing that crops fit the image."""
    may_resize = may_crop = may_normalize = True
    for count, step in enumerate(steps):
        if isinstance(step, T.Resize | T.RandomResizedCrop):
            fits, may_resize = may_resize and step.interpolation in kernel.FILTERS, False
        elif isinstance(step, T.RandomCrop) and any(step.padding):
            fits = may_crop and may_normalize and step.padding_mode == "constant"
            may_resize = may_crop = False
        elif isinstance(step, T.RandomCrop | T.CenterCrop):
            fits = may_crop
        elif isinstance(step, T.Normalize):
            fits, may_resize, may_normalize = may_normalize, False, False
        else:
            fits = isinstance(step, T.RandomHorizontalFlip)
        if not fits:
            return count
    return len(steps)


def _affine(step: T.Normalize) -> Affine:
    mean, std = np.broadcast_arrays(step.mean, step.std)
    return Affine(1 / (step.max_pixel_value * std), -mean / std)
