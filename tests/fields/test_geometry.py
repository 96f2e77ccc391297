"""The batch fields that say where the pixels came from, and steps that need or would lose targets."""

import numpy as np
import pytest

import imagedata
from imagedata import transforms as T
from tests import drawing, sets
from tests.images.making import encode, exif, photo

FIELDS = ("images", "original_sizes", "matrices", "crop_offsets")


@pytest.fixture
def photos(tmp_path):
    members = {"a.png": encode(photo(40, 100), "PNG"), "b.jpg": encode(photo(60, 90), "JPEG", exif=exif(6))}
    return imagedata.open(sets.write_zip(tmp_path / "set.zip", members), labels=False)


@pytest.mark.parametrize("flip", [0, 1])
def test_the_crop_offset_is_counted_in_the_resized_and_flipped_image(photos, flip):
    steps = [T.Resize(20), T.RandomCrop(16), T.RandomHorizontalFlip(flip)]
    ((images, sizes, matrices, offsets),) = imagedata.Loader(photos.with_transform(steps), 2, fields=FIELDS)
    assert (sizes.tolist(), matrices.shape, matrices.dtype) == ([[40, 100], [90, 60]], (2, 3, 3), np.float32)
    for image, (whole, _), (top, left) in zip(
        images, photos.with_transform(steps[::2]), offsets, strict=True
    ):
        np.testing.assert_array_equal(image, whole[:, top : top + 16, left : left + 16])


def test_each_view_has_its_own(photos):
    views = T.Views([T.Letterbox(50), T.Resize((10, 10))])
    ((_, sizes, matrices, offsets),) = imagedata.Loader(
        photos.subset([0]).with_transform(views), 1, fields=FIELDS
    )
    assert [each.tolist() for each in (*sizes, *offsets)] == [[[40, 100]], [[40, 100]], [[-15, 0]], [[0, 0]]]
    np.testing.assert_allclose([each[0] @ (100, 40, 1) for each in matrices], [(50, 35, 1), (10, 10, 1)])


def test_a_step_of_ones_own_must_be_declared_where_something_would_have_to_follow(photos, tmp_path):
    cropped = photos.with_transform(lambda image: image[:, :9, :9])
    assert next(iter(imagedata.Loader(cropped, 2, fields=["original_sizes"])))[0].shape == (2, 2)
    with pytest.raises(ValueError, match="might move pixels, and the matrices could not follow.*Photometric"):
        imagedata.Loader(cropped, 2, fields=["matrices"])
    path = sets.write_zip(tmp_path / "drawn.zip", drawing.members(2))
    for labels in ({"masks": path / "masks"}, {"boxes": path / "xml"}):
        dataset = imagedata.open(path / "images", transform=T.Photometric(np.negative), **labels)
        assert dataset[0][0].max() < 0
        for step in (np.fliplr, T.RandomApply([T.Pillow(print)]), T.Views([[], np.fliplr])):
            with pytest.raises(ValueError, match="might move pixels.*Photometric"):
                dataset.with_transform(step)


def test_a_step_that_needs_boxes_is_refused_at_open(tmp_path):
    path = sets.write_zip(tmp_path / "drawn.zip", drawing.members(2))
    for step in (T.RandomIoUCrop(), T.RandomApply([T.SanitizeBoundingBoxes()])):
        for labels in ({}, {"masks": path / "masks"}):
            with pytest.raises(ValueError, match="needs boxes. Pass boxes="):
                imagedata.open(path / "images", transform=step, **labels)


@pytest.mark.parametrize("name", ["coco.json", "xml", "yolo"])
def test_annotations_are_the_label_without_steps(tmp_path, name):
    path = sets.write_zip(tmp_path / "drawn.zip", drawing.members(3))
    dataset = imagedata.open(path / "images", boxes=path / name)
    before = dataset.stats()
    objects = dataset.subset([2, 1]).with_transform(T.Resize(9)).annotations(1)
    assert dataset.stats().count == 0 and (name == "yolo" or dataset.stats().bytes_read == before.bytes_read)
    np.testing.assert_equal(objects, dataset[1][1])
