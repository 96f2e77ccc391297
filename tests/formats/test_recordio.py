import shutil

import numpy as np
import pytest

import imagedata
from tests import sets
from tests.formats.containers import CORPUS, write_recordio


@pytest.mark.parametrize("index", ["as written", "none", "of another file", "no text"])
@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("faces", [0, 0, 1, 1, 2, 2]),
        ("split", [0, 0.5, 1, 1.5, 2, 2.5]),
        ("vectors", (np.arange(12) + np.arange(6)[:, None] / 2).tolist()),
    ],
)
def test_the_index_only_saves_time(tmp_path, name, labels, index):
    folder = shutil.copytree(CORPUS / f"recordio-{name}", tmp_path / "set")
    if index == "none":
        (folder / "train.idx").unlink()
    elif index != "as written":
        (folder / "train.idx").write_bytes(b"0\t4\n1\t160\n2\t999999\n" if "file" in index else sets.png(0))
    (folder / "property").write_text("3,112,112")
    (folder / "lfw.bin").write_bytes(b"\x80\x02 pairs for verification.")
    dataset = imagedata.open(folder)
    assert [sets.is_sample(image, i) for i, (image, _) in enumerate(dataset)] == [True] * 6
    assert dataset.labels.tolist() == labels


def test_an_index_of_some_records_is_refused(tmp_path):
    path = write_recordio(tmp_path / "a.rec", [sets.png(i) for i in range(3)], [5, 6, 7])
    (tmp_path / "a.idx").write_text("0\t0\n")
    with pytest.raises(imagedata.SourceError, match="only 1 of its 3 records"):
        imagedata.open(path)


def test_the_ids_of_a_list_file_can_be_the_keys(tmp_path):
    path = write_recordio(tmp_path / "a.rec", [sets.png(i) for i in range(3)], [5, 6, 7])
    dataset = imagedata.open(path, [("2", 1), ("0", 0)], key_field="id")
    assert sets.is_sample(dataset[0][0], 2) and dataset.labels.tolist() == [1, 0]


def test_a_label_is_no_mask(tmp_path):
    with pytest.raises(imagedata.SampleError, match="'label' holds no image. Check mask_field="):
        imagedata.open(CORPUS / "recordio", mask_field="label")[0]
