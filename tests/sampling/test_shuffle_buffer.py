"""Runs, the buffer and resuming, on local files. tests/storage/test_large_sets.py counts what servers are asked."""

import collections
import functools
import gzip
import itertools
import json
import pickle
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from imagedata import transforms as T
from imagedata._inspection import describe, verify
from imagedata._sampling import buffered_order, runs
from imagedata._source import CatalogReader
from tests import drawing, sets

COUNT, SIZE = 240, (24, 32)
KINDS = ["folder", "zip", "tar", "tar.gz", "parquet", "tfrecord", "tfrecord.gz"]

pytestmark = pytest.mark.filterwarnings("ignore:With this shuffle_buffer")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The same samples in six shards of each kind. Sample i is number i."""
    root, members = tmp_path_factory.mktemp("kinds"), sets.tree(COUNT, SIZE)
    sets.write_folder(root / "folder", members)
    images, labels = list(members.values()), [i * 3 // COUNT for i in range(COUNT)]
    for kind in ("zip", "tar", "tfrecord"):
        imagedata.pack(images, root / kind / f"set.{kind}", labels=labels, shards=6)
    for path in [*(root / "tar").glob("*.tar"), *(root / "tfrecord").glob("*.tfrecord")]:
        sets.write_folder(
            root / f"{path.parent.name}.gz", {f"{path.name}.gz": gzip.compress(path.read_bytes())}
        )
    (root / "parquet").mkdir()
    table = pa.table({"image": images, "label": labels})
    for shard in range(6):
        pq.write_table(table.slice(shard * 40, 40), root / f"parquet/{shard}.parquet", row_group_size=8)
    return root


@pytest.fixture(scope="module")
def plain(sources, tmp_path_factory):
    return imagedata.open(sources / "zip", cache=tmp_path_factory.mktemp("store"))


def indices_of(loader, batches=None):
    return [i for *_, indices in itertools.islice(loader, batches) for i in indices.tolist()]


def make(dataset, batch_size=7, **options):
    options = {"shuffle_buffer": 64, "fields": ("images", "indices"), "threads": 2} | options
    return imagedata.Loader(dataset, batch_size, **options)


def planned(loader, batches=None):
    """As `indices_of`, without reading."""
    schedule, found = loader._schedule, []
    cursor, sharding = schedule.begin(), schedule.find_sharding()
    for plan in schedule.plan_pass(cursor, sharding):
        stored = {n: i for piece in plan.pieces for n, i in zip(piece.numbers, piece.indices, strict=True)}
        for batch in itertools.islice(plan.batches, batches):
            assert [stored.pop(n) for n in batch.numbers] == batch.indices.tolist()
            found += batch.indices.tolist()
            schedule.advance(cursor, sharding)
    return found


def open_streamed(folder, members, **options):
    """Sixty (name, data) pairs in six compressed shards, for whose copies there is no room."""
    for shard in range(6):
        sets.write_tar(folder / f"shards/{shard}.tar.gz", dict(members[10 * shard : 10 * shard + 10]), "w:gz")
    return imagedata.open(folder / "shards", cache=folder / "store", cache_limit=1, **options)


def disk_use(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("kind", KINDS)
def test_every_container_gives_each_sample_once_in_equal_steps(sources, kind):
    dataset, seen = imagedata.open(sources / kind), []
    for rank in range(3):
        loader = make(dataset, rank=rank, world_size=3)
        batches = list(loader)
        assert len(batches) == len(loader) == 12
        assert all(
            sets.is_sample(image, i, SIZE) for batch in batches for image, i in zip(*batch, strict=True)
        )
        seen += [i for _, indices in batches for i in indices]
    assert sorted(seen) == list(range(COUNT)) != seen


def test_order_and_pixels_follow_from_the_seed_and_the_epoch(plain):
    dataset = plain.with_transform(T.RandomCrop(8))
    first, again, other = (make(dataset, seed=seed, threads=n) for seed, n in ((1, 1), (1, 4), (2, 1)))
    for a, b in zip(first, pickle.loads(pickle.dumps(again)), strict=True):
        assert all(map(np.array_equal, a, b))
    assert indices_of(again) != indices_of(first) == indices_of(again) != indices_of(other)


def test_a_rank_gets_other_runs_in_each_epoch(plain):
    loader = make(plain, rank=0, world_size=4)
    assert len({i for _ in range(3) for i in planned(loader)}) > COUNT // 2


@given(
    count=st.integers(1, COUNT),
    buffer=st.sampled_from([1, 3, 20, 100, 1000]),
    even=st.booleans(),
    stages=st.lists(
        st.tuples(st.integers(1, 5), st.integers(1, 9), st.integers(0, 6)), min_size=1, max_size=4
    ),
)
def test_resuming_on_any_number_of_ranks_gives_each_sample_once(plain, count, buffer, even, stages):
    dataset, state, seen = plain.subset(np.random.RandomState(count).permutation(COUNT)[:count]), None, []
    with pytest.MonkeyPatch.context() as small:
        small.setattr(buffered_order, "_AT_ONCE", 16)
        small.setattr(runs, "_AT_ONCE", 50)
        for world, size, batches in [*stages[:-1], (*stages[-1][:2], None)]:
            options = {"shuffle_buffer": buffer, "even": even, "world_size": world}
            loaders = [make(dataset, size, rank=rank, **options) for rank in range(world)]
            for loader in loaders if state else ():
                loader.load_state_dict(state)
                loader.set_epoch(0)
            shares = [planned(loader, batches) for loader in loaders]
            assert not even or len(set(map(len, shares))) == 1
            seen += itertools.chain(*shares)
            state = json.loads(json.dumps(loaders[0].state_dict()))
    assert set(seen) == set(range(count))
    assert len(seen) - count < (5 if even else 1)


def test_the_same_ranks_resume_the_very_order_and_read_only_what_is_left(sources, monkeypatch):
    dataset = imagedata.open(sources / "tar", transform=T.RandomCrop(8))
    options = {"shuffle_buffer": 16, "rank": 1, "world_size": 2}
    whole, stopped, resumed = (
        list(make(dataset, **options)),
        make(dataset, **options),
        make(dataset, **options),
    )
    indices_of(stopped, 9)
    resumed.load_state_dict(stopped.state_dict())
    stopped.close()
    resumed.set_epoch(0)
    read, fetch = [], CatalogReader.fetch
    monkeypatch.setattr(
        CatalogReader, "fetch", lambda self, rows, *more: read.extend(rows) or fetch(self, rows, *more)
    )
    rest = list(resumed)
    assert all(np.array_equal(a[0], b[0]) for a, b in zip(rest, whole[9:], strict=True))
    assert sorted(read) == sorted(i for _, indices in rest for i in indices)


def test_a_state_fits_only_the_same_buffer(plain):
    loader = make(plain)
    indices_of(loader, 3)
    state = loader.state_dict()
    for other in (make(plain, shuffle_buffer=65), imagedata.Loader(plain, 7, shuffle=True)):
        with pytest.raises(imagedata.Error, match="the same shuffle=.*shuffle_buffer="):
            other.load_state_dict(state)
    for deals in (None, [], [[0, 0, 1]], [[5, 1, 1]], [[0, 1, 1], [99, 2, 1]], [["a", 1, 1]]):
        with pytest.raises(imagedata.Error, match="damaged"):
            make(plain).load_state_dict(state | {"deals": deals})


def test_the_buffer_is_bounded(plain, monkeypatch):
    read, fetch = [], CatalogReader.fetch
    monkeypatch.setattr(
        CatalogReader, "fetch", lambda self, rows, *more: read.extend(rows) or fetch(self, rows, *more)
    )
    loader = make(plain, 2, shuffle_buffer=32, threads=1)
    assert max(len(read) - 2 * step for step, _ in enumerate(loader)) < 32 * 1.6


def test_weights_drop_last_concat_and_masks(sources, plain, tmp_path):
    weights = np.arange(COUNT) % 2 * np.where(np.arange(COUNT) < 80, 6, 1)
    drawn = np.array(indices_of(make(imagedata.open(sources / "parquet"), weights=weights)))
    assert (len(drawn), set(drawn % 2)) == (COUNT, {1})
    assert 0.65 < (drawn < 80).mean() < 0.85
    assert len(set(indices_of(make(plain, drop_last=True, rank=0, world_size=2)))) == 119

    batches = list(make(imagedata.concat([plain, imagedata.open(sources / "tar.gz")])))
    assert sorted(i for _, indices in batches for i in indices) == list(range(2 * COUNT))
    assert all(sets.is_sample(image, i % COUNT, SIZE) for b in batches for image, i in zip(*b, strict=True))

    shapes = sets.write_tar(tmp_path / "shapes.tar.gz", drawing.members(), "w:gz")
    dataset = imagedata.open(shapes / "images", masks=shapes / "masks")
    for masks, indices in make(dataset, 4, fields=("labels", "indices")):
        assert all(np.array_equal(mask, dataset[i][1]) for mask, i in zip(masks, indices, strict=True))


@pytest.mark.parametrize(
    "options", [{"shuffle_buffer": 0}, {"shuffle_buffer": 1.5}, {"shuffle_buffer": 2**63}, {"repeats": 2}]
)
def test_options_that_cannot_work_are_refused(plain, options):
    with pytest.raises(imagedata.Error, match="shuffle_buffer"):
        make(plain, **options)


def test_bad_samples_are_replaced_from_their_own_batch(tmp_path):
    members = {name: b"bad" if i % 5 == 0 else data for i, (name, data) in enumerate(sets.tree(60).items())}
    dataset = imagedata.open(sets.write_tar(tmp_path / "a.tar.gz", members, "w:gz"), on_error="skip")
    shares = [indices_of(make(dataset, 10, rank=rank, world_size=2)) for rank in range(2)]
    assert list(map(len, shares)) == [30, 30]
    assert {*shares[0], *shares[1]} == {i for i in range(60) if i % 5}
    assert not set(shares[0]) & set(shares[1])


def test_a_wholly_bad_batch_of_a_streamed_set_is_replaced(tmp_path):
    members = {name: b"bad" if i % 2 else data for i, (name, data) in enumerate(sets.tree(60).items())}
    dataset = open_streamed(tmp_path, list(members.items()), on_error="skip")
    batches = list(make(dataset, 1, drop_last=True, threads=1))
    assert len(batches) == 60
    assert all(i % 2 == 0 and sets.is_sample(image, i) for (image,), (i,) in batches)


@pytest.mark.parametrize("bad", [10, 60])
def test_a_rank_whose_streamed_share_is_all_bad_judges_by_the_whole_set(tmp_path, bad):
    members = {name: b"bad" if i < bad else data for i, (name, data) in enumerate(sets.tree(60).items())}
    dataset = open_streamed(tmp_path, list(members.items()), on_error="skip")
    for rank in range(6):
        if bad == 60:
            with pytest.raises(imagedata.SampleError, match="nine in ten"):
                list(make(dataset, 5, rank=rank, world_size=6, even=False))
        else:
            indices = indices_of(make(dataset, 5, rank=rank, world_size=6))
            assert len(indices) == 10
            assert min(indices) >= bad


def test_a_source_that_changes_ends_the_pass_with_its_error(tmp_path):
    loader = make(
        imagedata.open(path := sets.write_zip(tmp_path / "a.zip", sets.tree(200))), shuffle_buffer=8
    )
    next(batches := iter(loader))
    path.unlink()
    with pytest.raises(imagedata.SourceError, match="has changed"):
        list(batches)


def test_few_classes_in_a_batch_give_a_warning_whose_remedies_work(tmp_path):
    def write(name, labels):
        table = pa.table({"image": [sets.png(0)] * 2000, "label": labels})
        pq.write_table(table, tmp_path / name, row_group_size=50)
        return imagedata.open(tmp_path / name)

    by_class = write("sorted.parquet", np.arange(2000) // 50)
    with pytest.warns(UserWarning, match="stored class by class. Raise shuffle_buffer"):
        next(iter(make(by_class, 64, shuffle_buffer=100)))
    streamed = imagedata.open(tmp_path / "sorted.parquet", cache=tmp_path / "store", cache_limit=1)
    with pytest.warns(UserWarning, match=r"store the set in random order\.$"):  # pack could not do that
        next(iter(make(streamed, 64, shuffle_buffer=100)))
    with pytest.warns(UserWarning, match="holds all of a rank's share, so store"):
        next(iter(make(by_class, 64, shuffle_buffer=10**6, rank=0, world_size=8)))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        next(iter(make(by_class, 64, shuffle_buffer=800)))
        mixed = write("mixed.parquet", np.random.RandomState(0).permutation(by_class.labels))
        next(iter(make(mixed, 64, shuffle_buffer=100)))


@pytest.mark.parametrize("kind", ["parquet", "tar.gz", pytest.param("tfrecord.gz", marks=pytest.mark.slow)])
def test_a_set_that_cannot_be_unpacked_is_streamed(sources, tmp_path, kind):
    limit = disk_use(sources / kind) // 2
    dataset = imagedata.open(sources / kind, cache=tmp_path / "store", cache_limit=limit)
    for loader in (
        make(dataset),
        make(dataset, shuffle_buffer=None),
        make(dataset, shuffle_buffer=None, threads=5),
    ):
        batches = list(loader)
        assert sorted(i for _, indices in batches for i in indices) == list(range(COUNT))
        assert all(
            sets.is_sample(image, i, SIZE) for batch in batches for image, i in zip(*batch, strict=True)
        )
    assert all(sets.is_sample(dataset[i][0], i, SIZE) for _ in range(2) for i in range(COUNT))
    assert imagedata.pack(dataset, tmp_path / "a.zip").count == COUNT
    assert disk_use(tmp_path / "store") <= limit

    with pytest.raises(imagedata.SourceError, match="over cache_limit.*shuffle_buffer="):
        next(iter(make(dataset, shuffle_buffer=None, shuffle=True)))
    with pytest.raises(imagedata.SourceError, match="over cache_limit.*shuffle_buffer="):
        collections.deque(map(dataset.__getitem__, np.random.RandomState(0).permutation(COUNT)))
    assert sets.is_sample(dataset[0][0], 0, SIZE)  # it can start again, in stored order


def test_a_streamed_set_that_is_stored_in_another_order_is_verified_and_packed(tmp_path):
    members = list(sets.tree(60).items())
    stored = np.random.RandomState(0).permutation(60).tolist()
    listed = [(name, i) for i, (name, _) in enumerate(members)]
    dataset = open_streamed(tmp_path, [members[i] for i in stored], labels=listed)
    with pytest.raises(imagedata.SourceError, match="need not be the dataset's. Pass shuffle_buffer="):
        list(make(dataset, shuffle_buffer=None))
    assert sorted(indices_of(make(dataset))) == list(range(60))
    assert verify([dataset], None)[0]["ok"]
    assert describe(dataset, 40, "RGB")["bad"] == 0
    with pytest.warns(UserWarning, match="packed in the order in which it stores them"):
        imagedata.pack(dataset, tmp_path / "a.zip")
    packed = imagedata.open(tmp_path / "a.zip")
    assert packed.labels.tolist() == stored
    assert all(sets.is_sample(image, label) for image, label in packed)


def test_masks_without_room_stream_only_in_step_with_their_images(tmp_path):
    images = {f"{i:02d}.png": sets.png(i) for i in range(40)}
    masks = {name: sets.encoded(np.full((6, 8), i, np.uint8)) for i, name in enumerate(images)}
    compressed, zipped = (
        [write(tmp_path / f"{number}.{suffix}", members) for number, members in enumerate((images, masks))]
        for suffix, write in (
            ("tar.gz", functools.partial(sets.write_tar, mode="w:gz")),
            ("zip", sets.write_zip),
        )
    )
    backwards = sets.write_tar(tmp_path / "backwards.tar.gz", dict(reversed(masks.items())), "w:gz")

    def load(source, masks):
        dataset = imagedata.open(source, masks=masks, cache=tmp_path / "store", cache_limit=1)
        return [
            pair for batch in make(dataset, fields=("images", "labels")) for pair in zip(*batch, strict=True)
        ]

    for source, refused in ((zipped[0], compressed[1]), (compressed[0], backwards)):
        with pytest.raises(imagedata.SourceError, match=f"{refused.name} must be unpacked.*masks into a zip"):
            load(source, refused)
    for pairs in (load(*compressed), load(*zipped), load(compressed[0], zipped[1])):
        assert sorted(mask.item(0) for _, mask in pairs) == list(range(40))
        assert all(sets.is_sample(image, mask.item(0)) for image, mask in pairs)


def test_copies_are_made_only_where_a_cache_is_asked_for(sources, tmp_path, cache_folder):
    list(make(imagedata.open(sources / "parquet")))
    assert not list(cache_folder.rglob("*.bin"))
    dataset = imagedata.open(sources / "parquet", cache=tmp_path)
    list(loader := make(dataset))
    before = dataset.stats().bytes_read
    list(loader)
    assert dataset.stats().bytes_read == before


@pytest.mark.parametrize("kind", ["tar", "tfrecord"])
@pytest.mark.parametrize("cut", ["content", "file"])
def test_a_truncated_shard_is_found_while_it_is_streamed(sources, tmp_path, kind, cut):
    data = next((sources / kind).glob(f"*.{kind}")).read_bytes()
    data = gzip.compress(data[:-20_000]) if cut == "content" else gzip.compress(data)[:-20_000]
    (path := tmp_path / f"a.{kind}.gz").write_bytes(data)
    with pytest.raises(imagedata.SourceError, match="truncated"):
        imagedata.open(path, index=tmp_path / "index")
