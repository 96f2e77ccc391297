"""The decoder's contract: plans, seeds, output buffers, users' callables and refusals."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from imagedata import Error
from imagedata import transforms as T
from imagedata._errors import SampleError
from imagedata._images import Decoder, kernel
from imagedata._images.chunks import Chunk
from imagedata._limits import Limits
from imagedata.transforms._random import Rng
from tests.images.making import chw, decode, encode, mean_error, noise, opened, photo
from tests.properties import examples

JPEG = encode(photo(90, 120), "JPEG", quality=98)
NORMALIZE = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
TRAIN = [T.RandomResizedCrop(24), T.RandomHorizontalFlip(), NORMALIZE]
STEPS = [
    T.Resize(30),
    T.Resize((20, None), "bicubic"),
    T.Resize((45, 60), "nearest"),
    T.CenterCrop((21, 50)),
    T.RandomCrop(20, padding=(1, 9), pad_if_needed=True, fill=(9, 99, 199)),
    T.RandomCrop(3, padding=60, fill=50),
    T.RandomCrop(20, padding=3, pad_if_needed=True, padding_mode="reflect"),
    T.RandomResizedCrop((17, 23)),
    T.RandomHorizontalFlip(),
    T.RandomRotation(40, expand=True),
    T.Normalize((1, 2, 3), (1, 2, 1.5), max_pixel_value=1),
    T.Grayscale(3),
    T.RandomVerticalFlip(),
    T.RandomResize(10, 40, "nearest"),
    T.Resize(25, "lanczos"),
    T.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 10, "bilinear", fill=(9, 99, 199)),
    T.RandomErasing(1, value=(9, 99, 199)),
    T.GaussianBlur((3, 7)),
    T.RandomApply([T.RandomGrayscale(1), T.CenterCrop(15)]),
    T.RandomChoice([T.CenterCrop(15), T.Resize(9)]),
]


@examples(150)
@given(st.lists(st.sampled_from(STEPS), max_size=5), st.integers(0, 2**64 - 1))
def test_a_seed_gives_the_same_picture_with_and_without_the_kernel(steps, seed):
    with_kernel = decode(JPEG, steps, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "HAS_KERNEL", False)
        assert mean_error(with_kernel, decode(JPEG, steps, seed)) < 0.5


@examples(150)
@given(st.lists(st.sampled_from(STEPS), max_size=5), st.integers(0, 2**64 - 1))
def test_fusing_steps_changes_nothing(steps, seed):
    apart = [part for step in steps for part in (step, np.copy)]
    assert mean_error(decode(JPEG, steps, seed), decode(JPEG, apart, seed)) < 1


def test_neighbouring_seeds_give_even_and_independent_draws():
    draws = np.array([[d.fraction(), d.fraction()] for d in map(Rng, range(4000))])
    for pairs in (draws, np.stack([draws[1:, 0], draws[:-1, 0]], axis=1)):
        counts = np.histogram2d(*pairs.T, bins=4, range=[(0, 1)] * 2)[0]
        assert np.abs(counts - 250).max() < 60


@given(st.integers(0, 2**64 - 1))
def test_the_kernels_generator_is_pythons(seed):
    def draw(rng):
        return (
            rng.fraction(),
            rng.uniform(-3, 7.5),
            rng.log_uniform(0.75, 4 / 3),
            rng.up_to(1000),
            rng.normal(),
        )

    ours, theirs = kernel.Rng(seed), Rng(seed)
    assert [draw(ours) for _ in range(9)] == [draw(theirs) for _ in range(9)]


def test_steps_after_a_callable_draw_from_the_seed_too():
    steps = [np.copy, T.RandomCrop(8)]
    assert len({decode(JPEG, steps, seed).tobytes() for seed in [*range(5)] * 2}) == 5


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
@pytest.mark.parametrize(
    "last", [T.RandomHorizontalFlip(), T.RandomCrop(24, 4, fill=7), T.RandomGamma(), T.RandomErasing(1)]
)
def test_the_result_is_written_into_its_slot_and_nowhere_else(engine, dtype, last):
    steps = [T.RandomResizedCrop((24, 27)), last]
    decoder = Decoder(steps, dtype=dtype)
    batch = np.full((3, *decoder.planned_shape((3, 90, 120))), 77, dtype)
    slot = batch[1]
    result = decoder.decode_all(Chunk([0], [5], [JPEG], [()]), lambda *_: [slot]).results[0][0][0]
    assert result is slot
    assert np.abs(slot - decode(JPEG, steps, 5)).max() <= 0.5
    assert (batch[::2] == 77).all()


@pytest.mark.parametrize("dtype", ["float64", "int32", np.uint16])
def test_stored_values_come_in_any_number_type(dtype):
    result = decode(JPEG, mode=None, dtype=dtype)
    assert result.dtype == dtype
    np.testing.assert_array_equal(result, chw(opened(JPEG)))


def test_a_decoder_pickles_without_its_remembered_plans():
    decoder = Decoder([T.Resize(9), T.Pillow(ImageOps.mirror), NORMALIZE], dtype="float16")
    result = decoder.decode(JPEG)[0][0]
    fresh = pickle.dumps(decoder)
    decoder.decode(noise(20, 30))
    assert len(pickle.dumps(decoder)) == len(fresh)
    copy = pickle.loads(fresh)
    np.testing.assert_array_equal(copy.decode(JPEG)[0][0], result)


def test_it_says_whether_it_draws():
    assert Decoder(TRAIN).random
    assert not Decoder([T.Resize(8), np.copy]).random


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_a_callable_gets_writable_chw_floats(engine, dtype):
    def invert(image):
        assert (image.dtype, image.shape, image.flags.c_contiguous) == (np.float32, (3, 90, 120), True)
        return np.subtract(255, image, out=image)[:, :10]

    assert Decoder(invert).planned_shape((3, 90, 120)) is None
    result = decode(JPEG, [T.Pillow(ImageOps.flip), invert], dtype=dtype)
    assert result.dtype == dtype
    np.testing.assert_array_equal(result, 255 - decode(JPEG)[:, ::-1][:, :10])


def test_an_array_that_a_callable_keeps_is_not_changed_or_handed_on():
    kept = chw(noise(4, 4)).copy()
    decode(JPEG, [lambda _: kept, T.ColorJitter((0.5, 0.5)), T.Standardize()])
    decode(JPEG, lambda _: kept).fill(0)
    np.testing.assert_array_equal(kept, chw(noise(4, 4)))


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_pillow_steps_get_a_pil_image_and_the_last_may_return_anything(engine, mode):
    views = decode(JPEG, [T.Pillow(ImageOps.mirror), T.Pillow(lambda image: [image, 1])], mode=mode)
    assert views[0].tobytes() == ImageOps.mirror(opened(JPEG).convert(mode)).tobytes()
    np.testing.assert_array_equal(decode(JPEG, T.Pillow(ImageOps.mirror), mode=mode), chw(views[0]))


def test_a_pillow_steps_palette_image_gives_colours():
    assert mean_error(decode(JPEG, T.Pillow(Image.Image.quantize)), decode(JPEG)) < 15


@pytest.mark.parametrize("wrap", [T.Pillow, lambda function: function])
def test_a_callables_exception_passes_through(wrap):
    error = OSError("image file is truncated")

    def fail(_):
        raise error

    with pytest.raises(OSError, match="truncated") as caught:
        decode(JPEG, wrap(fail))
    assert caught.value is error


@pytest.mark.parametrize(
    "steps", [lambda _: None, lambda image: image[0], [T.Pillow(np.asarray), T.Resize(4)]], ids=range(3)
)
def test_a_callable_that_returns_the_wrong_thing_is_named(steps):
    with pytest.raises(TypeError, match=r"the step .*(lambda|asarray).* must return"):
        decode(JPEG, steps)


@pytest.mark.parametrize(
    ("steps", "options", "words"),
    [
        (None, {"mode": "BGR"}, "mode must be"),
        (None, {"dtype": "float64"}, "dtype must be"),
        (None, {"dtype": "nonsense"}, "dtype must be"),
        (NORMALIZE, {"dtype": "uint8"}, "cannot hold what Normalize"),
        (T.Standardize(), {"dtype": "uint8"}, "cannot hold what Standardize"),
        (NORMALIZE, {"mode": "L"}, "mean has 3 values"),
        ([T.Grayscale(), NORMALIZE], {}, "mean has 3 values"),
        ([NORMALIZE, T.ColorJitter(0.2)], {}, "Put Normalize after it"),
        ([NORMALIZE, T.Pillow(print)], {}, "Put Normalize after it"),
        (T.RandomHorizontalFlip, {}, "is a class"),
        ([[T.Resize(8)], None], {}, "not None"),
    ],
)
def test_what_cannot_work_is_refused_at_once(steps, options, words):
    with pytest.raises(Error, match=words):
        Decoder(steps, **options)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_a_crop_after_a_pad_gives_what_the_two_give_apart(mode):
    pad = T.Pad(300, 9, mode)
    for seed in range(40):
        steps = (
            [pad, T.RandomCrop(50)]
            if mode != "constant"
            else [pad, T.RandomHorizontalFlip(), T.RandomCrop(50)]
        )
        apart = [steps[0], np.copy, *steps[1:]]
        np.testing.assert_array_equal(decode(JPEG, steps, seed), decode(JPEG, apart, seed))


@pytest.mark.parametrize(
    "steps", [[T.RandomZoomOut(p=1), T.RandomHorizontalFlip(1), T.RandomCrop(3)], [T.RandomRotate90()]]
)
def test_the_limit_on_pixels_counts_only_images_that_are_made(steps, engine):
    for seed in range(8):
        assert decode(encode(noise(90, 3), "PNG"), steps, seed, limits=Limits(pixels=270)).size


def test_a_fill_that_the_dtype_cannot_hold_is_refused_for_an_image_as_stored():
    with pytest.raises(SampleError, match="do not fit uint8"):
        decode(noise(9, 9).astype(np.float32), [T.Resize(7), T.Pad(2, 300)], mode=None, dtype="uint8")
