"""Translating a chain of torchvision's and timm's steps into ours, as far as they give the same result."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from imagedata import transforms as T
from imagedata._call_stack import warn_user
from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata.torch._chains.image_state import ImageState, convert
from imagedata.torch._chains.torchvision_steps import flatten, is_modified, translate
from imagedata.torch._chains.variants import RGB
from imagedata.transforms import _step
from imagedata.transforms._arrays import to_pillow
from imagedata.transforms._containers import as_tuple, check_all, library_of
from imagedata.transforms._hooks import Finished, Wrap, name_of

# torchvision's steps that leave every pixel in its place: those that take a PIL image, and the others.
_COLOUR_STEPS = (
    *(
        "ColorJitter",
        "GaussianBlur",
        "Grayscale",
        "Identity",
        "JPEG",
        "RandomAdjustSharpness",
        "RandomAutocontrast",
    ),
    *(
        "RandomChannelPermutation",
        "RandomEqualize",
        "RandomGrayscale",
        "RandomInvert",
        "RandomPhotometricDistort",
    ),
    *("RandomPosterize", "RandomSolarize", "RGB"),
)
_TENSOR_STEPS = (
    *(
        "ConvertImageDtype",
        "GaussianNoise",
        "Normalize",
        "PILToTensor",
        "RandomErasing",
        "ToDtype",
        "ToImage",
    ),
    *("ToPILImage", "ToPureTensor", "ToTensor"),
)


class _Translation(NamedTuple):
    """A chain as far as it is translated.

    Our steps on bytes may move ahead of the user's conversions, such as ToTensor. Those are kept in `passed`, and
    run after all if a later step cannot be translated.
    """

    state: ImageState
    on_bytes: tuple[Any, ...] = ()
    on_floats: tuple[Any, ...] = ()
    passed: tuple[Any, ...] = ()  # the user's conversions, and the user's steps that `on_floats` replaces

    def steps(self) -> list[Any]:
        state = self.state
        is_due = state.dtype == torch.float32 and (state.normalize or state.scaled)
        return [*self.on_bytes, *self.on_floats, *([state.make_scaling_step()] if is_due else [])]


def plan_chain(
    transform: Callable[[Any], Any] | None, mode: str | None = "RGB", dtype: Any = "float32"
) -> list[Any]:
    """Steps with which a Decoder(exif=False, drop_alpha=True) gives what `transform` gives, of the same type.

    Steps are matched by their exact class, since a subclass may do anything. From the first one that is not
    matched, the user's own objects run, on a PIL image. `mode` and `dtype` are the dataset's.
    """
    _check_chain(transform)
    steps = _translate_chain(flatten(transform), len(mode) if mode else None)
    keeps_dtype = isinstance(steps[-1], Wrap) and steps[-1].dtype in (None, str(dtype))
    if transform is not None and dtype != "float32" and not keeps_dtype:
        warn_user(
            f"dtype='{dtype}' has no effect, since this transform's own steps decide the type of its result. "
            "Leave it out, and convert the type in the transform."
        )
    return steps


def translate_for_any_dataset(transform: Callable[[Any], Any]) -> list[Any]:
    """As `plan_chain`, but a colour step that is not matched runs by itself, so that targets can follow later ones."""
    _check_chain(transform)
    steps = _translate_chain(flatten(transform), None, isolates_colour=True)
    return steps[:-1] if isinstance(steps[-1], _UntranslatedSteps) and not steps[-1].fn.transforms else steps


def _check_chain(transform: Any) -> None:
    for step in (step for part in as_tuple(transform) for step in flatten(part)):
        if isinstance(step, _step.Step):
            raise ArgumentTypeError(
                f"{step._name()} is a step of imagedata.transforms, which cannot stand in a chain for PIL images. "
                "Pass a list of such steps to imagedata.open, or use torchvision's step"
            )
        if library_of(step) == "albumentations":
            raise ArgumentTypeError(
                f"albumentations' {name_of(step)} takes named HWC images, and this chain gives PIL images. Wrap it "
                "as imagedata.transforms.Albumentations(pipeline), and pass that to imagedata.open"
            )
    if transform is not None and not callable(transform):
        raise ArgumentTypeError(
            f"transform must be a callable, such as a Compose of steps, not {transform!r}"
        )


def _translate_chain(steps: list[Any], channels: int | None, isolates_colour: bool = False) -> list[Any]:
    translation = _Translation(ImageState())
    for position, step in enumerate(steps):
        try:
            advanced = _advance(translation, step, channels)
            if advanced:
                _channels_after(advanced.steps(), channels)
        except ArgumentError:  # they take an argument, or an order of steps, that we refuse
            advanced = None
        holds_bytes = translation.state.dtype in (None, torch.uint8)
        if not advanced and isolates_colour and holds_bytes and _consists_of(step, _COLOUR_STEPS):
            advanced = translation._replace(on_bytes=(*translation.on_bytes, T.Photometric(T.Pillow(step))))
        if not advanced:
            rest = _UntranslatedSteps(_Compose([*translation.passed, *steps[position:]]))
            keeps_places = all(_consists_of(each, _COLOUR_STEPS + _TENSOR_STEPS) for each in steps[position:])
            return [*translation.on_bytes, T.Photometric(rest) if isolates_colour and keeps_places else rest]
        translation = advanced
    state = translation.state
    if state.dtype is None:
        return [*translation.on_bytes, _UntranslatedSteps(_Compose(list(translation.passed)))]
    wrap = np.asarray if state.dtype is np.uint8 else _as_tv_image if state.tv_image else _as_tensor
    return [*translation.steps(), Wrap(wrap, None if state.dtype == torch.float32 else "uint8")]


def _advance(translation: _Translation, step: Any, channels: int | None) -> _Translation | None:
    state, on_bytes, on_floats, passed = translation
    if is_modified(step):
        return None
    if type(step) is v2.RGB:
        is_rgb = _channels_after(on_bytes, channels) == 3
        if is_rgb or (channels is None and state.dtype in (None, torch.uint8)):
            return translation if is_rgb else translation._replace(on_bytes=(*on_bytes, RGB()))
        return None
    if converted := convert(step, state):
        return _Translation(converted, on_bytes, on_floats, (*passed, step))
    if not (state.normalize or state.in_floats) and (ours := translate(step, state)):
        return translation._replace(on_bytes=(*on_bytes, ours))
    if state.dtype == torch.float32:
        in_floats = state._replace(scaled=False, normalize=None, in_floats=True)
        if ours := translate(step, in_floats):
            scaling = [state.make_scaling_step()] if state != in_floats else []
            return _Translation(in_floats, on_bytes, (*on_floats, *scaling, ours), (*passed, step))
    return None


def _consists_of(step: Any, names: tuple[str, ...]) -> bool:
    """Whether it is one of torchvision's steps of these names, or chooses among such."""
    name = type(step).__name__
    if type(step) not in (getattr(v1, name, None), getattr(v2, name, None)) or is_modified(step):
        return False
    if name in ("Compose", "RandomApply", "RandomChoice", "RandomOrder"):
        return all(_consists_of(each, names) for each in step.transforms)
    return name in names


def _channels_after(steps: Any, channels: int | None) -> int | None:
    """Raises ArgumentError where the decoder would."""
    return check_all(steps, _step.Form(channels, ends_as_bytes=False)).channels


class _UntranslatedSteps(T.Pillow):
    """Runs the user's own objects for the rest of a chain. Whatever they return is the sample, even a PIL image."""

    fn: Any

    def _check(self, form: _step.Form) -> _step.Form:
        if form.targets and form.targets.name:
            raise ArgumentError(
                f"the steps {self.fn.__name__} cannot all be translated, and may move pixels, so the "
                f"{form.targets.name} could not follow. Use steps of imagedata.transforms in their place, with "
                "Photometric(Pillow(step)) for one that leaves every pixel where it is"
            )
        return super()._check(form)

    def _call(self, image: Any, seed: int, last: bool) -> Finished:
        return Finished(self.fn(to_pillow(image)))


class _Compose(v1.Compose):
    """A Compose whose name lists its steps, for the stats."""

    def __init__(self, steps: list[Any]) -> None:
        super().__init__(steps)
        self.__name__ = ", ".join(map(name_of, steps)) or "to a PIL image"


def _as_tensor(image: np.ndarray) -> Any:
    return torch.from_numpy(image)


def _as_tv_image(image: np.ndarray) -> Any:
    return torch.from_numpy(image).as_subclass(tv_tensors.Image)
