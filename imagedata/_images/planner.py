"""From steps and an image's size to operations, with every random choice made."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from imagedata import transforms as T
from imagedata._errors import SampleError
from imagedata._images import boxes, operations
from imagedata._images.draws import Draws
from imagedata._images.fused import Affine, Pass, cropped, resized
from imagedata._images.header import check_size
from imagedata._limits import Limits

Operation: TypeAlias = Callable[[np.ndarray], np.ndarray]


class Planner:
    """Folds each step into the latest pass where that gives the same pixels, and appends it otherwise.

    The work is `first`, then each of `later`; `shape` is that of the result so far.
    """

    __slots__ = ("bounded", "draws", "first", "indexed", "later", "latest", "limits", "shape", "wide")

    def __init__(self, shape: tuple[int, int, int], seed: int, limits: Limits) -> None:
        self.shape = shape
        self.draws = Draws(seed)
        self.limits = limits
        self.first = Pass(shape)
        self.latest: Pass | None = self.first  # None if the last operation is no pass
        self.later: list[Operation] = []
        self.bounded = False  # the values are known to lie within 0..255
        self.wide = False  # they are as stored, in more than 8 bits
        self.indexed = False  # they are places in a palette, which must not be blended

    def resize(self, step: T.Resize) -> None:
        self._resize(*boxes.resized_size(step, *self.shape[1:]), step.interpolation)

    def center_crop(self, step: T.CenterCrop) -> None:
        _, height, width = self.shape
        rows, columns = step.size
        self._crop(boxes.centred(height, rows), boxes.centred(width, columns), rows, columns)

    def random_crop(self, step: T.RandomCrop) -> None:
        _, height, width = self.shape
        rows, columns = step.size
        left, top, right, bottom = step.padding
        spare_rows, spare_columns = top + height + bottom - rows, left + width + right - columns
        more_rows = more_columns = 0
        if spare_rows < 0 or spare_columns < 0:
            if not step.pad_if_needed:
                raise SampleError(
                    f"RandomCrop needs {columns} x {rows} pixels, and the image has {width} x {height}. "
                    "Put a Resize before it, or pass pad_if_needed=True"
                )
            more_rows, more_columns = max(0, -spare_rows), max(0, -spare_columns)
        y, x = self.draws.up_to(abs(spare_rows)), self.draws.up_to(abs(spare_columns))
        if step.padding_mode == "constant":
            self._crop(y - top - more_rows, x - left - more_columns, rows, columns, step.fill)
        else:
            self._pad(step.padding, step.padding_mode, step.fill)
            self._pad((more_columns, more_rows) * 2, step.padding_mode, step.fill)
            self._crop(y, x, rows, columns)

    def random_resized_crop(self, step: T.RandomResizedCrop) -> None:
        self._crop(*boxes.random_box(step, self.shape[1], self.shape[2], self.draws))
        self._resize(step.size[0], step.size[1], step.interpolation)

    def flip(self, step: T.RandomHorizontalFlip) -> None:
        if self.draws.fraction() < step.p:
            fused = self.latest or self._new_pass()
            start, length, size, offset, count, flipped = fused.x
            fused.x = start, length, size, offset, count, not flipped
            if fused.inner:
                fused.inner = fused.inner[0], self.shape[2] - fused.inner[1] - count

    def rotate(self, step: T.RandomRotation) -> None:
        channels, height, width = self.shape
        self._check_channels("RandomRotation's fill", len(step.fill))
        degrees = self.draws.between(*step.degrees)
        if step.expand:
            self._grow(channels, *boxes.rotated_size(height, width, degrees, step.center))
        method = "nearest" if self.indexed else step.interpolation
        self._append(operations.rotate, step=step, degrees=degrees, interpolation=method, clip=self.bounded)

    def normalize(self, affine: Affine) -> None:
        self._check_channels("Normalize", len(affine.scale))
        fused = self.latest if self.latest and not self.latest.affine else self._new_pass()
        fused.affine = affine
        self.bounded = self.indexed = False

    def standardize(self, step: T.Standardize) -> None:
        self._append(operations.standardize)
        self.bounded = self.indexed = False

    def grayscale(self, step: T.Grayscale) -> None:
        self._require_colours("Grayscale", (1, 2, 3, 4))
        self._append(operations.grayscale, channels=step.num_output_channels)
        self.shape = step.num_output_channels, self.shape[1], self.shape[2]

    def jitter(self, step: T.ColorJitter) -> None:
        self._require_colours("ColorJitter", (1, 3))
        self.require_byte_range("ColorJitter")
        changes = [
            (operations.brightness, step.brightness, 1),
            (operations.contrast, step.contrast, 1),
            (operations.saturation, step.saturation, 1),
            (operations.hue, step.hue, 0),
        ]
        while changes:
            change, amounts, neutral = changes.pop(self.draws.up_to(len(changes) - 1))
            if amounts != (neutral, neutral):
                self._append(change, amount=self.draws.between(*amounts))

    def gamma(self, step: T.RandomGamma) -> None:
        if self.draws.fraction() < step.p:
            self.require_byte_range("RandomGamma")
            self._append(operations.gamma, exponent=self.draws.between(*step.gamma))

    def require_byte_range(self, step: str) -> None:
        if self.wide:
            self._append(operations.require_byte_range, step=step)

    def _crop(self, top: int, left: int, rows: int, columns: int, fill: tuple[float, ...] = (0.0,)) -> None:
        """Whatever the box covers outside the image is `fill`."""
        channels, height, width = self.shape
        y, x = top if top > 0 else 0, left if left > 0 else 0
        inner_rows, inner_columns = min(top + rows, height) - y, min(left + columns, width) - x
        padded = inner_rows < rows or inner_columns < columns
        if padded:
            self._check_channels("RandomCrop's fill", len(fill))
            if inner_rows < 1 or inner_columns < 1:
                margins = x - left, y - top, max(0, left + columns - width), max(0, top + rows - height)
                self._pad(margins, "constant", fill)
                return self._crop(y, x, rows, columns)
        fused = self.latest
        if not fused or fused.inner or (padded and fused.affine):
            fused = self._new_pass()
        fused.y, fused.x = cropped(fused.y, y, inner_rows), cropped(fused.x, x, inner_columns)
        if padded:
            fused.inner, fused.fill = (y - top, x - left), fill
        fused.shape = self.shape = channels, rows, columns
        return None

    def _resize(self, rows: int, columns: int, interpolation: str) -> None:
        channels, height, width = self.shape
        if rows == height and columns == width:
            return
        interpolation = "nearest" if self.indexed else interpolation
        fused = self.latest
        # Nearest and box break ties towards one side, so a flip cannot be moved behind them.
        lopsided = interpolation in ("nearest", "box")
        if not fused or fused.interpolation or fused.inner or fused.affine or (lopsided and fused.x[5]):
            fused = self._new_pass()
        self._grow(channels, max(height, rows), columns)  # as it is between the two directions
        self.shape = channels, rows, columns
        fused.y, fused.x = resized(fused.y, rows), resized(fused.x, columns)
        fused.interpolation, fused.clip, fused.shape = interpolation, self.bounded, self.shape

    def _pad(self, margins: tuple[int, ...], mode: str, fill: tuple[float, ...]) -> None:
        if any(margins):
            channels, height, width = self.shape
            self._grow(channels, height + margins[1] + margins[3], width + margins[0] + margins[2])
            self._append(operations.pad, margins=margins, mode=mode, fill=fill)

    def _grow(self, channels: int, height: int, width: int) -> None:
        """A long, thin image can grow without bound when its shorter side is resized."""
        check_size(width, height, self.limits, "the transformed image")
        self.shape = channels, height, width

    def _new_pass(self) -> Pass:
        self.latest = Pass(self.shape)
        self.later.append(self.latest)
        return self.latest

    def _append(self, operation: Callable[..., np.ndarray], **arguments: Any) -> None:
        self.latest = None
        self.later.append(partial(operation, **arguments))

    def _check_channels(self, what: str, count: int) -> None:
        if count != 1 and count != self.shape[0]:
            raise SampleError(
                f"{what} has values for {count} channels, and the image has {self.shape[0]}. "
                "Give one value for each channel, or pass mode='RGB' or 'L'"
            )

    def _require_colours(self, step: str, channels: tuple[int, ...]) -> None:
        if self.indexed or self.shape[0] not in channels:
            found = "palette indices" if self.indexed else f"{self.shape[0]} channels"
            raise SampleError(f"{step} needs grey or RGB, and the image has {found}. Pass mode='RGB'")
