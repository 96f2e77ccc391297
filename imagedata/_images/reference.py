"""The ops in Pillow and NumPy. They run what the kernel does not, and define what it has to give.

Each takes a CHW image and leaves it unchanged. Bytes stay bytes until they are scaled, and any other number type
is worked on as float32, neither rounded nor clipped.
"""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from imagedata._errors import SampleError
from imagedata._images import colour
from imagedata._images.narrowing import keeps_pixels_apart, narrow_crops
from imagedata.transforms import _ops as ops
from imagedata.transforms._arrays import store, to_chw, to_pillow
from imagedata.transforms._traits import Effect

_NOISE_BITS = 12


def run(image: np.ndarray, drawn: Iterable[Any]) -> np.ndarray:
    for can_narrow, group in itertools.groupby(drawn, keeps_pixels_apart):
        own = [op for op in group if op.effect is not Effect.NONE]
        if can_narrow and ops.Crop in map(type, own[1:]):
            top, bottom, own = narrow_crops(own, image.shape, vertical=True)
            left, right, own = narrow_crops(own, image.shape, vertical=False)
            image = image[:, top:bottom, left:right]
        for op in own:
            image = _FUNCTIONS[type(op)](image, op)
    return image


def _to_floats(image: np.ndarray) -> np.ndarray:
    return image.astype(np.float32, order="C")


def _per_channel(values: ops.Colour) -> np.ndarray:
    return np.array(values, np.float32).reshape(-1, 1, 1)


def _restore_bytes(image: np.ndarray, result: np.ndarray, fill: ops.Colour = ops.BLACK) -> np.ndarray:
    """`result` as bytes again, if `image` was and the fill allows it."""
    if image.dtype != np.uint8 or not ops.fits_bytes(fill):
        return result
    store(result, rounded := np.empty(result.shape, np.uint8))
    return rounded


def _per_plane(image: np.ndarray, change: Callable[[Image.Image, int], Image.Image]) -> np.ndarray:
    planes = image if image.dtype == np.uint8 else image.astype(np.float32, copy=False)
    return np.stack([np.asarray(change(Image.fromarray(plane), i)) for i, plane in enumerate(planes)])


def _crop(image: np.ndarray, op: ops.Crop) -> np.ndarray:
    top, left = max(op.top, 0), max(op.left, 0)
    shown = image[:, top : max(op.top + op.height, 0), left : max(op.left + op.width, 0)]
    if shown.shape[1:] == (op.height, op.width):
        return shown
    padded = np.full((len(image), op.height, op.width), _per_channel(op.fill))
    padded[:, top - op.top :, left - op.left :][:, : shown.shape[1], : shown.shape[2]] = shown
    return _restore_bytes(image, padded, op.fill)


def _resize(image: np.ndarray, op: ops.Resize) -> np.ndarray:
    if image.shape[1:] == (op.height, op.width):
        return image
    size, method = (op.width, op.height), Image.Resampling[op.interpolation.upper()]
    if image.dtype == np.uint8 and len(image) == 3:
        return to_chw(to_pillow(image).resize(size, method))
    return _per_plane(image, lambda plane, _: plane.resize(size, method))


def _pad(image: np.ndarray, op: Any) -> np.ndarray:
    return np.pad(image, ((0, 0), (op.top, op.bottom), (op.left, op.right)), op.border)


def _warp(image: np.ndarray, op: ops.Warp) -> np.ndarray:
    method, are_bytes = Image.Resampling[op.interpolation.upper()], image.dtype == np.uint8

    def warp(plane: Image.Image, _: int) -> Image.Image:
        size = op.width, op.height
        return plane.transform(size, Image.Transform.AFFINE, op.matrix, method, fillcolor=float("nan"))

    warped = _per_plane(_to_floats(image), warp)
    outside = np.isnan(_per_plane(np.zeros((1, *image.shape[1:]), np.float32), warp))
    if are_bytes:
        warped = (np.floor(warped) if op.truncates else warped).clip(0, 255)
    return _restore_bytes(image, np.where(outside, _per_channel(op.fill), warped), op.fill)


def _through_pillow(
    change: Callable[[Image.Image, Any], Image.Image],
) -> Callable[[np.ndarray, Any], np.ndarray]:
    return lambda image, op: to_chw(change(to_pillow(image), op))


def _enhance(kind: Any) -> Callable[[np.ndarray, Any], np.ndarray]:
    return _through_pillow(lambda image, op: kind(image).enhance(op.factor))


def _shift_hue(image: Image.Image, op: ops.Hue) -> Image.Image:
    if image.mode == "L":
        return image
    shifted = [(hue + int(op.shift * 255)) % 256 for hue in range(256)]
    return image.convert("HSV").point([*shifted, *range(256), *range(256)]).convert("RGB")


def _blur(image: np.ndarray, op: Any) -> np.ndarray:
    blurred = image
    for axis, weights in ((1, op.down), (2, op.across)):
        margins = [(len(weights) // 2,) * 2 if each == axis else (0, 0) for each in range(3)]
        padded = np.pad(_to_floats(blurred), margins, op.border)
        windows = np.lib.stride_tricks.sliding_window_view(padded, len(weights), axis)
        blurred = _restore_bytes(image, windows @ (np.array(weights) / sum(weights)).astype(np.float32))
    return blurred


@functools.cache
def _normal_quantiles() -> np.ndarray:
    count = 1 << _NOISE_BITS
    return np.array([statistics.NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)], np.float32)


def _draw_noise(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """The twin of csrc/erase.c's, so that a seed gives the same noise with and without the kernel."""
    bits = np.arange(np.prod(shape), dtype=np.uint32) * 0x9E3779B9 + seed
    bits = (bits ^ bits >> 16) * 0x85EBCA6B
    return _normal_quantiles()[(bits ^ bits >> 13) * 0xC2B2AE35 >> (32 - _NOISE_BITS)].reshape(shape)


def _erase(image: np.ndarray, op: ops.Erase) -> np.ndarray:
    values = _per_channel(op.values)
    if any(op.deviations):
        values = values + _per_channel(op.deviations) * _draw_noise(
            (len(image), op.height, op.width), op.seed
        )
    stays_bytes = image.dtype == np.uint8 and ops.fits_bytes(op.values)
    image = image.copy() if stays_bytes else _to_floats(image)
    # As torch's cast does, bytes drop the fraction and wrap round.
    patch = values.astype(np.int32).astype(np.uint8) if stays_bytes else values
    image[:, op.top : op.top + op.height, op.left : op.left + op.width] = patch
    return image


def _normalize(image: np.ndarray, op: ops.Normalize) -> np.ndarray:
    image = _to_floats(image)
    image *= _per_channel(op.scale)
    image += _per_channel(op.bias)
    return image


def _standardize(image: np.ndarray, op: ops.Standardize) -> np.ndarray:
    image = _to_floats(image)
    image -= image.mean(dtype=np.float64)
    deviation = float(image.std(dtype=np.float64))
    return image / deviation if deviation else np.zeros_like(image)


def _require_scale(image: np.ndarray, op: ops.RequireScale) -> np.ndarray:
    least, most = float(image.min()), float(image.max())
    exceeds = not op.may_exceed and (least < 0 or most > 255)
    if exceeds or (not op.may_be_fractions and max(-least, most) <= 1 and (image % 1).any()):
        raise SampleError(
            f"{op.step} expects values from 0 to 255, and the image has {least:g} to {most:g}. {op.remedy}"
        )
    return image


def _in_floats(change: Callable[..., np.ndarray]) -> Callable[[np.ndarray, Any], np.ndarray]:
    return lambda image, op: _restore_bytes(image, change(_to_floats(image), *op))


_FUNCTIONS: dict[type, Callable[[np.ndarray, Any], np.ndarray]] = {
    ops.Crop: _crop,
    ops.Resize: _resize,
    ops.Flip: lambda image, op: image[:, ::-1] if op.vertical else image[:, :, ::-1],
    ops.Pad: _pad,
    ops.Warp: _warp,
    ops.Table: _through_pillow(lambda image, op: image.point(list(op.values) * len(image.getbands()))),
    ops.Brightness: _enhance(ImageEnhance.Brightness),
    ops.Contrast: _enhance(ImageEnhance.Contrast),
    ops.Saturation: _enhance(ImageEnhance.Color),
    ops.Sharpness: _enhance(ImageEnhance.Sharpness),
    ops.Hue: _through_pillow(_shift_hue),
    ops.AutoContrast: _through_pillow(lambda image, _: ImageOps.autocontrast(image)),
    ops.Equalize: _through_pillow(lambda image, _: ImageOps.equalize(image)),
    ops.Jitter: _in_floats(colour.jitter),
    ops.HsvGain: _in_floats(colour.hsv_gain),
    ops.PermuteChannels: lambda image, op: image[list(op)] if len(image) == 3 else image,
    ops.Gamma: _in_floats(colour.gamma),
    ops.Grayscale: _in_floats(colour.grayscale),
    ops.Blur: _blur,
    ops.Erase: _erase,
    ops.Normalize: _normalize,
    ops.Standardize: _standardize,
    ops.RequireScale: _require_scale,
}
