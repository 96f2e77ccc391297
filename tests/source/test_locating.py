import pytest

import imagedata
from tests import sets


def test_a_missing_source_is_also_a_file_not_found_error(tmp_path):
    for source in (tmp_path / "gone.zip", tmp_path / "gone/*.zip", f"{tmp_path}/part-{{0..1}}"):
        with pytest.raises(FileNotFoundError, match=str(tmp_path)) as caught:
            imagedata.open(source)
        assert isinstance(caught.value, imagedata.SourceError)


def test_a_missing_folder_in_an_archive_names_what_is_there(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder 'train'. At its top are 'bird/', 'cat/', 'dog/'"):
        imagedata.open(sets.write_zip(tmp_path / "a.zip", sets.tree()) / "train")


def test_a_name_that_exists_is_never_a_pattern(tmp_path):
    sets.write_zip(tmp_path / "a1.zip", sets.tree(3))
    path = sets.write_zip(tmp_path / "a[1].zip", sets.tree(6))
    assert len(imagedata.open(path)) == 6
    assert len(imagedata.open(f"file://{path}")) == 6


def test_a_glob_of_images_keeps_their_class_folders(tmp_path):
    dataset = imagedata.open(f"{sets.write_folder(tmp_path, sets.tree())}/*/*[05].png")
    assert (sets.keys(dataset), dataset.classes) == (
        ["bird/00000.png", "cat/00005.png", "dog/00010.png"],
        sets.CLASSES,
    )


def test_a_list_of_folders_shares_its_classes(tmp_path):
    sets.write_folder(tmp_path, sets.named("a/cat/1.png", "a/dog/1.png", "b/dog/1.png", "b/fox/1.png"))
    dataset = imagedata.open([tmp_path / "a", tmp_path / "b"])
    assert sets.keys(dataset) == ["a/cat/1.png", "a/dog/1.png", "b/dog/1.png", "b/fox/1.png"]
    assert dataset.labels.tolist() == [0, 1, 1, 2]


def test_a_gap_in_numbered_shards_is_refused_unless_it_is_asked_for(tmp_path):
    for shard in (0, 2):
        sets.write_tar(tmp_path / f"set-{shard:05d}-of-00003.tar", sets.tree(3))
    for source in (tmp_path, f"{tmp_path}/*.tar"):
        with pytest.raises(imagedata.SourceError, match=r"set-00001-of-00003\.tar is missing"):
            imagedata.open(source)
    assert len(imagedata.open(f"{tmp_path}/set-0000[02]-*")) == 6


def test_a_damaged_shard_is_never_passed_over(tmp_path):
    sets.write_tar(tmp_path / "part-0", sets.tree(3))
    (tmp_path / "LICENSE").write_text("Free to use")
    assert len(imagedata.open(tmp_path)) == 3
    (tmp_path / "part-1").write_text("<html>Sign in</html>")
    with pytest.raises(imagedata.SourceError, match="part-1: the file is an HTML"):
        imagedata.open(tmp_path)


def test_a_folder_of_images_and_archives_says_which_it_reads(tmp_path):
    sets.write_zip(sets.write_folder(tmp_path, sets.tree(6)) / "old.zip", sets.tree(3))
    with pytest.warns(UserWarning, match="format="):
        assert len(imagedata.open(tmp_path)) == 6
    assert len(imagedata.open(tmp_path, format="zip")) == 3


def test_folders_nested_too_deep_are_refused(tmp_path):
    sets.write_folder(tmp_path, sets.named("a/b/c/1.png"))
    assert len(imagedata.open(tmp_path, limits={"nesting": 3})) == 1
    with pytest.raises(imagedata.SourceError, match="limits={'nesting'"):
        imagedata.open(tmp_path, limits={"nesting": 2})
