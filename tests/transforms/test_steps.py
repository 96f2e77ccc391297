"""Each step takes torchvision's arguments and means the same, or follows its formula."""

import itertools
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from imagedata import Error
from imagedata import transforms as T
from imagedata._images import Decoder
from imagedata.transforms._random import Rng
from tests.images.making import chw, decode, encode, mean_error, noise, opened, photo
from tests.properties import examples

PIXELS = photo(61, 84)


@pytest.fixture(scope="module")
def tv():
    from torchvision import transforms

    return transforms


@pytest.mark.parametrize(
    "make",
    [
        lambda: T.Resize(0),
        lambda: T.Resize((None, None)),
        lambda: T.Resize(1.5),
        lambda: T.Resize((8, 8), max_size=9),
        lambda: T.Resize(8, max_size=8),
        lambda: T.Resize(8, "area"),
        lambda: T.CenterCrop((1, 2, 3)),
        lambda: T.RandomCrop(8, padding=(1, 2, 3)),
        lambda: T.RandomCrop(8, padding_mode="wrap"),
        lambda: T.RandomResizedCrop(8, scale=(1, 0.1)),
        lambda: T.RandomResizedCrop(8, ratio=(0, 1)),
        lambda: T.RandomHorizontalFlip(50),
        lambda: T.RandomRotation(-5),
        lambda: T.RandomRotation(5, "lanczos"),
        lambda: T.ColorJitter(brightness=-1),
        lambda: T.ColorJitter(hue=0.6),
        lambda: T.Grayscale(2),
        lambda: T.RandomGamma((80, 120)),
        lambda: T.Normalize(0.5, 0),
        lambda: T.Normalize((1, 2, 3), (1, 2)),
        lambda: T.Normalize(0.5, 0.5, False),
        lambda: T.Pillow([]),
        lambda: T.RandAugment(magnitude=31),
        lambda: T.RandAugment(interpolation="lanczos"),
        lambda: T.TrivialAugmentWide(1),
        lambda: T.RandomErasing(value="noise"),
        lambda: T.RandomErasing(scale=(0, 2)),
        lambda: T.RandomApply(T.Standardize()),
        lambda: T.RandomChoice([T.Standardize()], [1, 2]),
        lambda: T.GaussianBlur(4),
        lambda: T.GaussianBlur(3, 0),
        lambda: T.RandomAffine(0, translate=(8, 8)),
        lambda: T.RandomAffine(0, shear=(1, 2, 3)),
        lambda: T.RandomResize(8, 8),
        lambda: T.RandomSolarize("half"),
        lambda: T.Views([]),
    ],
)
def test_a_bad_argument_is_refused_with_what_is_wanted(make):
    with pytest.raises(Error, match=r"(must be|takes) .*, not "):
        make()


def test_steps_are_values():
    step = T.RandomResizedCrop(np.int64(8), [0.5, 1], interpolation=Image.Resampling.BICUBIC)
    assert {step} == {T.RandomResizedCrop((8, 8), (0.5, 1.0), interpolation="bicubic")}
    assert pickle.loads(pickle.dumps(step)) == step


def test_turning_antialiasing_off_warns_that_it_stays_on():
    with pytest.warns(UserWarning, match="always antialiases"):
        assert T.Resize(8, antialias=False) == T.Resize(8)


@pytest.mark.parametrize(
    ("step", "shape"),
    [
        (T.Resize((32, None)), (32, 44)),
        (T.Resize((None, 32)), (23, 32)),
        (T.Resize(None, max_size=42), (30, 42)),
    ],
)
def test_resize_keeps_the_proportions_on_an_open_side(step, shape):
    assert decode(PIXELS, step).shape == (3, *shape)


def test_normalize_follows_its_formula():
    mean, std = np.reshape(T.IMAGENET_MEAN, (3, 1, 1)), np.reshape(T.IMAGENET_STD, (3, 1, 1))
    ours = decode(PIXELS, T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD))
    np.testing.assert_allclose(ours, (chw(PIXELS) / 255 - mean) / std, atol=1e-6)
    np.testing.assert_array_equal(
        decode(PIXELS, T.Normalize(128, 2, max_pixel_value=1)), (chw(PIXELS) - 128) / 2
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: T.Normalize((123.7, 116.3, 103.5), (58.4, 57.1, 57.4)),
        lambda: T.Normalize(0, 255),
        lambda: T.Normalize(30000, 9000),
        lambda: T.Normalize(30000, 9000, max_pixel_value=1),
        lambda: T.Normalize(0, 1, max_pixel_value=65535),
        lambda: T.Normalize(0.5, 0.25, max_pixel_value=1),
        lambda: [T.Normalize(0, 1), T.Normalize(0.5, 0.5)],
        lambda: [T.Standardize(), T.CenterCrop(9), T.Normalize(0.5, 0.5)],
        lambda: [lambda image: image / 255, T.Normalize(0.5, 0.5)],
        lambda: [lambda image: image / 127.5 - 1, np.copy, T.CenterCrop(9), T.Normalize(0.5, 0.5)],
        lambda: [T.Normalize(0, 1), np.copy, T.Views([[T.Normalize(0.5, 0.5)]])],
    ],
)
@pytest.mark.parametrize("mode", ["RGB", None])
def test_normalize_on_another_scale_than_the_pixels_is_refused(make, mode):
    with pytest.raises(ValueError, match="max_pixel_value"):
        decode(PIXELS, make(), mode=mode)


def test_normalize_needs_the_scale_of_stored_values():
    wide, fractions = PIXELS.astype(np.uint16) * 257, (PIXELS / 255).astype(np.float32)
    right = decode(PIXELS, T.Normalize(0.5, 0.5))
    for stored, top in ((wide, 65535), (fractions, 1)):
        with pytest.raises(ValueError, match="max_pixel_value"):
            decode(stored, T.Normalize(0.5, 0.5), mode=None)
        np.testing.assert_allclose(decode(stored, T.Normalize(0.5, 0.5, top), mode=None), right, atol=1e-6)
    twice = decode(PIXELS, [T.Normalize(0, 1), T.Normalize(0.5, 0.5, max_pixel_value=1)])
    np.testing.assert_allclose(twice, right, atol=1e-6)


def test_a_dark_image_is_no_error():
    dark = PIXELS // 128
    for before in (np.copy, lambda image: image * 0.9):
        result = decode(dark, [before, T.ColorJitter(0.1), T.Normalize(0, 1)])
        assert 0 < result.max() < 0.01
    half_dark = Decoder([lambda image: image[:, :2] * 0.9, T.Normalize(0, 1)])
    half_dark.decode(PIXELS)
    assert half_dark.decode(np.concatenate([dark, PIXELS]))[0][0].max() < 0.01


@pytest.mark.parametrize("step", [T.Pillow(lambda image: image), T.ColorJitter(0.1), T.RandomSolarize(9, 1)])
@pytest.mark.parametrize("mode", ["L", None])
def test_a_step_for_bytes_refuses_scaled_floats(step, mode):
    grey = PIXELS[..., 0]
    scaled = (grey / 255).astype(np.float32)
    for payload, before in (
        (scaled, []),
        (encode(scaled, "TIFF"), []),
        (grey, [lambda image: image / 255]),
        (grey, [T.Normalize(0.45, 0.22), lambda image: image]),
    ):
        with pytest.raises(ValueError, match="values from 0 to 255"):
            decode(payload, [*before, step], mode=mode)
    with warnings.catch_warnings(action="error"):
        mended = decode(scaled, [lambda image: image * 255, step], mode=mode)
        decode(grey, [lambda image: image * 0, step], mode=mode)
        decode(grey, [lambda image: image * 2 - 0.5, step], mode=mode)
    assert mean_error(mended, decode(grey, step, mode=mode)) < 1


def test_palette_indices_take_no_gamma():
    indexed = encode(Image.fromarray(PIXELS).quantize(), "PNG")
    with pytest.raises(Error, match="palette indices"):
        decode(indexed, T.RandomGamma(), mode=None)


def test_padding_is_normalized_only_if_it_comes_first():
    pad, normalize = T.CenterCrop(100), T.Normalize(0.5, 0.5)
    assert decode(PIXELS, [pad, normalize])[0, 0, 0] == -1
    assert decode(PIXELS, [normalize, pad])[0, 0, 0] == 0


def test_standardize_follows_its_formula():
    image = chw(PIXELS)
    np.testing.assert_allclose(
        decode(PIXELS, T.Standardize()), (image - image.mean()) / image.std(), atol=1e-5
    )
    assert not decode(np.full((5, 7, 3), 77.7, np.float32), T.Standardize()).any()


def test_gamma_follows_its_formula_for_exponents_across_its_range():
    np.testing.assert_allclose(decode(PIXELS, T.RandomGamma((2, 2))), chw(PIXELS) ** 2 / 255, atol=0.501)
    grey = np.float32([[51]])
    results = [decode(grey, T.RandomGamma((2, 3), p=0.75), seed)[0, 0, 0] for seed in range(400)]
    exponents = np.log(np.divide(results, 255)) / np.log(0.2)
    np.testing.assert_allclose(
        np.percentile(exponents, [0, 18, 32, 62.5, 100]), [1, 1, 2.1, 2.5, 3], atol=0.1
    )


def test_a_flip_happens_as_often_as_asked():
    flips = [decode(np.uint8([[0, 1]]), T.RandomHorizontalFlip(0.3), seed)[0, 0, 0] for seed in range(1000)]
    assert np.mean(flips) == pytest.approx(0.3, abs=0.05)


SIDES = st.integers(5, 100)
SIZES = SIDES | st.tuples(SIDES, SIDES)
METHODS = st.sampled_from(range(6))  # Pillow's constants
FIXED_STEPS = st.one_of(
    st.tuples(st.just("Resize"), st.tuples(SIZES, METHODS)),
    st.tuples(st.just("Resize"), st.tuples(st.integers(20, 49), METHODS, st.integers(50, 70))),
    st.tuples(st.just("CenterCrop"), st.tuples(SIZES)),
    st.just(("RandomHorizontalFlip", (1,))),
    st.just(("Grayscale", (3,))),
    st.tuples(
        st.just("RandomRotation"),
        st.tuples(
            st.sampled_from([(-33.0, -33.0), (90.0, 90.0), (180.0, 180.0), (7.5, 7.5)]),
            st.sampled_from([0, 2, 3]),
            st.booleans(),
            st.sampled_from([None, (3, 11)]),
            st.sampled_from([0, (9, 99, 199)]),
        ),
    ),
)


@pytest.mark.frameworks
@examples(400)
@given(chain=st.lists(FIXED_STEPS, min_size=1, max_size=4))
def test_chains_in_any_order_give_torchvisions_picture(tv, chain):
    data = encode(PIXELS, "JPEG", quality=98)
    ours, theirs = ([getattr(module, name)(*arguments) for name, arguments in chain] for module in (T, tv))
    # Pillow rounds down after each smooth rotation, where we do not round at all.
    rotations = sum(name == "RandomRotation" and arguments[1] > 0 for name, arguments in chain)
    assert mean_error(decode(data, ours), chw(tv.Compose(theirs)(opened(data)))) < max(1, 0.5 + rotations / 2)


@pytest.mark.frameworks
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize(
    ("size", "padding", "fill"),
    [(3, None, 0), (4, 1, 9), ((5, 4), (0, 1), (1, 2, 3)), ((7, 5), (1, 0, 0, 2), 0)],
)
def test_random_crop_gives_exactly_the_crops_that_torchvision_gives(tv, size, padding, fill, mode):
    import torch

    torch.manual_seed(0)
    pixels, arguments = noise(4, 5), (size, padding, True, fill, mode)
    ours = {decode(pixels, T.RandomCrop(*arguments), seed).tobytes() for seed in range(150)}
    assert ours == {chw(tv.RandomCrop(*arguments)(Image.fromarray(pixels))).tobytes() for _ in range(150)}


@pytest.mark.frameworks
@pytest.mark.parametrize("shape", [(300, 400), (400, 30), (9, 700)])
def test_random_resized_crop_draws_boxes_as_torchvision_does(tv, shape):
    import torch

    torch.manual_seed(0)
    pixels, step = noise(*shape), T.RandomResizedCrop(5)
    image = Image.fromarray(pixels)
    ours = [step._draw((3, *shape), Rng(seed))[0][:4] for seed in range(2000)]
    theirs = [tv.RandomResizedCrop.get_params(image, step.scale, step.ratio) for _ in range(2000)]
    difference = np.percentile(ours, [10, 50, 90], axis=0) - np.percentile(theirs, [10, 50, 90], axis=0)
    assert (np.abs(difference) <= 0.04 * np.array(shape * 2)).all()
    expected = tv.functional.resized_crop(image, *ours[0], [5, 5])
    assert mean_error(decode(pixels, step), chw(expected)) < 0.2


@pytest.mark.frameworks
@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    ("name", "amount"),
    [
        *itertools.product(["brightness", "contrast", "saturation"], [0, 0.6, 1.7]),
        ("hue", -0.5),
        ("hue", 0.13),
    ],
)
def test_each_jitter_is_torchvisions(tv, name, amount, mode):
    import torch

    pixels = noise(20, 20)
    pixels[0, :3] = [(0, 0, 0), (80, 80, 80), (200, 200, 10)]
    options = {name: (amount, amount)}
    theirs = tv.ColorJitter(**options)(torch.from_numpy(decode(pixels, mode=mode)) / 255) * 255
    np.testing.assert_allclose(decode(pixels, T.ColorJitter(**options), mode=mode), theirs, atol=0.55)


def test_jitter_draws_its_amounts_and_its_order():
    factors = [decode(np.uint8([[100]]), T.ColorJitter(0.4), seed)[0, 0, 0] / 100 for seed in range(2000)]
    np.testing.assert_allclose(np.percentile(factors, [0, 50, 100]), [0.6, 1, 1.4], atol=0.05)
    both = T.ColorJitter(brightness=(2, 2), contrast=(0, 0))
    assert {round(decode(np.uint8([[0, 200]]), both, seed)[0, 0, 0].item()) for seed in range(20)} == {
        128,
        200,
    }


@pytest.mark.frameworks
def test_a_bare_torchvision_or_timm_step_is_refused_and_works_once_wrapped(tv):
    from timm.data import rand_augment_transform
    from torch.nn import Sequential
    from torchvision.transforms import v2

    class Mine(v2.Identity):
        pass

    steps = [tv.ToTensor(), v2.RandomVerticalFlip(1), tv.Compose([]), tv.functional.vflip, Mine()]
    for step in (*steps, Sequential(Sequential(v2.Resize(8))), rand_augment_transform("rand-m9", {})):
        with pytest.raises(TypeError, match=r"imagedata\.torch\.translate"):
            Decoder([step])
    np.testing.assert_array_equal(decode(PIXELS, T.Pillow(v2.RandomVerticalFlip(1))), chw(PIXELS[::-1]))


RELEASED = {
    "train": [T.RandomResizedCrop(16), T.RandomHorizontalFlip()],
    "padded": [T.Resize(20), T.RandomCrop(16, 4, padding_mode="reflect"), T.RandomCrop(16, 2, fill=99.5)],
    "jitter": [T.RandomResizedCrop(16), T.ColorJitter(0.8, 0.8, 0.8, 0.2), T.RandomHorizontalFlip()],
    "all": [
        T.RandomRotation(30, "bicubic", True),
        T.RandomGamma(0.5, 0.5),
        T.RandomResizedCrop(16),
        T.Grayscale(3),
    ],
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_seed_gives_the_pixels_that_the_first_release_gave(name):
    for seed, expected in enumerate(np.load(Path(__file__).parents[1] / "stored/1/pixels.npz")[name]):
        assert mean_error(decode(photo(40, 50), RELEASED[name], seed), expected) < 0.5


EVERY_NEW_STEP = [
    T.RandAugment(3),
    T.TrivialAugmentWide(interpolation="bicubic"),
    T.RandomErasing(1, value="random"),
    T.RandomGrayscale(1),
    T.RandomSolarize(99, 1),
    T.GaussianBlur(9),
    T.RandomVerticalFlip(1),
    T.RandomAffine(40, (0.2, 0.2), (0.5, 2), 20, "bilinear"),
    T.RandomResize(2, 9),
]


@pytest.mark.parametrize("step", EVERY_NEW_STEP, ids=lambda step: type(step).__name__)
def test_grey_alpha_sixteen_bits_and_one_pixel_give_the_right_result_or_a_clear_error(step):
    grey = photo(12, 14)[..., :1]
    for seed in range(20):
        expected = decode(grey, step, seed, mode="L")
        for stored in (grey, grey.astype(np.uint16) * 257, np.dstack([grey, np.full_like(grey, 255)])):
            np.testing.assert_array_equal(decode(stored, step, seed, mode="L"), expected)
        if not isinstance(step, T.RandomErasing):  # its noise differs between channels
            assert mean_error(decode(grey, step, seed), expected.repeat(3, 0)) == 0
        assert mean_error(decode(grey[:1, :1], step, seed), decode(np.float32(grey[:1, :1]), step, seed)) < 1
    for stored, words in ((noise(9, 9, 4), "4 channels.*mode='RGB'"), (np.uint16([[0, 4000]]), "0 to 255")):
        if step._channels if stored.ndim == 3 else step._needs_bytes:
            with pytest.raises(Error, match=words):
                decode(stored, step, mode=None)
        else:
            assert len(decode(stored, step, mode=None)) == np.atleast_3d(stored).shape[2]


def test_erasing_writes_its_value_on_the_scale_of_its_place():
    erase, normalize = T.RandomErasing(1, (0.5, 0.5), (1, 1), 1), T.Normalize(0.5, 0.5)
    grey = np.full((9, 9), 255, np.uint8)
    np.testing.assert_allclose(np.unique(decode(grey, [erase, normalize])), [2 / 255 - 1, 1], atol=1e-6)
    np.testing.assert_allclose(np.unique(decode(grey * 0, [normalize, erase])), [-1, 1])
    with pytest.raises(Error, match="put RandomErasing after Normalize"):
        Decoder([T.RandomErasing(value=-1), normalize])


def test_a_users_callable_may_stand_inside_a_container():
    step = T.RandomChoice(
        [T.RandomApply([lambda image: image[:, :9], T.CenterCrop((5, 7))], 1), T.Resize((2, 2))]
    )
    assert {decode(PIXELS, step, seed).shape for seed in range(20)} == {(3, 5, 7), (3, 2, 2)}
