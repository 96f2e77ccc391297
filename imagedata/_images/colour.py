"""Colour formulas on CHW float32 from 0 to 255, which they may overwrite."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from imagedata.transforms import _ops as ops


def grayscale(image: np.ndarray, channels: int) -> np.ndarray:
    return np.repeat(_luma(image)[None], channels, axis=0)


def gamma(image: np.ndarray, exponent: float) -> np.ndarray:
    return 255 * (image.clip(0, 255) / 255) ** exponent


def jitter(image: np.ndarray, changes: Iterable[Any]) -> np.ndarray:
    for change in changes:
        if type(change) is ops.Brightness:
            _blend(image, 0.0, change.factor)
        elif type(change) is ops.Contrast:
            _blend(image, _luma(image).mean(), change.factor)
        elif len(image) == 3 and type(change) is ops.Saturation:
            _blend(image, _luma(image), change.factor)
        elif len(image) == 3:
            _shift_hue(image, change.shift)
    return image


def hsv_gain(image: np.ndarray, shift: float, saturation: float, value: float) -> np.ndarray:
    if len(image) == 3:
        _shift_hue(image, shift)
    largest = image.max(axis=0)
    # Each channel's distance below the largest grows with the saturation, until the smallest reaches zero.
    drops = (largest - image) / np.maximum(largest, 1e-12)
    drops *= np.minimum(saturation, 1 / np.maximum(drops.max(axis=0), 1e-12))
    return np.minimum(largest * value, 255) * (1 - drops)


def _luma(image: np.ndarray) -> np.ndarray:
    return image[0] if len(image) < 3 else 0.299 * image[0] + 0.587 * image[1] + 0.114 * image[2]


def _blend(image: np.ndarray, other: Any, factor: float) -> None:
    image *= factor
    image += other * (1 - factor)
    image.clip(0, 255, out=image)


def _shift_hue(image: np.ndarray, shift: float) -> None:
    """By hand, because Pillow's HSV has only 256 hues."""
    red, green, blue = image
    value = image.max(axis=0)
    chroma = value - image.min(axis=0)
    sixths = np.where(green == value, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = np.where(red == value, green - blue, sixths) / np.maximum(chroma, 1e-12) + 6 * shift
    for plane, peak in zip(image, (0, 2, 4), strict=True):
        distance = sixths - peak
        distance = np.abs(distance - 6 * np.rint(distance / 6))
        plane[...] = value - chroma * (distance - 1).clip(0, 1)
