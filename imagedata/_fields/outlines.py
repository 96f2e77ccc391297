"""The shapes of objects as edges, which go through any matrix and are drawn once, at the end.

They are drawn by hand, since Pillow's polygons take in every pixel that an edge touches, and so come out too large.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imagedata._images.moves import Move

_SLIVER = 1e-3  # pixels. A narrower span lies between two edges that clipping has laid on each other


class Spans(NamedTuple):
    """Stretches of rows that lie inside a shape, at the height of the pixels' centres."""

    owners: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


class Outlines(NamedTuple):
    """A point is inside a shape if an odd number of its edges pass to the left. An object unites its shapes."""

    edges: np.ndarray  # (n, 2, 2): the x and y of both ends
    shapes: np.ndarray  # the shape that each edge belongs to
    owners: np.ndarray  # the object that each shape belongs to
    was_cut: np.ndarray  # for each shape, whether a window has clipped it

    @classmethod
    def of_polygons(cls, points: np.ndarray, bounds: np.ndarray, owners: np.ndarray) -> "Outlines":
        """Polygon i has the points from ``bounds[i]`` up to ``bounds[i + 1]``."""
        sizes = np.diff(bounds)
        following = np.arange(1, len(points) + 1)
        following[bounds[1:][sizes > 0] - 1] = bounds[:-1][sizes > 0]
        edges = np.stack([points, points[following]], 1)
        return cls(edges, np.arange(len(sizes)).repeat(sizes), owners, np.zeros(len(sizes), bool))

    @classmethod
    def of_mask(cls, mask: np.ndarray, owner: int) -> "Outlines":
        """The borders between the pixels of a boolean mask, which give that mask again when they are drawn."""
        padded = np.pad(mask, 1)
        y, x = np.nonzero(padded[1:-1, 1:] != padded[1:-1, :-1])
        upright = np.stack([x, y, x, y + 1], 1)
        y, x = np.nonzero(padded[1:, 1:-1] != padded[:-1, 1:-1])
        edges = np.concatenate([upright, np.stack([x, y, x + 1, y], 1)]).reshape(-1, 2, 2).astype(np.float64)
        return cls(edges, np.zeros(len(edges), np.intp), np.array([owner]), np.zeros(1, bool))

    @classmethod
    def join(cls, pieces: Sequence["Outlines"]) -> "Outlines":
        pieces = [cls(np.empty((0, 2, 2)), *np.empty((2, 0), np.intp), np.empty(0, bool)), *pieces]  # type: ignore[call-arg]
        firsts = np.cumsum([0, *(len(piece.owners) for piece in pieces)])
        pieces = [
            piece._replace(shapes=piece.shapes + first) for piece, first in zip(pieces, firsts, strict=False)
        ]
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    def move(self, move: Move) -> "Outlines":
        """What leaves the window is laid on its border, where it encloses nothing."""
        edges = move_points(self.edges, move)
        low, high = np.array(move.window[:2]), np.array(move.window[2:])
        leaves = ((edges < low) | (edges > high)).any((1, 2))
        if not leaves.any():
            return self._replace(edges=edges)
        start, step = edges[leaves, :1], np.diff(edges[leaves], axis=1)
        # Each such edge is split where it crosses the four lines of the window, and so bends only at its points.
        with np.errstate(divide="ignore", invalid="ignore"):
            crossings = np.nan_to_num((np.stack([low, high]) - start) / step).reshape(-1, 4).clip(0, 1)
        points = np.concatenate([start, start + np.sort(crossings)[..., None] * step, edges[leaves, 1:]], 1)
        points = points.clip(low, high)
        pieces = np.stack([points[:, :-1], points[:, 1:]], 2).reshape(-1, 2, 2)
        has_length, was_cut = (pieces[:, 0] != pieces[:, 1]).any(1), self.was_cut.copy()
        was_cut[self.shapes[leaves]] = True
        shapes = np.concatenate([self.shapes[~leaves], self.shapes[leaves].repeat(5)[has_length]])
        return Outlines(np.concatenate([edges[~leaves], pieces[has_length]]), shapes, self.owners, was_cut)

    def find_boxes(self, count: int) -> np.ndarray:
        """The corners of what is left of each of `count` objects. Infinities stand for nothing."""
        low, high = np.full((count, 2), np.inf), np.full((count, 2), -np.inf)
        is_cut = self.was_cut[self.shapes]
        points, owners = self.edges[~is_cut].reshape(-1, 2), self.owners[self.shapes[~is_cut]].repeat(2)
        if is_cut.any():  # their edges also run along the window's border, so only what they enclose counts
            cut, rows, starts, ends = self._replace(
                edges=self.edges[is_cut], shapes=self.shapes[is_cut]
            )._find_spans()
            points = np.concatenate(
                [points, np.column_stack([starts, rows]), np.column_stack([ends, rows + 1])]
            )
            owners = np.concatenate([owners, cut, cut])
        for axis in (0, 1):
            np.minimum.at(low[:, axis], owners, points[:, axis])
            np.maximum.at(high[:, axis], owners, points[:, axis])
        return np.concatenate([low, high], 1)

    def draw(self, objects: np.ndarray, count: int, height: int, width: int) -> np.ndarray:
        """A mask of 0 and 1 for each of these objects, which are among `count`."""
        masks = np.zeros((len(objects), height, width), np.uint8)
        planes = np.full(count, -1)
        planes[objects] = np.arange(len(objects))
        owners, rows, starts, ends = self._find_spans()
        first, stop = (np.ceil(x - 0.5).clip(0, width).astype(np.int64) for x in (starts, ends))
        shown = (planes[owners] >= 0) & (rows >= 0) & (rows < height) & (stop > first)
        row_starts = ((planes[owners] * height + rows) * width)[shown]
        flat, ones = masks.reshape(-1).data, memoryview(b"\1" * width)
        for at, length in zip(
            (row_starts + first[shown]).tolist(), (stop - first)[shown].tolist(), strict=True
        ):
            flat[at : at + length] = ones[:length]
        return masks

    def _find_spans(self) -> Spans:
        (x0, y0), (x1, y1) = self.edges.transpose(1, 2, 0)
        first, stop = (np.ceil(y - 0.5).astype(np.int64) for y in (np.minimum(y0, y1), np.maximum(y0, y1)))
        counts = stop - first
        edges = np.arange(len(counts)).repeat(counts)
        rows = np.arange(len(edges)) + (first - (np.cumsum(counts) - counts))[edges]
        x = x0[edges] + (rows + 0.5 - y0[edges]) * ((x1 - x0)[edges] / (y1 - y0)[edges])
        shapes = self.shapes[edges]
        order = np.lexsort((x, shapes << 32 | rows))
        left, right = order[::2], order[1::2]
        left, right = (side[x[right] - x[left] > _SLIVER] for side in (left, right))
        return Spans(self.owners[shapes[left]], rows[left], x[left], x[right])


def move_points(points: np.ndarray, move: Move) -> np.ndarray:
    """The last axis holds x and y. Equal points stay exactly equal, which a matrix product does not promise."""
    (a, b, c, d, e, f), x, y = move.matrix, points[..., 0], points[..., 1]
    return np.stack([a * x + b * y + c, d * x + e * y + f], -1)
