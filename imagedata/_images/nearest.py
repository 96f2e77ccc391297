"""Moves a map of values as ops move the image's pixels, without blending any."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from imagedata.transforms import _ops as ops
from imagedata.transforms._traits import Effect


def move_nearest(values: np.ndarray, drawn: Iterable[Any], fill: float) -> np.ndarray:
    """`values` is (height, width). Its number type is widened only if `fill` is needed and does not fit."""
    moves = (op for op in drawn if op.effect is Effect.MOVES)
    for keeps_axes, group in itertools.groupby(moves, lambda op: type(op) in ops.UPRIGHT):
        if keeps_axes:
            values = _pick(values, *_find_rows_and_columns(group, *values.shape), fill)
            continue
        for op in group:
            if type(op) is ops.Pad:
                border: Any = op.border
                values = np.pad(values, ((op.top, op.bottom), (op.left, op.right)), border)
            else:
                values = np.append(values.ravel(), _as_array(fill, values)).take(
                    _find_sources(op, *values.shape)
                )
    return values


def resize_nearest(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return move_nearest(values, [ops.Resize(*size, "nearest")], 0)


def _as_array(fill: float, values: np.ndarray) -> np.ndarray:
    return np.array(fill, np.result_type(values.dtype, np.min_scalar_type(fill)))


def _find_rows_and_columns(upright: Iterable[Any], height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row and each column of the result, the source's under its centre, or -1."""
    rows, columns = np.arange(height), np.arange(width)
    for op in upright:
        if type(op) is ops.Flip:
            rows, columns = (rows[::-1], columns) if op.vertical else (rows, columns[::-1])
        elif type(op) is ops.Resize:
            rows, columns = _resize_axis(rows, op.height), _resize_axis(columns, op.width)
        else:
            rows, columns = _crop_axis(rows, op.top, op.height), _crop_axis(columns, op.left, op.width)
    return rows, columns


def _resize_axis(places: np.ndarray, size: int) -> np.ndarray:
    return places[np.arange(1, 2 * size, 2) * len(places) // (2 * size)]


def _crop_axis(places: np.ndarray, first: int, count: int) -> np.ndarray:
    cropped, shown = np.full(count, -1), places[max(first, 0) : max(first + count, 0)]
    cropped[max(-first, 0) :][: len(shown)] = shown
    return cropped


def _pick(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, fill: float) -> np.ndarray:
    size, shown = (len(rows), len(columns)), (rows >= 0, columns >= 0)
    rows, columns = rows[shown[0]], columns[shown[1]]
    # Picking columns costs more than picking rows, so it is done on whichever has fewer rows.
    if len(rows) and rows.max() - (first := rows.min()) < len(rows):
        picked = values[first : rows.max() + 1].take(columns, 1).take(rows - first, 0)
    else:
        picked = values.take(rows, 0).take(columns, 1)
    if picked.shape == size:
        return picked
    padded = np.full(size, _as_array(fill, values))
    padded[shown[0].argmax() :, shown[1].argmax() :][: len(rows), : len(columns)] = picked
    return padded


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
