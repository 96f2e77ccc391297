"""Where a list of ops takes the points of an image, and which of them it keeps."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from imagedata.transforms._ops import Matrix
from imagedata.transforms._traits import Effect

Window: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom

IDENTITY: Matrix = (1, 0, 0, 0, 1, 0)


class Move(NamedTuple):
    matrix: Matrix  # from the image's coordinates to the result's
    window: Window  # the part of the result that may show the image
    size: tuple[int, int]  # the result's height and width


def merge_moves(ops: Iterable[Any], size: tuple[int, int]) -> list[Move]:
    """The moves of these ops on an image of this size. Neighbours that keep the axes upright become one."""
    moves = []
    matrix, (left, top, right, bottom) = IDENTITY, (0.0, 0.0, float(size[1]), float(size[0]))
    for op in ops:
        if op.effect is not Effect.MOVES:
            continue
        a, b, c, d, e, f = step = op.forward(*size)
        if b or d:
            moves.append(Move(matrix, (left, top, right, bottom), size))
            size = op.size_after(*size)
            matrix, (left, top, right, bottom) = step, (0, 0, size[1], size[0])
            continue
        size, matrix = op.size_after(*size), compose(step, matrix)
        left, right = _clip(a * left + c, a * right + c, size[1])
        top, bottom = _clip(e * top + f, e * bottom + f, size[0])
    return [*moves, Move(matrix, (left, top, right, bottom), size)]


def compose(second: Matrix, first: Matrix) -> Matrix:
    a, b, c, d, e, f = second
    g, h, i, j, k, m = first
    return a * g + b * j, a * h + b * k, a * i + b * m + c, d * g + e * j, d * h + e * k, d * i + e * m + f


def _clip(one: float, other: float, extent: int) -> tuple[float, float]:
    low, high = (one, other) if one <= other else (other, one)
    return min(max(low, 0), extent), min(max(high, 0), extent)
