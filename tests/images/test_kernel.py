"""The C kernel gives Pillow's pixels, and all its versions give the same ones."""

import functools
import itertools
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from imagedata import transforms as T
from imagedata._images import Decoder, _kernel
from tests.images import making
from tests.images.making import (
    chw,
    decode,
    encode,
    mean_error,
    noise,
    opened,
    photo,
    with_frame,
)
from tests.properties import examples

FILTERS = st.sampled_from(["bilinear", "bicubic", "lanczos", "box", "hamming"])
JPEGS = {
    "444": lambda image: encode(image, "JPEG", quality=100, subsampling=0),
    "422": lambda image: encode(image, "JPEG", quality=95, subsampling=1, optimize=True),
    "420": lambda image: encode(image, "JPEG", quality=95),
    # Pillow writes no other samplings, but coded data suits any picture with as many blocks and MCUs.
    "440": lambda image: with_frame(JPEGS["422"](image), 157, 117, 0x12),
    "411": lambda image: with_frame(JPEGS["420"](image), 77, 251, 0x41),
    "grey": lambda image: encode(image.convert("L"), "JPEG", quality=95),
    "grey-2x2": lambda image: with_frame(JPEGS["grey"](image), 115, 153, 0x22),
    "420 of whole MCUs": lambda image: JPEGS["420"](image.resize((160, 112))),
    "420 of even sides": lambda image: JPEGS["420"](image.resize((146, 114))),
    "420 too narrow to blend": lambda image: JPEGS["420"](Image.fromarray(noise(1200, 4))),
    "rgb": lambda image: encode(image, "JPEG", keep_rgb=True),
    "cmyk": lambda image: encode(Image.frombytes("CMYK", image.size, noise(115, 153, 4).tobytes()), "JPEG"),
    "progressive": lambda image: encode(image, "JPEG", quality=95, progressive=True),
    "restarts": lambda image: encode(image, "JPEG", quality=95, restart_marker_blocks=3),
    "small": lambda image: encode(image, "JPEG", quality=10),
}


@functools.cache
def jpeg(kind):
    pixels = photo(115, 153)
    pixels[30:70, 40:110] = noise(40, 70)  # long codes, and blocks without an end-of-block symbol
    data = JPEGS[kind](Image.fromarray(pixels))
    return data, chw(opened(data).convert("RGB"))


@st.composite
def axes(draw, extent, resize=True):
    start = draw(st.integers(0, extent - 1))
    length = draw(st.integers(1, extent - start))
    size = draw(st.integers(1, 90)) if resize and draw(st.booleans()) else length
    offset = draw(st.integers(0, size - 1))
    return start, length, size, offset, draw(st.integers(1, size - offset)), draw(st.booleans())


def render(source, x, y, *, dtype="uint8", channels=3, **options):
    out = np.empty((channels, y[4], x[4]), dtype)
    assert making.render(source, x, y, out, **options) is None
    return out


def cut(image, x, y):
    image = image[:, y[0] + y[3] :, x[0] + x[3] :][:, : y[4], : x[4]]
    return image[:, :: -1 if y[5] else 1, :: -1 if x[5] else 1]


def test_vector_code_is_used_where_the_processor_has_it():
    flags = Path("/proc/cpuinfo").read_text()
    on_x86 = "avx512" if " avx512_vbmi2" in flags else "avx2" if " avx2" in flags else "portable"
    assert ("neon" if platform.machine() == "aarch64" else on_x86) == _kernel.ROWS


@pytest.mark.parametrize("kind", JPEGS)
def test_a_whole_jpeg_has_pillows_values(kind):
    data, expected = jpeg(kind)
    assert _kernel.check(data) is None
    np.testing.assert_array_equal(decode(data), expected)
    np.testing.assert_array_equal(decode(data, mode=None), chw(opened(data)))
    np.testing.assert_array_equal(decode(data, mode="L"), chw(opened(data).convert("RGB").convert("L")))


@pytest.mark.parametrize("quality", [1, 30, 100])
def test_the_most_extreme_blocks_and_colours_have_pillows_values(quality):
    pixels = np.vstack([noise(128, 256) // 128 * 255, noise(64, 256)])
    data = encode(pixels, "JPEG", quality=quality, subsampling=0)
    x, y = (0, 256, 256, 0, 256, False), (0, 192, 192, 0, 192, False)
    for instructions in range(3):
        np.testing.assert_array_equal(render(data, x, y, portable=instructions), chw(opened(data)))


@pytest.mark.parametrize("kind", JPEGS)
@examples(40)
@given(choices=st.data())
def test_a_crop_has_the_values_of_the_whole_jpeg(kind, choices):
    data, whole = jpeg(kind)
    x, y = (choices.draw(axes(whole.shape[axis], resize=False)) for axis in (2, 1))
    for instructions in range(4):
        np.testing.assert_array_equal(render(data, x, y, portable=instructions), cut(whole, x, y))


@examples(400)
@given(axes(150), axes(110), FILTERS, st.sampled_from([1, 3]))
def test_resizing_is_pillows_even_on_noise(x, y, interpolation, channels):
    pixels = noise(110, 150, channels)
    image = Image.fromarray(pixels.squeeze()).crop((x[0], y[0], x[0] + x[1], y[0] + y[1]))
    # Across first, as Pillow does for most sizes. The order shows where an overshoot is clipped.
    method = Image.Resampling[interpolation.upper()]
    resized = chw(image.resize((x[2], y[1]), method).resize((x[2], y[2]), method))
    ours = render(pixels, x, y, channels=channels, interpolation=interpolation)
    assert np.abs(ours - cut(resized, (0, *x[1:]), (0, *y[1:]))).max() <= 2


def test_a_very_large_reduction_keeps_the_mean():
    pixels = noise(2, 60_000) // 2 + 50
    assert np.abs(decode(pixels, T.Resize((1, 1))).ravel() - pixels.mean(axis=(0, 1))).max() <= 1


@examples(200)
@given(
    axes(150),
    axes(110),
    st.sampled_from([1, 2, 3, 4, "jpeg"]),
    st.fixed_dictionaries(
        {
            "interpolation": FILTERS,
            "channels": st.sampled_from([1, 3]),
            "dtype": st.sampled_from(["uint8", "float16", "float32"]),
        }
    ),
)
def test_portable_code_gives_the_same_bits_as_vector_code(x, y, kind, options):
    source = jpeg("420")[0] if kind == "jpeg" else noise(110, 150, kind)
    scaling = None if options["dtype"] == "uint8" else (0.0173, -2.1)
    # The fastest instructions, the portable ones, and the fastest short of AVX-512.
    assert (
        len({render(source, x, y, scaling=scaling, portable=n, **options).tobytes() for n in range(3)}) == 1
    )


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("scale", [1e-9, 3e-7, 1 / 255, 8.25, 257, 300])
def test_halves_are_rounded_as_numpy_rounds_them(scale, portable):
    values = np.arange(256, dtype=np.uint8).reshape(1, 256, 1)
    affine = np.float32([scale, -scale])
    x, y = (0, 256, 256, 0, 256, False), (0, 1, 1, 0, 1, False)
    ours = render(values, x, y, dtype="float16", channels=1, scaling=tuple(affine), portable=portable)
    with np.errstate(over="ignore"):
        assert ours.tobytes() == (values * affine[0] + affine[1]).astype(np.float16).tobytes()


@pytest.mark.parametrize(("size", "subsampling"), [(160, 2), (80, 0), (40, 1), (40, 2)])
@pytest.mark.parametrize("grain", [0, 6])  # the second is too much for the larger scales, and is only halved
def test_a_large_photo_is_scaled_while_decoding_and_stays_close(size, subsampling, grain):
    data = encode(photo(1001, 1203, grain=grain), "JPEG", quality=90, subsampling=subsampling)
    x, y = (101, 1102, size, 3, size - 3, True), (35, 963, size, 0, size, False)
    fastest, *others, by_libjpeg = (render(data, x, y, portable=instructions) for instructions in range(4))
    np.testing.assert_array_equal(others, [fastest] * 2)
    assert 0 < mean_error(fastest, by_libjpeg) < 0.6


@pytest.mark.parametrize("first_line", [0, 500])
def test_small_print_is_not_scaled_while_decoding(first_line):
    page = Image.new("RGB", (800, 800), "white")
    for line in range(first_line, 800, 12):
        ImageDraw.Draw(page).text((0, line), "Sphinx of black quartz, judge my vow. " * 5, fill="red")
    data = encode(page, "JPEG", quality=50)
    assert mean_error(decode(data, T.Resize(64)), chw(opened(data).resize((64, 64), 2))) < 0.1


@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("period", [2.2, 5, 24])
def test_faint_stripes_survive_scaling_while_decoding(period, subsampling):
    wave = np.sin(np.arange(768) * 2 * np.pi / period) * np.ones((768, 1))
    stripes = (128 + wave[..., None] * [0, -3, 16]).astype(np.uint8)
    data = encode(stripes, "JPEG", quality=95, subsampling=subsampling)
    for size, name in itertools.product((128, 64), ("bicubic", "lanczos", "hamming")):
        expected = chw(opened(data).resize((size, size), Image.Resampling[name.upper()]))
        assert mean_error(decode(data, T.Resize(size, name)), expected) < 1


@pytest.mark.parametrize("size", [160, 80, 40])
def test_faint_stripes_on_a_saturated_colour_survive_scaling_while_decoding(size):
    """Decoded at full size, half of the ripple is clipped, which moves the mean."""
    ripple = np.arange(960) % 2 * np.ones((960, 1))
    for depth in range(6, 30, 4):
        data = encode(
            ([255, 255, 0] - ripple[..., None] * [depth, 0, 0]).astype(np.uint8), "JPEG", quality=75
        )
        assert mean_error(decode(data, T.Resize(size)), chw(opened(data).resize((size, size), 2))) < 1


@pytest.mark.parametrize("cell", [8, 16])
@pytest.mark.parametrize("size", [160, 80, 40])
def test_squares_that_fill_whole_blocks_survive_scaling_while_decoding(cell, size):
    """No block has any detail, so only the filter's weights can keep the edges right."""
    squares = Image.fromarray(noise(960 // cell, 960 // cell, 1)[..., 0] // 128 * 255).resize((960, 960), 0)
    data = encode(squares.convert("RGB"), "JPEG", quality=90)
    assert mean_error(decode(data, T.Resize(size)), chw(opened(data).resize((size, size), 2))) < 0.1


def test_a_plan_for_another_image_cannot_reach_outside_it():
    axis = (0, 200, 200, 0, 200, False)
    for source, width in ((jpeg("444")[0], 200), (noise(200, 200), 199)):
        with pytest.raises(ValueError, match="another image or output"):
            making.render(source, axis, axis, np.empty((3, 200, width), np.float32))


def test_threads_share_a_decoder():
    decoder = Decoder([T.RandomResizedCrop(32), T.RandomHorizontalFlip()])
    files = [jpeg(kind)[0] for kind in JPEGS] * 10

    def load(number):
        return decoder.decode(files[number], number)[0][0]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(load, range(120))), list(map(load, range(120))))


def run_python(code, data):
    done = subprocess.run([sys.executable, "-c", code], input=data, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done


DECODE_STDIN = """
import sys
from imagedata._images import HAS_KERNEL, Decoder
data = sys.stdin.buffer.read()
Decoder(None)
decoder = Decoder(None)
sys.stdout.buffer.write(bytes([HAS_KERNEL]) + decoder.decode(data)[0][0].tobytes())
"""


@pytest.mark.slow
def test_without_the_kernel_pillow_decodes_and_the_remedy_is_logged_once():
    data, expected = jpeg("420")
    done = run_python("import sys; sys.modules['imagedata._images._kernel'] = None" + DECODE_STDIN, data)
    assert done.stdout == b"\0" + expected.tobytes()
    assert done.stderr.count(b"apt install") == 1


@pytest.mark.frameworks
@pytest.mark.slow
@pytest.mark.parametrize("first", ["", "import imagedata._images._kernel; "])
def test_other_copies_of_libjpeg_do_no_harm_in_either_order(first):
    data, expected = jpeg("420")
    others = "import PIL._imaging, torch, torchvision.io"
    assert run_python(first + others + DECODE_STDIN, data).stdout == b"\1" + expected.tobytes()
