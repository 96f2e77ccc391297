import os

import lmdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from imagedata._formats import messages
from imagedata._formats.lmdb.datum import _DATUM
from tests import sets
from tests.formats.containers import number_keys, write_lmdb


@given(
    changes=st.lists(st.tuples(st.integers(0, 60), st.sampled_from([None, 9, 900, 2100, 9000])), max_size=90)
)
def test_only_live_keys_count(tmp_path_factory, changes):
    path = write_lmdb(tmp_path_factory.mktemp("set"), {"first": sets.png(0)})
    # Long keys make a deep tree of few entries.
    items = [(f"k{key:0400d}", size and sets.png(key) + bytes(size)) for key, size in changes]
    for start in range(0, len(items), 30):
        write_lmdb(path, items[start : start + 30])
    with lmdb.open(str(path), readonly=True) as environment, environment.begin() as transaction:
        live = [(key.decode(), value) for key, value in transaction.cursor()]
    dataset = imagedata.open(path)
    assert [(dataset.key(i), dataset.read_bytes(i)) for i in range(len(dataset))] == live


@pytest.mark.parametrize("options", [{}, {"subdir": False}, {"database": b"images"}])
def test_the_keys_about_the_set_are_no_samples_and_no_lock_is_taken(tmp_path, options):
    path = write_lmdb(tmp_path / "set.lmdb", sets.tree() | {"length": b"12", "__keys__": b"[]"}, **options)
    for lock in list(tmp_path.rglob("*lock*")):
        lock.unlink()
    dataset = imagedata.open(path, label_field="folder")
    assert (sets.keys(dataset), dataset.classes) == (list(sets.tree()), sets.CLASSES)
    assert sets.is_sample(dataset[7][0], 7) and not list(tmp_path.rglob("*lock*"))


def test_several_named_databases_are_refused(tmp_path):
    for name in (b"images", b"labels"):
        write_lmdb(tmp_path, sets.tree(), name)
    with pytest.raises(imagedata.SourceError, match="several named databases"):
        imagedata.open(tmp_path)


def test_a_set_for_text_recognition_that_was_written_over_a_longer_one(tmp_path):
    write_lmdb(tmp_path, number_keys([sets.png(9)] * 5, "vwxyz"))
    write_lmdb(tmp_path, number_keys(map(sets.png, range(3)), ["007", "é", "NA"]))
    dataset = imagedata.open(tmp_path, label_dtype=str)
    assert [(sets.is_sample(image, i), text) for i, (image, text) in enumerate(dataset)] == [
        (True, text) for text in ("007", "é", "NA")
    ]
    assert dataset.key(0) == "image-000000001"
    write_lmdb(tmp_path, {"num-samples": b"6"})
    with pytest.raises(imagedata.SourceError, match="num-samples says 6, but it holds 5"):
        imagedata.open(tmp_path)


def test_numbered_keys_may_hold_several_images(tmp_path):
    items = {"num-samples": b"2"}
    for i in (1, 2):
        items |= {f"image_hr-{i}": sets.png(i), f"image_lr-{i}": sets.png(10 + i), f"label-{i}": b"word"}
    assert sets.is_sample(imagedata.open(write_lmdb(tmp_path, items), image_field="image_lr")[1][0], 12)


@pytest.mark.parametrize("form", ["raw", "floats", "encoded", "encoded, with its shape"])
def test_caffes_datum(tmp_path, form):
    def write(i, label):
        datum = messages.find_type({"Datum": _DATUM}, "Datum")(
            label=label, encoded=form.startswith("encoded")
        )
        if form != "encoded":
            datum.channels, datum.height, datum.width = 3, 6, 8
        pixels = sets.pixels(i)[:, :, ::-1].transpose(2, 0, 1)
        if form == "floats":
            datum.floats.extend(pixels.ravel())
        else:
            datum.data = pixels.tobytes() if form == "raw" else sets.png(i)
        return datum.SerializeToString()

    labels = [0, 40, 999, -1]
    path = write_lmdb(tmp_path, {f"{i:08d}_a.jpg": write(i, label) for i, label in enumerate(labels)})
    found = [(sets.is_sample(image, i), label) for i, (image, label) in enumerate(imagedata.open(path))]
    assert found == [(True, label) for label in labels]


def test_raw_pixels_need_their_shape(tmp_path):
    path = write_lmdb(tmp_path, {bytes([255, i]): sets.pixels(i).tobytes() for i in range(2)})
    with pytest.raises(imagedata.SampleError, match="raw_shape="):
        imagedata.open(path)[0]
    assert sets.is_sample(imagedata.open(path, raw_shape=(6, 8, 3))[1][0], 1)


def test_a_sparse_file_is_not_read_to_its_end(tmp_path):
    os.truncate(write_lmdb(tmp_path, sets.tree()) / "data.mdb", 1 << 36)
    dataset = imagedata.open(tmp_path)
    assert np.shape(dataset[0][0]) == (3, 6, 8) and dataset.stats().bytes_read < 1 << 16
