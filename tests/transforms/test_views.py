"""Several views from one decode, batches in either layout, and what the stats say of a sample's way."""

import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps

import imagedata
from imagedata import transforms as T
from imagedata._images import Decoder, kernel
from tests.images.making import decode, encode, exif, mean_error, photo, route_of

NORMALIZE = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
JPEG = encode(photo(90, 120), "JPEG", quality=98, exif=exif(6))
COLOUR = [
    T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
    T.GaussianBlur(5),
    T.RandomSolarize(128, 0.2),
]
MULTI_CROP = T.Views([[T.RandomResizedCrop(size), *COLOUR, NORMALIZE] for size in (24, 24, 8)])


def write_set(folder, formats=("JPEG",) * 6):
    for number, format in enumerate(formats):
        (folder / f"class{number % 2}").mkdir(exist_ok=True)
        (folder / f"class{number % 2}/{number}.{format.lower()}").write_bytes(
            encode(photo(40, 50, number), format)
        )
    return folder


@pytest.mark.parametrize("shared", [[], [T.Resize(50), T.RandomSolarize(99, 1)], [np.negative], [NORMALIZE]])
def test_each_view_is_what_its_steps_give_alone(shared):
    lists = [[T.CenterCrop(20)], [T.Resize((9, 30)), T.RandomVerticalFlip(1), np.copy, T.Grayscale()], []]
    views = decode(JPEG, [*shared, T.Views(lists)])
    assert type(views) is tuple
    for view, steps in zip(views, lists, strict=True):
        assert mean_error(view, decode(JPEG, [*shared, *steps])) < 0.3


def test_views_come_from_one_kernel_call(monkeypatch):
    calls, render = [], kernel.render
    monkeypatch.setattr(kernel, "render", lambda *arguments: calls.append(1) or render(*arguments))
    assert [view.shape for view in decode(JPEG, MULTI_CROP)] == [(3, 24, 24), (3, 24, 24), (3, 8, 8)]
    assert len(calls) == 1


def test_shared_steps_draw_once_and_each_view_for_itself():
    crop = T.RandomResizedCrop(16)
    np.testing.assert_array_equal(*decode(JPEG, [crop, T.Views([[], []])]))
    assert mean_error(*decode(JPEG, T.Views([crop, crop]))) > 5


@pytest.mark.parametrize(
    "steps", [[MULTI_CROP, NORMALIZE], T.RandomApply([MULTI_CROP]), T.Views([MULTI_CROP])], ids=range(3)
)
def test_views_anywhere_but_last_are_refused(steps):
    with pytest.raises(imagedata.Error, match="Views must be the last step"):
        Decoder(steps)


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_loader_gives_a_batch_for_each_view_and_the_same_on_any_threads_and_ranks(tmp_path, channels_last):
    dataset = pickle.loads(pickle.dumps(imagedata.open(write_set(tmp_path), transform=MULTI_CROP)))
    options = {"shuffle": True, "fields": ("images", "indices")}
    ((whole, order),) = imagedata.Loader(dataset, 6, threads=1, **options)
    assert [view.shape for view in whole] == [(6, 3, 24, 24), (6, 3, 24, 24), (6, 3, 8, 8)]
    for rank in range(2):
        job = {"rank": rank, "world_size": 2, "threads": 3, "channels_last": channels_last}
        ((views, indices),) = imagedata.Loader(dataset, 3, **job, **options)
        for view, expected in zip(views, whole, strict=True):
            np.testing.assert_array_equal(view, expected[[order.tolist().index(i) for i in indices]])
            assert view.transpose(0, 2, 3, 1).flags.c_contiguous == channels_last


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([T.RandomResizedCrop(21)], {}),
        ([T.RandomCrop(21, 20, fill=9), T.RandAugment(), T.RandomErasing(value="random")], {}),
        ([T.Resize((9, 9)), np.copy], {}),
        ([T.RandomResize(9, 20)], {"pad": True}),
        ([T.Resize((9, 9)), T.Grayscale()], {}),
    ],
    ids=range(5),
)
def test_channels_last_changes_only_the_layout(tmp_path, steps, options, dtype):
    dataset = imagedata.open(write_set(tmp_path), transform=steps, dtype=dtype)
    ((expected, _),), ((images, _),) = (
        imagedata.Loader(dataset, 6, channels_last=flag, **options) for flag in (False, True)
    )
    np.testing.assert_array_equal(images, expected)
    assert images.transpose(0, 2, 3, 1).flags.c_contiguous


def test_a_batch_in_which_only_some_samples_end_in_a_users_step_holds_them_all(tmp_path):
    as_array = T.Pillow(lambda image: np.asarray(image, np.float32).transpose(2, 0, 1))
    dataset = imagedata.open(write_set(tmp_path), transform=T.RandomApply([as_array]))
    ((images, _),) = imagedata.Loader(dataset, 6)
    np.testing.assert_array_equal(images, [image for image, _ in dataset.with_transform(None)])


@pytest.mark.parametrize(
    ("steps", "route"),
    [
        (
            [T.CenterCrop(500), T.RandAugment(), NORMALIZE],
            "kernel: decode, CenterCrop, RandAugment, Normalize",
        ),
        ([T.RandomCrop(3, 300)], "kernel: decode, RandomCrop"),
        (
            [
                T.Resize(8),
                T.RandomCrop(12, 4, fill=-1),
                T.RandomHorizontalFlip(),
                T.Pillow(ImageOps.flip),
                NORMALIZE,
            ],
            "kernel: decode, Resize; NumPy: RandomCrop, RandomHorizontalFlip; Python: Pillow(flip); "
            "kernel: Normalize. First outside the kernel: RandomCrop",
        ),
        (
            [np.copy, NORMALIZE],
            "kernel: decode; Python: copy; NumPy: Normalize. First outside the kernel: copy",
        ),
        (
            T.Views([T.Resize(8), [T.Resize(8), T.Standardize()]]),
            "kernel: decode, Views; NumPy: Standardize in view 1. First outside the kernel: Standardize in view 1",
        ),
    ],
    ids=range(5),
)
def test_the_route_names_each_place_and_the_first_step_outside_the_kernel(steps, route):
    assert {route_of(Decoder(steps), JPEG, seed) for seed in range(8)} == {route}


def test_the_stats_say_what_the_samples_went_through(tmp_path):
    write_set(tmp_path, ("JPEG", "PNG", "JPEG", "JPEG", "WEBP", "TIFF", "JPEG"))
    Image.fromarray(np.zeros((9, 9), np.uint16)).save(tmp_path / "class0/deep.png")
    dataset = imagedata.open(tmp_path, transform=T.Resize((8, 8)))
    assert dataset.stats().pipeline == "kernel: decode, Resize (as planned, before any sample)"
    list(imagedata.Loader(dataset, 4))
    list(dataset.with_transform(T.Standardize()))
    outside = "; kernel: Resize. First outside the kernel: decode"
    assert dataset.stats().pipeline.splitlines() == [
        "62.5% kernel: decode, Resize",
        f"12.5% Pillow: decode (PNG of more than 8 bits){outside}",
        f"12.5% Pillow: decode (TIFF){outside}",
        f"12.5% Pillow: decode (WEBP){outside}",
    ]


@pytest.mark.parametrize("pad", [True, (32, 32)])
def test_only_an_images_height_and_width_are_padded(tmp_path, pad):
    def parts(image):
        boxes, mask = np.ones((2, 4)), np.ones(image.size[::-1])
        return {
            "hwc": np.asarray(image),
            "pil": image,
            "mask": mask,
            "boxes": boxes,
            "ragged": np.ones((image.width, 4)),
        }

    dataset = imagedata.open(write_set(tmp_path), transform=[T.RandomResize(9, 20), T.Pillow(parts)])
    ((batch, sizes),) = imagedata.Loader(dataset, 6, pad=pad, fields=("images", "sizes"))
    size = tuple(sizes.max(axis=0)) if pad is True else pad
    assert batch["hwc"].shape == batch["pil"].shape == (6, *size, 3)
    assert (batch["mask"].shape, batch["boxes"].shape) == ((6, *size), (6, 2, 4))
    assert batch["mask"].sum(axis=(1, 2)).tolist() == sizes.prod(axis=1).tolist()
    assert [len(table) for table in batch["ragged"]] == sizes[:, 1].tolist()


def test_a_last_function_that_puts_the_channels_last_gets_none_added_by_padding(tmp_path):
    steps = [T.RandomResize(9, 20), lambda image: image.transpose(1, 2, 0)]
    dataset = imagedata.open(write_set(tmp_path), transform=steps)
    ((images, sizes),) = imagedata.Loader(dataset, 6, pad=(64, 64), fields=("images", "sizes"))
    assert images.shape == (6, 64, 64, 3) and sizes.min() >= 9
