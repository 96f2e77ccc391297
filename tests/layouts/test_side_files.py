import json
import pickle

import pytest

import imagedata
from tests import sets

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MEMBERS = sets.named("a.png", "b.v2.png") | {
    "a.txt": b"first\r\n",
    "b.v2.png.txt": b"long " * 5000,
    "a.json": json.dumps({"grade": 3, "site": "north"}).encode(),
    "b.v2.json": json.dumps({"grade": 1}).encode(),
}


def test_a_suffix_or_a_json_field_is_the_label_and_the_rest_are_columns(container):
    path = container(MEMBERS)
    assert imagedata.open(path, label_field="txt", label_dtype=str).labels.tolist() == [
        "first",
        "long " * 5000,
    ]
    dataset = imagedata.open(path, label_field="grade")
    assert (dataset.labels.tolist(), dataset.columns) == ([3, 1], ["site", "txt"])
    assert dataset.column("site").tolist() == ["north", None]
    assert imagedata.open(path, ["b.v2.png"], label_field="grade").labels.tolist() == [1]


def test_an_image_without_its_file_is_named(container):
    path = container(MEMBERS)
    with pytest.raises(imagedata.SourceError, match=r"b\.v2\.png: it has no label in 'site'.*missing_label="):
        imagedata.open(path, label_field="site")
    assert sets.keys(imagedata.open(path, label_field="site", missing_label="drop")) == ["a.png"]


def test_a_stray_file_is_not_given_to_an_image_whose_name_starts_alike(container):
    members = sets.named("2019.a.png", "2019.b.png") | {"2019.a.cls": b"1", "2019.c.cls": b"2"}
    assert imagedata.open(container(members), label_field="cls", missing_label=-1).labels.tolist() == [1, -1]


def test_an_edited_file_in_a_folder_shows_at_the_next_open(tmp_path):
    pickled = pickle.dumps(imagedata.open(sets.write_folder(tmp_path, MEMBERS), label_field="grade"))
    (tmp_path / "a.json").write_text('{"grade": 4}')
    assert imagedata.open(tmp_path, label_field="grade").labels.tolist() == [4, 1]
    assert pickle.loads(pickled).labels.tolist() == [3, 1]


def test_text_in_another_encoding_needs_the_option(container):
    path = container(sets.named("a.png") | {"a.txt": "café".encode("cp1252")})
    with pytest.raises(imagedata.SourceError, match=r"a\.txt cannot be read.*encoding="):
        imagedata.open(path, label_field="txt")
    assert imagedata.open(path, label_field="txt", encoding="cp1252").classes == ["café"]


def test_an_unpacked_webdataset_is_told_of_its_labels(tmp_path):
    path = sets.write_folder(tmp_path, sets.named("a.png") | {"a.cls": b"5"})
    with pytest.warns(UserWarning, match='label_field="cls", or labels=False'):
        assert imagedata.open(path).labels is None
    assert (imagedata.open(path, label_field="cls")[0][1], imagedata.open(path, False)[0][1]) == (5, -1)


def test_splits_share_the_names_in_their_side_files(tmp_path):
    sets.write_tar(tmp_path / "train/0.tar", sets.named("a.png") | {"a.cls": b"cat"})
    sets.write_tar(tmp_path / "val/0.tar", sets.named("a.png") | {"a.cls": b"dog"})
    sets.write_tar(tmp_path / "test/0.tar", sets.named("a.png"))
    assert imagedata.open(tmp_path / "val").labels.tolist() == [1]


def test_an_empty_label_field_takes_no_label(tmp_path):
    path = sets.write_tar(tmp_path / "0.tar", sets.named("a.png") | {"a.cls": b"1"})
    assert imagedata.open(path, label_field=[]).labels is None


def test_with_image_field_a_tars_folders_are_classes_only_if_asked(tmp_path):
    path = sets.write_tar(tmp_path / "0.tar", sets.named("y/a.png", "y/a.mask.png", "x/a.png"))
    with pytest.warns(UserWarning, match='label_field="folder"'):
        assert sets.keys(imagedata.open(path, image_field="png")) == ["y/a.png", "x/a.png"]
    assert imagedata.open(path, image_field="png", label_field=[]).labels is None
    assert imagedata.open(path, image_field="png", label_field="folder").labels.tolist() == [0, 1]


def test_a_shard_without_labels_is_named(tmp_path):
    sets.write_tar(tmp_path / "0.tar", sets.named("a.png") | {"a.cls": b"1"})
    sets.write_tar(tmp_path / "1.tar", sets.named("b.png"))
    with pytest.raises(imagedata.SourceError, match=r"1\.tar/b\.png: it has no label in 'cls'"):
        imagedata.open(tmp_path)
