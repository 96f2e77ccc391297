"""Masks and boxes drawn over a picture, with a colour for each class."""

import colorsys
from typing import Any

import numpy as np
from PIL import Image, ImageDraw


def draw_mask(picture: Image.Image, mask: np.ndarray, fill: float) -> Image.Image:
    """Class 0 is usually the background, and stays clear. What holds `fill` turns white."""
    values, codes = np.unique(mask, return_inverse=True)
    colours = [
        (255, 255, 255, 190) if value == fill else (*_colour(value), 130 * bool(value)) for value in values
    ]
    layer = Image.fromarray(np.array(colours, np.uint8)[codes.reshape(mask.shape)])
    layer = layer.resize(picture.size, Image.Resampling.NEAREST)
    return Image.alpha_composite(picture.convert("RGBA"), layer).convert("RGB")


def draw_boxes(picture: Image.Image, target: dict[str, Any], scale: float) -> Image.Image:
    """The picture is `scale` times as large as the image that the boxes are on."""
    pen = ImageDraw.Draw(picture := picture.copy())
    for (x0, y0, x1, y1), label in zip((target["boxes"] * scale).tolist(), target["labels"], strict=True):
        pen.rectangle((x0, y0, max(x1 - 1, x0), max(y1 - 1, y0)), outline=_colour(label), width=2)
    return picture


def _colour(label: float) -> tuple[int, ...]:
    """Steps of the golden ratio keep the hues of neighbouring classes apart."""
    hue = float(np.nan_to_num(label)) * 0.618034 % 1
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.9, 1))
