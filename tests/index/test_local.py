"""A saved index is only a cache: it never gives a stale answer."""

import os
import pickle
import shutil
import socket

import pytest

import imagedata
from tests import programs, sets


def test_a_zip_replaced_by_one_of_the_same_size_and_time_is_scanned_again(tmp_path):
    path = sets.write_zip(tmp_path / "a.zip", sets.named("cat/1.png", "dog/1.png"))
    before = path.stat()
    assert imagedata.open(path).classes == ["cat", "dog"]
    sets.write_zip(tmp_path / "new", sets.named("cat/1.png", "fox/1.png")).replace(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert imagedata.open(path).classes == ["cat", "fox"]


def test_an_added_image_shows_at_the_next_open_but_not_in_workers_of_this_one(tmp_path):
    pickled = pickle.dumps(imagedata.open(sets.write_folder(tmp_path, sets.tree())))
    sets.write_folder(tmp_path, {"bird/0.png": sets.png(99)})
    assert sets.is_sample(imagedata.open(tmp_path)[0][0], 99)
    assert sets.is_sample(pickle.loads(pickled)[0][0], 0)


def test_other_options_and_an_edited_list_give_other_answers(tmp_path):
    path, listed = sets.write_zip(tmp_path / "a.zip", sets.tree(3)), tmp_path / "list.txt"
    assert imagedata.open(path).key(0) == "bird/00000.png"
    assert imagedata.open(path, classes=sets.CLASSES[::-1]).key(0) == "dog/00002.png"
    for label in (1, 2):
        listed.write_text(f"cat/00001.png {label}")
        assert (
            imagedata.open(path, listed)[0][1]
            == imagedata.open(path, [("cat/00001.png", label)])[0][1]
            == label
        )


def test_a_class_added_to_a_sibling_split_shows(tmp_path):
    sets.write_folder(
        tmp_path, sets.named("train/cat/1.png", "train/dog/1.png", "val/cat/1.png", "val/dog/1.png")
    )
    assert imagedata.open(tmp_path / "val").classes == ["cat", "dog"]
    sets.write_folder(tmp_path, sets.named("train/bird/1.png"))
    assert imagedata.open(tmp_path / "val").classes == sets.CLASSES


def test_a_copy_that_must_scan_again_notices_a_change(tmp_path, cache_folder):
    pickled = pickle.dumps(imagedata.open(sets.write_folder(tmp_path, sets.tree())))
    sets.write_folder(tmp_path, sets.named("bird/0.png"))
    shutil.rmtree(cache_folder)
    with pytest.raises(imagedata.SourceError, match="changed"):
        pickle.loads(pickled)[0]


def test_another_host_may_hold_its_own_copy_of_the_zip(tmp_path, monkeypatch):
    path = sets.write_zip(tmp_path / "a.zip", sets.tree())
    pickled = pickle.dumps(imagedata.open(path))
    os.replace(shutil.copyfile(path, tmp_path / "copy"), path)
    monkeypatch.setattr(socket, "gethostname", lambda: "another")
    assert sets.is_sample(pickle.loads(pickled)[7][0], 7)


@pytest.mark.parametrize("name", ["a.tar", "a.tfrecord", "a.parquet"])
def test_another_host_notices_other_pixels_under_the_same_names(tmp_path, monkeypatch, name):
    def write(number):
        imagedata.pack([sets.encoded(sets.pixels(number), "BMP")], tmp_path / name, overwrite=True)
        os.utime(tmp_path / name, (1000, 1000))

    write(0)
    pickled = pickle.dumps(imagedata.open(tmp_path / name))
    monkeypatch.setattr(socket, "gethostname", lambda: "another")
    assert sets.is_sample(pickle.loads(pickled)[0][0], 0)
    write(1)
    with pytest.raises(imagedata.SourceError, match="changed"):
        pickle.loads(pickled)[0]


def test_without_a_writable_cache_folder_it_works_and_says_so(tmp_path, monkeypatch, caplog):
    path = sets.write_zip(tmp_path / "a.zip", sets.tree())
    monkeypatch.setenv("IMAGEDATA_CACHE_DIR", str(path / "below a file"))
    assert sets.is_sample(pickle.loads(pickle.dumps(imagedata.open(path)))[7][0], 7)
    assert "IMAGEDATA_CACHE_DIR" in caplog.text


def test_indexes_unused_for_a_month_are_removed(tmp_path, cache_folder):
    imagedata.open(sets.write_zip(tmp_path / "a.zip", sets.tree())).close()
    old = set(cache_folder.rglob("*.arrow"))
    for file in cache_folder.rglob("*"):
        os.utime(file, (0, 0))
    imagedata.open(sets.write_zip(tmp_path / "b.zip", sets.tree()))
    assert old and not old & set(cache_folder.rglob("*.arrow"))


@pytest.mark.slow
def test_the_way_to_a_sample_of_a_zip_or_a_folder_imports_no_framework_nor_pandas(tmp_path):
    program = """
        import sys, imagedata
        for source in sys.argv[1:] * 2:
            next(iter(imagedata.Loader(imagedata.open(source), 2)))
        assert not {"torch", "tensorflow", "chainer", "pyspark", "pandas"} & set(sys.modules)
    """
    folder = sets.write_folder(tmp_path / "loose", sets.tree())
    programs.python(tmp_path, program, sets.write_zip(tmp_path / "a.zip", sets.tree()), folder)
