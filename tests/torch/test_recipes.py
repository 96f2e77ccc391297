"""Fused steps of torchvision and timm give the pictures that the originals give, and as often."""

import collections
import itertools
import random

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image
from timm.data import auto_augment
from timm.data import transforms as timm_steps
from timm.data.random_erasing import RandomErasing
from torchvision import transforms as v1
from torchvision.transforms import v2

import imagedata.torch
from imagedata import transforms as T
from imagedata._images import Decoder
from imagedata.torch._chains import plan_chain
from tests.images.making import AS_TORCHVISION, chw, decode, encode, mean_error, noise, photo, route_of

pytestmark = pytest.mark.frameworks

MEAN, STD = T.IMAGENET_MEAN, T.IMAGENET_STD
PHOTO = photo(150, 190) // 4 * 3 + 20
SMALL = noise(20, 24) // 4 * 3 + 20
BILINEAR = v1.InterpolationMode.BILINEAR


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    random.seed(0)
    np.random.seed(0)


def fused(transform):
    """A decoder that has translated every step."""
    steps = plan_chain(transform)
    assert not any(isinstance(step, T.Pillow) and step.fn.transforms for step in steps)
    return Decoder(steps, **AS_TORCHVISION)


def as_array(image):
    return chw(image) if isinstance(image, Image.Image) else np.asarray(image, np.float32)


def draws(transform, pixels, count, decoder=None):
    """`count` of our pictures and of theirs."""
    decoder, image = decoder or fused(transform), Image.fromarray(pixels)
    ours = [as_array(decoder.decode(pixels, seed)[0][0]) for seed in range(count)]
    return ours, [as_array(transform(image)) for _ in range(count)]


def assert_same_pictures_as_often(ours, theirs):
    """For steps with few outcomes. Pictures within 1 of 255 of each other count as one."""
    kinds, counts, known = [], (collections.Counter(), collections.Counter()), {}
    for counter, pictures in zip(counts[::-1], (theirs, ours), strict=True):
        for picture in pictures:
            if (key := (picture.shape, picture.tobytes())) not in known:
                errors = [mean_error(picture, kind) if kind.shape == picture.shape else 255 for kind in kinds]
                if min(errors, default=255) >= 1:
                    assert pictures is theirs, "the original never gives this picture"
                    kinds.append(picture)
                    errors.append(0)
                known[key] = np.argmin(errors)
            counter[known[key]] += 1
    for kind in range(len(kinds)):
        mine, original = counts[0][kind], counts[1][kind]
        assert abs(mine - original) < 4.5 * (mine + original) ** 0.5


def assert_same_spread(ours, theirs, measure):
    """For steps with endless outcomes: a two-sample Kolmogorov-Smirnov test on each measure, at 1 in 10,000."""
    for mine, original in zip(
        *(np.transpose(list(map(measure, each))) for each in (ours, theirs)), strict=True
    ):
        grid = np.concatenate([mine, original])
        shares = [np.searchsorted(np.sort(each), grid, "right") / len(each) for each in (mine, original)]
        assert np.abs(shares[0] - shares[1]).max() < 2.23 * (2 / len(mine)) ** 0.5


def colours_and_places(picture):
    halves = [part.mean() for axis in (1, 2) for part in np.array_split(picture, 2, axis)]
    sharpness = np.abs(np.diff(picture)).mean()
    return np.round([*picture.shape, *picture.mean(axis=(1, 2)), picture.std(), sharpness, *halves], 2)


def fixed_steps(module):
    yield module.RandomVerticalFlip(1)
    yield module.RandomGrayscale(1)
    yield module.Grayscale(3)
    yield module.RandomSolarize(100, 1)
    yield module.GaussianBlur((5, 9), 1.7)
    yield module.GaussianBlur(23, 0.1)
    for name, amount in (
        ("brightness", 1.4),
        ("contrast", 0.6),
        ("saturation", 1.9),
        ("hue", -0.1),
        ("hue", 0.4),
    ):
        yield module.ColorJitter(**{name: (amount, amount)})
    for method in (v1.InterpolationMode.NEAREST, BILINEAR):
        yield module.RandomRotation((25, 25), method, fill=0)
        yield module.RandomAffine((20, 20), None, (1.2, 1.2), (5, 5, -9, -9), method, 0, (70, 60))


@pytest.mark.parametrize(
    "conversion", [None, v2.PILToTensor(), v1.ToTensor()], ids=["pil", "bytes", "floats"]
)
@pytest.mark.parametrize("step", [*fixed_steps(v1), *fixed_steps(v2)], ids=lambda step: type(step).__name__)
def test_a_step_with_fixed_parameters_is_torchvisions(step, conversion):
    scale = 255 if isinstance(conversion, v1.ToTensor) else 1
    if scale == 255 and "Solarize" in type(step).__name__:
        step = type(step)(100.5 / 255, 1)
    (ours,), (theirs,) = draws(v1.Compose([conversion, step] if conversion else [step]), PHOTO, 1)
    assert mean_error(ours, theirs) * scale < (1 if conversion else 0.3)


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize(
    "theirs", [step for step in fixed_steps(v2) if type(step) is not v2.ColorJitter], ids=repr
)
def test_our_own_step_takes_torchvisions_arguments_and_gives_its_picture(theirs, grey):
    kind = getattr(T, type(theirs).__name__)
    ours = kind(**{name: getattr(theirs, name) for name in kind.__dataclass_fields__})
    image = Image.fromarray(PHOTO).convert("L" if grey else "RGB")
    assert mean_error(decode(np.asarray(image), ours, mode=image.mode), chw(theirs(image))) < 0.6


@pytest.mark.parametrize(
    "transform",
    [
        *(module.TrivialAugmentWide(4, BILINEAR, fill=[9, 99, 199]) for module in (v1, v2)),
        *(module.RandAugment(1, 9) for module in (v1, v2)),
        v2.RandAugment(1, 30, interpolation=v1.InterpolationMode.BICUBIC),
        v1.RandomChoice(
            [v1.RandomVerticalFlip(0.3), v1.Compose([v1.Grayscale(3), v1.CenterCrop(9)])], [1, 3]
        ),
        v2.RandomChoice(
            [v2.Identity(), v2.RandomApply([v2.RandomSolarize(99), v2.RandomGrayscale(0.3)], 0.7)]
        ),
        v2.RandomResize(8, 14),
        v2.RandomAffine(0, (0.1, 0.05)),
        v2.RandomErasing(0.7, (0.5, 0.5), (1, 1), value=(1, 2, 3)),
        auto_augment.rand_augment_transform("rand-m7-n1-p0.9", {"translate_pct": 0.3}),
        auto_augment.rand_augment_transform("rand-m9-n1-inc1", {"interpolation": Image.Resampling.BICUBIC}),
        auto_augment.rand_augment_transform(
            "rand-m8-n2-p1", None, {"Invert": 5, "Posterize": 1, "Equalize": 2}
        ),
        auto_augment.auto_augment_transform("original", {"translate_const": 5, "interpolation": 0}),
        timm_steps.RandomCropOrPad((23, 21), fill=7),
        timm_steps.RandomCropOrPad((18, 27), padding_mode="reflect"),
    ],
    ids=lambda transform: repr(transform)[:30],
)
def test_over_many_draws_a_step_gives_the_originals_pictures_as_often(transform):
    assert_same_pictures_as_often(*draws(transform, SMALL, 2500))


@pytest.mark.parametrize("module", [v1, v2])
def test_every_bin_of_the_policies_is_torchvisions(module, monkeypatch):
    """Rounding decides whole pixels and thresholds, so each op is compared at each magnitude."""
    from imagedata.transforms import _policies, _random

    pixels = noise(40, 331)
    for name, theirs in itertools.product(
        _policies.OP_NAMES, (module.TrivialAugmentWide(), module.RandAugment())
    ):
        if module is v1:
            sized = [pixels.shape[:2]] if isinstance(theirs, v1.RandAugment) else []
            magnitudes = theirs._augmentation_space(31, *sized)[name][0]
        else:
            magnitudes = theirs._AUGMENTATION_SPACE[name][0](31, *pixels.shape[:2])
        step = plan_chain(theirs)[0]
        monkeypatch.setattr(_policies, "OP_NAMES", (name,))
        monkeypatch.setattr(_random.Rng, "sign", lambda _: 1)
        for level, magnitude in enumerate(
            [0] if magnitudes is None or not magnitudes.ndim else magnitudes.tolist()
        ):
            monkeypatch.setattr(
                type(step), "_draw", lambda s, shape, rng, n=level: s._draw_one(shape, n, rng)
            )
            arguments = Image.fromarray(pixels), name, magnitude, v1.InterpolationMode.NEAREST
            if module is v1:
                expected = v1.autoaugment._apply_op(*arguments, None)
            else:
                expected = theirs._apply_image_or_video_transform(*arguments, theirs._fill)
            assert mean_error(decode(pixels, step), chw(expected)) < 0.05, (name, level)


@pytest.mark.parametrize("magnitude", [0, 3.3, 10])
@pytest.mark.parametrize("name", [name for name in auto_augment.NAME_TO_OP if name != "GaussianBlurRand"])
def test_each_of_timms_ops_is_timms(name, magnitude):
    op = auto_augment.AugmentOp(
        name, 1, magnitude, {"translate_const": 40, "interpolation": Image.Resampling.BICUBIC}
    )
    ours, theirs = draws(op, PHOTO[:80, :96], 8)
    assert max(min(mean_error(mine, other) for other in theirs) for mine in ours) < 0.5


@pytest.mark.parametrize(
    "transform",
    [
        v1.ColorJitter(0.4, 0.4, 0.2, 0.1),
        v2.GaussianBlur(9, (0.1, 2)),
        v2.RandomAffine(30, (0.2, 0.1), (0.7, 1.3), (-9, 20, 0, 30), BILINEAR),
        v2.RandAugment(3, 15),
        v2.RandomErasing(0.8, value="random"),
        v1.Compose([v1.ToTensor(), v1.RandomErasing(0.8, value=0.5), v1.Normalize(MEAN, STD)]),
        v1.Compose([v1.ToTensor(), v1.Normalize(MEAN, STD), v1.RandomErasing(0.8, value="random")]),
        *(
            v1.Compose([v1.ToTensor(), RandomErasing(0.7, mode=mode, max_count=3, device="cpu")])
            for mode in ("const", "rand", "pixel")
        ),
        timm_steps.RandomResizedCropAndInterpolation(16, interpolation="random"),
        timm_steps.ResizeKeepRatio(16, 0.5, "bicubic", 0.5, (0.5, 1), True, 0.5, (0.5, 1.5)),
        auto_augment.rand_augment_transform(
            "rand-m9-mstd0.5-inc1", {"interpolation": Image.Resampling.BICUBIC}
        ),
        auto_augment.rand_augment_transform("rand-m14-mstd101-mmax14-p1-t3a", {}),
        auto_augment.auto_augment_transform("3a", {}),
    ],
    ids=lambda transform: repr(transform)[:30],
)
def test_over_many_draws_a_steps_pictures_spread_as_the_originals_do(transform):
    pixels = photo(20, 24, grain=40)
    ours, theirs = draws(transform, pixels, 1500)
    # Outcomes that come again and again may differ by rounding, which the jitter hides from the test.
    jitter, scale = np.random.default_rng(0), 0.004 if theirs[0].max() < 9 else 1
    assert_same_spread(
        ours, theirs, lambda picture: colours_and_places(picture) + jitter.normal(0, scale / 2, 12)
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"crop_mode": "squash", "interpolation": "bicubic"},
        {"crop_mode": "border", "crop_border_pixels": 4},
        {"input_size": (3, 40, 64)},
        {"use_prefetcher": True},
        {"is_training": True, "no_aug": True},
    ],
    ids=str,
)
def test_timms_evaluation_transforms_give_timms_tensors(options):
    transform = timm.data.create_transform(**{"input_size": 64} | options)
    ours, route = fused(transform).decode(PHOTO)[0][0], route_of(fused(transform), PHOTO)
    theirs = transform(Image.fromarray(PHOTO))
    assert (type(ours), ours.dtype) == (type(theirs), theirs.dtype)
    assert mean_error(ours, theirs) < (0.2 if ours.dtype == torch.uint8 else 0.004)
    assert ";" not in route


@pytest.mark.parametrize(
    "options",
    [
        {
            "auto_augment": "rand-m9-mstd0.5-inc1",
            "interpolation": "bicubic",
            "re_prob": 0.25,
            "re_mode": "pixel",
        },
        {"vflip": 0.5, "color_jitter_prob": 0.5, "grayscale_prob": 0.2, "gaussian_blur_prob": 0.5},
        {"auto_augment": "v0", "train_crop_mode": "rkrc", "use_prefetcher": True},
        {"auto_augment": "3a", "train_crop_mode": "rkrr", "interpolation": "random"},
    ],
    ids=str,
)
def test_timms_training_transforms_run_wholly_in_the_kernel_also_within_a_compose(options):
    transform = timm.data.create_transform(64, is_training=True, **options)
    decoder = fused(v2.Compose([v2.RandomHorizontalFlip(), transform]))
    jpeg = encode(PHOTO, "JPEG")
    (route,) = {route_of(decoder, jpeg, seed) for seed in range(200)}
    assert route.startswith("kernel: decode")
    assert ";" not in route


def test_what_we_do_not_know_still_runs_as_it_is():
    changed = auto_augment.AugmentOp("Invert", 1)
    changed.aug_fn = lambda image, **_: image.rotate(180)
    erase = [v1.ToTensor(), v1.Normalize(MEAN, STD), v1.RandomErasing(0)]
    for steps in (
        [changed],
        [v1.RandomApply([v1.RandomVerticalFlip(1), v1.RandomInvert(1)], 1)],
        [*erase, torch.neg],
        [v2.Grayscale(1), v2.RGB()],
        [v2.Grayscale(1), v2.ToImage(), v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)],
    ):
        transform = v1.Compose([v1.CenterCrop(9), *steps])
        (ours,), (theirs,) = draws(transform, SMALL, 1, Decoder(plan_chain(transform), **AS_TORCHVISION))
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_timms_own_loader_takes_our_image_folder_and_stays_in_the_kernel(tmp_path):
    for number in range(8):
        (tmp_path / f"class{number % 2}").mkdir(exist_ok=True)
        (tmp_path / f"class{number % 2}/{number}.jpg").write_bytes(encode(photo(60, 70, number), "JPEG"))
    dataset = imagedata.torch.ImageFolder(tmp_path)
    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "device": torch.device("cpu")}
    batches = list(
        timm.data.create_loader(dataset, (3, 32, 32), 4, is_training=True, num_workers=1, **options)
    )
    assert [(images.shape, images.dtype) for images, _ in batches] == [((4, 3, 32, 32), torch.float32)] * 2
    assert sorted(torch.cat([labels for _, labels in batches]).tolist()) == [0] * 4 + [1] * 4
    expected = "kernel: decode, RandomResizedCropAndInterpolation, RandomHorizontalFlip, RandAugment"
    assert dataset.stats().pipeline == expected
