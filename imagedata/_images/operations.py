"""What runs after the fused pass. Each takes a CHW float32 image that it may overwrite, and returns one."""

from typing import Any

import numpy as np
from PIL import Image

from imagedata._errors import SampleError
from imagedata._images.fused import per_channel
from imagedata.transforms import RandomRotation


def pad(
    image: np.ndarray, margins: tuple[int, int, int, int], mode: Any, fill: tuple[float, ...]
) -> np.ndarray:
    left, top, right, bottom = margins
    if mode != "constant":
        return np.pad(image, ((0, 0), (top, bottom), (left, right)), mode)
    channels, height, width = image.shape
    padded = np.full((channels, top + height + bottom, left + width + right), per_channel(fill))
    padded[:, top : top + height, left : left + width] = image
    return padded


def rotate(
    image: np.ndarray, step: RandomRotation, degrees: float, interpolation: str, clip: bool
) -> np.ndarray:
    method = Image.Resampling[interpolation.upper()]
    planes = [
        Image.fromarray(plane).rotate(degrees, method, step.expand, step.center, fillcolor=float(fill))
        for plane, fill in zip(image, np.broadcast_to(step.fill, len(image)), strict=True)
    ]
    image = np.stack([np.asarray(plane) for plane in planes])
    return _clipped(image) if clip else image


def grayscale(image: np.ndarray, channels: int) -> np.ndarray:
    return np.repeat(_luma(image)[None], channels, axis=0)


def brightness(image: np.ndarray, amount: float) -> np.ndarray:
    return _blend(image, 0.0, amount)


def contrast(image: np.ndarray, amount: float) -> np.ndarray:
    return _blend(image, _luma(image).mean(), amount)


def saturation(image: np.ndarray, amount: float) -> np.ndarray:
    return _blend(image, _luma(image), amount) if len(image) == 3 else image


def hue(image: np.ndarray, amount: float) -> np.ndarray:
    """Turn the hue of HSV by `amount` of a circle. Pillow's own HSV has only 256 hues, and is slower."""
    if len(image) != 3:
        return image
    red, green, blue = image
    value = image.max(axis=0)
    chroma = value - image.min(axis=0)
    sixths = np.where(green == value, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = np.where(red == value, green - blue, sixths) / np.maximum(chroma, 1e-12) + 6 * amount
    for plane, peak in zip(image, (0, 2, 4), strict=True):
        distance = sixths - peak
        distance = np.abs(distance - 6 * np.rint(distance / 6))
        plane[...] = value - chroma * (distance - 1).clip(0, 1)
    return image


def gamma(image: np.ndarray, exponent: float) -> np.ndarray:
    return 255 * (_clipped(image) / 255) ** exponent


def standardize(image: np.ndarray) -> np.ndarray:
    image -= image.mean(dtype=np.float64)
    deviation = float(image.std(dtype=np.float64))
    return image / deviation if deviation else np.zeros_like(image)


def require_byte_range(image: np.ndarray, step: str) -> np.ndarray:
    """Guards a step that would clip an image whose stored values go beyond 0..255."""
    if image.min() < 0 or image.max() > 255:
        raise SampleError(
            f"{step} works on values from 0 to 255, and the image has {image.min():g} to {image.max():g}. "
            "Pass mode='RGB' or 'L', which scales 16 bits, or scale it in a function before that step"
        )
    return image


def _luma(image: np.ndarray) -> np.ndarray:
    return image[0] if len(image) < 3 else 0.299 * image[0] + 0.587 * image[1] + 0.114 * image[2]


def _blend(image: np.ndarray, other: Any, amount: float) -> np.ndarray:
    image *= amount
    image += other * (1 - amount)
    return _clipped(image)


def _clipped(image: np.ndarray) -> np.ndarray:
    return image.clip(0, 255, out=image)
