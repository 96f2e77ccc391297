import gc
import json
import multiprocessing
import os
import pickle
import random
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from imagedata import _errors
from imagedata import transforms as T
from tests import sets


@pytest.fixture
def source(tmp_path):
    return sets.write_zip(tmp_path / "set.zip", sets.tree())


def test_indices(source):
    dataset = imagedata.open(source)
    assert sets.is_sample(dataset[np.int32(3)][0], 3)
    assert sets.is_sample(dataset[-1][0], 11)
    with pytest.raises(IndexError, match="12 samples"):
        dataset[12]
    with pytest.raises(TypeError, match="subset"):
        dataset[1:3]


def test_views_compose_and_leave_the_original_alone(source):
    dataset = imagedata.open(source, transform=T.CenterCrop(4))
    view = dataset.subset([9, 2, -1, 2]).with_transform(None).subset(slice(None, None, 2))
    assert (sets.keys(view), view.labels.tolist()) == (["dog/00009.png", "dog/00011.png"], [2, 2])
    assert sets.is_sample(pickle.loads(pickle.dumps(view))[1][0], 11)
    assert dataset[0][0].shape == (3, 4, 4)
    assert len(dataset.subset(dataset.labels == 1)) == 4
    assert list(dataset.subset([])) == []
    with pytest.raises(IndexError):
        dataset.subset([0, 12])
    with pytest.raises(AttributeError):
        dataset.transform = None


@given(st.lists(st.integers(0, 4), min_size=1, max_size=40), st.floats(0.05, 0.95), st.integers(0, 9))
def test_a_split_is_stratified_and_shares_out_everything(source, labels, fraction, seed):
    dataset = imagedata.open(source, [("cat/00004.png", label) for label in labels])
    first, second = dataset.split(fraction, seed)
    assert sorted([*first.indices, *second.indices]) == list(range(len(labels)))
    assert abs(len(first) - fraction * len(labels)) <= 0.5 + 1e-9
    for label in set(labels):
        assert abs((first.labels == label).sum() - fraction * labels.count(label)) < 1 + 1e-9


def test_a_split_follows_its_seed(source):
    chosen = [sets.keys(imagedata.open(source).split(0.5, seed)[0]) for seed in (0, 0, 1)]
    assert chosen[0] == chosen[1] != chosen[2]


def test_random_steps_differ_between_calls_and_repeat_after_a_seed(source):
    dataset = imagedata.open(source, transform=T.RandomResizedCrop(4))
    runs = []
    for _ in range(2):
        random.seed(1)
        runs.append([dataset[0][0].tobytes() for _ in range(8)])
    assert runs[0] == runs[1]
    assert len(set(runs[0])) > 3


def test_the_pickle_does_not_grow_with_the_set(tmp_path):
    image = sets.png(0)
    path = sets.write_zip(tmp_path / "a.zip", {f"{i % 50}x/{i}.png": image for i in range(5000)})
    dataset = imagedata.open(path)
    assert len(dataset.labels) == 5000
    assert len(pickle.dumps(dataset)) < 5000


def test_skipping_brings_the_stand_ins_label_and_logs_once(tmp_path, caplog):
    path = sets.write_zip(tmp_path / "a.zip", sets.tree() | {"bird/00003.png": b"", "dog/00011.png": b"x"})
    dataset = imagedata.open(path, on_error="skip")
    for _ in range(2):
        assert (sets.is_sample(dataset[3][0], 4), dataset[3][1], dataset[11][1]) == (True, 1, 0)
    assert caplog.text.count("bird/00003.png") == 1
    assert (dataset.stats().errors, dataset.stats().skipped) == (6, ["bird/00003.png", "dog/00011.png"])
    with pytest.raises(imagedata.SampleError, match="none can take its place"):
        dataset.subset([3, 11])[0]


def test_an_error_in_a_users_step_is_not_skipped_and_does_not_end_a_loop(source):
    dataset = imagedata.open(source, transform=lambda image: image[7], on_error="skip")
    with pytest.raises(IndexError):
        list(dataset)


def test_a_file_deleted_from_a_folder_is_one_bad_sample(tmp_path):
    dataset = imagedata.open(sets.write_folder(tmp_path, sets.tree()))
    (tmp_path / "cat/00005.png").unlink()
    with pytest.raises(imagedata.SampleError, match=r"cat/00005\.png: the file does not exist"):
        dataset.__getitems__([4, 5])


@pytest.mark.parametrize("kind", [kind for kind in vars(_errors).values() if isinstance(kind, type)])
def test_every_error_is_ours_and_is_rebuilt_from_its_message(kind):
    error = pickle.loads(pickle.dumps(kind("what happened")))
    assert (isinstance(error, imagedata.Error), str(error)) == (True, "what happened")


@pytest.mark.parametrize(
    "options",
    [
        {"on_error": "ignore"},
        {"format": "rar"},
        {"cache_limit": 5},
        {"encoding": "klingon"},
        {"limits": {"pixel": 1}},
        {"label_dtype": "text"},
        {"classes": "cat"},
        {"raw_shape": 5},
        {"labels": [1, 2]},
    ],
    ids=str,
)
def test_a_bad_option_is_named(source, options):
    with pytest.raises(imagedata.Error, match=next(iter(options))):
        imagedata.open(source, **options)


def test_repr_sums_it_up(source):
    assert repr(imagedata.open(source)) == f"<Dataset {source}: zip, 12 samples, 3 classes>"


def test_the_preview_undoes_normalize(tmp_path):
    red = sets.encoded(np.full((20, 20, 3), (200, 30, 30), np.uint8))
    path = sets.write_zip(tmp_path / "a.zip", {"a.png": red, "b.png": b""})
    sheet = imagedata.open(path, transform=T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)).preview()
    assert sheet.getpixel((80, 80)) == (200, 30, 30)


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_stats_add_up_over_workers_that_come_and_go(source, method):
    dataset = imagedata.open(source)
    for _ in range(2):
        with multiprocessing.get_context(method).Pool(2) as pool:
            pool.map(list, [dataset, dataset.subset([0, 1])])
    stats = dataset.stats()
    assert (stats.count, stats.errors) == (28, 0)
    assert stats.bytes_read > 28 * len(sets.png(0))
    assert imagedata.open(source).stats().count == 0


def test_stats_name_the_slowest_stage(source):
    dataset = imagedata.open(source, transform=lambda image: time.sleep(0.01) or image)
    list(dataset)
    stats = dataset.stats()
    assert 0.009 < stats.transform.p50 <= stats.transform.p99
    assert [line.split()[0] for line in str(stats).splitlines() if "slowest" in line] == ["transform"]
    assert json.loads(json.dumps(stats.as_dict()))["transform"]["mean"] == stats.transform.mean


def test_stats_list_the_first_hundred_skipped(tmp_path):
    members = {f"{i:03d}.png": b"" for i in range(120)} | sets.named(*(f"good{i}.png" for i in range(20)))
    dataset = imagedata.open(sets.write_zip(tmp_path / "a.zip", members), on_error="skip")
    list(imagedata.Loader(dataset, 4, threads=1))
    assert dataset.stats().skipped == list(members)[:100]


@pytest.mark.slow
def test_datasets_that_are_dropped_leave_no_descriptor(source):
    imagedata.open(source)[0]
    gc.collect()
    gc.disable()
    try:
        before = len(os.listdir("/proc/self/fd"))
        for _ in range(200):
            with imagedata.open(source) as dataset:
                dataset[0]
        del dataset
        assert len(os.listdir("/proc/self/fd")) <= before
    finally:
        gc.enable()
