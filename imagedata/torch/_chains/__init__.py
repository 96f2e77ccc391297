"""Translating a chain of torchvision's and timm's steps into ours, as far as they give the same result."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from imagedata import transforms as T
from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata.torch._chains.form import Form, convert
from imagedata.torch._chains.torchvision_steps import flatten, translate
from imagedata.transforms import _step
from imagedata.transforms._arrays import to_pillow
from imagedata.transforms._containers import check_all
from imagedata.transforms._hooks import Finished, Wrap, name_of


class _Progress(NamedTuple):
    """Our steps on bytes may pass their conversions, which are kept in case they must run after all."""

    form: Form
    on_bytes: tuple[Any, ...] = ()
    on_floats: tuple[Any, ...] = ()
    passed: tuple[Any, ...] = ()  # their conversions, and the steps that `on_floats` stands for

    def steps(self) -> list[Any]:
        form = self.form
        is_due = form.dtype == torch.float32 and (form.normalize or form.scaled)
        return [*self.on_bytes, *self.on_floats, *([form.scaling()] if is_due else [])]


def plan_chain(transform: Callable[[Any], Any] | None) -> list[Any]:
    """Steps with which a Decoder(exif=False, drop_alpha=True) gives what `transform` gives, of the same type.

    Steps are matched by their exact class, since a subclass may do anything. From the first one that is not
    matched, the user's own objects run, on a PIL image.
    """
    if transform is not None and not callable(transform):
        raise ArgumentTypeError(
            f"transform must be a callable, such as a Compose of steps, not {transform!r}"
        )
    progress, steps = _Progress(Form()), flatten(transform)
    for place, step in enumerate(steps):
        try:
            advanced = _advance(progress, step)
            if advanced:
                _channels_after(advanced.steps())
        except ArgumentError:  # they take an argument, or an order of steps, that we refuse
            advanced = None
        if not advanced:
            return [*progress.on_bytes, _Rest(_Compose([*progress.passed, *steps[place:]]))]
        progress = advanced
    form = progress.form
    if form.dtype is None:
        return [*progress.on_bytes, _Rest(_Compose(list(progress.passed)))]
    wrap = np.asarray if form.dtype is np.uint8 else _as_tv_image if form.tv_image else _as_tensor
    return [*progress.steps(), Wrap(wrap, None if form.dtype == torch.float32 else "uint8")]


def _advance(progress: _Progress, step: Any) -> _Progress | None:
    form, on_bytes, on_floats, passed = progress
    if type(step) is v2.RGB:
        return progress if _channels_after(on_bytes) == 3 else None
    if converted := convert(step, form):
        return _Progress(converted, on_bytes, on_floats, (*passed, step))
    if not (form.normalize or form.in_floats) and (ours := translate(step, form)):
        return progress._replace(on_bytes=(*on_bytes, ours))
    if form.dtype == torch.float32:
        in_floats = form._replace(scaled=False, normalize=None, in_floats=True)
        if ours := translate(step, in_floats):
            scaling = [form.scaling()] if form != in_floats else []
            return _Progress(in_floats, on_bytes, (*on_floats, *scaling, ours), (*passed, step))
    return None


def _channels_after(steps: Any) -> int | None:
    """Raises ArgumentError where the decoder would."""
    return check_all(steps, _step.Form(3, ends_as_bytes=False)).channels


class _Rest(T.Pillow):
    """Whatever the steps left to the user's objects return is the sample, a PIL image too."""

    def _call(self, image: Any, seed: int, last: bool) -> Finished:
        return Finished(self.fn(to_pillow(image)))


class _Compose(v1.Compose):
    """With a name that lists its steps in the stats."""

    def __init__(self, steps: list[Any]) -> None:
        super().__init__(steps)
        self.__name__ = ", ".join(map(name_of, steps))


def _as_tensor(image: np.ndarray) -> Any:
    return torch.from_numpy(image)


def _as_tv_image(image: np.ndarray) -> Any:
    return torch.from_numpy(image).as_subclass(tv_tensors.Image)
