"""Sizes and random rectangles, by torchvision's rules. Sizes are (height, width)."""

import math

from imagedata.transforms._ops import BLACK, Colour, Crop
from imagedata.transforms._random import Rng


def resized_size(size: int | None, max_size: int | None, height: int, width: int) -> tuple[int, int]:
    """With the shorter side at `size`, unless that takes the longer one past `max_size`."""
    short, long = (width, height) if width <= height else (height, width)
    if size:
        short, long = size, int(size * long / short)
    if max_size and (size is None or long > max_size):
        short, long = max(1, int(max_size * short / long)), max_size
    return (long, short) if width <= height else (short, long)


def fitted_size(height: int, width: int, size: tuple[int, int], upscale: bool = True) -> tuple[int, int]:
    """The largest size of these proportions that lies inside `size`."""
    factor = min(size[0] / height, size[1] / width, math.inf if upscale else 1)
    return max(round(height * factor), 1), max(round(width * factor), 1)


def central_crop(height: int, width: int, size: tuple[int, int], fill: Colour = BLACK) -> Crop:
    """It reaches outside an image that is smaller than `size`."""
    rows, columns = size
    top = round((height - rows) / 2) if rows <= height else -((rows - height) // 2)
    left = round((width - columns) / 2) if columns <= width else -((columns - width) // 2)
    return Crop(top, left, rows, columns, fill)


def random_crop(
    height: int, width: int, scale: tuple[float, float], ratio: tuple[float, float], rng: Rng
) -> Crop:
    """The first of ten tries that fits, or else the middle. `ratio` bounds width over height."""
    narrowest, widest = ratio
    for _ in range(10):
        area = height * width * rng.uniform(*scale)
        aspect = rng.log_uniform(narrowest, widest)
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < rows <= height and 0 < columns <= width:
            return Crop(rng.up_to(height - rows), rng.up_to(width - columns), rows, columns)
    rows, columns = height, width
    if width / height < narrowest:
        rows = max(1, round(width / narrowest))
    elif width / height > widest:
        columns = max(1, round(height * widest))
    return Crop((height - rows) // 2, (width - columns) // 2, rows, columns)


def random_patch(
    height: int, width: int, scale: tuple[float, float], ratio: tuple[float, float], rng: Rng
) -> tuple[int, int, int, int] | None:
    """(top, left, height, width) of the first of ten tries that is smaller than the image both ways.

    `ratio` bounds height over width.
    """
    for _ in range(10):
        area = height * width * rng.uniform(*scale)
        aspect = rng.log_uniform(*ratio)
        rows, columns = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if rows < height and columns < width:
            return rng.up_to(height - rows), rng.up_to(width - columns), rows, columns
    return None
