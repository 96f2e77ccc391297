"""Batches that each come from one group, with and without a shuffle buffer."""

import itertools
import json
import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from imagedata import transforms as T
from imagedata._source import CatalogReader
from tests import sets

COUNT = 120
GROUPS = np.random.RandomState(0).choice(4, COUNT, p=[0.6, 0.25, 0.13, 0.02])
with_and_without_buffer = pytest.mark.parametrize("buffer", [None, 16])


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("set")
    return imagedata.open(sets.write_zip(folder / "set.zip", sets.tree(COUNT)), cache=folder / "store")


def job(dataset, batch_size, world, **options):
    options = {"groups": GROUPS, "shuffle": True, "fields": ("indices", "images"), "threads": 1} | options
    return [imagedata.Loader(dataset, batch_size, rank=n, world_size=world, **options) for n in range(world)]


def steps_of(loaders, count=None):
    """The indices that all ranks together get in each step."""
    ranks = (itertools.islice(loader, count) for loader in loaders)
    return [[i for indices, *_ in step for i in indices.tolist()] for step in zip(*ranks, strict=True)]


@given(
    st.lists(st.integers(0, 3), max_size=40),
    st.lists(st.tuples(st.integers(1, 4), st.integers(1, 5), st.integers(0, 4)), min_size=1, max_size=3),
    st.sampled_from([{}, {"shuffle": False, "even": True}, {"shuffle_buffer": 1}, {"shuffle_buffer": 8}]),
)
def test_each_step_is_from_one_group_and_any_ranks_finish_the_epoch(whole, groups, stages, options):
    dataset, state, seen = whole.subset(range(len(groups))), None, []
    for world, size, count in [*stages[:-1], (*stages[-1][:2], None)]:
        loaders = job(dataset, size, world, groups=groups, **options)
        for loader in loaders if state else ():
            loader.load_state_dict(state)
            loader.set_epoch(0)
        steps = steps_of(loaders, count)
        assert all(
            len({groups[i] for i in step}) == 1 and len(step) - len(set(step)) < world for step in steps
        )
        assert state or count is not None or len(steps) == len(loaders[0])
        seen += [i for step in steps for i in set(step)]
        if (state := json.loads(json.dumps(loaders[-1].state_dict())))["epoch"]:
            break
    assert sorted(seen) == list(range(len(groups)))


@with_and_without_buffer
def test_the_same_ranks_resume_the_very_order_and_pixels(whole, buffer):
    dataset = whole.with_transform(T.RandomCrop(3))
    unbroken, stopped, resumed = (job(dataset, 4, 2, shuffle_buffer=buffer)[1] for _ in range(3))
    expected = [images.tobytes() for _, images in unbroken]
    list(itertools.islice(stopped, 5))
    resumed.load_state_dict(pickle.loads(pickle.dumps(stopped)).state_dict())
    assert [images.tobytes() for _, images in resumed] == expected[5:]
    assert steps_of([resumed]) == steps_of([unbroken])


@with_and_without_buffer
def test_groups_are_spread_over_the_epoch_in_an_order_that_changes(whole, buffer):
    loaders = job(whole, 2, 1, shuffle_buffer=buffer)
    epochs = [[GROUPS[step[0]] for step in steps_of(loaders)] for _ in range(2)]
    assert epochs[0] != epochs[1]
    for groups in epochs:
        assert abs(groups[:30].count(0) - groups[30:].count(0)) <= 4


def test_validation_sees_each_sample_once_or_names_the_group_that_is_too_small(whole):
    groups = ["wide"] * 21 + ["tall"] * 3
    steps = steps_of(job(whole.subset(range(24)), 5, 2, groups=groups, shuffle=False))
    assert sorted(itertools.chain(*steps)) == list(range(24))
    with pytest.raises(imagedata.Error, match="'tall'.*4 ranks.*even=True"):
        steps_of(job(whole.subset(range(24)), 5, 4, groups=groups, shuffle=False))


def test_drop_last_drops_each_groups_rest(whole):
    steps = steps_of(job(whole, 4, 2, drop_last=True))
    assert set(map(len, steps)) == {8}
    assert len(set(itertools.chain(*steps))) == (np.bincount(GROUPS) // 8 * 8).sum()


@with_and_without_buffer
def test_weights_decide_each_groups_share_and_the_draws_within_it(whole, buffer):
    weights = np.where(GROUPS == 1, 9, 1.0) * (np.arange(COUNT) % 2) * (GROUPS != 2)
    loaders = job(whole, 4, 1, weights=weights, shuffle_buffer=buffer)
    for _ in range(2):
        steps = steps_of(loaders)
        drawn = np.concatenate(steps)
        assert (len(steps), len(drawn), weights[drawn].all()) == (len(loaders[0]), COUNT, True)
        assert all(len(set(GROUPS[step])) == 1 for step in steps)
        assert abs((GROUPS[drawn] == 1).sum() - COUNT * weights[GROUPS == 1].sum() / weights.sum()) <= 2


@with_and_without_buffer
def test_a_substitute_comes_from_the_batchs_group(tmp_path, buffer):
    is_bad = (np.arange(COUNT) % 3 == 0) | (GROUPS == 3)
    members = {
        key: b"x" if bad else data for bad, (key, data) in zip(is_bad, sets.tree(COUNT).items(), strict=True)
    }
    dataset = imagedata.open(sets.write_zip(tmp_path / "a.zip", members), on_error="skip")
    loaders = job(dataset, 2, 2, shuffle_buffer=buffer)
    batches = [indices for loader in loaders for indices, _ in loader]
    assert len(batches) == 2 * len(loaders[0])
    assert all(len(set(GROUPS[indices])) == 1 for indices in batches)
    assert set(np.concatenate(batches)) == set(np.flatnonzero(~is_bad))


def test_grouping_by_a_column_of_widths_needs_no_padding(tmp_path):
    widths = [5, 9, None, 5, 9, 5, None]
    members = {f"{i}.png": sets.png(i, (4, width or 7)) for i, width in enumerate(widths)}
    table = pa.table({"path": list(members), "label": [0] * 7, "width": widths})
    dataset = imagedata.open(sets.write_zip(tmp_path / "a.zip", members), table)
    shapes = [images.shape for images, _ in imagedata.Loader(dataset, 4, groups="width")]
    assert shapes == [(3, 3, 4, 5), (2, 3, 4, 9), (2, 3, 4, 7)]
    for groups, message in [("height", "groups"), ([1, 2], "each of the 7"), ([{1}] * 7, "one number")]:
        with pytest.raises(imagedata.Error, match=message):
            imagedata.Loader(dataset, 4, groups=groups)


def test_a_state_fits_only_the_same_groups(whole):
    (loader,) = job(whole, 4, 1)
    steps_of([loader], 3)
    state = loader.state_dict()
    with pytest.raises(imagedata.Error, match="the same.*groups="):
        job(whole, 4, 1, groups=GROUPS[::-1])[0].load_state_dict(state)
    for stages in (None, [], [[1, [12]]], [[0, [12, 0, 0, 0]]], [[1, [-1, 13, 0, 0]]], [[1, [0, 0, 0, 12]]]):
        with pytest.raises(imagedata.Error, match="damaged"):
            loader.load_state_dict(state | {"stages": stages})


@pytest.mark.slow
@pytest.mark.parametrize("stored_by_group", [False, True])
def test_with_a_buffer_a_rank_reads_long_stretches_in_bounded_memory(whole, monkeypatch, stored_by_group):
    dataset, groups = (
        whole.subset(np.repeat(np.arange(COUNT), 100)),
        np.random.RandomState(0).choice(5, 100 * COUNT),
    )
    (loader, _) = job(
        dataset, 8, 2, groups=np.sort(groups) if stored_by_group else groups, shuffle_buffer=640
    )
    reads, fetch = [], CatalogReader.fetch
    monkeypatch.setattr(
        CatalogReader, "fetch", lambda self, rows, *more: reads.append(len(rows)) or fetch(self, rows, *more)
    )
    assert max(sum(reads) - 8 * step for step, _ in enumerate(loader)) < 3 * 640
    assert np.mean(reads) > 15  # of the 20 samples in a run


def test_with_a_buffer_a_set_without_random_access_is_streamed(tmp_path):
    members = list(sets.tree(COUNT).items())
    for shard in range(6):
        sets.write_tar(tmp_path / f"shards/{shard}.tar.gz", dict(members[20 * shard :][:20]), "w:gz")
    dataset = imagedata.open(tmp_path / "shards", cache=tmp_path / "store", cache_limit=1)
    pairs = [
        pair
        for loader in job(dataset, 4, 2, shuffle_buffer=8)
        for b in loader
        for pair in zip(*b, strict=True)
    ]
    assert {i for i, _ in pairs} == set(range(COUNT))
    assert all(sets.is_sample(image, i) for i, image in pairs)
