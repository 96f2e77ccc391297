"""Sharding and resume, over set sizes, batch sizes and rank counts."""

import collections
import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from imagedata import transforms as T
from imagedata._sampling.order import Order
from tests import sets

counts, batch_sizes, worlds = st.integers(0, 30), st.integers(1, 7), st.integers(1, 6)


@pytest.fixture
def whole(tmp_path):
    return imagedata.open(
        sets.write_zip(tmp_path / "set.zip", sets.tree(30)), transform=T.RandomResizedCrop(3)
    )


def job(dataset, batch_size, world, **options):
    fields = ("indices", "images")
    return [
        imagedata.Loader(dataset, batch_size, rank=rank, world_size=world, fields=fields, **options)
        for rank in range(world)
    ]


def in_global_order(ranks):
    """(index, pixels) from each rank's batches, dealt back together."""
    flat = [
        [(i, image.tobytes()) for batch in rank for i, image in zip(*batch, strict=True)] for rank in ranks
    ]
    return [rank[place] for place in range(len(flat[0])) for rank in flat if place < len(rank)]


def indices_of(batches):
    return [i for indices, _ in batches for i in indices.tolist()]


@given(counts, batch_sizes, worlds)
def test_without_shuffle_the_ranks_see_each_sample_exactly_once(whole, count, batch_size, world):
    loaders = job(whole.subset(range(count)), batch_size, world)
    ranks = [list(loader) for loader in loaders]
    assert [i for i, _ in in_global_order(ranks)] == list(range(count))
    assert list(map(len, ranks)) == list(map(len, loaders))
    assert all(0 < len(indices) <= batch_size for rank in ranks for indices, _ in rank)
    if count >= world and batch_size > 1:
        assert len(set(map(len, ranks))) == 1


@pytest.mark.parametrize("options", [{}, {"shuffle_buffer": 8, "even": False}], ids=str)
def test_the_last_batches_are_cut_shorter_so_that_ranks_keep_step(whole, options):
    dataset = whole.subset(range(21))
    ranks = [[indices.tolist() for indices, _ in loader] for loader in job(dataset, 5, 2, **options)]
    assert [list(map(len, rank)) for rank in ranks] == [[5, 3, 3], [5, 3, 2]]
    assert sorted(i for rank in ranks for batch in rank for i in batch) == list(range(21))
    for rank, loader, resumed in zip(ranks, *(job(dataset, 5, 2, **options) for _ in range(2)), strict=True):
        list(itertools.islice(loader, 2))
        resumed.load_state_dict(loader.state_dict())
        assert [indices.tolist() for indices, _ in resumed] == rank[2:]
    assert list(map(len, job(dataset.subset(range(19)), 5, 2, drop_last=True, **options))) == [1, 1]


@given(counts, batch_sizes, worlds, st.booleans(), st.integers(1, 3))
def test_shuffled_ranks_keep_step_and_give_what_one_rank_gives(
    whole, count, batch_size, world, drop_last, threads
):
    dataset = whole.subset(range(count))
    alone = in_global_order(job(dataset, 4, 1, shuffle=True, threads=1))
    loaders = job(dataset, batch_size, world, shuffle=True, drop_last=drop_last, threads=threads)
    ranks = [list(loader) for loader in loaders]
    together = in_global_order(ranks)
    assert sorted(i for i, _ in alone) == list(range(count))
    assert {tuple(len(indices) for indices, _ in rank) for rank in ranks} == {
        tuple(len(i) for i, _ in ranks[0])
    }
    assert {len(loader) for loader in loaders} == {len(ranks[0])}
    assert together == (alone * world)[: len(together)]
    if drop_last:
        assert len(together) == count - count % (batch_size * world)
    else:
        assert count <= len(together) < count + world


@given(counts, batch_sizes, worlds, batch_sizes, worlds, st.booleans(), st.data())
def test_any_ranks_state_finishes_the_epoch_on_any_number_of_ranks(
    whole, count, size, world, new_size, new_world, shuffle, data
):
    dataset = whole.subset(range(count))
    (alone,) = job(dataset, 4, 1, shuffle=shuffle, seed=5)
    loaders = job(dataset, size, world, shuffle=shuffle, seed=5)
    for loader in (alone, *loaders):
        loader.set_epoch(3)
    steps = data.draw(st.integers(0, min(map(len, loaders))))
    passes = list(map(iter, loaders))
    seen = in_global_order([[next(each) for _ in range(steps)] for each in passes])
    state = json.loads(json.dumps(data.draw(st.sampled_from(loaders)).state_dict()))

    resumed = job(dataset, new_size, new_world, shuffle=shuffle, seed=99)
    for loader in resumed:
        loader.load_state_dict(state)
        iter(loader)
        loader.set_epoch(3)
    rest, left = in_global_order(resumed), in_global_order([alone])[len(seen) :]
    padded = -(-len(left) // new_world) * new_world if shuffle else len(left)
    assert rest == (left * new_world)[:padded]
    assert in_global_order(resumed)[:count] == in_global_order([alone])


def test_each_pass_is_a_new_epoch_even_after_a_break(whole):
    loader, reference = job(whole, 4, 1, shuffle=True) + job(whole, 4, 1, shuffle=True)
    epochs = [[i for i, _ in in_global_order([reference])] for _ in range(3)]
    assert len(set(map(tuple, epochs))) == 3
    iter(loader)
    for epoch in epochs[:2]:
        assert indices_of(itertools.islice(loader, 2)) == epoch[:8]
    loader.sampler.set_epoch(1)
    assert [i for i, _ in in_global_order([loader])] == epochs[1]
    assert (loader.state_dict()["epoch"], loader.state_dict()["position"]) == (2, 0)


@pytest.mark.parametrize("options", [{"shuffle": True}, {"shuffle_buffer": 8}], ids=str)
@pytest.mark.parametrize("peeks", [1, 2, 4])
def test_peeks_on_one_rank_lose_nothing_and_keep_it_in_the_others_epoch(whole, options, peeks):
    loaders, (undisturbed, _) = job(whole, 3, 2, **options), job(whole, 3, 2, **options)
    kept = iter(loaders[0])
    next(kept)
    for _ in range(peeks - 1):
        next(iter(loaders[0]))
    first, second = map(indices_of, loaders)
    expected = indices_of(undisturbed)
    assert sorted(first + second) == list(range(30))
    assert first == expected if peeks == 1 else sorted(first) == sorted(expected)
    assert indices_of(loaders[0]) == indices_of(undisturbed)


def test_peeking_again_and_again_goes_through_the_epochs(whole):
    loader, reference = job(whole, 10, 1, shuffle=True) + job(whole, 10, 1, shuffle=True)
    peeked = [i for _ in range(7) for i in indices_of(itertools.islice(loader, 1))]
    assert peeked[10:] == indices_of(reference) + indices_of(reference)


def test_a_peek_in_the_middle_of_a_pass_leaves_its_state_and_the_next_epoch_alone(whole):
    loader, reference = job(whole, 6, 1, shuffle=True) + job(whole, 6, 1, shuffle=True)
    for _ in range(2):
        for ours, theirs in zip(loader, reference, strict=True):
            assert (indices_of([ours]), loader.state_dict()) == (indices_of([theirs]), reference.state_dict())
            next(iter(loader))


def test_two_passes_side_by_side_are_two_epochs(whole):
    loader, reference = job(whole, 6, 1, shuffle=True) + job(whole, 6, 1, shuffle=True)
    passes = zip(*zip(loader, loader, strict=True), strict=True)
    assert [*map(indices_of, passes), indices_of(loader)] == [indices_of(reference) for _ in range(3)]


def test_a_state_from_an_epochs_last_batch_is_followed_by_a_whole_epoch(whole):
    (loader,) = job(whole, 10, 1, shuffle=True)
    *_, state = (loader.state_dict() for _ in loader)
    following = indices_of(loader)
    for epochs, expected in [([None], [following]), ([1], [following]), ([0, 1], [[], following])]:
        loader.load_state_dict(state)
        assert loader.state_dict() == state | {"epoch": 1, "position": 0}
        orders = []
        for epoch in epochs:
            if epoch is not None:
                loader.set_epoch(epoch)
            orders.append(indices_of(loader))
        assert orders == expected


def test_a_look_at_one_batch_does_not_lose_the_loaded_position(whole):
    (loader,) = job(whole, 4, 1)
    loader.load_state_dict(loader.state_dict() | {"position": 20})
    next(iter(loader))
    loader.set_epoch(0)
    assert [i for i, _ in in_global_order([loader])] == list(range(20, 30))


@pytest.mark.parametrize(
    "options",
    [
        {"seed": None},
        {"rank": "0", "world_size": "2"},
        {"weights": {0: 1}},
        {"pad": 3},
        {"repeats": 0},
        {"batch_transform": 1},
    ],
    ids=str,
)
def test_a_bad_option_is_named(whole, options):
    with pytest.raises(imagedata.Error, match=next(iter(options))):
        imagedata.Loader(whole, 4, **options)


def test_weights_draw_with_replacement_and_each_draw_gets_its_own_crop(whole):
    (loader,) = job(whole, 8, 1, weights=[0] * 28 + [1, 3])
    draws = [draw for _ in range(20) for draw in in_global_order([loader])]
    counted = collections.Counter(i for i, _ in draws)
    assert counted.keys() == {28, 29}
    assert 400 < counted[29] < 500
    assert len({pixels for i, pixels in draws[:30] if i == 29}) > 8
    with pytest.raises(ValueError, match="one number for each of the 30"):
        imagedata.Loader(whole, 8, weights=[1, 2, 3])


def test_a_state_from_another_dataset_order_or_version_is_refused(whole):
    state = imagedata.Loader(whole, 4, shuffle=True).state_dict()
    for dataset, shuffle, changes, message in [
        (whole.subset(range(29, -1, -1)), True, {}, "another dataset"),
        (whole, False, {}, "same shuffle"),
        (whole, True, {"version": 4}, "Upgrade"),
        (whole, True, {"position": 31}, "damaged"),
    ]:
        with pytest.raises(imagedata.Error, match=message):
            imagedata.Loader(dataset, 4, shuffle=shuffle).load_state_dict(state | changes)


@pytest.mark.parametrize("count", [4096, 4097, 16384, 16385, 100_000])
def test_the_order_is_a_well_mixed_permutation(count):
    order = Order(count, 0, 0, True, None).indices(np.arange(count))
    assert np.array_equal(np.sort(order), np.arange(count))
    for other in (
        np.arange(count),
        np.roll(order, 1),
        Order(count, 0, 1, True, None).indices(np.arange(count)),
    ):
        assert abs(np.corrcoef(order, other)[0, 1]) < 4 / count**0.5


@pytest.mark.parametrize(
    "launcher",
    [("RANK", "WORLD_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE")],
)
def test_it_shards_only_when_told_to_and_must_be_told_when_it_shuffles(whole, monkeypatch, launcher):
    for name, value in zip(launcher, "13", strict=True):
        monkeypatch.setenv(name, value)
    assert next(iter(imagedata.Loader(whole, 2, distributed=True, fields=["indices"])))[0].tolist() == [1, 4]
    for options in (
        {},
        {"shuffle": True, "distributed": False},
        {"shuffle": True, "rank": 0, "world_size": 1},
    ):
        assert len(list(imagedata.Loader(whole, 10, **options))) == 3
    for options in ({"shuffle": True}, {"weights": [1] * 30}, {"repeats": 2}, {"shuffle_buffer": 8}):
        with pytest.raises(imagedata.Error, match="3 ranks.*distributed=True.*distributed=False"):
            iter(imagedata.Loader(whole, 1, **options))


@pytest.mark.parametrize("option", [{"weights": [1] * 30}, {"repeats": 2}, {"shuffle_buffer": 8}], ids=min)
def test_an_option_that_needs_shuffling_shuffles_and_refuses_shuffle_false(whole, option):
    (implied,), (stated,) = job(whole, 30, 1, **option), job(whole, 30, 1, shuffle=True, **option)
    assert indices_of(implied) == indices_of(stated)
    with pytest.raises(imagedata.Error, match=f"{next(iter(option))}= shuffles"):
        imagedata.Loader(whole, 4, shuffle=False, **option)


def test_repeats_stand_side_by_side_with_their_own_crops_and_resume(whole):
    plain = [i for i, _ in in_global_order(job(whole, 4, 1, shuffle=True))]
    loaders = job(whole, 4, 3, shuffle=True, repeats=3)
    passes = list(map(iter, loaders))
    seen = in_global_order([[next(each)] for each in passes])
    resumed = job(whole, 5, 2, shuffle=True, repeats=3)
    for loader in resumed:
        loader.load_state_dict(loaders[1].state_dict())
    seen += in_global_order(resumed)
    assert [i for i, _ in seen] == np.repeat(plain[:10], 3).tolist()
    assert len(set(seen)) > 24
    with pytest.raises(imagedata.Error, match="repeats="):
        imagedata.Loader(whole, 4, shuffle=True).load_state_dict(loaders[0].state_dict())


def test_a_state_with_repeats_and_no_shuffling_finishes_its_epoch_in_order(whole):
    (loader,), (resumed,) = job(whole, 4, 1, repeats=3), job(whole, 4, 1, repeats=3)
    loader.load_state_dict(loader.state_dict() | {"order": "sequential, 3 repeats", "position": 20})
    assert indices_of(itertools.islice(loader, 1)) == [6, 7, 7, 7]
    resumed.load_state_dict(loader.state_dict())
    assert indices_of(resumed) == [8, 8, 8, 9, 9, 9]
    assert max(indices_of(resumed)) > 9


@given(counts, batch_sizes, worlds, st.booleans())
def test_batches_that_are_dealt_for_gathering_join_to_the_global_order(whole, count, size, world, shuffle):
    dataset = whole.subset(range(count))
    loaders = [imagedata.Loader(dataset, size, shuffle=shuffle, fields=["indices"]) for _ in range(world)]
    for rank, loader in enumerate(loaders):
        loader._schedule.shard_for_gathering(rank, world, even=True)
    gathered = [i for step in zip(*loaders, strict=True) for (indices,) in step for i in indices]
    assert gathered[:count] == [i for i, _ in in_global_order(job(dataset, 4, 1, shuffle=shuffle))]
    assert len(gathered) < count + world
