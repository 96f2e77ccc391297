"""Moves a map of values as a plan moves the image's pixels, without blending any."""

from typing import Any

import numpy as np
from PIL import Image

from imagedata._images.planning import Plan
from imagedata.transforms import _ops as ops
from imagedata.transforms._traits import Effect


def move_nearest(values: np.ndarray, plan: Plan, fill: float) -> np.ndarray:
    """`values` is (height, width). Its number type is widened only if `fill` is needed and does not fit."""
    for op in plan.fused.ops:
        if type(op) is ops.Resample:
            values = _resample(values, op, fill)
        elif type(op) is ops.Pad:
            border: Any = op.border
            values = np.pad(values, ((op.top, op.bottom), (op.left, op.right)), border)
        elif op.effect is Effect.MOVES:
            values = np.append(values.ravel(), _as_array(fill, values)).take(_find_sources(op, *values.shape))
    return values


def _as_array(fill: float, values: np.ndarray) -> np.ndarray:
    return np.array(fill, np.result_type(values.dtype, np.min_scalar_type(fill)))


def _resample(values: np.ndarray, op: ops.Resample, fill: float) -> np.ndarray:
    rows, columns = _find_nearest(op.y), _find_nearest(op.x)
    # Picking columns costs more than picking rows, so it is done on whichever has fewer rows.
    if rows.max() - rows.min() < len(rows):
        picked = values[rows.min() : rows.max() + 1].take(columns, 1).take(rows - rows.min(), 0)
    else:
        picked = values.take(rows, 0).take(columns, 1)
    if picked.shape == (op.height, op.width):
        return picked
    padded = np.full((op.height, op.width), _as_array(fill, values))
    padded[op.top : op.top + len(rows), op.left : op.left + len(columns)] = picked
    return padded


def _find_nearest(axis: ops.Axis) -> np.ndarray:
    """For each pixel of the result, the source pixel under its centre."""
    start, length, size, offset, count, flipped = axis
    places = start + (2 * np.arange(offset, offset + count) + 1) * length // (2 * size)
    return places[::-1] if flipped else places


def _find_sources(op: Any, height: int, width: int) -> np.ndarray:
    """For each pixel of the result, the flat position of the source pixel under its centre, or -1."""
    rows, columns = op.size_after(height, width)
    if type(op) is ops.Warp and op.interpolation == "nearest":  # there Pillow rounds in a way of its own
        numbered = Image.fromarray(np.arange(height * width, dtype=np.int32).reshape(height, width))
        return np.asarray(
            numbered.transform((columns, rows), Image.Transform.AFFINE, op.matrix, fillcolor=-1)
        )
    a, b, c, d, e, f = op.matrix if type(op) is ops.Warp else ops.invert(op.forward(height, width))
    across, down = np.arange(columns) + 0.5, np.arange(rows)[:, None] + 0.5
    x, y = a * across + b * down + c, d * across + e * down + f
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return np.where(inside, y.astype(np.intp) * width + x.astype(np.intp), -1)


def resize_nearest(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Each pixel of the result takes the value under its centre."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(values.shape, size, strict=True)
    )
    return values[rows][:, columns]
