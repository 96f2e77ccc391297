import io
import pickle
import shutil
import struct
import zlib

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


@pytest.mark.parametrize("count", [pytest.param(1, marks=pytest.mark.slow), 4])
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
        ({"mask_values": {0: 0}}, "mask_values= is for masks"),
        ({"masks": "masks", "mask_values": {(1, 2): 0}}, "number or .red, green, blue"),
        ({"object_fields": ["masks"]}, "object_fields= is for objects"),
        ({"boxes": "xml", "object_fields": ["masks"]}, "holds no outlines"),
        ({"boxes": "yolo", "object_fields": ["keypoints"]}, "holds no key points"),
        ({"boxes": "coco.json", "object_fields": ["track"]}, "no object has 'track'.*'iscrowd'"),
        ({"boxes": "coco.json", "keypoint_flip": [0]}, "keypoint_flip= is for key points"),
        (
            {"boxes": "coco.json", "object_fields": ["keypoints"], "keypoint_flip": [1, 0]},
            "have 3 key points",
        ),
        ({"boxes": "coco.json", "keypoint_flip": [1, 1]}, "each key point's number once"),
        ({"boxes": "yolo", "box_format": "xywh"}, "Leave box_format= out"),
        ({"boxes": "xml", "box_field": "objects"}, "boxes= is no table"),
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


def test_only_starts_and_folders_that_say_what_a_file_is_may_differ(tmp_path):
    names = "a/berlin/image_{n}.png", "b/berlin/mask_{n}.png", "c/berlin/dog_{n}.png", "d/paris/image_{n}.png"
    sets.write_folder(tmp_path, laid_out(*names))
    assert drawing.has_masks(imagedata.open(tmp_path / "a", masks=tmp_path / "b"), range(4))
    for masks in "cd":
        with pytest.raises(imagedata.SourceError, match="it has no mask.*rename.*folders of unlike names"):
            imagedata.open(tmp_path / "a", masks=tmp_path / masks)
    assert len(imagedata.open(tmp_path / "a/berlin", masks=tmp_path / "d/paris")) == 4


REGION = drawing.mask(0) > 0
COLOURS = np.uint8([(0, 0, 0), (200, 40, 10)])
BY_COLOUR = {(0, 0, 0): 0, (200, 40, 10): 1}


def with_mask(tmp_path, name, data, **options):
    sets.write_folder(tmp_path, {"images/a.png": drawing.image(0), f"masks/{name}": data})
    return imagedata.open(tmp_path / "images", masks=tmp_path / "masks", **options)


def paletted():
    (picture := Image.fromarray(REGION.astype(np.uint8))).putpalette(COLOURS.tobytes())
    picture.save(out := io.BytesIO(), "PNG")
    return out.getvalue()


def deep_png(values, colour_type):
    """Sixteen bits in each of several channels, which Pillow does not write."""
    height, width, _ = values.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = [
        b"IHDR" + struct.pack(">IIBBxxx", width, height, 16, colour_type),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    ]
    framed = (
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize(
    ("name", "data", "values", "is_needed"),
    [
        ("colour.png", sets.encoded(COLOURS[REGION * 1]), BY_COLOUR, True),
        (
            "colour.jpg",
            sets.encoded(COLOURS[REGION * 1], "JPEG", subsampling=0),
            {"#000000": 0, "200,40,10": 1},
            True,
        ),
        ("grey.jpg", sets.encoded(REGION * np.uint8(255), "JPEG"), {0: 0, 255: 1}, True),
        ("palette.png", paletted(), BY_COLOUR, False),
        ("ids.png", sets.encoded(REGION * np.uint8(19) + np.uint8(7)), {26: 1, 7: 0, 0: 255}, False),
        ("wide.png", sets.encoded(REGION * np.uint16(26001)), {0: 0, 26001: 1}, False),
        ("rgb16.png", deep_png(REGION[..., None].repeat(3, 2), 2), None, False),
        ("la16.png", deep_png(np.dstack([REGION, np.full(REGION.shape, 65535)]), 4), None, False),
        ("small.pgm", b"P5 64\n# 9\n48 3\n" + REGION.tobytes(), None, False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_stored_values_and_colours_become_classes(tmp_path, name, data, values, is_needed, cached):
    name = "a" + name[-4:]
    if is_needed:
        with pytest.raises(imagedata.SourceError, match="mask_values="):
            with_mask(tmp_path, name, data)
    dataset = with_mask(tmp_path, name, data, mask_values=values, decoded_cache=cached)
    for _ in range(2):
        np.testing.assert_array_equal(dataset[0][1], REGION.astype(np.int64), strict=True)


def test_an_unlisted_value_makes_a_bad_sample(tmp_path):
    with pytest.raises(
        imagedata.SampleError, match=r"holds \(200, 40, 10\), which mask_values= does not list"
    ):
        with_mask(tmp_path, "a.png", sets.encoded(COLOURS[REGION * 1]), mask_values={(0, 0, 0): 0})[0]


@pytest.mark.parametrize(
    ("values", "options", "fill"),
    [
        (REGION * np.uint8(255), {}, 0),
        (REGION * np.uint16(5000), {}, 0),
        (REGION * np.uint8(255), {"mask_fill": 255}, 255),
        (REGION * np.uint8(255), {"mask_values": {0: 0, 255: 1}}, 255),
        (np.where(np.arange(64) == 0, 255, REGION).astype(np.uint8), {}, 255),
    ],
)
def test_the_fill_is_never_the_foreground_or_a_depth(tmp_path, values, options, fill):
    dataset = with_mask(
        tmp_path, "a.png", sets.encoded(values), transform=imagedata.transforms.CenterCrop(80), **options
    )
    assert dataset[0][1][0, 0] == fill


@pytest.mark.parametrize("cached", [False, True])
def test_a_masks_own_exif_turn_counts_as_its_images_does(tmp_path, cached):
    (exif := Image.Exif())[0x0112] = 3
    data = sets.encoded(drawing.mask(0), exif=exif)
    for wanted, expected in ((None, drawing.mask(0)[::-1, ::-1]), (False, drawing.mask(0))):
        dataset = with_mask(tmp_path, "a.png", data, exif=wanted, decoded_cache=cached)
        assert np.array_equal(dataset[0][1], expected) and np.array_equal(dataset[0][1], expected)
