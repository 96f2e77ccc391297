"""What users stored with a release opens in every later one. Add a folder for a new version; never change one."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import imagedata
from tests import drawing, sets

FIRST = Path(__file__).parents[1] / "stored" / "1"


@pytest.mark.parametrize("suffix", ["zip", "tar", "parquet", "tfrecord"])
@pytest.mark.parametrize("labels", [None, FIRST / "clean.csv"])
def test_packed_sets_and_the_clean_list_of_version_1(suffix, labels):
    dataset = imagedata.open(FIRST / f"set.{suffix}", labels)
    numbers = [4, 5, 2, 3, 0, 1]
    assert dataset.classes == ["dog", "fox", "cat", "bird"]
    assert dataset.labels.tolist() == [0, 0, 2, 2, 3, 3]
    assert sets.keys(dataset) == [list(sets.tree(6))[n] for n in numbers]
    assert all(sets.is_sample(dataset[i][0], n) for i, n in enumerate(numbers))


@pytest.mark.parametrize("suffix", ["zip", "tar", "parquet", "tfrecord"])
def test_packed_sets_of_version_2(suffix):
    dataset = imagedata.open(
        FIRST.parent / "2" / f"set.{suffix}", transform=imagedata.transforms.RandomHorizontalFlip(0)
    )
    assert (sets.keys(dataset), dataset.classes) == (["000.png", "001.png"], ["0", "red", "2", "blue"])
    for n, (_, label) in enumerate(dataset):
        kind, corners = drawing.shape(n)
        assert (label["labels"], label["boxes"].tolist(), label["image_id"]) == (
            [kind],
            [list(corners)],
            100 + n,
        )
        assert label["keypoints"].tolist() == [drawing.keypoints(n)]
        assert np.array_equal(label["mask"], drawing.mask(n)) and np.array_equal(
            label["masks"], [drawing.mask(n) > 0]
        )


@pytest.mark.parametrize("case", json.loads((FIRST / "states.json").read_text()))
def test_loader_states_of_version_1(case):
    dataset = imagedata.open(FIRST / "set.zip").subset([i % 6 for i in range(case["count"])])
    loader = imagedata.Loader(dataset, 8, fields=["indices"], **case["options"])
    loader.load_state_dict(case["state"])
    assert next(iter(loader))[0].tolist() == case["next"]


@pytest.mark.parametrize("case", json.loads((FIRST.parent / "2" / "states.json").read_text()))
@pytest.mark.filterwarnings("ignore:With this shuffle_buffer")
def test_loader_states_of_version_2(case):
    dataset = imagedata.open(FIRST / case["set"]).subset([i % 6 for i in range(case["count"])])
    loader = imagedata.Loader(dataset, 8, fields=["indices"], **case["options"])
    loader.load_state_dict(case["state"])
    assert [i for (indices,) in loader for i in indices.tolist()][:24] == case["next"]


@pytest.mark.parametrize("case", json.loads((FIRST.parent / "3" / "states.json").read_text()))
def test_loader_states_of_version_3(case):
    dataset = imagedata.open(FIRST / "set.zip").subset([i % 6 for i in range(case["count"])])
    groups = [i * i % 5 for i in range(case["count"])]
    loader = imagedata.Loader(dataset, 8, fields=["indices"], groups=groups, **case["options"])
    loader.load_state_dict(case["state"])
    assert [i for (indices,) in itertools.islice(loader, 3) for i in indices.tolist()] == case["next"]


def test_a_later_version_is_refused_not_misread(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("imagedata._formats.manifest.make_header", lambda shard: b'{"version": 3}')
        imagedata.pack([sets.png(0)], tmp_path / "a.zip")
    with pytest.raises(imagedata.SourceError, match="version 3.*Upgrade"):
        imagedata.open(tmp_path / "a.zip")
