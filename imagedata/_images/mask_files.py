"""Reads a mask's values as they are stored, and turns them into classes."""

import io
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import PngImagePlugin

from imagedata._errors import SampleError
from imagedata._images import kernel, png
from imagedata._images.decoded_cache import load_original, read_through
from imagedata._images.exif import turn_upright
from imagedata._images.header import Header, Payload
from imagedata._images.reading import read_header, read_pixels
from imagedata._images.source import Source
from imagedata._limits import Limits

_PNG_DEPTH_AT, _PNG_COLOUR_TYPE_AT = 24, 25
_PNM_MAXIMUM = re.compile(rb"P[2356](?:(?:\s|#[^\r\n]*+)++(\d+)){3}")
_COLOUR_CODE = np.array([1 << 32, 1 << 16, 1])


class NeedsMaskValuesError(SampleError):
    """A mask holds colours or blurred values, and nothing says which classes they stand for."""


class MaskRules(NamedTuple):
    values: Sequence[Sequence[float]] | None = None  # each is a stored number or colour, and then its class
    is_continuous: bool = False  # whether the values are measurements, which a JPEG may hold


def read_mask(payload: Payload, limits: Limits, rules: MaskRules, exif: bool) -> np.ndarray:
    """(height, width). Raises SampleError."""
    pixels, header = read_through(payload, lambda stored: _read(stored, limits))
    is_lossy = header.format == "JPEG"
    if rules.values:
        table = np.array(rules.values)
        if table.shape[1] == 4 and header.mode in ("P", "PA", "1"):
            pixels = read_pixels(load_original(payload), header, "RGB", True)
        values = (_take_nearest if is_lossy else _look_up)(pixels, table[:, :-1], _narrow(table[:, -1]))
    elif is_lossy and not rules.is_continuous:
        raise NeedsMaskValuesError(
            "it is a JPEG, whose compression has blurred its values. Pass mask_values= with the values that were "
            "meant, such as {0: 0, 255: 1}, or label_dtype='float32' if they are measurements"
        )
    else:
        values = _one_channel(pixels)
    return turn_upright(values, header.orientation if exif else 1)


def _read(payload: Payload, limits: Limits) -> tuple[np.ndarray, Header]:
    """HWC, as stored. A palette image gives its indices."""
    header = read_header(payload, limits)
    if header.native and header.mode in ("L", "P"):
        shape = 1, header.height, header.width
        out = np.empty(shape, np.uint8)
        if kernel.render(payload, Source(header, shape, indexed=True), [[]], [out]):
            return out.transpose(1, 2, 0), header
    return _undo_scaling(read_pixels(payload, header, None, False), payload, header), header


def _undo_scaling(pixels: np.ndarray, payload: Payload, header: Header) -> np.ndarray:
    """Pillow stretches small values over a byte, and keeps only the high byte of a 16-bit colour."""
    if pixels.dtype == bool:
        return pixels.astype(np.uint8)
    if (header.format, header.mode) == ("PNG", "L"):
        return pixels // np.uint8(255 // (2 ** int(payload[_PNG_DEPTH_AT]) - 1))
    if header.format == "PNG" and payload[_PNG_DEPTH_AT] == 16 and header.channels > 1:
        is_grey = payload[_PNG_COLOUR_TYPE_AT] == 4
        again: Any = PngImagePlugin.PngImageFile(io.BytesIO(png.parse(payload).bare))
        # Told the other byte order, it keeps the low byte. Grey with alpha has four bytes, which pass as RGBA.
        again.tile = [again.tile[0]._replace(args="RGBA" if is_grey else f"{again.mode};16L")]
        low = np.asarray(again)
        return low.view(">u2").astype(np.uint16) if is_grey else pixels.astype(np.uint16) << 8 | low
    if header.format == "PPM" and (match := _PNM_MAXIMUM.match(payload)):
        stored, stretched = int(match[1]), 65535 if header.wide else 255
        if stored > stretched:
            raise SampleError(
                "it is a colour PPM of more than 8 bits, which cannot be read exactly. Save it as a PNG"
            )
        return np.rint(pixels * (stored / stretched)).astype(np.min_scalar_type(stored))
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def _one_channel(pixels: np.ndarray) -> np.ndarray:
    """Programs often save a grey mask as RGB, or with an alpha channel that is the same everywhere."""
    if pixels.shape[2] in (2, 4) and (pixels[..., -1] == pixels[0, 0, -1]).all():
        pixels = pixels[..., :-1]
    if pixels.shape[2] > 1 and (is_coloured := (pixels != pixels[..., :1]).any(2)).any():
        colour = tuple(pixels[is_coloured][0, :3].tolist())
        raise NeedsMaskValuesError(
            "it has colours, and a mask needs one value for each pixel. Pass mask_values= with the class of each "
            f"colour, such as {{(0, 0, 0): 0, {colour}: 1}}, or name the set's masks of class numbers if it has them"
        )
    return pixels[..., 0]


def _narrow(classes: np.ndarray) -> np.ndarray:
    return classes.astype(np.uint8) if np.isin(classes, range(256)).all() else classes


def _look_up(pixels: np.ndarray, keys: np.ndarray, classes: np.ndarray) -> np.ndarray:
    if keys.shape[1] == 1:
        stored = codes = _one_channel(pixels)
        known = keys[:, 0]
    else:
        stored = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., :1].repeat(3, 2)
        codes, known = stored @ _COLOUR_CODE, keys @ _COLOUR_CODE
    order = np.argsort(known)
    is_byte = codes.dtype == np.uint8  # then all 256 values are looked for once
    wanted = np.arange(256) if is_byte else codes
    places = order[np.searchsorted(known, wanted, sorter=order).clip(max=len(known) - 1)]
    found, is_listed = classes[places], known[places] == wanted
    if is_byte:
        found, is_listed = found.take(codes), is_listed.take(codes)
    if not is_listed.all():
        value = stored[~is_listed][0].tolist()
        raise SampleError(
            f"it holds {tuple(value) if isinstance(value, list) else value}, which mask_values= does not list. Add "
            "it there, with 255 as its class if it is to be ignored"
        )
    return found


def _take_nearest(pixels: np.ndarray, keys: np.ndarray, classes: np.ndarray) -> np.ndarray:
    least, found = np.full(pixels.shape[:2], np.inf, np.float32), np.empty(pixels.shape[:2], classes.dtype)
    for key, value in zip(keys.astype(np.float32), classes, strict=True):
        distances = np.square(pixels[..., :3] - key).sum(2)
        found[distances < least], least = value, np.minimum(least, distances)
    return found
