"""Masks and boxes through loaders, storages, frameworks and the commands."""

import json
import sys

import numpy as np
import pytest
from PIL import Image

import imagedata
from imagedata import transforms as T
from imagedata._annotations import rle
from imagedata._storage import Router
from imagedata._storage.remote import RemoteStorage
from tests import drawing, programs, sets
from tests.cli.test_commands import command  # noqa: F401

STEPS = [T.RandomResize(40, 70), T.RandomHorizontalFlip(), T.RandomCrop(48, pad_if_needed=True)]
KINDS = pytest.mark.parametrize("target", ["masks", "everything"])


@pytest.fixture
def path(tmp_path):
    return sets.write_zip(tmp_path / "set.zip", drawing.members(12))


def opened(path, target, **options):
    return imagedata.open(f"{path}/images", **name_targets(path, target), **options)


def name_targets(path, target):
    if target == "everything":
        return {
            "masks": f"{path}/masks",
            "boxes": f"{path}/coco.json",
            "object_fields": ["masks", "keypoints", "polygons"],
        }
    return {"masks" if target == "masks" else "boxes": f"{path}/{target}"}


def covers_the_shape(image, target):
    """Whether a mask or the boxes cover the bright pixels of a drawn image, give or take an edge."""
    bright = np.asarray(image).max(axis=0) > 140
    if isinstance(target, dict):
        covered = np.zeros_like(bright)
        for x0, y0, x1, y1 in np.asarray(target["boxes"]).round().astype(int):
            covered[y0:y1, x0:x1] = True
    else:
        covered = np.isin(np.asarray(target), (1, 3))
    return np.count_nonzero(bright != covered) < 120


@KINDS
def test_targets_stay_with_their_images_and_a_resumed_epoch_is_the_same(path, target):
    def loader():
        return imagedata.Loader(opened(path, target, transform=STEPS).split(0.75)[0], 3, shuffle=True)

    batches = iter(first := loader())
    next(batches)
    (second := loader()).load_state_dict(first.state_dict())
    rest = list(batches)
    np.testing.assert_equal(list(second), rest)
    assert len(rest) == 2 and all(all(map(covers_the_shape, *batch)) for batch in rest)


@pytest.mark.parametrize("write", [sets.write_folder, sets.write_zip])
def test_an_image_and_its_mask_are_fetched_in_one_call_and_then_from_the_cache(tmp_path, monkeypatch, write):
    monkeypatch.setattr("imagedata._opening.pairing._MOST_MASKS", 0)  # or open would have read them
    dataset = opened(write(tmp_path / "set", drawing.members(4)), "masks", cache=tmp_path / "cache")
    calls, read = [], Router.read
    monkeypatch.setattr(
        Router, "read", lambda self, spans, **more: calls.append(len(spans)) or read(self, spans, **more)
    )
    dataset.__getitems__(range(4))
    assert drawing.has_masks(dataset, range(4)) and calls == [8]


@pytest.mark.cluster
@pytest.mark.parametrize("target", ["masks", "coco.json", "xml"])
def test_from_hdfs(tmp_path, hdfs, target):
    members = {name: data for name, data in drawing.members(3).items() if name.startswith(("images", target))}
    path, folder = sets.write_zip(tmp_path / "set.zip", members), sets.write_folder(tmp_path / "set", members)
    for source in (path, folder):
        with opened(hdfs.put(source, f"/segmentation/{target}/{source.name}"), target) as dataset:
            np.testing.assert_equal(
                list(imagedata.Loader(dataset, 2)), list(imagedata.Loader(opened(path, target), 2))
            )


@pytest.mark.cluster
def test_data_yaml_inside_a_zip_in_hdfs(tmp_path, hdfs):
    members = {
        "data.yaml": b"names: [a, b]",
        "train/images/0.png": drawing.image(0),
        "train/labels/0.txt": drawing.yolo_text(0),
    }
    url = hdfs.put(sets.write_zip(tmp_path / "set.zip", members), "/segmentation/yolo.zip")
    with imagedata.open(f"{url}/train/images", boxes=f"{url}/data.yaml") as dataset:
        assert dataset.classes == ["a", "b"] and covers_the_shape(*dataset[0])


@pytest.mark.cluster
def test_from_hdfs_images_and_masks_of_two_sources_take_one_round_trip(tmp_path, path, hdfs, monkeypatch):
    folder = sets.write_folder(tmp_path / "set", {f"images/00{n}.png": drawing.image(n) for n in range(4)})
    images, masks = (hdfs.put(each, f"/segmentation/together/{each.name}") for each in (folder, path))
    with imagedata.open(f"{images}/images", masks=f"{masks}/masks") as dataset:
        calls, read = [], RemoteStorage.read
        monkeypatch.setattr(
            RemoteStorage,
            "read",
            lambda self, spans, **more: calls.append(len(spans)) or read(self, spans, **more),
        )
        assert all(covers_the_shape(*sample) for sample in dataset.__getitems__(range(4)))
        assert calls == [8]


@KINDS
def test_a_substitute_brings_its_own_target(tmp_path, target):
    path = sets.write_zip(tmp_path / "set.zip", drawing.members(12) | {"images/001.png": b"x"})
    dataset = opened(path, target, transform=STEPS, on_error="skip")
    for samples in (
        zip(*next(iter(imagedata.Loader(dataset, 4, drop_last=True))), strict=True),
        [dataset[1]],
    ):
        assert {covers_the_shape(*sample) for sample in samples} == {True}
    assert [covers_the_shape(*sample) for sample in dataset.__getitems__(range(3))] == [True] * 3


@pytest.mark.parametrize("suffix", ["zip", "tar", "parquet", "tfrecord"])
def test_a_packed_set_opens_with_its_targets(tmp_path, suffix):
    coco = drawing.coco(4)
    coco["annotations"][1] |= {"segmentation": rle.to_coco(drawing.mask(1) > 0), "iscrowd": 1}
    del coco["annotations"][2]
    path = sets.write_zip(tmp_path / "set.zip", drawing.members(4) | {"coco.json": json.dumps(coco).encode()})
    for name, target in enumerate(["masks", "yolo", "everything"]):
        files = imagedata.pack(dataset := opened(path, target), tmp_path / f"{name}.{suffix}", shards=2).files
        packed = imagedata.open(files)
        assert (packed.classes, packed.columns) == (dataset.classes, [])
        np.testing.assert_equal(
            *(list(imagedata.Loader(each.with_transform(STEPS), 2)) for each in (packed, dataset))
        )
    assert (
        imagedata.open(files, False)[0][1] == -1
        and "masks" not in imagedata.open(files, object_fields=[])[0][1]
    )
    small = imagedata.open(imagedata.pack(dataset, tmp_path / f"small.{suffix}", resize=24).files)
    for (_, label), (_, expected) in zip(small, dataset.with_transform(T.Resize(24)), strict=True):
        for name in ("boxes", "keypoints", "mask"):
            np.testing.assert_allclose(label[name], expected[name])
        assert np.count_nonzero(label["masks"] != expected["masks"]) < 30


def test_pack_drops_bad_targets_keeps_an_ignored_exif_turn_ignored_and_refuses_aligned_images(tmp_path):
    (exif := Image.Exif())[0x0112] = 3
    changes = {"images/000.png": sets.encoded(sets.pixels(0, (48, 64)), exif=exif), "masks/001.png": b""}
    path = sets.write_zip(tmp_path / "set.zip", drawing.members(3) | changes)
    dataset = opened(path, "masks", exif=False, on_error="skip")
    np.testing.assert_equal(
        list(imagedata.open(imagedata.pack(dataset, tmp_path / "a.zip").files)), [dataset[0], dataset[2]]
    )
    with pytest.raises(ValueError, match="aligned dataset.*Pack each"):
        imagedata.pack(imagedata.align([imagedata.open(path / "images")] * 2), tmp_path / "b.zip")


@pytest.mark.parametrize(
    "steps", [[T.Views([STEPS, STEPS])], [T.Mosaic(48), *STEPS]], ids=["views", "mosaic"]
)
def test_objects_of_joined_sets_go_through_views_and_mosaics(tmp_path, path, steps):
    other = opened(path, "everything", classes=["blue", "red"])
    joined = imagedata.concat([other, opened(path, "everything", classes=["red", "blue"])]).with_transform(
        steps
    )
    for images, labels in imagedata.Loader(joined, 8, shuffle=True):
        views = zip(images, labels, strict=True) if isinstance(images, tuple) else [(images, labels)]
        for image, label in (pair for view in views for pair in zip(*view, strict=True)):
            for number, mask in zip(label["labels"], label["masks"], strict=True):
                assert mask.sum() < 150 or image[2 - 2 * number][mask > 0].mean() > 200
                assert np.count_nonzero(label["mask"][mask > 0] != 3 - 2 * number) < 80


def test_the_commands_take_objects(command, tmp_path, path):  # noqa: F811
    flags = ["--boxes", path / "coco.json", "--object-fields", "masks,keypoints", "--keypoint-flip", "0,2,1"]
    flags += ["--masks", path / "masks", *(word for n in (0, 1, 3) for word in ("--mask-value", f"{n}={n}"))]
    assert command("describe", path / "images", *flags, "--json")["classes"] == {"red": 6, "blue": 6}
    assert command("verify", path / "images", *flags, "--json")["ok"]
    command("preview", path / "images", *flags, "--transform", "train")
    command("pack", path / "images", tmp_path / "a.tar", *flags)
    assert imagedata.open(tmp_path / "a.tar").annotations(1)["keypoints"].tolist() == [drawing.keypoints(1)]


@pytest.mark.frameworks
def test_albumentations(path):
    import albumentations as A

    step = T.Albumentations(A.Compose([A.HorizontalFlip(p=1)]))
    ours, theirs = (
        opened(path, "everything", transform=each)[0][1] for each in (T.RandomHorizontalFlip(1), step)
    )
    for name in ("boxes", "keypoints", "masks", "mask"):
        np.testing.assert_allclose(theirs[name], ours[name], atol=1e-3)


@pytest.mark.frameworks
@KINDS
def test_pytorch_gets_tensors(path, target):
    import torch

    import imagedata.torch

    dataset = opened(path, target, transform=STEPS)
    listed = imagedata.torch.LabeledImageDataset(
        sets.keys(dataset), path / "images", **name_targets(path, target)
    )
    collate = {} if target == "masks" else {"collate_fn": lambda batch: tuple(zip(*batch, strict=True))}
    for loader in (
        imagedata.torch.Loader(dataset, 6),
        torch.utils.data.DataLoader(listed, 6, num_workers=1, **collate),
    ):
        for images, targets in loader:
            assert all(map(covers_the_shape, images, targets))
            assert (targets if target == "masks" else targets[0]["labels"]).dtype == torch.int64


@pytest.mark.frameworks
@KINDS
def test_chainers_iterator(path, target):
    import imagedata.chainer

    examples = next(imagedata.chainer.Iterator(opened(path, target, transform=STEPS), 4))
    assert [covers_the_shape(*example) for example in examples] == [True] * 4


@pytest.mark.frameworks
def test_tensorflow_takes_masks_in_dicts_and_refuses_boxes(path):
    from imagedata.tensorflow import as_dataset

    batches = as_dataset(opened(path, "masks", transform=STEPS), 12, fields={"x": "images", "y": "labels"})
    assert batches.element_spec["y"].shape.as_list() == [None, 48, 48]
    (batch,) = batches.as_numpy_iterator()
    assert all(map(covers_the_shape, batch["x"].transpose(0, 3, 1, 2), batch["y"]))
    with pytest.raises(ValueError, match="cannot give boxes.*imagedata.Loader"):
        as_dataset(opened(path, "xml"), 4)


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("example", "more"),
    [
        ("segmentation", ["masks", "--classes", 4, "--size", 64]),
        ("detection", ["coco.json", "--size", 48]),
        ("mask_rcnn", ["coco.json", "--size", 48, "--epochs", 6]),
    ],
)
def test_the_example_learns(tmp_path, example, more):
    sets.write_folder(tmp_path, drawing.members(80))
    script = programs.ROOT / f"examples/train_{example}.py"
    assert float(programs.run(sys.executable, script, "images", *more, cwd=tmp_path).stdout.split()[-1]) > 0.7
