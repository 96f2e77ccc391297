"""The matrices of warps, which map the result's coordinates to the source's."""

import math

from imagedata.transforms._ops import Matrix


def rotation(
    height: int, width: int, degrees: float, center: tuple[float, ...] | None = None, expand: bool = False
) -> tuple[Matrix, int, int]:
    """An anticlockwise turn, and the result's height and width.

    Pillow's arithmetic is followed to the last rounding, since that decides the size and the nearest pixels.
    """
    degrees %= 360
    x, y = center or (width / 2, height / 2)
    cos, sin = round(math.cos(-math.radians(degrees)), 15), round(math.sin(-math.radians(degrees)), 15)
    rows = [(cos, sin, cos * -x + sin * -y + x), (-sin, cos, -sin * -x + cos * -y + y)]
    new_width, new_height = width, height
    if expand and center is None and degrees % 180 == 90:
        new_width, new_height = height, width
    elif expand and (center is not None or degrees % 180):
        corners = [[a * i + b * j + shift for i in (0, width) for j in (0, height)] for a, b, shift in rows]
        new_width, new_height = (math.ceil(max(each)) - math.floor(min(each)) for each in corners)
    left, top = (width - new_width) / 2, (height - new_height) / 2
    (a, b, c), (d, e, f) = rows
    return (a, b, a * left + b * top + c, d, e, d * left + e * top + f), new_height, new_width


def affine(
    center: tuple[float, ...],
    degrees: float = 0,
    shift: tuple[float, float] = (0, 0),
    scale: float = 1,
    shear: tuple[float, float] = (0, 0),
) -> Matrix:
    """Undoes a shear, a clockwise turn and a scale about `center`, and then a shift. Angles are in degrees."""
    turn, shear_x, shear_y = math.radians(degrees), math.radians(shear[0]), math.radians(shear[1])
    cos, sin = math.cos(turn - shear_y) / math.cos(shear_y), math.sin(turn - shear_y) / math.cos(shear_y)
    a, b = (
        (math.cos(turn) - sin * math.tan(shear_x)) / scale,
        (cos * math.tan(shear_x) + math.sin(turn)) / scale,
    )
    d, e = -sin / scale, cos / scale
    x, y = center[0] + shift[0], center[1] + shift[1]
    return a, b, center[0] - a * x - b * y, d, e, center[1] - d * x - e * y
