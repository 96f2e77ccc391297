import json
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

import imagedata
from tests import drawing, sets

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    ("boxes", "classes", "labels"),
    [
        ("coco.json", ["0", "red", "2", "blue"], [1, 3]),
        ("xml", ["blue", "red"], [1, 0]),
        ("yolo", None, [1, 3]),
    ],
)
def test_every_format_gives_the_drawn_corners(container, cache_folder, boxes, classes, labels):
    path = container(drawing.members(4))
    first = imagedata.open(path / "images", boxes=path / boxes)
    pickled = pickle.dumps(first)
    copy = pickle.loads(pickled)
    copy[0]
    shutil.rmtree(cache_folder)
    for dataset in (first, copy, pickle.loads(pickled)):
        assert (len(dataset), dataset.classes, dataset.labels) == (4, classes, None)
        for n, (_, target) in enumerate(dataset):
            np.testing.assert_allclose(target["boxes"], [drawing.shape(n)[1]], atol=1e-4)
            np.testing.assert_array_equal(target["labels"], np.int64([labels[n % 2]]), strict=True)
            assert target["boxes"].dtype == np.float32


def test_cocos_further_fields_go_with_their_boxes(opened):
    coco = drawing.coco(3)
    coco["annotations"][1:] = [
        {
            "image_id": 100,
            "category_id": 3,
            "bbox": [60, 0, 4, 4],
            "iscrowd": 1,
            "segmentation": {"counts": [1]},
        },
        {"image_id": 102, "category_id": 1, "bbox": [60, 40, 9, 9]},
        {"image_id": 102, "category_id": 1, "bbox": [5, 5, 0, 9]},
    ]
    first, second, third = (target for _, target in opened("coco.json", {"coco.json": coco}))
    assert (first["image_id"], first["iscrowd"].tolist(), first["area"][1]) == (100, [0, 1], 16)
    assert (second["boxes"].shape, second["labels"].shape, second["image_id"]) == ((0, 4), (0,), 101)
    assert third["boxes"].tolist() == [[60, 40, 64, 48]]
    cropped = opened("coco.json", {"coco.json": coco}, transform=imagedata.transforms.CenterCrop(48))[0][1]
    assert (cropped["labels"].tolist(), cropped["iscrowd"].tolist()) == ([1], [0])


def test_classes_renumber_names_and_name_numbers(opened):
    assert opened("xml", {}, ["000.png"]).classes == ["blue", "red"]
    for boxes in ("coco.json", "xml"):
        assert opened(boxes, {}, classes=["background", "blue", "red"])[0][1]["labels"].tolist() == [2]
    named = opened("yolo", {"yolo/classes.txt": b"a\nb\nc\nd\n"})
    assert named.classes[named[1][1]["labels"][0]] == "d"
    with pytest.raises(imagedata.SourceError, match="label 3 is no index into the 2 classes"):
        opened("yolo", {}, classes=["a", "b"])


def test_an_image_without_its_annotation(opened):
    assert opened("yolo", {"yolo/001.txt": None})[1][1]["boxes"].shape == (0, 4)
    with pytest.warns(UserWarning, match="2 of 3 images have no file"):
        opened("yolo", {"yolo/001.txt": None, "yolo/002.txt": None})
    with pytest.raises(imagedata.SourceError, match=r'002\.png: it has no annotation.*"drop"'):
        opened("xml", {"xml/002.xml": None})
    with pytest.warns(UserWarning, match=r"'002\.png', are not in .*coco\.json and are left out"):
        assert len(opened("coco.json", {"coco.json": drawing.coco(2)})) == 2
    with pytest.raises(imagedata.SourceError, match=r"'002\.png' is not in.*\"drop\""):
        opened("coco.json", {"images/002.png": None})
    for boxes, changes in (
        ("xml", {"xml/002.xml": None}),
        ("yolo", {"yolo/002.txt": None}),
        ("coco.json", {"coco.json": drawing.coco(2)}),
        ("coco.json", {"images/002.png": None}),
    ):
        assert sets.keys(opened(boxes, changes, missing_label="drop")) == ["000.png", "001.png"]


def test_a_size_that_is_stated_before_the_exif_turn(opened):
    (exif := Image.Exif())[0x0112] = 8
    changes = {"images/000.png": sets.encoded(sets.pixels(0, drawing.mask(0).shape), "JPEG", exif=exif)}
    for boxes in ("xml", "coco.json"):
        with pytest.raises(imagedata.SampleError, match=r"000\.png: its annotation states.*exif=False"):
            opened(boxes, changes)[0]
        assert opened(boxes, changes, exif=False)[0][1]["boxes"].tolist() == [list(drawing.shape(0)[1])]


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        (
            "xml/001.xml",
            b'<!DOCTYPE a [<!ENTITY e "red">]><annotation>&e;</annotation>',
            "entities are never expanded",
        ),
        ("xml/001.xml", drawing.voc_xml(1)[:50], "line 1"),
        ("xml/001.xml", drawing.voc_xml(1).replace(b"ymax", b"bottom"), "<ymax> of 'blue' holds ''"),
        ("xml/001.xml", b"<annotations/>", "no Pascal VOC file"),
        ("yolo/001.txt", b"\n0 10 10 30 30", "line 2 seems to count pixels"),
        ("yolo/001.txt", b"0 .1 .1 .5 .1 .5", "line 1 has 6 values"),
        ("yolo/001.txt", b"cat .5 .5 .1 .1", "'cat', which is no number"),
    ],
)
def test_a_bad_file_makes_a_bad_sample(opened, name, content, told):
    with pytest.warns(UserWarning, match="1 of 3 images are bad samples"):
        dataset = opened(name.partition("/")[0], {name: content})
    with pytest.raises(imagedata.SampleError, match=f"{name.rpartition('/')[2]}: .*{told}"):
        dataset[1]
    assert len(dataset[0][1]["boxes"]) == len(dataset[2][1]["boxes"]) == 1


def with_box(box):
    return drawing.coco(3) | {"annotations": [{"image_id": 100, "category_id": 1, "bbox": box}]}


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (b'{"images": [', "not JSON, or is truncated"),
        ([{"image_id": 1}], "a file of results"),
        (with_box(None), "no bbox of four numbers. No image has sound objects"),
        (with_box([0.1, 0.1, 0.5, 0.5]), "seem to be fractions"),
        (with_box([40, 30, 60, 45]), "outside their images.*box_format="),
    ],
)
def test_a_file_that_gives_no_sound_boxes_is_refused(opened, content, told):
    with pytest.raises(imagedata.SourceError, match=f"coco.json: .*{told}"):
        opened("coco.json", {"coco.json": content})


def test_corners_may_be_stated_and_may_come_in_either_order(opened):
    for box, options in (([40, 30, 60, 45], {"box_format": "xyxy"}), ([60, 45, -20, -15], {})):
        assert opened("coco.json", {"coco.json": with_box(box)}, **options)[0][1]["boxes"].tolist() == [
            [40, 30, 60, 45]
        ]
    swapped = drawing.voc_xml(0).replace(b"min", b"m_n").replace(b"max", b"min").replace(b"m_n", b"max")
    assert opened("xml", {"xml/000.xml": swapped})[0][1]["boxes"].tolist() == [list(drawing.shape(0)[1])]


def test_odd_entries_of_a_coco_file_are_read_or_spoil_only_their_image(opened):
    coco = drawing.coco(6)
    boxes, images = coco["annotations"], {image["id"]: image for image in coco["images"]}
    boxes[0] |= {"image_id": 100.0, "category_id": "1", "bbox": None}
    boxes[3]["category_id"] = 1.5
    del coco["categories"][1]["name"]
    coco["images"] += [images[101] | {"id": 1}, images[102] | {"id": "2"}, images[104] | {"id": 4}]
    boxes += [boxes[1] | {"image_id": 1}, boxes[5] | {"image_id": 4}, boxes[5] | {"image_id": 999}]
    with pytest.warns(UserWarning, match="does not list, such as 999|2 of 6 images are bad samples"):
        dataset = opened("coco.json", drawing.members(6) | {"coco.json": coco})
    assert dataset.classes == ["0", "red", "2", "3"]
    for n in (0, 1, 2, 5):
        assert dataset[n][1]["boxes"].tolist() == [list(drawing.shape(n)[1])]
    for n, told in ((3, "no class"), (4, "listed twice")):
        with pytest.raises(imagedata.SampleError, match=told):
            dataset[n]


def test_voc_keeps_names_of_digits_and_gives_attributes(opened):
    more = b"<name>7</name><difficult>1</difficult><pose>Left</pose>"
    changes = {f"xml/00{n}.xml": drawing.voc_xml(0).replace(b"<name>red</name>", more) for n in range(3)}
    dataset = opened("xml", changes, object_fields=["pose"])
    label = dataset[0][1]
    assert (dataset.classes, label["labels"], label["difficult"], label["pose"]) == (
        ["7"],
        [0],
        [1],
        ["Left"],
    )
    assert opened("xml", {})[0][1]["difficult"] == [0]


def test_annotations_are_parsed_once_and_an_edit_shows(tmp_path):
    sets.write_folder(tmp_path, drawing.members(2))
    for boxes in ("yolo", "coco.json"):
        imagedata.open(tmp_path / "images", boxes=tmp_path / boxes)
        assert imagedata.open(tmp_path / "images", boxes=tmp_path / boxes).stats().bytes_read == 0
    (tmp_path / "yolo/000.txt").write_text("")
    assert not len(imagedata.open(tmp_path / "images", boxes=tmp_path / "yolo")[0][1]["boxes"])


@pytest.mark.parametrize(
    ("start", "saved_as", "needs_option"),
    [
        ("", "gbk", True),
        ("", "utf-8-sig", False),
        ("", "utf-16", False),
        ('<?xml version="1.0" encoding="GB2312"?>', "gbk", False),
        ('<?xml version="1.0" encoding="utf-8"?>', "gbk", True),
        ('\n<?xml version="1.0"?>', "utf-8", False),
    ],
)
def test_xml_is_read_in_the_encoding_that_it_or_the_user_states(opened, start, saved_as, needs_option):
    text = start + drawing.voc_xml(0).decode().replace("red", "红色")
    changes = {"xml/000.xml": text.encode(saved_as)}
    if needs_option:
        with pytest.raises(imagedata.SourceError, match="000.xml: its text cannot be decoded.*encoding="):
            opened("xml", changes)
    dataset = opened("xml", changes, **{"encoding": saved_as} if needs_option else {})
    assert dataset.classes[dataset[0][1]["labels"][0]] == "红色"


def test_yolos_names_are_not_garbled(opened):
    changes = {"yolo/classes.txt": "a\ncafé\nc\nd".encode("cp1252")}
    with pytest.raises(imagedata.SourceError, match="classes.txt: its text cannot be decoded.*encoding="):
        opened("yolo", changes)
    assert opened("yolo", changes, encoding="cp1252").classes[1] == "café"


def test_objects_may_stand_in_a_group(opened):
    grouped = (
        drawing.voc_xml(0).replace(b"<object>", b"<all><object>").replace(b"</object>", b"</object></all>")
    )
    assert opened("xml", {"xml/000.xml": grouped})[0][1]["boxes"].tolist() == [list(drawing.shape(0)[1])]


@pytest.mark.parametrize("start", ["/home/data/", "..\\label\\", "C:\\data\\"])
def test_paths_of_the_labelling_machine_are_found_by_name_with_a_warning(opened, start):
    for image in (coco := drawing.coco(3))["images"]:
        image["file_name"] = start + image["file_name"]
    with pytest.warns(UserWarning, match="only their file names are compared"):
        assert [target["image_id"] for _, target in opened("coco.json", {"coco.json": coco})] == [
            100,
            101,
            102,
        ]


@pytest.mark.parametrize("prefixes", [["", "..\\label\\", ""], ["images/v1/", "images/v2/", "/mnt/"]])
def test_paths_are_found_by_their_longest_ending(tmp_path, prefixes):
    keys = ["patch1/x.png", "patch2/x.png", "patch2/y.png"]
    names = [prefix + key for prefix, key in zip(prefixes, keys, strict=True)]
    for image, name in zip((coco := drawing.coco(3))["images"][::-1], names, strict=True):
        image["file_name"] = name
    members = {key: drawing.image(n) for n, key in enumerate(keys)} | {"coco.json": json.dumps(coco).encode()}
    path = sets.write_zip(tmp_path / "train.zip", members)
    assert [target["image_id"] for _, target in imagedata.open(path, boxes=path / "coco.json")] == [
        100,
        101,
        102,
    ]
    assert sets.keys(imagedata.open(path, names)) == keys
    for wrong in (
        ["/mnt/patch1/y.png"],
        ["other/y.png"],
        ["/mnt/x.png"],
        ["val/patch1/x.png"],
        [f"{tmp_path}/y.png"],
    ):
        with pytest.raises(imagedata.SourceError, match="is not in|fits several"):
            imagedata.open(path, wrong)
    with pytest.raises(imagedata.SourceError, match="fits several"):
        imagedata.open(path, ["a/patch1/x.png", "b/patch1/x.png"])


def test_a_coco_file_without_annotations_is_pointed_out(opened):
    with pytest.warns(UserWarning, match="no image has boxes"):
        opened("coco.json", {"coco.json": drawing.coco(3) | {"annotations": None}})


def test_classes_renumber_categories_with_huge_ids(opened):
    coco = drawing.coco(3)
    coco["categories"][0]["id"] = coco["annotations"][0]["category_id"] = 10**9
    del coco["annotations"][2]
    assert opened("coco.json", {"coco.json": coco})[0][1]["labels"].tolist() == [10**9]
    assert opened("coco.json", {"coco.json": coco}, classes=["blue", "red"])[0][1]["labels"].tolist() == [1]


def test_a_coco_file_is_no_list(tmp_path):
    sets.write_folder(tmp_path, drawing.members(2))
    with pytest.raises(imagedata.SourceError, match="COCO file. Pass it as boxes="):
        imagedata.open(tmp_path / "images", tmp_path / "coco.json")


@pytest.mark.filterwarnings("error")
def test_a_size_that_is_no_number_counts_as_not_stated(opened):
    (coco := drawing.coco(3))["images"][2]["width"] = float("nan")
    assert opened("coco.json", {"coco.json": coco})[0][1]["boxes"].tolist() == [list(drawing.shape(0)[1])]
