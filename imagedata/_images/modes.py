"""Stored pixels to the channels and number type that were asked for."""

import numpy as np

from imagedata._errors import SampleError

# Pillow's weights for grey, in 65536ths.
_LUMA = np.array([19595, 38470, 7471], np.uint32)


def flatten(pixels: np.ndarray, *, grey: bool, drop_alpha: bool) -> np.ndarray:
    """HWC pixels of 1 to 4 channels as one or three on the scale of 0..255, with alpha put over white.

    Integers of 8 and 16 bits give uint8, rounded as the kernel rounds. Others give float32, unrounded.
    """
    if pixels.dtype.kind == "b":
        pixels = pixels * np.uint8(255)
    elif pixels.dtype.kind == "u" and pixels.itemsize == 2:
        pixels = ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)
    elif pixels.dtype != np.uint8:
        pixels = pixels.astype(np.float32, copy=False)
    exact = pixels.dtype == np.uint8

    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        if not drop_alpha and exact:
            pixels = 255 - (((255 - pixels) * alpha.astype(np.uint16) + 127) // 255).astype(np.uint8)
        elif not drop_alpha:
            pixels = pixels * (alpha / 255) + (255 - alpha)
    if grey and pixels.shape[2] == 3:
        weighted = (pixels @ _LUMA)[..., None]
        pixels = ((weighted + 0x8000) >> 16 if exact else weighted / 0x10000).astype(pixels.dtype)
    return pixels


def check_fits(pixels: np.ndarray, dtype: np.dtype) -> None:
    """Refuse stored values that `dtype` would wrap, clip or turn into infinity."""
    if dtype.kind in "iu" or dtype == np.float16:
        bounds = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        least, most = float(pixels.min()), float(pixels.max())
        if least < float(bounds.min) or most > float(bounds.max):
            raise SampleError(
                f"the image holds values from {least:g} to {most:g}, which do not fit {dtype}. "
                "Pass a mode, which scales 16 bits to 0..255, or dtype='float32' with steps that end in floats"
            )
