import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import imagedata
from imagedata._annotations.pairing import pair_by_path, stem_of
from imagedata._formats.tfrecord import examples, framing
from tests import drawing, sets

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CITY = "{city}/{city}_{n:06d}_000019"


def laid_out(image, *masks, count=4):
    members = {}
    for n in range(count):
        names = {"n": n, "city": ("aachen", "bonn")[n // 2]}
        members[image.format(**names)] = drawing.image(n)
        for other, name in enumerate(masks):
            members[name.format(**names)] = drawing.palette_png(
                drawing.mask(n + 9 * other), "GIF" if "gif" in name else "PNG"
            )
    return members


CITYSCAPES = [
    f"left/train/{CITY}_leftImg8bit.png",
    *(f"gt/train/{CITY}_gtFine_{end}.png" for end in ("labelIds", "color")),
]


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize(
    ("names", "images", "masks", "field"),
    [
        (
            ["JPEGImages/2007_{n}.jpg", "SegmentationClass/2007_{n}.png"],
            "JPEGImages",
            "SegmentationClass",
            None,
        ),
        (
            ["images/training/ADE_{n}.jpg", "annotations/training/ADE_{n}.png"],
            "images",
            "annotations/training",
            None,
        ),
        (["train/0cd_0{n}.jpg", "train_masks/0cd_0{n}_mask.gif"], "train", "train_masks", None),
        (["images/{city}/{n}.jpg", "masks/{n}.png"], "images", "masks", None),
        (["images/{n}.jpg", "masks/{n}.png"], "", "masks", None),
        (CITYSCAPES[:2], "left/train", "gt", None),
        (CITYSCAPES, "left/train", "gt/train", "labelIds"),
        (["{n}.jpg", "{n}.mask.png"], "", None, "mask.png"),
        (["{n}.jpg", "{n}.png"], "", None, "png"),
        (["{city}/{n}.png", "{city}/{n}_seg.png"], "", None, "seg"),
    ],
)
def test_masks_pair_as_well_known_sets_name_them(container, cache_folder, names, images, masks, field, count):
    path = container(laid_out(*names, count=count))
    dataset = imagedata.open(path / images, masks=masks and path / masks, mask_field=field)
    assert drawing.has_masks(dataset, range(count)) and dataset[0][1].dtype == np.int64
    assert drawing.has_masks(pickle.loads(pickled := pickle.dumps(dataset)), range(count))
    shutil.rmtree(cache_folder)
    assert drawing.has_masks(pickle.loads(pickled), range(count))


def test_several_candidates_are_named_and_a_pattern_chooses(tmp_path):
    sets.write_folder(tmp_path, laid_out(*CITYSCAPES))
    with pytest.raises(
        imagedata.SourceError, match="_color.png'.*_labelIds.png' could each belong.*mask_field="
    ):
        imagedata.open(tmp_path / "left", masks=tmp_path / "gt")
    assert drawing.has_masks(
        imagedata.open(tmp_path / "left", masks=tmp_path / "gt/**/*_labelIds.png"), range(4)
    )


def test_two_masks_or_two_images_of_one_name_are_refused(tmp_path):
    sets.write_folder(tmp_path, laid_out("a/{n}.jpg", "b/{n}.png", "b/{n}.gif"))
    with pytest.raises(imagedata.SourceError, match="'0.gif', '0.png' could each belong to '0.jpg'"):
        imagedata.open(tmp_path / "a", masks=tmp_path / "b")
    sets.write_folder(tmp_path, sets.named("a/0.png"))
    options = {"masks": tmp_path / "b", "mask_field": "png"}
    with pytest.raises(imagedata.SourceError, match="fits both '0.jpg', '0.png'.*image_field="):
        imagedata.open(tmp_path / "a", **options)
    assert drawing.has_masks(imagedata.open(tmp_path / "a", image_field="jpg", **options), range(4))


@given(
    st.sets(st.integers(0, 30), min_size=1),
    st.sets(st.integers(0, 30), min_size=1),
    st.sampled_from(["", "_img"]),
    st.sampled_from(["", "_gt_mask"]),
)
def test_only_files_of_one_number_pair(images, masks, own, other):
    keys = [f"b/x_{n}{other}.png" for n in masks]
    found = (
        pair_by_path("set", [f"a/x_{n}{own}.jpg" for n in images], keys, list(map(stem_of, keys)), "")
        if images & masks or len(masks) == 1
        else None
    )
    assert found is None or found.tolist() == [list(masks).index(n) if n in masks else -1 for n in images]


def test_an_image_without_its_mask_is_named_dropped_or_not_listed(container):
    members = drawing.members(3)
    del members["masks/001.png"]
    path = container(members | {"train.csv": b"id,site\n002,x\n000,y\n"})
    with pytest.raises(imagedata.SourceError, match=r'001\.png: it has no mask.*missing_label="drop"'):
        imagedata.open(path / "images", masks=path / "masks")
    assert drawing.has_masks(
        imagedata.open(path / "images", masks=path / "masks", missing_label="drop"), [0, 2]
    )
    listed = imagedata.open(path / "images", path / "train.csv", masks=path / "masks")
    assert drawing.has_masks(listed, [2, 0]) and listed.column("site").tolist() == ["x", "y"]


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
def test_a_records_field_is_the_mask(tmp_path, format):
    records = [
        {"photo": drawing.image(n), "annotation": drawing.palette_png(drawing.mask(n)), "scene": n}
        for n in range(3)
    ]
    if format == "parquet":
        pq.write_table(pa.Table.from_pylist(records), tmp_path / "set")
    else:
        (tmp_path / "set").write_bytes(
            b"".join(framing.frame_record(examples.serialise_example(each)) for each in records)
        )
    dataset = imagedata.open(tmp_path / "set", mask_field="annotation")
    assert drawing.has_masks(dataset, range(3)) and dataset.columns == ["scene"]
    with pytest.raises(imagedata.SourceError, match="mask_field='mask' names no field"):
        imagedata.open(tmp_path / "set", image_field="photo", mask_field="mask")


def test_stored_values_fill_and_dtype(tmp_path):
    wide = drawing.mask(0).astype(np.uint16) * 1000
    sets.write_folder(tmp_path, {"0.jpg": drawing.image(0), "0.png": sets.encoded(wide)})
    crop = imagedata.transforms.CenterCrop((drawing.HEIGHT + 2, drawing.WIDTH + 2))
    found = imagedata.open(tmp_path, mask_field="png", mask_fill=-100, label_dtype="int16", transform=crop)[
        0
    ][1]
    np.testing.assert_array_equal(found, np.pad(wide.astype("int16"), 1, constant_values=-100), strict=True)


@pytest.mark.parametrize(
    ("mask", "told"),
    [
        (sets.encoded(drawing.mask(1)[:9]), "has 64 x 9 pixels"),
        (drawing.image(1), "it has colours"),
        (b"", "empty"),
    ],
)
def test_a_bad_mask_is_named_or_skipped(container, mask, told):
    path = container(drawing.members(3) | {"masks/001.png": mask})
    with pytest.raises(imagedata.SampleError, match=rf"001\.png: its mask '(masks/)?001\.png'.*{told}"):
        imagedata.open(path / "images", masks=path / "masks")[1]
    dataset = imagedata.open(path / "images", masks=path / "masks", on_error="skip")
    ((masks,),) = imagedata.Loader(dataset, 3, fields=["labels"])
    assert np.array_equal(masks, [drawing.mask(0), drawing.mask(2)])


def test_a_mask_of_the_unturned_image_needs_exif_false(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    turned = sets.encoded(sets.pixels(0, drawing.mask(0).shape), "JPEG", exif=exif)
    sets.write_folder(tmp_path, {"0.jpg": turned, "0.png": sets.encoded(drawing.mask(0))})
    with pytest.raises(imagedata.SampleError, match="exif=False"):
        imagedata.open(tmp_path, mask_field="png")[0]
    assert np.array_equal(imagedata.open(tmp_path, mask_field="png", exif=False)[0][1], drawing.mask(0))


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"mask_fill": 0}, "mask_fill= is for masks"),
        ({"masks": "masks", "mask_fill": -1, "label_dtype": "uint8"}, "does not fit masks of uint8"),
        ({"masks": "masks", "mask_fill": 0.5}, "does not fit masks of int64"),
        ({"masks": "masks", "boxes": "xml"}, "either masks or boxes"),
        ({"masks": "masks", "label_field": "folder"}, "label_field= does not fit"),
        ({"boxes": "xml", "missing_label": 0}, "missing_label= does not fit"),
        ({"boxes": "xml", "labels": False}, "labels=False does not fit"),
        ({"mask_field": "seg"}, "ends in mask_field='seg'"),
        ({"masks": "images"}, "all its images are masks"),
        ({"masks": "xml"}, "holds no images"),
        ({"boxes": "masks"}, "holds no .xml or .txt files"),
        ({"exif": "no"}, "exif must be"),
    ],
)
def test_options_that_do_not_fit_are_refused(tmp_path, monkeypatch, options, told):
    monkeypatch.chdir(sets.write_folder(tmp_path, drawing.members(2)))
    with pytest.raises(ValueError, match=told):
        imagedata.open("images", **options)


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
@pytest.mark.parametrize("stored", [True, False])
def test_a_raw_mask_has_its_images_height_and_width(tmp_path, format, stored):
    shape = drawing.HEIGHT, drawing.WIDTH, 3
    record = {
        "image_raw": sets.pixels(0, shape[:2]).tobytes(),
        "mask_raw": drawing.mask(0).tobytes(),
        "scene": 1,
    }
    record |= {"wide": drawing.mask(0).astype("<u2").tobytes()}
    record |= dict(zip(("height", "width", "depth"), shape, strict=True)) if stored else {}
    if format == "parquet":
        pq.write_table(pa.Table.from_pylist([record]), tmp_path / "set")
    else:
        (tmp_path / "set").write_bytes(framing.frame_record(examples.serialise_example(record)))

    def first(field):
        return imagedata.open(tmp_path / "set", mask_field=field, raw_shape=None if stored else shape)[0]

    image, mask = first("mask_raw")
    assert sets.is_sample(image, 0, shape[:2]) and np.array_equal(mask, drawing.mask(0))
    for field, told in (("wide", "one byte or number for each"), ("scene", "Check mask_field=")):
        with pytest.raises(imagedata.SampleError, match=told):
            first(field)


def test_masks_that_were_not_asked_for_are_pointed_out(tmp_path):
    row = {
        "image": drawing.image(0),
        "label": {"bytes": drawing.palette_png(drawing.mask(0)), "path": "0.png"},
    }
    pq.write_table(pa.Table.from_pylist([row]), records := tmp_path / "a.parquet")
    beside = sets.write_tar(tmp_path / "a.tar", laid_out("{n}.jpg", "{n}.mask.png", count=1))
    classes = sets.write_zip(tmp_path / "a.zip", laid_out("{city}/{n}.png", "{city}/{n}_mask.png"))
    for path, field, count in ((records, "label", 1), (beside, "mask.png", 1), (classes, "mask.png", 4)):
        with pytest.raises((UserWarning, imagedata.SourceError), match=f"mask_field='{field}'"):
            imagedata.open(path)
        assert drawing.has_masks(imagedata.open(path, mask_field=field), range(count))
        assert imagedata.open(path, False).labels is None
    assert imagedata.open(classes, label_field="folder").classes == ["aachen", "bonn"]
    with pytest.raises(imagedata.SourceError, match="mask_field="):
        imagedata.open(records, label_field="label")
    apart = sets.write_folder(tmp_path / "set", laid_out("images/{n}.png", "masks/{n}.png"))
    with pytest.raises(imagedata.SourceError, match="'images', 'masks' seem to be no classes.*masks="):
        imagedata.open(apart)
    with pytest.raises(imagedata.SourceError, match="masks goes in masks="):
        imagedata.open(apart / "images", apart / "masks")


def test_names_that_do_not_pair_are_told_the_rule(tmp_path):
    sets.write_folder(tmp_path, laid_out("a/img_{n}.png", "renamed/img_{n}_mask.png", "b/mask_{n}.png"))
    with pytest.raises(imagedata.SourceError, match="such as 'mask_0.png'.*_ending.*rename"):
        imagedata.open(tmp_path / "a", masks=tmp_path / "b")
    assert drawing.has_masks(imagedata.open(tmp_path / "a", masks=tmp_path / "renamed"), range(4))
