"""One dataset from several."""

import collections
import pickle

import numpy as np
import pyarrow as pa
import pytest

import imagedata
from imagedata import transforms as T
from tests import drawing, sets


@pytest.fixture
def pets(tmp_path):
    """Numbers 0 to 11: bird, cat and dog."""
    return imagedata.open(sets.write_zip(tmp_path / "pets.zip", sets.tree()))


@pytest.fixture
def farm(tmp_path):
    """Numbers 12 to 17: cow and dog."""
    members = {f"{'cow' if i < 15 else 'dog'}/{i:05d}.png": sets.png(i) for i in range(12, 18)}
    return sets.write_tar(tmp_path / "farm.tar", members)


def assert_right(dataset, numbers):
    assert [int(key[-9:-4]) for key in sets.keys(dataset)] == list(numbers)
    names = [key.split("/")[0] for key in sets.keys(dataset)]
    assert [dataset.classes[label] for label in dataset.labels] == names
    assert [dataset.classes[label] for _, label in dataset] == names
    assert all(map(sets.is_sample, (image for image, _ in dataset), numbers))
    for images, labels, i in imagedata.Loader(
        dataset, 7, shuffle=True, fields=("images", "labels", "indices")
    ):
        assert all(map(sets.is_sample, images, np.array(numbers)[i]))
        assert labels.tolist() == dataset.labels[i].tolist()


def test_named_classes_are_joined_by_name_in_views_copies_and_packed_sets(tmp_path, pets, farm):
    both = imagedata.concat([pets, imagedata.open(farm)])
    assert both.classes == ["bird", "cat", "dog", "cow"]
    assert "zip + tar, 18 samples, 4 classes" in repr(both)
    assert_right(both, range(18))
    assert_right(pickle.loads(pickle.dumps(both)), range(18))
    nested = imagedata.concat([both.subset([17, 0, 13]), pets.subset([]), pets.subset([5, 4])])
    assert_right(nested.subset([4, 0, 2]), [4, 17, 13])
    assert sorted(sets.keys(imagedata.concat(both.split(0.5)))) == sorted(sets.keys(both))
    imagedata.pack(both, tmp_path / "out/a.parquet")
    assert_right(imagedata.open(tmp_path / "out/a.parquet"), range(18))
    assert both.read_bytes(13) == sets.png(13)


def test_each_part_keeps_its_steps_until_all_get_the_same(pets, farm):
    both = imagedata.concat([pets, imagedata.open(farm, transform=T.RandomHorizontalFlip(1))])
    ((images, _),) = imagedata.Loader(both, 18)
    assert sets.is_sample(images[11], 11) and sets.is_sample(images[12, :, :, ::-1], 12)
    assert len(both.stats().pipeline.splitlines()) == 2
    cropped = both.with_transform(T.CenterCrop(2))
    assert [cropped[i][0].shape for i in (0, 17)] == [(3, 2, 2)] * 2
    assert_right(cropped.with_transform(None), range(18))


def test_weights_mix_the_parts_in_stated_shares_and_ranks_resume(pets, farm):
    both = imagedata.concat([pets, imagedata.open(farm)])
    options = {"weights": np.repeat([0.25 / 12, 0.75 / 6], [12, 6]), "fields": ["indices"]}
    alone = imagedata.Loader(both, 18, **options)
    epochs = [next(iter(alone))[0].tolist() for _ in range(50)]
    assert 0.7 < np.mean(np.array(epochs) >= 12) < 0.8
    first = imagedata.Loader(both, 6, **options)
    next(iter(first))
    ranks = [imagedata.Loader(both, 6, rank=rank, world_size=2, **options) for rank in range(2)]
    for loader in ranks:
        loader.load_state_dict(first.state_dict())
    assert np.ravel([next(iter(loader))[0] for loader in ranks], order="F").tolist() == epochs[0][6:]
    with pytest.raises(imagedata.Error, match="another dataset"):
        imagedata.Loader(imagedata.concat([imagedata.open(farm), pets]), 6).load_state_dict(
            first.state_dict()
        )


def test_each_part_keeps_its_on_error_and_the_stats_add_up(tmp_path, pets):
    path = sets.write_zip(tmp_path / "bad.zip", sets.tree(6) | {"cat/00002.png": b"x"})
    both = imagedata.concat([*pets.split(0.5), imagedata.open(path, on_error="skip")])
    seen = collections.Counter(
        i for (indices,) in imagedata.Loader(both, 4, fields=["indices"]) for i in indices
    )
    assert sorted(seen) == [i for i in range(18) if i != 14]
    stats = both.stats()
    assert (stats.count, stats.errors, stats.skipped, pets.stats().count) == (17, 1, ["cat/00002.png"], 12)
    assert stats.bytes_read > pets.stats().bytes_read and stats.wait.total > 0
    with pytest.raises(imagedata.SampleError, match=r"bad\.zip: cat/00002\.png"):
        list(imagedata.Loader(imagedata.concat([both, imagedata.open(path)]), 4))


def listed(source, labels, **options):
    keys = list(sets.tree())[: len(labels)]
    table = pa.table({"path": keys, "label": labels, "size": list(range(len(labels)))})
    return imagedata.open(source, table, label_field="label", **options)


@pytest.mark.parametrize(
    ("first", "second", "options", "expected"),
    [
        ([3, 1], [7], {}, [3, 1, 7]),
        ([0.5, 1.5], [2.5], {}, [0.5, 1.5, 2.5]),
        (["ab", "c"], ["d"], {"label_dtype": str}, ["ab", "c", "d"]),
        (["b", None], ["a"], {"missing_label": -1}, [0, -1, 1]),
        (["b c", "c"], ["a c"], {"label_separator": " "}, [[1, 1, 0], [0, 1, 0], [0, 1, 1]]),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_other_labels_and_columns(tmp_path, pets, first, second, options, expected):
    sources = tmp_path / "pets.zip", sets.write_zip(tmp_path / "more.zip", sets.tree())
    both = imagedata.concat(listed(*each, **options) for each in zip(sources, (first, second), strict=True))
    assert both.labels.tolist() == [np.asarray(label).tolist() for _, label in both] == expected
    assert (both.columns, both.subset([2, 1]).column("size").tolist()) == (["size"], [0, 1])


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_joined_is_refused(tmp_path, pets):
    path = tmp_path / "pets.zip"
    for other, message in [
        (listed(path, [0, 1]), "named classes.*integer labels without names.*classes="),
        (imagedata.open(path, labels=False), "no labels"),
        (imagedata.open(path, dtype="uint8"), "same dtype"),
        (pets.with_transform(T.Views([[], []])), "equally many Views"),
        ([], "takes a dataset of imagedata"),
    ]:
        with pytest.raises(imagedata.Error, match=message):
            imagedata.concat([pets, other])
    for datasets in ([], pets):
        with pytest.raises(imagedata.Error, match="concat"):
            imagedata.concat(datasets)
    assert len(imagedata.concat([pets, listed(path, [0, 1], classes=["cat", "ant"])]).classes) == 4


@pytest.fixture
def drawn(tmp_path):
    """Opens three images with their masks or boxes."""
    path = sets.write_zip(tmp_path / "drawn.zip", drawing.members(3))
    return lambda kind, name, **options: imagedata.open(path / "images", **{kind: path / name}, **options)


def test_the_classes_of_boxes_are_joined_by_name(drawn):
    voc, coco = drawn("boxes", "xml"), drawn("boxes", "coco.json")
    both = imagedata.concat([voc, coco])
    assert (both.classes[:2], "6 samples, boxes" in repr(both)) == (voc.classes, True)
    nested = imagedata.concat([coco, pickle.loads(pickle.dumps(both))])

    def name(dataset, targets):
        return [[dataset.classes[label] for label in target["labels"]] for target in targets]

    expected = name(voc, (target for _, target in voc))
    assert expected[:2] == [["red"], ["blue"]]
    for dataset in (both, nested):
        ((_, batch),) = imagedata.Loader(dataset, 9, pad=True)
        views = (targets[1] for _, targets in dataset.with_transform(T.Views([[], []])))
        for targets in (batch, views, (target for _, target in dataset)):
            assert name(dataset, targets) == expected * (len(dataset) // 3)
    assert both.preview().size == coco.subset([0, 1, 2] * 2).preview().size
    assert np.array_equal(both[4][1]["boxes"], coco[1][1]["boxes"])


def test_masks_are_joined_as_they_are(drawn):
    part = drawn("masks", "masks", mask_fill=7)
    both = imagedata.concat([part, part.subset([1])])
    ((_, masks),) = imagedata.Loader(both, 4, pad=(200, 200))
    height, width = part[1][1].shape
    assert np.array_equal(masks[3, :height, :width], part[1][1]) and masks[3, -1, -1] == 7


def test_masks_and_boxes_that_cannot_be_joined_are_refused(pets, drawn):
    masks, named = drawn("masks", "masks"), drawn("masks", "masks", classes=list("abcd"))
    for parts, message in [
        ([masks, drawn("boxes", "xml")], "all with masks, all with boxes"),
        ([pets, drawn("boxes", "xml")], "all with masks, all with boxes"),
        ([masks, drawn("masks", "masks", mask_fill=0)], "filled with 255.*filled with 0.*mask_fill="),
        ([masks, drawn("masks", "masks", label_dtype="uint8")], "int64.*uint8.*label_dtype="),
        ([named, drawn("masks", "masks", classes=list("dcba"))], "as stored.*same classes="),
        ([drawn("boxes", "xml"), drawn("boxes", "yolo")], "numbered classes.*classes="),
    ]:
        with pytest.raises(imagedata.Error, match=message):
            imagedata.concat(parts)
    both = imagedata.concat(
        [drawn("boxes", "xml"), drawn("boxes", "yolo", classes=["none", "red", "green", "blue"])]
    )
    assert [both[i][1]["labels"].tolist() for i in (3, 4)] == [[1], [0]]
