"""Mosaics: their pixels, their targets and their partners."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from imagedata import transforms as T
from imagedata._images import mosaic
from tests import drawing, sets
from tests.images.making import encode, mean_error

AFFINE = T.RandomAffine(0, (0.05, 0.05), (0.5, 1.5), interpolation="bilinear", fill=30)
YOLO = [T.Mosaic(64), AFFINE, T.CenterCrop(64), T.RandomHorizontalFlip()]
LATER = [
    *YOLO[1:],
    T.Resize(50),
    T.RandomCrop(60, 9, True, 20),
    T.RandomVerticalFlip(),
    T.RandomRotation(30, "bilinear"),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return sets.write_zip(tmp_path_factory.mktemp("drawn") / "set.zip", drawing.members(12))


def first_batch(dataset, seed=0, size=4, **options):
    return next(iter(imagedata.Loader(dataset, size, shuffle=True, seed=seed, **options)))


@given(st.lists(st.sampled_from(LATER), max_size=4), st.integers(0, 999), st.sampled_from([0, 1, 1]))
def test_pixels_masks_and_boxes_are_those_of_a_canvas(path, steps, seed, p):
    def batch(*steps, **labels):
        return first_batch(
            imagedata.open(path / "images", transform=[T.Mosaic(64, p), *steps], **labels), seed
        )

    images, masks = batch(*steps, masks=path / "masks")
    through_canvas, labels = batch(T.Photometric(np.copy), *steps, boxes=path / "coco.json")
    assert np.median(np.abs(images - through_canvas)) < 5 and mean_error(images, through_canvas) < 9
    for image, mask, label in zip(images, masks, labels, strict=True):
        bright, boxed = image.max(0) > 200, np.zeros(mask.shape, bool)
        for x0, y0, x1, y1 in label["boxes"].astype(int):
            boxed[max(y0 - 2, 0) : y1 + 3, max(x0 - 2, 0) : x1 + 3] = True
        assert not (bright & ~boxed).any()
        assert np.mean(bright != np.isin(mask, (1, 3))) < 0.1


@pytest.mark.parametrize("last", [[], [T.RandomGamma(), T.Normalize(0.5, 0.25)]])
def test_the_yolo_recipe_writes_each_tile_into_the_batch(path, engine, monkeypatch, last):
    plain = imagedata.open(path / "images", labels=False, transform=[*YOLO, T.Photometric(np.copy), *last])
    expected, _ = first_batch(plain)
    monkeypatch.setattr(mosaic, "empty_interleaved", None)
    for options in ({}, {"decoded_cache": True}):
        images, _ = first_batch(
            imagedata.open(path / "images", labels=False, transform=[*YOLO, *last], **options)
        )
        assert mean_error(images, expected) < 0.02


@pytest.fixture
def flat(tmp_path):
    """Each image is a flat grey of ten times its number."""
    members = {f"{n:02d}.png": encode(np.full((8, 8), 10 * n, np.uint8), "PNG") for n in range(24)}
    return lambda changes=(), **options: imagedata.open(
        sets.write_tar(tmp_path / f"flat{len(changes)}.tar", members | dict(changes)),
        transform=T.Mosaic(8, fill=255),
        **options,
    )


def shown(images):
    return set((np.unique(images) // 10).astype(int).tolist()) - {25}


def test_partners_come_from_the_same_subset_and_resume_exactly(flat):
    even = (whole := flat()).subset(range(0, 24, 2))
    loader, resumed = (imagedata.Loader(even, 4, shuffle=True, threads=threads) for threads in (1, 2))
    next(batches := iter(loader))
    resumed.load_state_dict(loader.state_dict())
    np.testing.assert_equal(list(resumed), rest := list(batches))
    assert len(seen := shown([images for images, _ in rest])) > 8 and seen <= set(range(0, 24, 2))
    assert shown([image for image, _ in whole.__getitems__([1, 5, 7])]) == {1, 5, 7}
    loader.dataset = even.with_transform(T.Mosaic(8, p=0, fill=255))
    assert {len(shown(image)) for images, _ in loader for image in images} == {1}


def test_with_a_shuffle_buffer_partners_are_read_no_further(flat):
    dataset, sizes = flat(), []
    for each in (dataset.with_transform(None), dataset):
        before = dataset.stats().bytes_read
        batches = list(imagedata.Loader(each, 6, shuffle_buffer=8, fields=["images", "indices"]))
        sizes.append(dataset.stats().bytes_read - before)
    assert sizes[0] == sizes[1] and all(shown(images) == set(indices.tolist()) for images, indices in batches)
    assert max(len(shown(image)) for image in batches[0][0]) > 2


@pytest.mark.parametrize("content", [b"junk", encode(np.full((8, 8), 30, np.uint8), "JPEG")[:-9]])
def test_a_bad_partner_is_handled_under_its_own_name(flat, content):
    options = {"changes": {"03.png": content}}
    with pytest.raises(imagedata.SampleError, match="03.png: the (file is not|JPEG is trunc)"):
        dataset = flat(**options).subset([0, 3])
        for _ in range(50):
            dataset[0]
    dataset = flat(**options, on_error="skip").subset(range(6))
    batches = list(imagedata.Loader(dataset, 6, fields=["images", "indices"]))
    assert batches[0][1].tolist() == [0, 1, 2, 4, 5] and dataset.stats().skipped == ["03.png"]


def test_it_must_be_first():
    for steps in ([T.Resize(8), T.Mosaic(8)], T.RandomApply([T.Mosaic(8)])):
        with pytest.raises(ValueError, match="must be the first step"):
            imagedata.open(".", transform=steps)


def test_a_class_label_cannot_follow_a_mosaic(tmp_path):
    with pytest.raises(ValueError, match="only one of them"):
        imagedata.open(sets.write_folder(tmp_path, sets.tree()), transform=T.Mosaic(8))
