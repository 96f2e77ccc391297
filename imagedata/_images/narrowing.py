"""Shrinks each crop in a list of ops to what the later ones keep, so that no more is read or made."""

from typing import Any

from imagedata.transforms import _ops as ops
from imagedata.transforms._traits import Effect


def keeps_pixels_apart(op: Any) -> bool:
    """Whether each pixel of its result comes from one pixel, or from none."""
    return type(op) in (ops.Crop, ops.Flip) or op.effect in (Effect.POINTWISE, Effect.NONE)


def narrow_crops(drawn: list[Any], shape: ops.Shape, *, vertical: bool) -> tuple[int, int, list[Any]]:
    """The start and stop of the image's rows, or else columns, that the result shows, and the ops that give it from
    those. All ops must keep pixels apart.
    """
    axis, first_name, count_name = (1, "top", "height") if vertical else (2, "left", "width")
    extents = [ops.shape_after(drawn[:n], shape)[axis] for n in range(len(drawn) + 1)]
    narrowed, start, stop = list(drawn), 0, extents[-1]
    for n, op in reversed(list(enumerate(drawn))):
        if type(op) is ops.Flip and op.vertical == vertical:
            start, stop = extents[n] - stop, extents[n] - start
        elif type(op) is ops.Crop:
            first, count = getattr(op, first_name) + start, stop - start
            start = min(
                max(first, 0), extents[n] - 1
            )  # where it shows nothing but fill, it still needs an image
            stop = max(min(first + count, extents[n]), start + 1)
            narrowed[n] = op._replace(**{first_name: first - start, count_name: count})
    return start, stop, narrowed
