"""Every colour mode, bit depth and EXIF turn gives what a viewer shows, with and without the kernel."""

import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from imagedata import SampleError
from imagedata import transforms as T
from imagedata._images import probe
from imagedata._limits import Limits
from tests.images.making import (
    AS_TORCHVISION,
    chunk,
    chw,
    decode,
    encode,
    exif,
    mean_error,
    noise,
    opened,
    photo,
    png,
)

pytestmark = pytest.mark.usefixtures("engine")


def over_white(pixels):
    colours, alpha = pixels[..., :-1], pixels[..., -1:] / 255
    return colours * alpha + 255 * (1 - alpha)


def assert_shows(payload, expected, within=0.5):
    ours = decode(payload).transpose(1, 2, 0)
    assert ours.shape[:2] == expected.shape[:2]
    assert np.abs(ours - expected).max() <= within + 1e-3
    grey = np.broadcast_to(expected, ours.shape) @ [0.299, 0.587, 0.114]
    assert np.abs(decode(payload, mode="L") - grey).max() <= within + 0.51


def samples(depth, channels):
    return np.random.default_rng(depth).integers(0, 2**depth, (9, 13, channels))


@pytest.mark.parametrize(
    ("colour", "depth"),
    [(0, 1), (0, 2), (0, 4), (0, 8), (0, 16), (2, 8), (2, 16), (4, 8), (4, 16), (6, 8), (6, 16)],
)
def test_png_of_each_type_and_depth(colour, depth):
    stored = samples(depth, {0: 1, 2: 3, 4: 2, 6: 4}[colour])
    data, scaled = png(stored, depth, colour), stored * 255 / (2**depth - 1)
    # Pillow keeps only the high byte of 16-bit colour and alpha.
    assert_shows(data, over_white(scaled) if colour > 3 else scaled, 2 if depth == 16 and colour else 0.5)
    np.testing.assert_array_equal(decode(data, mode=None), chw(opened(data)))
    np.testing.assert_array_equal(decode(data, **AS_TORCHVISION), chw(opened(data).convert("RGB")))


@pytest.mark.parametrize(("colour", "depth"), [(0, 1), (0, 2), (0, 4), (0, 8), (0, 16), (2, 8), (2, 16)])
def test_a_colour_key_is_compared_at_the_files_own_depth(colour, depth):
    stored = samples(depth, colour + 1)
    key = np.full(colour + 1, 2**depth // 3)
    stored[0, 0], stored[0, 1] = key, key ^ 1
    expected = np.where((stored == key).all(axis=2, keepdims=True), 255, stored * 255 / (2**depth - 1))
    assert_shows(png(stored, depth, colour, chunk(b"tRNS", key.astype(">u2").tobytes())), expected, 1)


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
@pytest.mark.parametrize("alphas", [b"", b"\0", b"\xff\x40"])
def test_a_palette_with_and_without_alpha(depth, alphas):
    palette, indices = noise(1, 2**depth, 4)[0], samples(depth, 1)
    palette[:, 3] = list(alphas.ljust(2**depth, b"\xff"))
    chunks = chunk(b"PLTE", palette[:, :3].tobytes()) + (chunk(b"tRNS", alphas) if alphas else b"")
    data = png(indices, depth, 3, chunks)
    assert_shows(data, over_white(palette[indices[..., 0]]))
    np.testing.assert_array_equal(decode(data, mode=None), chw(indices))


def test_palette_indices_are_never_blended():
    data = png(samples(1, 1) * 7, 8, 3, chunk(b"PLTE", bytes(24)))
    steps = [T.Resize(20), T.RandomRotation(30, "bilinear")]
    assert set(decode(data, steps, mode=None).ravel()) == {0, 7}


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        *[("TIFF", mode) for mode in ("1", "L", "P", "LA", "RGB", "RGBA", "CMYK", "YCbCr", "I", "F")],
        *[("BMP", mode) for mode in ("1", "L", "P", "RGB")],
        *[("PPM", mode) for mode in ("1", "L", "RGB")],
        *[(format, "RGBA") for format in ("WEBP", "JPEG2000", "GIF")],
        ("JPEG", "CMYK"),
    ],
)
def test_other_formats_and_modes(format, mode):
    pixels = noise(9, 13, 4)
    pixels[0, 0, 3] = 0
    source = Image.fromarray(pixels if "A" in mode else pixels[..., :3])
    data = encode(source.convert(mode), format, **({"compression": "tiff_lzw"} if mode == "YCbCr" else {}))
    assert_shows(data, over_white(np.asarray(opened(data).convert("RGBA"))), 1 if mode == "F" else 0.5)
    np.testing.assert_array_equal(decode(data, mode=None), chw(opened(data)))
    assert probe(data, Limits()) == (13, 9, opened(data).mode, format)


@pytest.mark.parametrize(("format", "order"), [("TIFF", "<"), ("TIFF", ">"), ("PPM", "<"), ("JPEG2000", "<")])
def test_sixteen_bit_grey_is_scaled_and_not_clipped(format, order):
    stored = samples(16, 1).astype(order + "u2")
    data = encode(stored, format)
    assert_shows(data, stored / 257)
    np.testing.assert_array_equal(decode(data, mode=None), chw(stored))


def tiff(rows, width, height, bits, photometric):
    tags = {
        256: width,
        257: height,
        258: bits,
        259: 1,
        262: photometric,
        273: 110,
        278: height,
        279: len(rows),
    }
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return b"II*\0\x08\0\0\0\x08\0" + entries + bytes(4) + rows


def test_twelve_bit_and_inverted_tiffs():
    assert_shows(tiff(b"\xff\xf4\x00", 2, 1, 12, 1), np.array([[[255], [64]]]))
    assert_shows(tiff(b"\0\0\xff\xbf", 2, 1, 16, 0), np.array([[[255], [64]]]))


def test_a_tiff_with_no_known_range_is_refused_unless_read_as_stored():
    stored = np.float32([[[-1000], [3000.5]]])
    with pytest.raises(SampleError, match=r"-1000 to 3000\.5.*mode=None"):
        decode(encode(stored, "TIFF"))
    np.testing.assert_array_equal(decode(encode(stored, "TIFF"), mode=None), chw(stored))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_steps_see_the_upright_picture(format, orientation):
    data = encode(photo(90, 130, grain=30), format, exif=exif(orientation, "<>"[orientation % 2]))
    upright = np.asarray(ImageOps.exif_transpose(opened(data)))
    assert upright.shape[:2] == ((130, 90) if orientation > 4 else (90, 130))
    assert probe(data, Limits())[:2] == upright.shape[1::-1]
    np.testing.assert_array_equal(decode(data), chw(upright))
    for seed, steps in enumerate(
        [
            [T.RandomResizedCrop((20, 31)), T.RandomHorizontalFlip(1)],
            [T.Resize(50, "bicubic"), T.RandomCrop(44, padding=9)],
            [T.RandomCrop((30, 50)), T.Resize(17, "nearest")],
        ]
    ):
        assert mean_error(decode(data, steps, seed), decode(upright, steps, seed)) < 0.4
    np.testing.assert_array_equal(decode(data, mode=None), chw(opened(data)))
    np.testing.assert_array_equal(decode(data, **AS_TORCHVISION), chw(opened(data).convert("RGB")))


def test_exif_after_a_pngs_pixels_counts():
    stored = samples(8, 3)
    assert_shows(png(stored, 8, 2, after=chunk(b"eXIf", exif(8)[6:])), np.rot90(stored))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "<u2", ">u2", "int64", "float32", "float64"])
def test_raw_pixels_of_any_type_and_stride(channels, dtype):
    values = noise(9, 26, channels)[:, ::-2, ::-1]
    raw = (values.astype(int) * 257).astype(dtype) if "u2" in dtype else values.astype(dtype, copy=False)
    assert_shows(raw, over_white(values) if channels in (2, 4) else values)
    np.testing.assert_array_equal(decode(raw, mode=None), chw(raw))
    np.testing.assert_array_equal(decode(raw[..., 0], mode=None), chw(raw[..., 0]))
    assert probe(raw, Limits())[::3] == (13, "raw")


def test_raw_floats_are_neither_rounded_nor_clipped():
    raw = np.full((8, 8, 3), [-3.25, 0.125, 300.5], np.float32)
    steps = [T.Resize(5, "bicubic"), T.CenterCrop(3), T.RandomHorizontalFlip(1)]
    np.testing.assert_allclose(decode(raw, steps), chw(raw[:3, :3]), rtol=1e-6)


def test_many_channels_need_mode_none():
    raw = noise(8, 8, 7)
    assert decode(raw, T.Resize(4), mode=None).shape == (7, 4, 4)
    with pytest.raises(SampleError, match=r"7 channels.*mode=None"):
        decode(raw)


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
@pytest.mark.parametrize("steps", [None, T.RandomRotation(0)])
def test_stored_values_that_the_dtype_cannot_hold_are_refused(dtype, steps):
    with pytest.raises(SampleError, match=f"do not fit {dtype}"):
        decode(np.uint16([[0, 65535]]), steps, mode=None, dtype=dtype)


@pytest.mark.parametrize("step", [T.ColorJitter(0.1), T.RandomGamma(), T.Pillow(ImageOps.flip)])
def test_steps_for_bytes_do_not_clip_sixteen_bits_in_silence(step):
    with pytest.raises(SampleError, match="values from 0 to 255"):
        decode(np.uint16([[0, 4000]]), step, mode=None)
