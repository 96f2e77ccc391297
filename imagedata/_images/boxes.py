"""Bounding boxes, which go through the matrix of each geometric op and are clipped to what it keeps."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from imagedata._images.source import Source, check_stated_size
from imagedata._limits import Limits
from imagedata.transforms import _ops as ops


class StoredBoxes(NamedTuple):
    corners: np.ndarray  # (n, 4): x0, y0, x1, y1, with the image's top left corner at zero
    per_box: Mapping[str, np.ndarray]  # "labels", and whatever else is dropped with a box
    per_image: Mapping[str, Any] = {}
    size: tuple[int, int] | None = None  # the (width, height) that the annotation states
    in_fractions: bool = False  # of the image's size, and not in pixels

    def load(self, image: Source, limits: Limits) -> "Boxes":
        """Raises SampleError if they were drawn on an image of another size."""
        if self.size:
            check_stated_size(image, *self.size, "its annotation states", "Correct the annotation")
        _, height, width = image.shape
        corners = np.asarray(self.corners, np.float64).reshape(-1, 4)
        corners = corners * (width, height, width, height) if self.in_fractions else corners
        return Boxes(corners, np.arange(len(corners)), self)


class Boxes(NamedTuple):
    corners: np.ndarray
    kept: np.ndarray  # the place of each among the stored ones
    stored: StoredBoxes

    def follow(self, op: Any) -> "Boxes":
        if type(op) is ops.Resample:
            (a, c), (e, f) = _scale_and_shift(op.x, op.left), _scale_and_shift(op.y, op.top)
            corners = self.corners * (a, e, a, e) + (c, f, c, f)
            order = [2 * (a < 0), 1 + 2 * (e < 0), 2 * (a > 0), 1 + 2 * (e > 0)]
            return self._clip(corners[:, order], op.left, op.top, op.left + op.x[4], op.top + op.y[4])
        if type(op) is ops.Warp:
            a, b, c, d, e, f = op.matrix
            x, y = self.corners[:, [0, 0, 2, 2]] - c, self.corners[:, [1, 3, 1, 3]] - f
            x, y = (e * x - b * y) / (a * e - b * d), (a * y - d * x) / (a * e - b * d)
            return self._clip(
                np.stack([x.min(1), y.min(1), x.max(1), y.max(1)], 1), 0, 0, op.width, op.height
            )
        if type(op) is ops.Pad:
            return self._replace(corners=self.corners + (op.left, op.top) * 2)
        return self

    def pass_through(self, hook: Any, image: Any, seed: int) -> tuple[Any, "Boxes"]:
        image, corners, kept = hook._call_with_boxes(image, self.corners, seed)
        return image, self._replace(corners=corners, kept=self.kept[kept])

    def finish(self, out: None) -> dict[str, Any]:
        per_box = {name: values[self.kept] for name, values in self.stored.per_box.items()}
        return {"boxes": self.corners.astype(np.float32), **per_box, **self.stored.per_image}

    def _clip(self, corners: np.ndarray, left: int, top: int, right: int, bottom: int) -> "Boxes":
        """Drops what has no area left in float32, since detection models refuse such a box."""
        corners = np.minimum(np.maximum(corners, (left, top, left, top)), (right, bottom, right, bottom))
        rounded = corners.astype(np.float32)
        has_area = (rounded[:, 2] > rounded[:, 0]) & (rounded[:, 3] > rounded[:, 1])
        return Boxes(corners[has_area], self.kept[has_area], self.stored)


def _scale_and_shift(axis: ops.Axis, margin: int) -> tuple[float, float]:
    """From a source coordinate to the result's."""
    start, length, size, offset, count, flipped = axis
    scale = size / length
    shift = -start * scale - offset
    return (-scale, margin + count - shift) if flipped else (scale, margin + shift)
