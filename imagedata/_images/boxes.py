"""Sizes and random boxes, by torchvision's rules. Sizes are (height, width)."""

import math

from imagedata._images.draws import Draws
from imagedata.transforms import RandomResizedCrop, Resize


def resized_size(step: Resize, height: int, width: int) -> tuple[int, int]:
    if isinstance(step.size, tuple):
        new_height, new_width = step.size
        return (
            new_height or max(1, round(new_width * height / width)),
            new_width or max(1, round(new_height * width / height)),
        )
    short, long = min(height, width), max(height, width)
    if step.size:
        short, long = step.size, int(step.size * long / short)
    if step.max_size and (step.size is None or long > step.max_size):
        short, long = max(1, int(step.max_size * short / long)), step.max_size
    return (long, short) if width <= height else (short, long)


def centred(extent: int, size: int) -> int:
    """Where a centred crop starts; before 0 if it needs padding."""
    return round((extent - size) / 2) if size <= extent else -((size - extent) // 2)


def random_box(step: RandomResizedCrop, height: int, width: int, draws: Draws) -> tuple[int, int, int, int]:
    """(top, left, height, width): the first of ten tries that fits, or else the middle."""
    narrowest, widest = step.ratio
    for _ in range(10):
        area = height * width * draws.between(*step.scale)
        ratio = narrowest * (widest / narrowest) ** draws.fraction()
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            return draws.up_to(height - rows), draws.up_to(width - columns), rows, columns
    rows, columns = height, width
    if width / height < narrowest:
        rows = max(1, round(width / narrowest))
    elif width / height > widest:
        columns = max(1, round(height * widest))
    return (height - rows) // 2, (width - columns) // 2, rows, columns


def rotated_size(
    height: int, width: int, degrees: float, center: tuple[float, ...] | None
) -> tuple[int, int]:
    """The size that Pillow expands a turned image to. Its arithmetic is followed to the last rounding."""
    degrees %= 360
    if center is None and degrees % 90 == 0:
        return (width, height) if degrees % 180 else (height, width)
    x, y = center or (width / 2, height / 2)
    cos, sin = (round(function(-math.radians(degrees)), 15) for function in (math.cos, math.sin))

    def extent(per_column: float, per_row: float, pivot: float) -> int:
        shift = per_column * -x + per_row * -y + pivot
        corners = [
            per_column * column + per_row * row + shift for column in (0, width) for row in (0, height)
        ]
        return math.ceil(max(corners)) - math.floor(min(corners))

    return extent(-sin, cos, y), extent(cos, sin, x)
