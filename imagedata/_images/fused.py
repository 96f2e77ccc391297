"""The fused pass: crop, resize, crop again, flip, pad and normalise, as one description.

`Pass.run` carries it out with Pillow and NumPy, and so defines what the kernel has to give.
"""

import functools
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from imagedata._images import modes

# One axis of a pass, as (start, length, size, offset, count, flipped): take `length` pixels from `start`,
# resize them to `size`, keep `count` of those from `offset`, and reverse them if `flipped`.
# It is a plain tuple because several are made for every sample, and the kernel reads it as it is.
Axis: TypeAlias = tuple[int, int, int, int, int, bool]


def cropped(axis: Axis, first: int, count: int) -> Axis:
    """The axis that gives only `count` pixels of what `axis` gives, from `first`."""
    start, length, size, offset, given, flipped = axis
    return start, length, size, offset + (given - first - count if flipped else first), count, flipped


def resized(axis: Axis, size: int) -> Axis:
    """The axis that resizes what `axis` gives. That must not have been resized already."""
    start, _, _, offset, count, flipped = axis
    return start + offset, count, size, 0, size, flipped


def mirrored(axis: Axis, extent: int) -> Axis:
    """The axis that gives the same as `axis` from a mirror image, `extent` pixels long."""
    start, length, size, offset, count, flipped = axis
    return extent - start - length, length, size, size - offset - count, count, not flipped


def per_channel(values: Any) -> np.ndarray:
    """One number, or one for each channel, as float32 that broadcasts over a CHW image."""
    return np.array(values, np.float32).reshape(-1, 1, 1)


class Affine:
    """``x * scale + bias``, with one pair for all channels or one for each."""

    def __init__(self, scale: np.ndarray, bias: np.ndarray) -> None:
        self.scale, self.bias = per_channel(scale), per_channel(bias)
        self.packed = np.hstack([self.scale, self.bias]).tobytes()  # for the kernel, pair after pair


@functools.lru_cache(maxsize=64)
def _padding(fill: tuple[float, ...], affine: Affine | None) -> np.ndarray:
    return per_channel(fill) * affine.scale + affine.bias if affine else per_channel(fill)


class Pass:
    """Starts as a plain copy; the planner folds steps into it, and nothing changes it afterwards."""

    __slots__ = ("affine", "clip", "fill", "inner", "interpolation", "shape", "x", "y")

    def __init__(self, shape: tuple[int, int, int]) -> None:
        _, height, width = self.shape = shape  # of the result
        self.x: Axis = (0, width, width, 0, width, False)
        self.y: Axis = (0, height, height, 0, height, False)
        self.interpolation: str | None = None  # None while nothing is resized
        self.clip = False  # whether resized floats are held to 0..255, as bytes would be
        self.inner: tuple[int, int] | None = None  # with padding, the (top, left) of the picture within it
        self.fill: tuple[float, ...] = (0.0,)
        self.affine: Affine | None = None

    def pad(self, out: np.ndarray) -> np.ndarray:
        """Write the padding into `out`, and return the part of it that is left for the picture."""
        if self.inner is None:
            return out
        top, left = self.inner
        modes.store(_padding(self.fill, self.affine), out)
        return out[:, top : top + self.y[4], left : left + self.x[4]]

    def run(self, pixels: np.ndarray, out: np.ndarray) -> None:
        """From HWC `pixels` of any type into CHW `out`. One channel is repeated to fill several."""
        left, width, new_width, x_offset, x_count, x_flipped = self.x
        top, height, new_height, y_offset, y_count, _ = self.y
        pixels = pixels[top : top + height, left : left + width]
        if self.interpolation:
            pixels = self._resize(
                pixels, (new_width, new_height), Image.Resampling[self.interpolation.upper()]
            )
        pixels = pixels[y_offset : y_offset + y_count, x_offset : x_offset + x_count]
        image = (pixels[:, ::-1] if x_flipped else pixels).transpose(2, 0, 1)
        if self.affine:
            image = image.astype(np.float32, order="C") * self.affine.scale
            image += self.affine.bias
        modes.store(image, self.pad(out))

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Run as a later operation, from one CHW float32 image to another."""
        out = np.empty(self.shape, np.float32)
        self.run(image.transpose(1, 2, 0), out)
        return out

    def _resize(self, pixels: np.ndarray, size: tuple[int, int], method: Image.Resampling) -> np.ndarray:
        if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
            return np.asarray(Image.fromarray(pixels).resize(size, method))
        if pixels.dtype != np.uint8:
            pixels = pixels.astype(np.float32, copy=False)
        planes = [Image.fromarray(plane) for plane in pixels.transpose(2, 0, 1)]
        # Pillow clips bytes after each axis, and sharp edges come out differently if floats are not.
        for stage in ((size[0], pixels.shape[0]), size):
            image = np.stack([np.asarray(plane.resize(stage, method)) for plane in planes])
            if self.clip:
                image = image.clip(0, 255)
            planes = [Image.fromarray(plane) for plane in image]
        return image.transpose(1, 2, 0)
