"""Masks and boxes through loaders, storages, frameworks and the commands."""

import json
import re
import sys

import numpy as np
import pytest
from PIL import Image

import imagedata
from imagedata import transforms as T
from imagedata._storage import Router
from imagedata._storage.remote import RemoteStorage
from tests import drawing, programs, sets
from tests.cli.test_commands import command  # noqa: F401

STEPS = [T.RandomResize(40, 70), T.RandomHorizontalFlip(), T.RandomCrop(48, pad_if_needed=True)]
KINDS = pytest.mark.parametrize("target", ["masks", "coco.json"])


@pytest.fixture
def path(tmp_path):
    return sets.write_zip(tmp_path / "set.zip", drawing.members(12))


def opened(path, target, **options):
    return imagedata.open(
        f"{path}/images", **{"masks" if target == "masks" else "boxes": f"{path}/{target}"}, **options
    )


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


@KINDS
def test_pack_refuses_and_writes_nothing(tmp_path, path, target):
    with pytest.raises(ValueError, match="would lose them.*zip -0 -r"):
        imagedata.pack(opened(path, target), tmp_path / "out.zip")
    assert not (tmp_path / "out.zip").exists()


@KINDS
def test_a_preview_draws_them_on_the_shape(path, target):
    plain = np.asarray(imagedata.open(path / "images").subset([0]).preview())[8:168, 8:168]
    drawn = np.asarray(opened(path, target).subset([0]).preview())[8:168, 8:168]
    rows, columns = np.nonzero((plain != drawn).any(axis=2))
    corners = np.array([columns.min(), rows.min() - 20, columns.max() + 1, rows.max() + 1 - 20]) / 2.5
    np.testing.assert_allclose(corners, drawing.shape(0)[1], atol=1)


def test_describe_counts_pixels_and_boxes(command, path):  # noqa: F811
    counts = np.bincount(np.ravel(list(map(drawing.mask, range(12)))))
    about = command("describe", path / "images", "--masks", path / "masks", "--json")
    assert (about["labels"], about["classes"]) == (
        "masks",
        {str(value): counts[value] for value in (0, 1, 3)},
    )
    flags = ["--boxes", path / "coco.json", "--sample", 1, "--no-exif"]
    assert command("describe", path / "images", *flags, "--json")["classes"] == {"red": 6, "blue": 6}
    assert "2 classes of boxes, of 6 to 6 boxes each" in command("describe", path / "images", *flags)


def test_verify_finds_missing_partners_unequal_sizes_and_boxes_outside(command, tmp_path):  # noqa: F811
    members = drawing.members(6) | {
        "images/005.png": drawing.image(4),
        "masks/002.png": sets.encoded(drawing.mask(2).T),
    }
    members["xml/002.xml"] = re.sub(rb"<xmax>\d\d", b"<xmax>99", drawing.voc_xml(2))
    for name in ("images/000.png", "masks/001.png", "xml/001.xml"):
        del members[name]
    path = sets.write_folder(tmp_path / "set", members)
    found = command(
        "verify", path / "images", "--masks", path / "masks", "--clean", "clean.csv", "--json", code=1
    )
    assert [(entry["key"], entry["cause"][:14]) for entry in found["bad"]] == [
        ("001.png", "it has no mask"),
        ("002.png", "its mask '002."),
    ]
    assert [entry["key"] for entry in found["unpaired"] + found["conflicts"][0]] == [
        "000.png",
        "004.png",
        "005.png",
    ]
    assert drawing.has_masks(imagedata.open(path / "images", "clean.csv", masks=path / "masks"), [3])
    out = command("verify", path / "images", "--boxes", path / "xml", code=1)
    assert re.search(
        r"(?s)001.png: it has no annotation.*image\n  000.xml.*002.png: the box .*99.* reaches outside", out
    )


def test_verify_and_describe_of_a_coco_set_with_a_turned_photo(command, tmp_path):  # noqa: F811
    (exif := Image.Exif())[0x0112] = 6
    members = drawing.members(4) | {
        "coco.json": json.dumps(drawing.coco(3)).encode(),
        "images/001.png": sets.encoded(sets.pixels(0, drawing.mask(0).shape), "JPEG", exif=exif),
    }
    del members["images/000.png"]
    path = sets.write_zip(tmp_path / "set.zip", members)
    out = command("verify", path / "images", "--boxes", path / "coco.json", code=1)
    assert re.search(r"(?s)001.png: .*exif=False.*003.png: it has no annotation.*an image\n  000.png", out)
    for flags, width in (((), drawing.HEIGHT), (("--no-exif",), drawing.WIDTH)):
        assert command("describe", path / "images", *flags, "--json")["width"]["min"] == width


@pytest.mark.frameworks
@KINDS
def test_pytorch_gets_tensors(path, target):
    import torch

    import imagedata.torch

    dataset = opened(path, target, transform=STEPS)
    kind = "masks" if target == "masks" else "boxes"
    listed = imagedata.torch.LabeledImageDataset(sets.keys(dataset), path / "images", **{kind: path / target})
    collate = {} if kind == "masks" else {"collate_fn": lambda batch: tuple(zip(*batch, strict=True))}
    for loader in (
        imagedata.torch.Loader(dataset, 6),
        torch.utils.data.DataLoader(listed, 6, num_workers=1, **collate),
    ):
        for images, targets in loader:
            assert all(map(covers_the_shape, images, targets))
            assert (targets if kind == "masks" else targets[0]["labels"]).dtype == torch.int64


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
def test_spark_refuses(path):
    from imagedata.spark import _DataSource

    with pytest.raises(ValueError, match="cannot hold masks or boxes"):
        _DataSource({"path": f"{path}/images", "masks": f"{path}/masks"}).schema()


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("example", "more"),
    [("segmentation", ["masks", "--classes", 4, "--size", 64]), ("detection", ["coco.json", "--size", 48])],
)
def test_the_example_learns(tmp_path, example, more):
    sets.write_folder(tmp_path, drawing.members(80))
    script = programs.ROOT / f"examples/train_{example}.py"
    assert float(programs.run(sys.executable, script, "images", *more, cwd=tmp_path).stdout.split()[-1]) > 0.7
