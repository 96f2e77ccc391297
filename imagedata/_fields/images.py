"""A sample's image, which the decoder turns into pixels."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from imagedata._source import CatalogReader
from imagedata.transforms import Normalize, Views


class Images(NamedTuple):
    """Where each sample's image is stored."""

    reader: CatalogReader
    rows: np.ndarray


def to_picture(image: Any, steps: tuple[Any, ...]) -> Image.Image:
    """A finished image to look at. Normalize is undone, and whatever is then not on the scale of 0 to 255 stretched."""
    image = image[0] if isinstance(image, tuple | list) else image  # a user's last step may give several
    if isinstance(image, Image.Image):
        return image.convert("RGB")
    pixels = np.asarray(image, np.float32)
    pixels = pixels.reshape(-1, *pixels.shape[-2:]).transpose(1, 2, 0)
    if steps and isinstance(steps[-1], Views):
        steps = (*steps[:-1], *steps[-1].views[0])
    for step in reversed(steps):
        if isinstance(step, Normalize):
            pixels = (pixels * np.array(step.std) + np.array(step.mean)) * step.max_pixel_value
    low, high = float(pixels.min()), float(pixels.max())
    if low < -1 or high > 256 or (high <= 1 and high > low):
        pixels = (pixels - low) * (255 / (high - low or 1))
    pixels = pixels[:, :, :3] if pixels.shape[2] >= 3 else pixels[:, :, [0, 0, 0]]
    return Image.fromarray(np.nan_to_num(pixels).round().clip(0, 255).astype(np.uint8))
