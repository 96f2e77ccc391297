"""Each op gives the same in the kernel's vector code, in its portable code, and in Pillow and NumPy."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from imagedata._images import _kernel, reference
from imagedata._images.exif import turn_upright
from imagedata.transforms import _matrices as matrices
from imagedata.transforms import _ops as ops
from imagedata.transforms import _tables as tables
from tests.images.making import mean_error, noise, photo, run_kernel
from tests.properties import examples

SIDES = st.integers(1, 45)
FACTORS = st.floats(0, 2.5)
COLOURS = st.tuples(st.integers(0, 255).map(float))
INTERPOLATIONS = st.sampled_from(["nearest", "bilinear", "bicubic"])
BORDERS = st.sampled_from(["edge", "reflect", "symmetric"])
WEIGHTS = st.lists(st.floats(0, 1), max_size=6).map(lambda side: (*side[::-1], 1.0, *side))
SHIFTS = st.integers(-9, 9) | st.floats(-9, 9)
MATRICES = st.one_of(
    st.builds(
        matrices.affine,
        st.tuples(SIDES, SIDES),
        st.sampled_from([0, 90, 180]) | st.floats(-180, 180),
        st.tuples(SHIFTS, SHIFTS),
        st.sampled_from([1, 1.5]) | st.floats(0.3, 3),
        st.just((0, 0)) | st.tuples(st.floats(-40, 40), st.floats(-40, 40)),
    ),
    st.sampled_from([(1, 0.2, 0, 0, 1, 0), (1, 0, 0, -0.3, 1, 0)]),
)
CHANGES = [
    st.builds(ops.Brightness, FACTORS),
    st.builds(ops.Contrast, FACTORS),
    st.builds(ops.Saturation, FACTORS),
    st.builds(ops.Hue, st.floats(-0.5, 0.5)),
]
# With the mean error that each may have. Where that is 0, the values are Pillow's exactly.
OPS = {
    "crop": (st.builds(ops.Crop, st.integers(-50, 50), st.integers(-50, 50), SIDES, SIDES, COLOURS), 0),
    "flip": (st.builds(ops.Flip, st.booleans()), 0),
    "nearest": (st.builds(ops.Resize, SIDES, SIDES, st.just("nearest")), 0),
    "pad": (st.builds(ops.Pad, SIDES, SIDES, SIDES, SIDES, BORDERS), 0),
    "nearest warp": (st.builds(ops.Warp, MATRICES, SIDES, SIDES, st.just("nearest"), COLOURS), 0),
    "warp": (st.builds(ops.Warp, MATRICES, SIDES, SIDES, INTERPOLATIONS, COLOURS, st.booleans()), 0.3),
    "table": (st.integers(0, 256).map(tables.solarize) | st.integers(0, 8).map(tables.posterize), 0),
    "blend": (st.one_of(*CHANGES[:3], st.builds(ops.Sharpness, FACTORS)), 0),
    "hue": (CHANGES[3], 0.1),
    "jitter": (st.tuples(*CHANGES).flatmap(st.permutations).map(tuple).map(ops.Jitter), 0.1),
    "hsv gain": (st.builds(ops.HsvGain, st.floats(-0.5, 0.5), FACTORS, FACTORS), 0.3),
    "permute": (st.permutations(range(3)).map(ops.PermuteChannels._make), 0),
    "gamma": (st.builds(ops.Gamma, st.floats(0.1, 10)), 0.01),
    "histogram": (st.sampled_from([ops.AutoContrast(), ops.Equalize()]), 0),
    "grey": (st.builds(ops.Grayscale, st.sampled_from([1, 3])), 0.01),
    "blur": (st.builds(ops.Blur, WEIGHTS, WEIGHTS, BORDERS), 0.3),
    "erase": (
        st.builds(ops.Erase, *map(st.just, (0, 0, 1, 1)), COLOURS, COLOURS, st.integers(0, 2**32 - 1)),
        0,
    ),
}
NEAR, SHORT = st.integers(-6, 9), st.integers(1, 16)
MOVES = st.one_of(
    st.builds(ops.Crop, NEAR, NEAR, SHORT, SHORT, st.sampled_from([ops.BLACK, (1.0, 2.0, 3.0), (-1.0,)])),
    st.builds(ops.Crop, *[st.integers(0, 2)] * 2, *[st.integers(1, 6)] * 2, COLOURS),
    st.builds(ops.Resize, SHORT, SHORT, st.just("nearest")),
    st.builds(ops.Pad, *[st.integers(0, 5)] * 4, BORDERS),
    OPS["flip"][0],
)
SCALING = st.sampled_from(
    [ops.Normalize((0.5, 1.0, 2.0), (-1.0,)), ops.Erase(0, 0, 1, 1, (7.0,)), ops.Branch(0)]
)
EXACT = st.one_of(*(strategy for strategy, within in OPS.values() if not within))


def in_kernel(pixels, drawn, *, portable=False, dtype="uint8", interleaved=False):
    shape = pixels.transpose(2, 0, 1).shape
    out = np.empty(ops.shape_after(drawn, shape), dtype)
    if interleaved:
        out = np.empty(out.transpose(1, 2, 0).shape, dtype).transpose(2, 0, 1)
    assert run_kernel(pixels, shape, drawn, out, portable=portable) is None
    return out


def one_by_one(pixels, drawn):
    return functools.reduce(lambda image, op: reference.run(image, [op]), drawn, pixels.transpose(2, 0, 1))


def count_ops(drawn):
    return _kernel.count_ops((3, 9, 9, 1, 0, 0, 0), drawn)


@pytest.mark.parametrize("name", OPS)
@given(choices=st.data(), height=SIDES, width=SIDES, channels=st.sampled_from([1, 3]), smooth=st.booleans())
def test_an_op_in_the_kernel_is_the_references(name, choices, height, width, channels, smooth):
    strategy, within = OPS[name]
    op = choices.draw(strategy)
    pixels = photo(height, width)[..., :channels] // 2 + 40 if smooth else noise(height, width, channels)
    fast = in_kernel(pixels, [op])
    for instructions in (1, 2):  # the portable ones, and the fastest short of AVX-512
        np.testing.assert_array_equal(fast, in_kernel(pixels, [op], portable=instructions))
    expected = one_by_one(pixels, [op])
    # In a tiny image, a single value that rounds the other way would outweigh the bound.
    assert mean_error(fast, expected) <= within + (8 / fast.size if within else 0)


@examples(300)
@given(st.lists(EXACT, max_size=6), st.sampled_from([1, 3]), st.booleans())
def test_fused_ops_give_what_they_give_one_by_one(drawn, channels, interleaved):
    pixels = noise(31, 37, channels)
    expected = one_by_one(pixels, drawn)
    result = in_kernel(pixels, drawn, interleaved=interleaved)
    assert mean_error(result, expected) < 0.02 + 8 / result.size  # grey rounds at other ties


@examples(400)
@given(st.lists(MOVES | SCALING, max_size=7), st.integers(1, 8))
def test_moves_and_scaling_in_any_order_are_exact_on_a_turned_image(drawn, orientation):
    stored = noise(11, 14)
    upright = turn_upright(stored, orientation)
    about = 3, *upright.shape[:2], orientation, 0, 0, 0
    np.testing.assert_array_equal(
        reference.run(upright.transpose(2, 0, 1), drawn), one_by_one(upright, drawn)
    )
    drawn = drawn[: _kernel.count_ops(about, drawn)]
    out = np.empty(ops.shape_after(drawn, about[:3]), np.float32)
    assert _kernel.render(stored, about, [drawn], [out], None) is None
    np.testing.assert_allclose(out, one_by_one(upright, drawn), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("width", [5, 16, 301])
def test_scaling_and_erasing_after_it_are_the_references(width, dtype, portable, interleaved):
    pixels = noise(9, width)
    drawn = [
        ops.Crop(-1, -2, 12, width + 3, (1.0, 2.0, 3.0)),
        ops.Normalize((0.01, 0.02, 0.03), (-1.0,)),
        ops.Erase(2, 1, 5, width - 1, (0.5, 0.0, -0.5), (1.0,), 7),
        ops.Normalize((2.0,), (1.0, 0.0, -1.0)),
    ]
    result = in_kernel(pixels, drawn, portable=portable, dtype=dtype, interleaved=interleaved)
    np.testing.assert_allclose(result, one_by_one(pixels, drawn), atol=1e-5 if dtype == "float32" else 1e-2)


def test_noise_is_standard_normal_and_independent():
    drawn = [ops.Normalize((1.0,), (0.0,)), ops.Erase(0, 0, 300, 300, (0.0,), (1.0,), 5)]
    values = in_kernel(noise(300, 300), drawn, dtype="float32")
    np.testing.assert_allclose(
        np.percentile(values, [2.28, 15.87, 50, 84.13, 97.72]), range(-2, 3), atol=0.03
    )
    for axis in range(3):
        assert abs(np.mean(values * np.roll(values, 1, axis))) < 0.01


@pytest.mark.parametrize(
    "drawn",
    [
        [ops.Resize(1 << 20, 1 << 20, "nearest"), ops.Brightness(2), ops.Flip(True), ops.Crop(1, 1, 5, 5)],
        [ops.Crop(-9, -9, 1 << 20, 1 << 20, (9.0,)), ops.Flip(False), ops.Crop(7, (1 << 20) - 12, 5, 5)],
        [ops.Crop(-9, -9, 1 << 20, 1 << 20, (9.0,)), ops.Crop(99, 99, 5, 5)],
        [ops.Pad(0, 0, 1 << 20, 1 << 20, "edge"), ops.Crop(7, 7, 5, 5)],
    ],
)
def test_what_a_later_crop_cuts_off_is_never_made(drawn):
    """The kernel would decline a canvas of a million pixels each way."""
    result = in_kernel(noise(9, 9), drawn)
    assert result.shape == (3, 5, 5)
    if type(drawn[0]) is ops.Crop:
        np.testing.assert_array_equal(reference.run(noise(9, 9).transpose(2, 0, 1), drawn), result)


@pytest.mark.parametrize(
    "op",
    [
        ops.Pad(-1, 0, 1, 0, "edge"),
        ops.Crop(-1, 0, 9, 9, (256.0,)),
        ops.Crop(1 << 40, 0, 9, 9),
        ops.Resize(0, 9, "nearest"),
        ops.Warp((1, 0, float("nan"), 0, 1, 0), 9, 9, "nearest", (0.0,)),
        ops.Blur((1.0, 1.0), (1.0,), "edge"),
        ops.Blur((1.0,) * 257, (1.0,), "edge"),
        ops.Brightness(1e9),
        ops.Table(b"short"),
        ops.PermuteChannels(0, 1, 3),
        ops.Standardize(),
    ],
)
def test_the_kernel_stops_at_an_op_that_is_beyond_it(op):
    drawn = [ops.Flip(True), op, ops.Flip(False)]
    assert count_ops(drawn) == 1
    with pytest.raises(ValueError, match="cannot run"):
        run_kernel(noise(9, 9), (3, 9, 9), drawn, np.empty((3, 9, 9), np.uint8))


def test_after_scaling_the_kernel_only_erases_flips_and_crops_within_the_image():
    scaling, erasing = ops.Normalize((2.0,), (0.0,)), ops.Erase(0, 0, 1, 1, (-1.0,))
    assert count_ops([ops.Equalize(), scaling, ops.Flip(True), ops.Crop(1, 1, 5, 5), erasing, scaling]) == 6
    for rest in (
        [ops.Crop(5, 5, 5, 5)],
        [ops.Resize(5, 5, "nearest")],
        [ops.Gamma(2)],
        [erasing, ops.Flip(True)],
    ):
        assert count_ops([scaling, *rest]) == len(rest)


@pytest.mark.parametrize(
    "op", [ops.Erase(8, 0, 2, 2, (0.0,)), ops.Erase(0, -1, 2, 2, (0.0,)), ops.Grayscale(1)]
)
def test_the_kernel_refuses_an_op_that_does_not_fit(op):
    with pytest.raises(ValueError, match="another image or output"):
        run_kernel(noise(9, 9), (3, 9, 9), [op], np.empty((3, 9, 9), np.uint8))


@pytest.mark.parametrize("interleaved", [False, True])
def test_a_result_too_large_for_the_caches_is_written_alike(interleaved):
    pixels, drawn = noise(601, 607), [ops.Normalize((0.01, 0.02, 0.03), (-1.0, 0.0, 1.0))]
    result = in_kernel(pixels, drawn, dtype="float32", interleaved=interleaved)
    np.testing.assert_array_equal(result, one_by_one(pixels, drawn))
