import unicodedata

import pytest

import imagedata
from tests import sets

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def labelled(dataset):
    return {
        key: dataset.classes[label] for key, label in zip(sets.keys(dataset), dataset.labels, strict=True)
    }


def test_wrapping_folders_and_subfolders_are_not_classes(holding):
    dataset = imagedata.open(holding("a/b/cat/2019/1.png", "a/b/cat/2020/1.png", "a/b/dog/1.png"))
    assert (dataset.classes, dataset.labels.tolist()) == (["cat", "dog"], [0, 0, 1])


def test_images_in_one_folder_have_no_labels(holding):
    dataset = imagedata.open(holding("photos/1.png", "photos/2.png"))
    assert (dataset.classes, dataset.labels, dataset[0][1]) == (None, None, -1)


def test_hidden_things_are_neither_samples_nor_classes(holding):
    path = holding(
        "cat/1.png", "cat/._1.png", "dog/1.png", ".trash/1.png", "dog/.cache/1.png", "__MACOSX/1.png"
    )
    assert labelled(imagedata.open(path)) == {"cat/1.png": "cat", "dog/1.png": "dog"}


def test_a_folder_without_images_is_no_class_and_is_mentioned(holding):
    with pytest.warns(UserWarning, match="'docs' without images"):
        assert imagedata.open(holding("cat/1.png", "docs/notes.txt", "fox/1.png")).classes == ["cat", "fox"]


def test_an_image_beside_the_classes_is_left_out_with_a_warning(holding):
    with pytest.warns(UserWarning, match="1 images lie outside"):
        assert len(imagedata.open(holding("cover.png", "pets/cat/1.png", "pets/dog/1.png"))) == 2


def test_digits_sort_as_numbers_with_a_warning_at_every_open(holding):
    path = holding("10/1.png", "2/1.png")
    for _ in range(2):
        with pytest.warns(UserWarning, match="torchvision") as caught:
            assert imagedata.open(path).classes == ["2", "10"]
        assert caught[0].filename == __file__
    assert imagedata.open(path, classes=["10", "2"]).key(0) == "10/1.png"


@pytest.mark.parametrize(
    "val", [["val/dog/1.png"], ["val/dog/1.png", "val/fox/1.png"], ["val/dog/a/1.png", "val/dog/b/1.png"]]
)
def test_sibling_splits_number_their_classes_alike(holding, val):
    path = holding("Train/cat/1.png", "Train/dog/1.png", "test/1.png", *val)
    train, val = imagedata.open(path / "Train"), imagedata.open(path / "val")
    assert train.classes == val.classes
    assert (train.labels.tolist(), val.labels[0]) == ([0, 1], 1)


def test_a_sibling_that_brings_other_classes_is_mentioned(holding):
    path = holding("train/cat/1.png", "train/dog/1.png", "test/batch1/1.png", "test/batch2/1.png")
    with pytest.warns(UserWarning, match="adds 'batch1', 'batch2'"):
        imagedata.open(path / "train")


def test_a_doubled_split_folder_and_a_glob_find_their_siblings(tmp_path):
    sets.write_folder(
        tmp_path,
        sets.named(
            *(f"train/train/{name}/1.png" for name in sets.CLASSES), "val/val/cat/1.png", "val/val/dog/1.png"
        ),
    )
    for source in ("val/val", "val/*/*/*.png"):
        assert imagedata.open(tmp_path / source).labels.tolist() == [1, 2]


def test_folders_named_side_by_side_are_classes(tmp_path):
    assert imagedata.open(sets.write_folder(tmp_path, sets.tree()) / "*").classes == sets.CLASSES


def test_a_siblings_wrapping_folder_adds_no_class(holding):
    path = holding("train/cat/1.png", "train/dog/1.png", "test/all/1.png")
    assert imagedata.open(path / "train").classes == ["cat", "dog"]


@pytest.mark.parametrize(
    "names",
    [
        ("d/train/1.png", "d/test/1.png"),
        [f"{split}/{name}/1.png" for split in ("Training", "seg_test") for name in "ab"],
        ("train/a/1.png", "train/b/1.png", "extra/1.png"),
        ("seg_test/1.png", "seg_train/a/1.png", "seg_train/b/1.png"),
    ],
)
def test_the_parent_of_splits_is_refused(holding, names):
    with pytest.raises(
        imagedata.SourceError, match=r"holds splits.*adding /(d/test|train|Training|seg_train)"
    ):
        imagedata.open(holding(*names))


def test_a_train_among_vehicles_is_a_class(holding):
    assert imagedata.open(holding("bus/1.png", "train/1.png")).classes == ["bus", "train"]


def test_given_classes_set_the_indices_and_must_cover_the_folders(holding):
    path = holding("cat/1.png", "dog/1.png")
    assert labelled(imagedata.open(path, classes=["fox", "dog", "cat"])) == {
        "dog/1.png": "dog",
        "cat/1.png": "cat",
    }
    with pytest.raises(imagedata.SourceError, match="'cat' not among the classes"):
        imagedata.open(path, classes=["dog"])


def test_accents_match_in_either_form(holding):
    decomposed = unicodedata.normalize("NFD", "é")
    assert imagedata.open(holding(f"{decomposed}/1.png", "z/1.png"), classes=["é", "z"]).labels.tolist() == [
        0,
        1,
    ]


def test_label_dtype(holding):
    path = holding("cat/1.png", "dog/1.png")
    assert imagedata.open(path, label_dtype=str)[1][1] == "dog"
    assert imagedata.open(path, label_dtype="int32")[1][1].dtype == "int32"
    with pytest.raises(imagedata.SourceError, match="300 does not fit uint8"):
        imagedata.open(path, [("cat/1.png", 300)], label_dtype="uint8")


def test_parts_with_different_wrapping_folders(tmp_path):
    a = sets.write_zip(tmp_path / "a.zip", sets.named("export/cat/1.png", "export/dog/1.png"))
    b = sets.write_zip(tmp_path / "b.zip", sets.named("pets/cat/1.png", "pets/dog/1.png"))
    plain = sets.write_zip(tmp_path / "c.zip", sets.named("cat/1.png", "dog/1.png"))
    assert imagedata.open([a, plain]).classes == ["cat", "dog"]
    with pytest.raises(imagedata.SourceError, match="such as 'export', or the ones in them.*classes="):
        imagedata.open([a, b])
    for classes, first in (
        (["cat", "dog"], "b.zip/pets/cat/1.png"),
        (["export", "pets"], "a.zip/export/dog/1.png"),
    ):
        dataset = imagedata.open([a, b], classes=classes)
        assert (dataset.labels.tolist(), dataset.key(1)) == ([0, 0, 1, 1], first)


def test_shards_that_wrap_their_classes_in_their_own_names(tmp_path):
    for part in ("part1", "part2"):
        sets.write_zip(tmp_path / f"{part}.zip", sets.named(f"{part}/cat/1.png", f"{part}/dog/1.png"))
    assert imagedata.open(tmp_path).labels.tolist() == [0, 0, 1, 1]
