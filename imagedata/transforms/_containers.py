"""Steps that hold other steps, and how a user's list becomes steps."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata.transforms import _ops as ops
from imagedata.transforms._hooks import Function, Hook, Wrap, name_of
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Form, Step

# Libraries whose steps go wrong on our float arrays, with what happens and the remedy.
_NEED_A_WRAPPER = {
    "albumentations": "takes named HWC images. Wrap it as imagedata.transforms.Albumentations(pipeline)",
    "timm": "does not work on NumPy arrays. Pass imagedata.torch.translate(transform) with the whole chain",
    "torchvision": "does not work on NumPy arrays: some such steps silently do nothing. Pass "
    "imagedata.torch.translate(transform) with the whole chain, or use our step of that name",
}


def as_tuple(steps: Any) -> tuple[Any, ...]:
    """One step, a list of them, or None. A list may hold lists, such as the one that ``translate`` gives."""
    if not isinstance(steps, list | tuple):
        return () if steps is None else (steps,)
    return tuple(step for each in steps for step in (as_tuple(each) if isinstance(each, list) else [each]))


def as_step(step: Any) -> Step:
    if isinstance(step, type):
        raise ArgumentTypeError(f"the step {step.__name__} is a class. Call it: {step.__name__}(...)")
    if isinstance(step, Wrap):
        raise ArgumentTypeError(
            "a translated chain that gives tensors must end the dataset's own steps. Put the later steps into the "
            "chain, or leave the conversion to a tensor out of it"
        )
    if not callable(step):
        if isinstance(step, Step):
            return step
        raise ArgumentTypeError(
            f"a step must come from imagedata.transforms or be a callable, not {step!r}. "
            "Pass one step or a list of them"
        )
    first = step  # the callable that would get the array
    while library_of(first) == "torch" and type(first).__name__ == "Sequential" and len(first):
        first = first[0]
    # A user's subclass of another library's step may take a plain array, so only torchvision's are refused.
    inherited = set(map(library_of, type(first).__mro__)) & {"torchvision"}
    for library in ({library_of(first)} | inherited) & _NEED_A_WRAPPER.keys():
        raise ArgumentTypeError(f"{library}'s {name_of(first)} {_NEED_A_WRAPPER[library]}")
    return Function(step)


def library_of(step: Any) -> str:
    """The package that defines a function, a class or an object's class."""
    return (getattr(step, "__module__", None) or "").partition(".")[0]


def check_all(steps: Sequence[Step], form: Form) -> Form:
    for step in steps:
        form = step._check(form)
    return form


def _merge_forms(forms: list[Form]) -> Form:
    """What is known of an image that has one of these forms."""
    channels = {form.channels for form in forms}
    scaled_by = next((form.scaled_by for form in forms if form.scaled_by), None)
    holds_bytes = all(form.holds_bytes for form in forms)
    common = channels.pop() if len(channels) == 1 else None
    return forms[0]._replace(channels=common, scaled_by=scaled_by, holds_bytes=holds_bytes)


class _Container(Step):
    transforms: Any
    _steps: tuple[Step, ...]

    def __post_init__(self) -> None:
        if not isinstance(self.transforms, list | tuple) or not self.transforms:
            self._refuse("transforms", "a list of one or more steps")
        self._set(transforms=tuple(self.transforms))
        self._set(_steps=tuple(map(as_step, self.transforms)))

    def _name(self) -> str:
        return f"{type(self).__name__}({', '.join(step._name() for step in self._steps)})"


@dataclass(frozen=True)
class RandomApply(_Container):
    """With probability `p`, apply all of `transforms` in turn."""

    transforms: Any
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(p=self._probability("p"))

    def _check(self, form: Form) -> Form:
        after = check_all(self._steps, form)
        return after if self.p == 1 else _merge_forms([form, after])

    def _draw(self, shape: Shape, rng: Rng) -> Sequence[Step]:
        return self._steps if rng.fraction() < self.p else ()


@dataclass(frozen=True)
class RandomChoice(_Container):
    """Apply one of `transforms`, drawn evenly or with the weights `p`."""

    transforms: Any
    p: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = (1.0,) * len(self.transforms) if self.p is None else self._numbers("p")
        if len(weights) != len(self.transforms) or min(weights) < 0 or not any(weights):
            self._refuse("p", "one weight for each step, none negative and not all zero")
        self._set(p=weights)

    def _check(self, form: Form) -> Form:
        return _merge_forms([step._check(form) for step in self._steps])

    def _draw(self, shape: Shape, rng: Rng) -> Sequence[Step]:
        return (self._steps[rng.weighted_index(self.p)],)


@dataclass(frozen=True)
class Photometric(Step):
    """Declare that a step of your own leaves every pixel in its place, so that masks and objects need not follow it.

    `step` is a function of an array, or `Pillow(fn)`.
    """

    step: Any

    def __post_init__(self) -> None:
        if not isinstance(hook := as_step(self.step), Hook):
            self._refuse("step", "a step of your own: those of imagedata.transforms need no declaration")
        self._set(_hook=hook, _random=hook._random, _needs_bytes=hook._needs_bytes)

    def _name(self) -> str:
        return vars(self)["_hook"]._name()

    def _check(self, form: Form) -> Form:
        return vars(self)["_hook"]._check(form._replace(targets=None))._replace(targets=form.targets)

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [call._replace(is_photometric=True) for call in vars(self)["_hook"]._draw(shape, rng)]


@dataclass(frozen=True)
class Views(Step):
    """As the last step, make the image a tuple with one view for each list of steps, from one decode.

    The steps before it are shared, and each view draws for itself.
    """

    views: Any

    def __post_init__(self) -> None:
        if not isinstance(self.views, list | tuple) or not self.views:
            self._refuse("views", "a list with a list of steps for each view")
        self._set(views=tuple(map(as_tuple, self.views)))

    @functools.cached_property
    def _chains(self) -> list[list[Step]]:
        return [[as_step(step) for step in steps] for steps in self.views]

    def _check(self, form: Form) -> Form:
        """Called only where it does not belong: the decoder checks the last step's chains itself."""
        raise ArgumentError(
            "Views must be the last step, and not inside another. Move later steps into each view"
        )

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [ops.Fork(tuple(rng.seed() for _ in self.views))]
