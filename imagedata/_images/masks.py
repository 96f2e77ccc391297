"""Segmentation masks, which replay an image's geometric ops and never blend."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from imagedata._errors import SampleError
from imagedata._images import kernel
from imagedata._images.fusing import fuse
from imagedata._images.header import Payload
from imagedata._images.reading import read_header, read_pixels
from imagedata._images.source import Source, check_stated_size
from imagedata._limits import Limits
from imagedata.transforms import _ops as ops

_PNG_DEPTH_AT = 24


class StoredMask(NamedTuple):
    payload: Payload
    name: str  # of its file or field, fit to print
    fill: float
    dtype: np.dtype  # of the result

    def load(self, image: Source, limits: Limits) -> "Mask":
        """Raises SampleError unless it is a mask of this image."""
        try:
            values = _one_channel(_read(self.payload, limits))
        except SampleError as error:
            raise SampleError(f"its mask {self.name}: {error}") from None
        check_stated_size(
            image, values.shape[1], values.shape[0], f"its mask {self.name} has", "Resize the mask"
        )
        if not np.can_cast(values.dtype, self.dtype) and (values.astype(self.dtype) != values).any():
            raise SampleError(
                f"its mask {self.name} holds values from {values.min():g} to {values.max():g}, which "
                f"{self.dtype} would change. Pass label_dtype='{values.dtype}'"
            )
        return Mask(values, self.fill, self.dtype)


class Mask(NamedTuple):
    values: np.ndarray  # (height, width), in the stored number type while that holds `fill` too
    fill: float
    dtype: np.dtype

    def follow(self, op: Any) -> "Mask":
        if type(op) is ops.Resample:
            return self._replace(values=self._resample(op))
        if type(op) is ops.Warp:
            return self._replace(values=self._warp(op))
        if type(op) is ops.Pad:
            border: Any = op.border
            return self._replace(
                values=np.pad(self.values, ((op.top, op.bottom), (op.left, op.right)), border)
            )
        return self

    def pass_through(self, hook: Any, image: Any, seed: int) -> tuple[Any, "Mask"]:
        image, values = hook._call_with_mask(image, self.values.astype(self._filled_type()), self.fill, seed)
        return image, self._replace(values=values)

    def finish(self, out: np.ndarray | None) -> np.ndarray:
        out = np.empty(self.values.shape, self.dtype) if out is None else out
        np.copyto(out, self.values, casting="unsafe")
        return out

    def _filled_type(self) -> np.dtype:
        return np.result_type(self.values.dtype, np.min_scalar_type(self.fill))

    def _resample(self, op: ops.Resample) -> np.ndarray:
        rows, columns = _find_nearest(op.y), _find_nearest(op.x)
        # Picking columns costs more than picking rows, so it is done on whichever has fewer rows.
        if rows.max() - rows.min() < len(rows):
            picked = self.values[rows.min() : rows.max() + 1].take(columns, 1).take(rows - rows.min(), 0)
        else:
            picked = self.values.take(rows, 0).take(columns, 1)
        if picked.shape == (op.height, op.width):
            return picked
        padded = np.full((op.height, op.width), self.fill, self._filled_type())
        padded[op.top : op.top + len(rows), op.left : op.left + len(columns)] = picked
        return padded

    def _warp(self, op: ops.Warp) -> np.ndarray:
        """Pillow finds the positions of a nearest warp otherwise than those of a blending one, and so does this."""
        height, width = self.values.shape
        if op.interpolation == "nearest":
            numbered = Image.fromarray(np.arange(height * width, dtype=np.int32).reshape(height, width))
            size = op.width, op.height
            places = np.asarray(numbered.transform(size, Image.Transform.AFFINE, op.matrix, fillcolor=-1))
        else:
            a, b, c, d, e, f = op.matrix
            across, down = np.arange(op.width) + 0.5, np.arange(op.height)[:, None] + 0.5
            x, y = a * across + b * down + c, d * across + e * down + f
            inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            places = np.where(inside, y.astype(np.intp) * width + x.astype(np.intp), -1)
        return np.append(self.values.ravel(), np.array(self.fill, self._filled_type())).take(places)


def _find_nearest(axis: ops.Axis) -> np.ndarray:
    """For each pixel of the result, the source pixel under its centre."""
    start, length, size, offset, count, flipped = axis
    places = start + (2 * np.arange(offset, offset + count) + 1) * length // (2 * size)
    return places[::-1] if flipped else places


def _read(payload: Payload, limits: Limits) -> np.ndarray:
    """HWC, as stored. A palette image gives its indices."""
    header = read_header(payload, limits)
    if header.native and header.mode in ("L", "P"):
        shape = 1, header.height, header.width
        out = np.empty(shape, np.uint8)
        if kernel.render(Source(payload, header, shape, indexed=True), [(fuse([], shape, limits).ops, out)]):
            return out.transpose(1, 2, 0)
    pixels = read_pixels(payload, header, None, False)
    if pixels.dtype == bool:
        return pixels.astype(np.uint8)
    if (header.format, header.mode) == ("PNG", "L"):  # Pillow stretches 2 and 4 bits over a byte
        return pixels // np.uint8(255 // (2 ** int(payload[_PNG_DEPTH_AT]) - 1))
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def _one_channel(pixels: np.ndarray) -> np.ndarray:
    """Programs often save a grey mask as RGB, or with an alpha channel that is the same everywhere."""
    if pixels.shape[2] in (2, 4) and (pixels[..., -1] == pixels[0, 0, -1]).all():
        pixels = pixels[..., :-1]
    if pixels.shape[2] > 1 and (pixels != pixels[..., :1]).any():
        raise SampleError(
            "it has colours, and a mask needs one value for each pixel. Name the set's masks of class numbers "
            "if it has them, or save each mask as a palette or grey PNG of class numbers"
        )
    return pixels[..., 0]
