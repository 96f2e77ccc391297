"""A bad image is a SampleError that names the cause; harmless quirks load."""

import contextlib
import struct
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from imagedata import SampleError
from imagedata import transforms as T
from imagedata._images import check, kernel, probe
from imagedata._images.exif import read_orientation
from imagedata._limits import Limits
from tests.images.making import (
    chunk,
    chw,
    decode,
    encode,
    exif,
    noise,
    opened,
    photo,
    png,
    render,
    with_frame,
)
from tests.properties import examples

PIXELS = photo(160, 160)
JPEG = encode(PIXELS, "JPEG", quality=95)
PROGRESSIVE = encode(PIXELS, "JPEG", quality=95, progressive=True)
RESTARTS = encode(PIXELS, "JPEG", quality=95, restart_marker_rows=1)
PNG = png(noise(12, 12), 8, 2)
SCAN = JPEG.index(b"\xff\xda")


def assert_refused(data, words):
    for steps in (None, T.CenterCrop(4), T.Resize(8, "nearest")):
        with pytest.raises(SampleError, match=words):
            decode(data, steps)
    with pytest.raises(SampleError, match=words):
        check(data, Limits())


def segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not an image.*<html>"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (np.zeros((0, 4), np.uint8), "empty"),
        (np.zeros(16, np.uint8), "not an image"),
        (np.array([["a"]]), "not an image"),
    ],
)
def test_what_is_no_image_is_refused(engine, data, words):
    assert_refused(data, words)


@pytest.mark.parametrize(
    "data", [JPEG, PROGRESSIVE, RESTARTS, PNG], ids=["jpeg", "progressive", "restarts", "png"]
)
@pytest.mark.parametrize("kept", [0.15, 0.5, 0.9])
def test_a_cut_file_is_truncated_whatever_the_crop(engine, data, kept):
    assert_refused(data[: int(len(data) * kept)], "truncated")


@pytest.mark.parametrize("format", ["WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000"])
def test_cut_files_of_other_formats_are_refused(format):
    data = encode(PIXELS[:64, :64], format)
    assert_refused(data[: len(data) // 2], f"the {format} is (truncated|damaged)")


def test_a_thumbnails_end_marker_does_not_hide_a_cut(engine):
    assert_refused(JPEG[:2] + segment(0xE1, encode(PIXELS[:8, :8], "JPEG")) + JPEG[2:-300], "truncated")


def test_a_jpeg_cut_between_scans_is_truncated(engine):
    assert_refused(PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xda")], "truncated")


def test_an_unfinished_download_padded_with_zeros_is_truncated(engine):
    assert_refused(JPEG[:-2000] + bytes(20_000), "truncated")


@pytest.mark.parametrize(
    "data",
    [
        JPEG[: len(JPEG) * 9 // 10] + b"\xff\xd9",
        JPEG[: SCAN + 500] + JPEG[SCAN + 1500 :],
        JPEG[: SCAN + 500] + b"\xff\xd3" + JPEG[SCAN + 500 :],
        RESTARTS.replace(b"\xff\xd1", b"\xff\xd5"),
        RESTARTS[: RESTARTS.index(b"\xff\xd1") - 200] + RESTARTS[RESTARTS.index(b"\xff\xd1") :],
        PROGRESSIVE[:2000] + PROGRESSIVE[4000:],
    ],
    ids=[
        "cut below the crop and closed",
        "gap above the crop",
        "stray marker",
        "wrong restart",
        "gap before a restart",
        "lost scan",
    ],
)
def test_damage_that_pillow_would_paint_over_is_refused(engine, data):
    assert_refused(data, "the JPEG is (truncated|damaged)")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_rows": 4}, {"quality": 30}], ids=str
)
def test_a_repeated_stretch_loads_but_a_strict_check_names_it(engine, options):
    named = 0
    for seed in range(20):
        data = encode(photo(300, 400, seed, grain=25), "JPEG", **{"quality": 90} | options)
        check(data[:-2] + bytes(500) + data[-2:], Limits(), strict=True)
        middle, length = len(data) // 2, min(2048, len(data) // 8)
        repeated = data[: middle + length] + data[middle:]
        try:
            check(repeated, Limits(), strict=True)
        except SampleError as error:
            named += 1
            if "left over" in str(error):
                check(repeated, Limits())
                assert decode(repeated, T.CenterCrop(8)).shape == (3, 8, 8)
    assert named >= 19


FILES = Path(__file__).parent / "files"  # photo(12, 16), written by cjpeg of libjpeg-turbo 3.2


@pytest.mark.parametrize("steps", [None, T.CenterCrop(4)])
def test_a_lossless_jpeg_loads(engine, steps):
    for name, pixels in (("rgb", photo(12, 16)), ("grey", photo(12, 16)[..., :1])):
        data = (FILES / f"lossless-{name}.jpg").read_bytes()
        check(data, Limits(), strict=True)
        np.testing.assert_array_equal(decode(data, steps), decode(pixels, steps))


@pytest.mark.parametrize(
    "data",
    [
        (FILES / "12-bit.jpg").read_bytes(),
        (FILES / "lossless-16-bit.jpg").read_bytes(),
        JPEG.replace(b"\xff\xc0\0", b"\xff\xc5\0", 1),
        encode(PIXELS[:8, :8], "BMP")[:30] + b"\x04" + encode(PIXELS[:8, :8], "BMP")[31:],
    ],
    ids=["12 bits", "16 bits", "hierarchical", "jpeg in bmp"],
)
def test_a_kind_that_nothing_reads_is_unsupported_and_not_to_be_deleted(engine, data):
    assert_refused(data, "may be sound, but is unsupported.*Convert it to an 8-bit JPEG or a PNG$")


def test_a_jpeg_of_endless_scans_is_refused(engine):
    small = encode(PIXELS[:8, :8], "JPEG", progressive=True)
    start = small.index(b"\xff\xda")
    first = bytearray(small[start : small.index(b"\xff\xc4", start)])
    first[13] = 0  # with all their bits, so that it is no error to send the same coefficients again
    assert_refused(small[:start] + bytes(first) * 1000 + b"\xff\xd9", "scans")


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize(
    "data",
    [
        JPEG + b"trailing junk \xff\xd8",
        JPEG[:SCAN] + b"\0junk" + JPEG[SCAN:],
        JPEG[:-2] + bytes(40) + b"\xff\xd9",
        JPEG[:-2] + b"\xff\xff\xff\xd9",
        JPEG.replace(b"JFIF\0\1", b"JFIF\0\7"),
        JPEG[:2] + segment(0xE1, exif(6)[:-9]) + JPEG[2:],
        JPEG[:2] + segment(0xE1, exif(9)) + JPEG[2:],
        RESTARTS.replace(b"\xff\xd1", b"\0\0\0\xff\xd1"),
        RESTARTS.replace(b"\xff\xd1", b"\xff\xff\xd1"),
    ],
    ids=range(9),
)
def test_quirks_that_viewers_ignore_load(engine, data):
    check(data, Limits())
    np.testing.assert_array_equal(decode(memoryview(data)), chw(opened(JPEG)))


@pytest.mark.parametrize("padding", [0, 1, 2, 9, 5000])
@pytest.mark.parametrize("whole", [JPEG, RESTARTS, encode(PIXELS[:9, :9, :1], "JPEG")], ids=range(3))
def test_a_jpeg_that_lacks_only_its_end_marker_loads(engine, whole, padding):
    data = whole[:-2] + bytes(padding)
    check(data, Limits(), strict=True)
    np.testing.assert_array_equal(decode(data), chw(opened(whole).convert("RGB")))
    np.testing.assert_array_equal(decode(data, T.CenterCrop(8)), decode(whole, T.CenterCrop(8)))


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_flaws_in_the_metadata_do_not_hide_damage(engine, mode):
    data = encode(Image.fromarray(PIXELS).convert(mode), "JPEG", quality=95).replace(b"JFIF\0\1", b"JFIF\0\7")
    scan = data.index(b"\xff\xda")
    assert decode(data).shape == (3, 160, 160)
    assert_refused(data[:scan] + b"junk" + data[scan : scan + 500] + data[scan + 2500 :], "truncated|damaged")


def test_exif_is_found_behind_other_segments_and_junk():
    others = (
        segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0") + segment(0xFE, segment(0xE1, exif(3))) + b"\0\xff"
    )
    wide = encode(PIXELS[:8], "JPEG")
    assert probe(wide[:2] + others + segment(0xE1, exif(6)) + wide[2:], Limits())[:2] == (8, 160)


@pytest.mark.parametrize(
    "extra",
    [
        chunk(b"tEXt", b"a\0b")[:-4] + bytes(4),
        chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(3 << 20))),
        chunk(b"pHYs"),
    ],
    ids=["bad crc", "huge text", "short chunk"],
)
@pytest.mark.parametrize("depth", [8, 16])
def test_a_pngs_broken_metadata_does_no_harm(engine, extra, depth):
    pixels = noise(5, 5).astype(int)
    np.testing.assert_array_equal(
        decode(png(pixels * (257 if depth == 16 else 1), depth, 2, extra)), chw(pixels)
    )


def test_a_png_with_damaged_or_missing_pixels_is_refused(engine):
    assert_refused(PNG[:-17] + bytes([PNG[-17] ^ 1]) + PNG[-16:], "IDAT chunk fails its checksum")
    assert_refused(png(noise(5, 12), 8, 2, size=(12, 12)), "truncated")
    assert_refused(png(noise(5, 5, 1), 8, 3), "palette is missing")


@pytest.mark.parametrize(
    "data",
    [
        with_frame(JPEG, 60_000, 60_000),
        png(noise(1, 1), 8, 2, size=(60_000, 60_000)),
        b"P6 60000 60000 255 ",
        np.broadcast_to(np.uint8(0), (60_000, 60_000)),
    ],
    ids=["jpeg", "png", "ppm", "raw"],
)
def test_too_many_pixels_are_refused_before_anything_is_allocated(engine, data):
    Image.init()
    tracemalloc.start()
    try:
        assert_refused(data, r"3,600,000,000 pixels.*limits=\{'pixels'")
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP"])
@pytest.mark.filterwarnings("error")
def test_our_limit_replaces_pillows(engine, format, monkeypatch):
    data = encode(PIXELS[:40, :40], format)
    # Pillow's WebP plugin applies its limit where no caller can prevent it.
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000 if format == "WEBP" else 10)
    assert decode(data, T.Resize(4, "nearest"), limits=Limits(pixels=1600)).shape == (3, 4, 4)
    with pytest.raises(SampleError, match="1,600 pixels"):
        decode(data, limits=Limits(pixels=1599))


def test_a_sliver_is_not_resized_past_the_limit():
    with pytest.raises(SampleError, match="transformed image has"):
        decode(noise(1, 60_000), T.Resize(256))


def test_a_crop_larger_than_the_image_names_the_remedy():
    with pytest.raises(SampleError, match=r"needs 200 x 8 pixels.*160 x 160.*pad_if_needed"):
        decode(JPEG, T.RandomCrop((8, 200)))


def edits(data):
    """`data` with a few bytes replaced, most often in its headers."""

    def apply(changes):
        edited = bytearray(data)
        for place, replacement in changes:
            edited[place : place + 1] = replacement
        return bytes(edited)

    places = st.integers(0, min(len(data), 700)) | st.integers(0, len(data))
    return st.lists(st.tuples(places, st.binary(max_size=2)), min_size=1, max_size=3).map(apply)


@pytest.mark.filterwarnings("ignore")
@examples(300)
@given(
    st.one_of(
        *map(edits, (JPEG, PROGRESSIVE, PNG)),
        *(edits(encode(PIXELS[:9, :9], format)) for format in ("GIF", "TIFF", "BMP", "WEBP", "PPM")),
    )
)
def test_an_edited_file_gives_pixels_or_a_sample_error(data):
    with contextlib.suppress(SampleError):
        assert decode(data, T.Resize((5, 7)), limits=Limits(pixels=1 << 20)).shape == (3, 5, 7)


@examples(300)
@given(edits(JPEG) | edits(RESTARTS))
def test_our_huffman_decoder_agrees_with_libjpegs_on_edited_files(data):
    axis = (0, 160, 160, 0, 160, False)
    if (kernel.read_header(data) or ())[3:5] == (160, 160):
        outs = np.zeros((2, 3, 160, 160), np.uint8)
        ours, theirs = (render(data, axis, axis, outs[i], portable=i) for i in (0, 1))
        assert ours == theirs
        assert ours or (outs[0] == outs[1]).all()


@given(edits(exif(6)) | edits(exif(3, "<")) | st.binary())
def test_any_exif_block_gives_an_orientation_and_the_kernel_reads_the_same(block):
    assert 1 <= read_orientation(block) <= 8
    block = b"Exif\0\0" + block[6:]
    data = JPEG[:2] + b"\xff\xe1" + (len(block) + 2).to_bytes(2) + block + JPEG[2:]
    assert kernel.read_header(data).orientation == read_orientation(block)
