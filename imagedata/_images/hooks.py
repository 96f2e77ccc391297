"""Calling users' code with what it was promised, and checking what comes back."""

from typing import Any

import numpy as np
from PIL import Image

from imagedata._errors import ArgumentTypeError, SampleError
from imagedata._images import modes
from imagedata._images.chain import name_of
from imagedata.transforms import Pillow


def call(hook: Any, image: Any, last: bool) -> Any:
    """Run a Pillow step or another callable on a CHW array or a PIL image. Its exceptions pass through."""
    if isinstance(hook, Pillow):
        result = hook.fn(image if isinstance(image, Image.Image) else _as_pillow(image))
        if last or isinstance(result, Image.Image):
            return result
        wanted = "a PIL image. Only as the last step may it return anything else"
    else:
        result = hook(as_array(image))
        if (
            isinstance(result, np.ndarray)
            and result.ndim == 3
            and result.dtype.kind in "buif"
            and result.size
        ):
            return result
        wanted = (
            "a NumPy array of (channels, height, width). For other results, end with transforms.Pillow(fn)"
        )
    found = type(result).__name__ + (f" of shape {result.shape}" if isinstance(result, np.ndarray) else "")
    raise ArgumentTypeError(f"the step {name_of(hook)} returned {found}, and must return {wanted}")


def as_array(image: Any) -> np.ndarray:
    """A CHW array or a PIL image as contiguous, writable CHW float32."""
    if isinstance(image, Image.Image):
        if image.mode in ("1", "P"):  # their values are not brightnesses
            image = image.convert("L" if image.mode == "1" else "RGB")
        image = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    return np.require(image, np.float32, ["C", "W"])


def interleaved_bytes(shape: tuple[int, ...]) -> np.ndarray:
    """An empty CHW uint8 array that is laid out as HWC, as Pillow wants it."""
    channels, height, width = shape
    return np.empty((height, width, channels), np.uint8).transpose(2, 0, 1)


def _as_pillow(image: np.ndarray) -> Image.Image:
    if len(image) > 4:
        raise SampleError(
            f"a PIL image cannot hold {len(image)} channels. Use a plain function, not Pillow(fn)"
        )
    if image.dtype != np.uint8:
        image, values = interleaved_bytes(image.shape), image
        modes.store(values, image)
    return Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))
