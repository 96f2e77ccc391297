"""Steps that call other people's code with what it was promised, and check what comes back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np
from PIL import Image

from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata.transforms import _ops as ops
from imagedata.transforms._arrays import to_chw, to_pillow
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Form, Step

# A function has scaled an image if it gives fractions smaller than the first, and has divided by more than the second.
_SCALED_BELOW, _LEAST_SCALING = 8, 32


class Finished(NamedTuple):
    """A hook's result that is the sample as it stands."""

    value: Any


class Hook(Step):
    """A step that runs in Python. Its code's exceptions pass through."""

    _random = False
    _moves_targets: ClassVar[bool] = False  # it has `_call_with_targets`
    _takes_floats: ClassVar[bool] = False  # so that the kernel can write those at once

    def _check(self, form: Form) -> Form:
        if form.targets and form.targets.name and not self._moves_targets:
            raise ArgumentError(
                f"the step {self._name()} might move pixels, and the {form.targets.name} could not follow. If it "
                "leaves every pixel in its place, wrap it as imagedata.transforms.Photometric(step). To move pixels, "
                "use the steps of imagedata.transforms, imagedata.torch.translate or transforms.Albumentations"
            )
        return (
            super()._check(form)._replace(channels=None, scaled_by=None, holds_bytes=not self._takes_floats)
        )

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [ops.Call(self)]

    def _call(self, image: Any, seed: int, last: bool) -> Any:
        """From a CHW array or a PIL image to another, or to `Finished` if this is the `last` step."""
        raise NotImplementedError

    def _measure_input(self, image: Any, scaled_by: str | None) -> float | None:
        """The brightness that `_name_if_scaled` compares the result with, or None if the hook keeps the scale."""
        return None

    def _refuse_result(self, result: Any, wanted: str) -> NoReturn:
        found = type(result).__name__ + (
            f" of shape {result.shape}" if isinstance(result, np.ndarray) else ""
        )
        raise ArgumentTypeError(f"the step {self._name()} returned {found}, and must return {wanted}")


@dataclass(frozen=True)
class Pillow(Hook):
    """Hand `fn` a PIL image, for torchvision's steps and other code written for Pillow.

    `fn` returns a PIL image. As the last step it may return anything, such as a tensor or several views.
    """

    fn: Callable[[Any], Any]

    _needs_bytes = True

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise ArgumentTypeError(
                f"Pillow takes one callable, not {self.fn!r}. Wrap each step, or a Compose of them all"
            )

    def _name(self) -> str:
        return f"Pillow({name_of(self.fn)})"

    def _call(self, image: Any, seed: int, last: bool) -> Any:
        result = self.fn(to_pillow(image))
        if isinstance(result, Image.Image):
            return result
        if not last:
            self._refuse_result(result, "a PIL image. Only as the last step may it return anything else")
        return Finished(result)


@dataclass(frozen=True)
class Function(Hook):
    """A bare callable in a list of steps. It gets writable CHW float32."""

    fn: Callable[[np.ndarray], np.ndarray]

    _takes_floats = True

    def _name(self) -> str:
        return name_of(self.fn)

    def _measure_input(self, image: Any, scaled_by: str | None) -> float | None:
        if "_keeps_scale" in vars(self):
            return None
        return 255 if scaled_by else float(to_chw(image).max())

    def _name_if_scaled(self, result: np.ndarray, peak: float) -> str | None:
        """The step's name if it has scaled the image. A dark image does not count, since it came in dark."""
        largest = float(np.abs(result).max())
        if largest >= _SCALED_BELOW:
            self._set(_keeps_scale=True)  # so that a black crop is never mistaken later
        is_scaled = largest < min(_SCALED_BELOW, peak / _LEAST_SCALING) and (result % 1).any()
        return f"the step {self._name()}" if is_scaled else None

    def _call(self, image: Any, seed: int, last: bool) -> np.ndarray:
        result = self.fn(np.require(to_chw(image), np.float32, ["C", "W"]))
        if not (
            isinstance(result, np.ndarray)
            and result.ndim == 3
            and result.dtype.kind in "buif"
            and result.size
        ):
            self._refuse_result(
                result,
                "a NumPy array of (channels, height, width). For other results, end with transforms.Pillow(fn)",
            )
        return result


@dataclass(frozen=True)
class Wrap:
    """For adapters, as the last step: `fn` gives the finished array another type that shares its memory."""

    fn: Callable[[Any], Any]
    dtype: str | None = None  # in place of the dataset's


def name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)
