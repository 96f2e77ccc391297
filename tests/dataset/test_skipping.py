"""What takes a bad sample's place, on one rank and on several."""

import collections
import concurrent.futures
import itertools
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from tests import programs, sets


def damaged(folder, count, bad):
    members = {
        key: b"x" if i in bad else data for i, (key, data) in enumerate(sets.tree(count, (2, 2)).items())
    }
    return imagedata.open(sets.write_zip(folder / "set.zip", members), on_error="skip")


def job(dataset, batch_size, world, **options):
    options.setdefault("fields", ("indices", "images", "labels", "keys"))
    return [
        imagedata.Loader(dataset, batch_size, rank=rank, world_size=world, **options) for rank in range(world)
    ]


def indices_of(batches):
    return [int(i) for indices, *_ in batches for i in indices]


def test_a_bad_sample_is_left_out_unless_batches_must_be_full(tmp_path):
    dataset = damaged(tmp_path, 6, {1, 4, 5})
    assert [indices.tolist() for indices, *_ in job(dataset, 2, 1)[0]] == [[0], [2, 3]]
    for loader, sizes in [
        (job(dataset, 2, 2, even=True)[1], [2, 1]),
        (job(dataset, 2, 1, drop_last=True)[0], [2] * 3),
    ]:
        batches = list(loader)
        assert [len(indices) for indices, *_ in batches] == sizes
        for indices, images, labels, keys in batches:
            assert all(sets.is_sample(image, i, (2, 2)) for image, i in zip(images, indices, strict=True))
            assert (labels.tolist(), keys) == ((indices // 2).tolist(), list(map(dataset.key, indices)))


@pytest.mark.slow
def test_substitutes_are_spread_out_and_the_same_on_any_ranks_and_threads(tmp_path):
    dataset = damaged(tmp_path, 2000, range(700, 1100))
    ranks = list(map(indices_of, job(dataset, 32, 2, shuffle=True, threads=3)))
    counted = collections.Counter(ranks[0] + ranks[1])
    assert (len(counted), counted.total()) == (1600, 2000)
    assert max(counted.values()) <= 8
    assert dataset.stats().errors <= 800
    (alone,) = job(dataset, 50, 1, shuffle=True, drop_last=True, threads=1)
    assert np.ravel(ranks, order="F").tolist() == indices_of(alone)


def test_a_bad_sample_that_is_drawn_often_is_not_read_each_time(tmp_path):
    dataset = damaged(tmp_path, 600, {0})
    list(job(dataset, 4, 1, weights=[600] + [1] * 599, threads=1)[0])
    assert dataset.stats().errors < 20


def test_a_substitute_never_has_the_weight_zero(tmp_path):
    dataset = damaged(tmp_path, 40, range(0, 40, 4))
    loaders = job(dataset, 4, 2, weights=[1, 0] * 20)
    seen = [i for _ in range(5) for loader in loaders for i in indices_of(loader)]
    assert (len(seen), set(seen)) == (200, set(range(2, 40, 4)))


@pytest.fixture
def half_bad(tmp_path):
    """Samples below 30 are good, and the others bad."""
    return damaged(tmp_path, 60, range(30, 60))


@given(
    st.lists(st.booleans(), min_size=1, max_size=24).filter(lambda bad: sum(bad) <= len(bad) / 2),
    st.lists(st.tuples(st.integers(1, 4), st.integers(1, 4)), min_size=2, max_size=3),
    st.sampled_from([{}, {"even": True}, {"shuffle": True}, {"shuffle": True, "even": False}, "weights"]),
    st.data(),
)
def test_any_ranks_state_loses_no_good_sample(half_bad, bad, jobs, options, data):
    dataset = half_bad.subset([i + 30 * is_bad for i, is_bad in enumerate(bad)])
    if options == "weights":
        options = {"weights": [0.01 if is_bad else i % 3 + 0.5 for i, is_bad in enumerate(bad)]}
    drawn = indices_of(job(half_bad.subset(range(len(bad))), 4, 1, **options)[0])
    seen, state = [], None
    for number, (size, world) in enumerate(jobs, 1):
        loaders = job(dataset, size, world, **options)
        for loader in loaders if state else ():
            loader.load_state_dict(state)
        steps = None if number == len(jobs) else data.draw(st.integers(0, 3))
        passes = list(map(iter, loaders))
        taken = [list(itertools.islice(each, steps)) for each in passes]
        seen += [i for batches in taken for i in indices_of(batches)]
        if any(len(batches) != steps for batches in taken):  # the epoch ends before the next checkpoint
            seen += [i for each in passes for i in indices_of(each)]
            break
        state = data.draw(st.sampled_from(loaders)).state_dict()
    assert collections.Counter(i for i in drawn if not bad[i]) <= collections.Counter(seen)
    assert not any(bad[i] for i in seen)


def test_a_rank_that_passed_over_a_bad_batch_saves_where_the_others_are(tmp_path):
    loaders = job(damaged(tmp_path, 8, {0}), 1, 2)
    assert [indices_of([next(iter(loader))]) for loader in loaders] == [[2], [1]]
    assert [loader.state_dict()["position"] for loader in loaders] == [2, 2]


@pytest.mark.parametrize(
    ("world", "options"), [(1, {}), (2, {}), (2, {"shuffle": True}), (1, {"weights": [1] * 30})], ids=str
)
def test_an_emptied_folder_is_an_error_until_it_is_back(tmp_path, world, options):
    dataset = imagedata.open(sets.write_folder(tmp_path / "set", sets.tree(30)), on_error="skip")
    shutil.rmtree(tmp_path / "set")
    (tmp_path / "set").mkdir()
    loader = job(dataset, 4, world, **options)[0]
    for read in (lambda: list(loader), lambda: dataset[3]):
        with pytest.raises(imagedata.SampleError, match="imagedata verify"):
            read()
    sets.write_folder(tmp_path / "set", sets.tree(30))
    assert len(indices_of(loader)) == 30 // world
    assert sets.is_sample(dataset[3][0], 3)


def test_nine_bad_samples_in_ten_are_skipped_but_no_more(tmp_path):
    dataset = damaged(tmp_path, 100, range(90))
    assert indices_of(job(dataset, 8, 1)[0]) == list(range(90, 100))
    assert [indices_of(loader) for loader in job(dataset.subset([0, 99]), 1, 2)] == [[], [1]]
    worse = dataset.subset(range(99))
    for ranks in (job(worse, 8, 1), job(worse, 8, 2, shuffle=True), [worse]):
        with pytest.raises(imagedata.SampleError, match="more than nine in ten"):
            list(itertools.chain(*ranks))


def test_a_substitute_is_a_sample_that_this_worker_was_asked_for(tmp_path, caplog):
    dataset = damaged(tmp_path, 30, {9, 19, 20})

    def fetch(*indices):
        images = [image for image, _ in dataset.__getitems__(indices)]
        return [next(i for i in range(30) if sets.is_sample(image, i, (2, 2))) for image in images]

    assert fetch(9, 3, 19, 5) == [3, 3, 5, 5]
    assert fetch(19, 20) == [3, 5]
    assert fetch(7) + fetch(9) + fetch(20) == [7, 7, 7]
    assert "split()" not in caplog.text
    with concurrent.futures.ThreadPoolExecutor(1) as other_worker:  # which has no good sample yet
        assert other_worker.submit(fetch, 9).result() == [10]
    assert caplog.text.count("split()") == 1


def test_a_run_of_bad_samples_that_are_read_one_by_one_shares_no_substitute(tmp_path):
    dataset = damaged(tmp_path, 500, range(100))
    assert max(collections.Counter(dataset[i][0].tobytes() for i in range(100)).values()) <= 4
    assert dataset.stats().errors <= 200


@pytest.mark.slow
def test_a_huge_bad_image_does_not_size_its_batch(tmp_path):
    huge = sets.encoded(np.zeros((3000, 4000, 3), np.uint8), "JPEG")[:-50_000]
    members = {f"a/{i:03d}.jpg": huge if i == 0 else sets.png(i) for i in range(64)}
    source = """
        import resource, sys, imagedata, psutil

        dataset = imagedata.open(sys.argv[1], labels=False, on_error="skip")
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (2 << 30),) * 2)
        print([len(images) for images, _ in imagedata.Loader(dataset, 64, threads=1)])
    """
    assert programs.python(tmp_path, source, sets.write_zip(tmp_path / "a.zip", members)).stdout == "[63]\n"
