"""An image in the layouts and number types that other people's code takes and gives."""

from typing import Any

import numpy as np
from PIL import Image

from imagedata._errors import SampleError


def store(image: np.ndarray, out: np.ndarray) -> None:
    """Copy `image` into `out`; for an integer type, fractions are rounded and overshoots clipped."""
    if out.dtype.kind in "iu" and image.dtype.kind == "f":
        bounds = np.iinfo(out.dtype)
        image = np.rint(image).clip(bounds.min, bounds.max)
    np.copyto(out, image, casting="unsafe")


def empty_interleaved(shape: tuple[int, ...]) -> np.ndarray:
    """An empty CHW uint8 array that is laid out as HWC, as Pillow and OpenCV want it."""
    channels, height, width = shape
    return np.empty((height, width, channels), np.uint8).transpose(2, 0, 1)


def to_chw(image: Any) -> np.ndarray:
    """A CHW array as it is, or a PIL image as one."""
    if not isinstance(image, Image.Image):
        return image
    if image.mode in ("1", "P"):  # their values are not brightnesses
        image = image.convert("L" if image.mode == "1" else "RGB")
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def to_hwc_bytes(image: np.ndarray) -> np.ndarray:
    if image.dtype != np.uint8:
        image, values = empty_interleaved(image.shape), image
        store(values.astype(np.float32, copy=False), image)
    return image.transpose(1, 2, 0)


def to_pillow(image: Any) -> Image.Image:
    if isinstance(image, Image.Image):
        return image
    if len(image) > 4:
        raise SampleError(
            f"a PIL image cannot hold {len(image)} channels. Use a plain function, not Pillow(fn)"
        )
    pixels = to_hwc_bytes(image)
    return Image.fromarray(pixels[..., 0] if len(image) == 1 else pixels)
