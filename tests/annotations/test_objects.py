"""Outlines, key points and attributes, and the formats beyond COCO's and VOC's boxes."""

import json
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from imagedata import transforms as T
from imagedata._annotations import rle
from imagedata._annotations.shapes import pair_left_and_right
from tests import drawing, sets

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SIZE = np.array([drawing.WIDTH, drawing.HEIGHT])
CORNERS = [list(drawing.shape(n)[1]) for n in range(3)]
IMAGES = {f"images/{n:03d}.png": drawing.image(n) for n in range(3)}
YAML = b"names: {0: no, 1: red, 3: blue}\nkpt_shape: [3, 3]\nflip_idx: [0, 2, 1]\ndownload: |\n  raise SystemExit\n"


def outline(n):
    x0, y0, x1, y1 = CORNERS[n]
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]


def yolo_polygon(n):
    return " ".join(map(str, [drawing.shape(n)[0], *(outline(n) / SIZE).ravel()])).encode()


def yolo_pose(n):
    points = (np.array(drawing.keypoints(n)) / (*SIZE, 1)).ravel()
    return drawing.yolo_text(n).strip() + " ".join(map(str, ["", *points])).encode()


def labelme(n):
    shapes = [
        {"label": drawing.NAMES[drawing.shape(n)[0]], "points": outline(n)[::-2], "shape_type": "rectangle"},
        {"label": "nose", "points": [[1, 1]], "shape_type": "point"},
    ]
    return json.dumps({"shapes": shapes, "imageWidth": 64, "imageHeight": 48}).encode()


def for_each(pattern, make):
    return {pattern.format(f"{n:03d}"): make(n) for n in range(3)}


def names_of(dataset):
    return [dataset.classes[number] for _, label in dataset for number in label["labels"]]


def assert_drawn_boxes(dataset):
    np.testing.assert_allclose(
        [label["boxes"] for _, label in dataset], np.array(CORNERS)[:, None], atol=1e-3
    )


@pytest.mark.parametrize(
    ("boxes", "changes"),
    [
        ("coco.json", {}),
        ("yolo", for_each("yolo/{}.txt", yolo_polygon)),
        ("me", for_each("me/{}.json", labelme)),
    ],
    ids=["coco", "yolo", "labelme"],
)
def test_outlines_give_masks_and_polygons(opened, boxes, changes):
    assert_drawn_boxes(dataset := opened(boxes, changes, object_fields=["masks", "polygons"]))
    for n, (_, label) in enumerate(dataset):
        np.testing.assert_array_equal(label["masks"], np.uint8([drawing.mask(n) > 0]), strict=True)
        assert sorted(label["polygons"][0][0].round(3).tolist()) == sorted(outline(n))


@pytest.mark.frameworks
def test_masks_agree_with_pycocotools(opened):
    from pycocotools import mask as tools

    coco, noise = drawing.coco(3), sets.pixels(0, (48, 64))[..., 0] > 128
    star = [
        [32 + r * np.cos(a), 24 + r * np.sin(a)]
        for a, r in zip(np.arange(10) * 0.628, [22, 9] * 5, strict=True)
    ]
    polygons = [np.ravel(star).tolist(), [1, 1, 9, 1, 1, 9]]
    packed = tools.encode(np.asfortranarray(noise.astype(np.uint8)))
    forms = [polygons, packed | {"counts": packed["counts"].decode()}, rle.to_coco(noise)]
    for each, form in zip(coco["annotations"], forms, strict=True):
        each["segmentation"] = form
    masks = [
        label["masks"][0] for _, label in opened("coco.json", {"coco.json": coco}, object_fields=["masks"])
    ]
    assert np.count_nonzero(masks[0] != tools.decode(tools.merge(tools.frPyObjects(polygons, 48, 64)))) < 25
    assert np.array_equal(masks[1], noise) and np.array_equal(
        masks[2], tools.decode(tools.frPyObjects(forms[2], 48, 64))
    )


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"segmentation": {"size": [48, 64], "counts": [5, 5]}}, "runs do not add up"),
        ({"segmentation": {"size": [48, 64], "counts": [-5]}}, "nor a sound RLE"),
        ({"segmentation": [[1, 2, 3, 4, 5]]}, "an x and a y"),
        ({"segmentation": [[1, 2, 3, 4, 5, 1e30]]}, "an x and a y"),
        ({"segmentation": []}, "no outline"),
        ({"segmentation": [list(range(22))]}, "11 points, over the limit.*outline_points"),
        ({"keypoints": [1, 2]}, "does not have 3 key points"),
        ({"image_id": 101}, None),
    ],
)
def test_a_flawed_object_spoils_only_its_image(opened, change, told):
    warnings.filterwarnings("ignore", ".*1 of 3 images are bad samples")
    (coco := drawing.coco(3))["annotations"].append(coco["annotations"][1] | change)
    coco["annotations"] += coco["annotations"][-1:] * (not told)
    options = {"object_fields": ["masks", "keypoints"], "limits": {"objects": 2, "outline_points": 10}}
    with pytest.raises(imagedata.SampleError, match=f"001.png: .*{told or '3 objects, over the limit'}"):
        opened("coco.json", {"coco.json": coco}, **options)[1]
    ((labels,),) = imagedata.Loader(
        opened("coco.json", {"coco.json": coco}, on_error="skip", **options), 3, fields=["labels"]
    )
    assert [(label["image_id"], label["masks"].sum()) for label in labels] == [
        (100 + n, (drawing.mask(n) > 0).sum()) for n in (0, 2)
    ]


@pytest.mark.parametrize(
    ("boxes", "changes", "flip"),
    [("coco.json", {}, None), ("data.yaml", {"data.yaml": YAML}, None), ("labels", {}, [0, 2, 1])],
)
def test_a_mirror_swaps_left_and_right(opened, boxes, changes, flip):
    changes, mirror = changes | for_each("labels/{}.txt", yolo_pose), T.RandomHorizontalFlip(1)
    assert_drawn_boxes(opened(boxes, changes))
    if flip:
        with pytest.raises(ValueError, match="keypoint_flip"):
            opened(boxes, changes, object_fields=["keypoints"], transform=mirror)
    label = opened(boxes, changes, object_fields=["keypoints"], keypoint_flip=flip, transform=mirror)[0][1]
    expected = (np.array(drawing.keypoints(0)) * (-1, 1, 1) + (64, 0, 0))[[0, 2, 1]]
    np.testing.assert_allclose(label["keypoints"], [expected], atol=1e-4)


def test_mirror_pairs_come_only_from_names_that_say_them():
    assert pair_left_and_right(["nose", "LeftEye", "l_ankle", "RWrist", "RightEye", "r_ankle", "LWrist"]) == [
        0,
        4,
        5,
        6,
        1,
        2,
        3,
    ]
    assert pair_left_and_right(["1", "2"]) is pair_left_and_right(["left_eye", "nose"]) is None


def test_attributes_go_with_their_objects(opened):
    boxes = (coco := drawing.coco(3))["annotations"]
    boxes[0] |= {"score": 0.5, "attributes": {"track": 7, "note": "far"}}
    first, second, _ = (
        label
        for _, label in opened(
            "coco.json", {"coco.json": coco}, object_fields=["track", "note", "score", "id"]
        )
    )
    assert (first["track"], first["note"], first["score"], second["id"]) == ([7], ["far"], [0.5], [2])
    assert (second["track"], second["note"], np.isnan(second["score"])) == ([-1], [""], [True])


def test_a_mask_goes_with_boxes_and_the_classes_are_theirs(opened, tmp_path):
    changes, masks = {"masks/000.png": None, "xml/002.xml": None}, tmp_path / "set.zip/masks"
    dataset = opened("xml", changes, masks=masks, missing_label="drop", label_dtype="uint8")
    ((_, label),) = dataset
    assert (names_of(dataset), label["labels"].dtype, label["boxes"].tolist()) == (
        ["blue"],
        np.int64,
        [CORNERS[1]],
    )
    np.testing.assert_array_equal(label["mask"], drawing.mask(1), strict=True)


def test_yolo_lines_of_boxes_and_of_polygons_may_be_mixed_and_a_stray_xml_is_ignored(opened):
    assert_drawn_boxes(opened("yolo", {"yolo/001.txt": yolo_polygon(1), "yolo/000.xml": drawing.voc_xml(2)}))
    with pytest.raises(imagedata.SourceError, match="'000.xml' is VOC's"):
        opened("yolo", {"yolo/000.txt": None, "yolo/000.xml": drawing.voc_xml(0)})


def test_each_folder_of_yolo_files_keeps_its_own_names(container):
    members = {"old/classes.txt": b"a\nred\nb\nblue\n", "new/obj.names": b"a\nblue\nb\nred\n"}
    for place in ("old", "new"):
        members |= {f"{place}/data/0.png": drawing.image(0), f"{place}/data/0.txt": drawing.yolo_text(0)}
    path = container(members)
    assert names_of(imagedata.open(path, boxes=path)) == ["blue", "red"]
    renumbered = imagedata.open(path / "old", boxes=path / "old", classes=["background", "blue", "red"])
    assert renumbered[0][1]["labels"] == [2]
    assert names_of(imagedata.open(path / "new/data", boxes=path / "new/obj.names", classes=["blue"])) == [
        "blue"
    ]


def test_data_yaml_names_the_classes_and_runs_nothing(container):
    settings = b"train: ../train/images\nval: ../valid/images\nnames: [no, 010]\nx: !!python/object/apply:sys.exit []"
    members = {"data.yaml": settings, "more/a.png": drawing.image(0), "more/a.txt": drawing.yolo_text(0)}
    for split in ("train", "valid"):
        members |= {f"{split}/images/a.png": drawing.image(0), f"{split}/labels/a.txt": drawing.yolo_text(0)}
    path = container(members)
    for images, boxes in (("valid/images", "data.yaml"), ("train", "data.yaml"), ("more", "")):
        assert names_of(imagedata.open(path / images, boxes=path / boxes)) == ["010"]
    with pytest.warns(UserWarning, match="they are mixed"):
        assert names_of(imagedata.open(path, boxes=path / "data.yaml")) == ["010"] * 3


@pytest.mark.parametrize(
    ("image", "file", "told"),
    [
        ("val/b.png", "valid/b.txt", True),
        ("train/é.png", "train/%C3%A9.txt", True),
        ("train/b.png", "val/c.txt", False),
    ],
)
def test_an_image_is_not_empty_while_its_file_may_be_misnamed(tmp_path, image, file, told):
    members = {f"images/{name}": drawing.image(0) for name in ("train/a.png", image)} | {
        "labels/train/list.txt": b"a.png"
    }
    sets.write_folder(
        tmp_path, members | {f"labels/{name}": drawing.yolo_text(0) for name in ("train/a.txt", file)}
    )
    if told:
        with pytest.raises(imagedata.SourceError, match=f"'{file}' fits no image, and '{image}' has no file"):
            imagedata.open(tmp_path / "images", boxes=tmp_path / "labels")
    else:
        assert not len(imagedata.open(tmp_path / "images", boxes=tmp_path / "labels")[1][1]["boxes"])


def table(header, row, separator=","):
    lines = [header, *(row.format(f"{n:03d}.png", *CORNERS[n], **numbers(n)) for n in range(3))]
    return "\n".join(lines).replace(",", separator).encode()


def numbers(n):
    (x0, y0, x1, y1), name = CORNERS[n], drawing.NAMES[drawing.shape(n)[0]]
    return {"w": x1 - x0, "h": y1 - y0, "cx": (x0 + x1) / 2, "cy": (y0 + y1) / 2, "name": name}


TABLE = table("filename,width,height,class,xmin,ymin,xmax,ymax", "{0},64,48,{name},{1},{2},{3},{4}")


@pytest.mark.parametrize(
    ("content", "box_format"),
    [
        (TABLE, None),
        (
            table("label,X Center,Y Center,width,height,image", "{name},{cx},{cy},{w},{h},{0}", ";").replace(
                b".5", b",5"
            ),
            None,
        ),
        (table("image_id,bbox,category", '{0},"[{1}, {2}, {w}, {h}]",{name}'), "xywh"),
        (table("", "{0},{1},{2},{3},{4},{name}"), "xyxy"),
        (table(",file,xmin,ymin,xmax,ymax,class", "1,{0},{1},{2},{3},{4},{name}"), None),
    ],
    ids=["corners", "centres", "one cell", "no header", "pandas' index"],
)
def test_a_table_has_a_row_for_each_box(opened, content, box_format):
    if box_format:
        with pytest.raises(imagedata.SourceError, match="Pass box_format="):
            opened("boxes.csv", {"boxes.csv": content})
    assert_drawn_boxes(dataset := opened("boxes.csv", {"boxes.csv": content}, box_format=box_format))
    assert names_of(dataset) == ["red", "blue", "red"]


def test_classes_under_an_unusual_heading_are_pointed_out(opened):
    with pytest.warns(UserWarning, match="all objects are of class 0. If 'species'"):
        opened("a.csv", {"a.csv": TABLE.replace(b"class", b"species")})


def test_a_table_of_boxes_is_no_list(tmp_path):
    sets.write_folder(tmp_path, IMAGES | {"a.csv": TABLE + b"\n000.png,64,48,red,1,1,9,9"})
    with pytest.warns(UserWarning) as caught:
        imagedata.open(tmp_path / "images", tmp_path / "a.csv")
    assert any("Pass it as boxes=" in str(each.message) for each in caught)


def test_key_points_without_visibility_need_their_shape(opened):
    changes = for_each("labels/{}.txt", lambda n: b"0 .5 .5 .5 .5 .25 .5 0 0")
    changes["data.yaml"] = b"names: [a]\nkpt_shape: [2, 2]"
    with pytest.raises(imagedata.SourceError, match="no key points.*kpt_shape"):
        opened("labels", changes, object_fields=["keypoints"])
    label = opened("data.yaml", changes, object_fields=["keypoints"])[0][1]
    assert label["keypoints"].tolist() == [[[16, 24, 2], [0, 0, 0]]]


def test_a_frame_may_hold_fractions_several_boxes_of_an_image_and_none(tmp_path):
    rows = [("000.png", 0.25, 0.5, 0.5, 1.0, 3), ("001.png", *[None] * 5), ("000.png", 0.0, 0.0, 1.0, 1.0, 4)]
    frame = pa.table(list(zip(*rows, strict=True)), ["path", "XMin", "YMin", "XMax", "YMax", "label"])
    images = sets.write_folder(tmp_path, IMAGES) / "images"
    first, *others = (
        label for _, label in imagedata.open(images, ["000.png", "001.png", "002.png"], boxes=frame)
    )
    assert (first["boxes"].tolist(), first["labels"].tolist()) == ([[16, 24, 32, 48], [0, 0, 64, 48]], [3, 4])
    assert [len(label["boxes"]) for label in others] == [0, 0]
    with pytest.warns(UserWarning, match="'002.png', are not in boxes.*list them in labels="):
        assert len(imagedata.open(images, boxes=frame)) == 2


def hub_objects(n):
    return {"bbox": [[*CORNERS[n][:2], numbers(n)["w"], numbers(n)["h"]]], "category": [n % 2]}


METADATA = "\n".join(
    json.dumps({"file_name": f"{n:03d}.png", "objects": hub_objects(n)}) for n in range(3)
).encode()


def test_hugging_faces_objects(tmp_path):
    sides = for_each("images/{}.json", lambda n: json.dumps({"objects": hub_objects(n)}).encode())
    sets.write_folder(tmp_path, IMAGES | sides | {"metadata.jsonl": METADATA})
    label = {"feature": {"names": ["red", "blue"], "_type": "ClassLabel"}, "_type": "List"}
    metadata = {"huggingface": json.dumps({"info": {"features": {"objects": {"category": label}}}})}
    rows = [{"image": {"bytes": drawing.image(n), "path": None}, "objects": hub_objects(n)} for n in range(3)]
    pq.write_table(pa.Table.from_pylist(rows, metadata=metadata), tmp_path / "set.parquet")
    for source in ([tmp_path / "images", tmp_path / "metadata.jsonl"], [tmp_path / "set.parquet"]):
        with pytest.warns(UserWarning, match="Pass box_field='objects' and box_format="):
            imagedata.open(*source)
        with pytest.raises(imagedata.SourceError, match="Pass box_format="):
            imagedata.open(*source, box_field="objects")
        assert_drawn_boxes(dataset := imagedata.open(*source, box_field="objects", box_format="xywh"))
    assert names_of(dataset) == ["red", "blue", "red"]
    for options in ({"box_field": "objects"}, {"boxes": tmp_path / "metadata.jsonl"}):
        assert_drawn_boxes(imagedata.open(tmp_path / "images", box_format="xywh", **options))


FILES = {
    "xml/001.xml": ("xml", {}, {}),
    "coco.json": ("coco.json", {}, {"object_fields": ["masks", "keypoints", "id"]}),
    "yolo/001.txt": ("yolo", for_each("yolo/{}.txt", yolo_polygon), {"object_fields": ["masks"]}),
    "labels/001.txt": ("labels", for_each("labels/{}.txt", yolo_pose), {"object_fields": ["keypoints"]}),
    "data.yaml": ("data.yaml", for_each("labels/{}.txt", yolo_pose) | {"data.yaml": YAML}, {}),
    "me/001.json": ("me", for_each("me/{}.json", labelme), {"object_fields": ["masks"]}),
    "a.csv": ("a.csv", {"a.csv": TABLE}, {}),
    "a.jsonl": ("a.jsonl", {"a.jsonl": METADATA}, {"box_format": "xywh"}),
}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "1", "a", "\ud800"]),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from(["size", "counts"]), inner),
    max_leaves=6,
)


def assert_objects_or_our_error(opened, *arguments, **options):
    warnings.simplefilter("ignore", UserWarning)
    try:
        labels = [label for _, label in opened(*arguments, **options)]
    except imagedata.Error as error:
        assert "set.zip" in str(error)
    else:
        assert all(
            len(label["boxes"]) == len(label["labels"]) and np.isfinite(label["boxes"]).all()
            for label in labels
        )


@given(
    st.sampled_from(list(FILES)),
    st.floats(0, 1),
    st.integers(0, 9),
    st.text('09-.e"<>[]{}:, \nn', max_size=4),
)
def test_any_damage_gives_objects_or_our_error(opened, name, place, length, text):
    boxes, changes, options = FILES[name]
    data = (drawing.members(3) | changes)[name]
    at = int(place * len(data))
    assert_objects_or_our_error(
        opened, boxes, changes | {name: data[:at] + text.encode() + data[at + length :]}, **options
    )


@given(st.sampled_from(["annotations", "images", "categories"]), st.data())
def test_any_value_in_a_coco_file_gives_objects_or_our_error(opened, section, data):
    entry = (coco := drawing.coco(3))[section][0]
    entry |= data.draw(st.dictionaries(st.sampled_from(list(entry)), VALUES, min_size=1, max_size=2))
    assert_objects_or_our_error(opened, "coco.json", {"coco.json": coco}, **FILES["coco.json"][2])


def test_an_images_instance_masks_are_limited(opened):
    dataset = opened("coco.json", {}, object_fields=["masks"], limits={"member_bytes": 10_000})
    assert dataset[0][1]["masks"].shape == (1, 48, 64)
    with pytest.raises(imagedata.SampleError, match=r"000.png: the masks .* 40,000 bytes.*member_bytes"):
        dataset.with_transform(T.Resize((200, 200)))[0]


def test_instance_masks_are_padded_with_their_images(opened):
    dataset = opened("coco.json", {}, object_fields=["masks"])
    _, labels = next(iter(imagedata.Loader(dataset, 2, pad=(50, 70))))
    np.testing.assert_array_equal(labels[1]["masks"], [np.pad(drawing.mask(1) > 0, ((0, 2), (0, 6)))])


def test_a_box_tables_categories_are_its_classes(tmp_path):
    names = pa.DictionaryArray.from_arrays([2, 0, 2], ["red", "unused", "blue"], ordered=True)
    rows = pa.table({"file": [f"{n:03d}.png" for n in range(3)], "bbox": CORNERS, "label": names})
    dataset = imagedata.open(sets.write_folder(tmp_path, IMAGES) / "images", boxes=rows, box_format="xyxy")
    assert (dataset.classes, names_of(dataset)) == (["red", "unused", "blue"], ["blue", "red", "blue"])
