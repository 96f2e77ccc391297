"""Indexes, unpacked copies and cached samples share one store on the node."""

import io
import os
import random
import shutil
import tarfile
import threading
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import imagedata
from imagedata._source import compression, copy_files
from imagedata._store import Blob, OverLimitError, Store
from tests import sets

COUNT = 12
SET_BYTES = COUNT * 30_000


def pixels(number):
    return np.random.default_rng(number).integers(0, 256, (100, 100, 3), np.uint8)


def encoded(number):
    Image.fromarray(pixels(number)).save(out := io.BytesIO(), "BMP")  # no checksum would show a flipped bit
    return out.getvalue()


def write(path, first=0):
    images = {f"cat/{number:03d}.bmp": encoded(first + number) for number in range(COUNT)}
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"image": list(images.values())}), path, row_group_size=4)
    elif path.suffix:
        with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w") as tar:
            for name, data in images.items():
                (member := tarfile.TarInfo(name)).size = len(data)
                tar.addfile(member, io.BytesIO(data))
    else:
        (path / "cat").mkdir(parents=True, exist_ok=True)
        for name, data in images.items():
            (path / name).write_bytes(data)
    return path


def opened(path, **options):
    return imagedata.open(path, dtype="uint8", **options)


def check(dataset, first=0):
    """Compare every image, and return how many bytes that took from the source."""
    before = dataset.stats().bytes_read
    assert len(dataset) == COUNT
    for number in range(COUNT):
        np.testing.assert_array_equal(dataset[number][0].transpose(1, 2, 0), pixels(first + number))
    return dataset.stats().bytes_read - before


def disk_use(folder):
    return sum(max(path.stat().st_blocks * 512, path.stat().st_size) for path in folder.rglob("*"))


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


unpacked_formats = pytest.mark.parametrize("name", ["set.tgz", "set.parquet"])


def test_later_jobs_use_the_cache_of_a_local_folder_and_notice_a_changed_file(tmp_path, cache):
    path = write(tmp_path / "set")
    assert check(opened(path, cache=cache)) > SET_BYTES
    used = disk_use(cache)
    assert check(opened(path, cache=cache)) == 0
    assert disk_use(cache) < used + 20_000
    time.sleep(0.02)  # past a tick of the file system's clock
    before = (changed := path / "cat/000.bmp").stat()
    changed.write_bytes(encoded(1))
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_array_equal(opened(path, cache=cache)[0][0].transpose(1, 2, 0), pixels(1))


def test_a_folder_that_was_checked_once_is_not_asked_again(tmp_path, cache):
    check(opened(path := write(tmp_path / "set"), cache=cache))
    check(later := opened(path, cache=cache))
    shutil.rmtree(path)
    assert check(later) == 0


@unpacked_formats
@pytest.mark.parametrize("damage", ["half", "last 20 bytes", "empty", "zeros", "flipped"])
@pytest.mark.parametrize("with_index", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_damaged_copy_is_made_again(tmp_path, cache_folder, name, damage, with_index):
    check(opened(path := write(tmp_path / name)))
    for copy in cache_folder.rglob("*.bin"):
        data = copy.read_bytes()
        damaged = {
            "half": data[: len(data) // 2],
            "last 20 bytes": data[:-20],
            "empty": b"",
            "zeros": bytes(len(data)),
            "flipped": data[:9000] + bytes([data[9000] ^ 1]) + data[9001:],
        }
        copy.write_bytes(damaged[damage])
    for index in [] if with_index else list(cache_folder.rglob("*.arrow")):
        index.unlink()
    dataset = opened(path, on_error="skip")
    check(dataset)
    assert (dataset.stats().skipped, check(dataset)) == ([], 0)


def shuffle(dataset):
    """Reads all samples in random order, and gives their number."""
    return sum(len(labels) for _, labels in imagedata.Loader(dataset, 4, shuffle=True))


def test_shards_that_unpack_to_more_than_the_limit_are_refused_within_it(tmp_path, cache):
    for number in range(20):  # each is small until it is unpacked
        with tarfile.open(tmp_path / f"{number}.tgz", "w:gz") as tar:
            (member := tarfile.TarInfo("cat/0.bmp")).size = 250_000
            tar.addfile(member, io.BytesIO(encoded(0).ljust(member.size)))
    with pytest.raises(imagedata.SourceError, match="over cache_limit"):
        shuffle(opened(tmp_path / "*.tgz", cache=cache, cache_limit=1_000_000))
    assert disk_use(cache) <= 1_000_000
    assert shuffle(opened(tmp_path / "*.tgz", cache=cache, cache_limit=6_000_000)) == 20


@pytest.mark.slow
@pytest.mark.parametrize("first", ["a.tgz", "a.parquet", "a.tar", "a"])
@pytest.mark.parametrize("second", ["b.tgz", "b.parquet", "b.tar"])
def test_a_closed_set_makes_room_for_the_next(tmp_path, cache, first, second):
    options = {"cache": cache, "cache_limit": SET_BYTES * 1.6}
    with opened(write(tmp_path / "small.tar"), **options):  # a set that stays open protects only its own
        with opened(write(tmp_path / first), **options) as closed:
            check(closed)
        check(dataset := opened(write(tmp_path / second, 50), **options), 50)
        assert check(dataset, 50) == 0
        assert disk_use(cache) <= SET_BYTES * 1.6


def test_a_copy_takes_the_room_of_cached_samples_but_not_of_an_open_sets_copy(tmp_path, cache, cache_folder):
    options = {"cache": cache, "cache_limit": SET_BYTES * 1.6}
    check(samples := opened(write(tmp_path / "a.tar"), **options))
    check(copy := opened(write(tmp_path / "b.tgz"), **options))
    check(samples)
    with pytest.raises(imagedata.SourceError, match="close other datasets"):
        shuffle(opened(write(tmp_path / "c.tgz"), **options))
    assert check(copy) == 0
    assert disk_use(cache) <= SET_BYTES * 1.6
    assert not list(cache_folder.iterdir())  # the indexes are within the limit too


@pytest.mark.parametrize(("name", "writer"), [("set.tgz", "write_stream"), ("set.parquet", "write_cells")])
def test_the_folder_may_be_deleted_during_every_unpack(tmp_path, cache, monkeypatch, name, writer):
    real = getattr(copy_files, writer)

    def write_and_delete(out, copy, parts):
        def deleting():
            for part in parts:
                yield part
                out.flush()
                shutil.rmtree(cache, ignore_errors=True)

        real(out, copy, deleting())

    monkeypatch.setattr(compression, "_BLOCK", 100_000)
    monkeypatch.setattr(copy_files, writer, write_and_delete)
    check(opened(write(tmp_path / name), cache=cache))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["set.tgz", "set.parquet", "set.tar"])
def test_the_folder_may_be_deleted_at_any_moment(tmp_path, cache, name):
    path, done = write(tmp_path / name), threading.Event()

    def delete():
        while not done.wait(random.uniform(0, 0.005)):
            shutil.rmtree(cache, ignore_errors=True)

    (deleter := threading.Thread(target=delete)).start()
    try:
        for _ in range(10):
            check(opened(path, cache=cache))
    finally:
        done.set()
        deleter.join()


@pytest.mark.parametrize(
    "how", [os.replace, shutil.copyfile, lambda new, old: shutil.copyfile(new, old).chmod(0o400)]
)
def test_a_tar_replaced_with_the_same_size_and_time_is_noticed(tmp_path, cache, how):
    before = (path := write(tmp_path / "set.tar")).stat()
    dataset = opened(path)
    check(opened(path, cache=cache))
    time.sleep(0.02)  # past a tick of the file system's clock
    how(write(tmp_path / "new.tar", 50), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(imagedata.SourceError, match="changed"):
        dataset[0]
    check(opened(path, cache=cache), 50)


@pytest.mark.parametrize("touch", [lambda path: path.chmod(0o400), lambda path: os.link(path, f"{path}2")])
def test_chmod_and_ln_do_not_stop_a_job_whose_samples_have_checksums(tmp_path, touch):
    dataset = opened(path := sets.write_zip(tmp_path / "set.zip", sets.tree()))
    time.sleep(0.02)
    touch(path)
    assert sets.is_sample(dataset[3][0], 3)


def test_a_cache_notices_a_replaced_file_that_a_glob_names(tmp_path, cache):
    before = {file: file.stat() for file in write(tmp_path / "set").rglob("*.bmp")}
    check(opened(tmp_path / "set/cat/*.bmp", cache=cache))
    time.sleep(0.02)
    write(tmp_path / "set", 50)
    for file, old in before.items():
        os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))
    check(opened(tmp_path / "set/cat/*.bmp", cache=cache), 50)


@pytest.mark.parametrize("name", ["set.tar", "set.tgz", "set.parquet"])
@pytest.mark.parametrize("cached", [True, False])
def test_closed_datasets_keep_no_descriptors_and_still_have_their_own_stats(tmp_path, cache, name, cached):
    path, kept, counts = write(tmp_path / name), [], []
    for number in range(1, COUNT + 1):
        with opened(path, cache=cache if cached else None) as dataset:
            dataset.__getitems__(range(number))
        kept.append(dataset)
        counts.append(len(os.listdir("/proc/self/fd")))
    assert counts[-1] <= counts[0] + 1  # all stats share one file, until that is full
    assert [tuple(dataset.stats())[1] for dataset in kept] == list(range(1, COUNT + 1))


def test_an_index_that_is_larger_than_the_limit_is_warned_about_once(tmp_path, cache, caplog):
    check(opened(write(tmp_path / "set.tar"), cache=cache, cache_limit=1000))
    assert caplog.text.count("Raise cache_limit") == 1


def test_files_without_pins_stream_through_a_small_store(cache):
    store = Store(cache, 400_000)
    store.put([(("samples", "0"), Blob(b"sample", 0))])
    with store.create("0", lambda out: out.write(b"0" * 100_000), pin=False) as first:
        for number in range(1, 10):
            store.create(str(number), lambda out: out.write(bytes(100_000)), pin=False).close()
            assert disk_use(cache) <= 400_000
        assert store.open("0", pin=False) is None
        assert os.pread(first.fileno(), 3, 0) == b"000"
    assert store.get(("samples", "0")).data == b"sample"
    with pytest.raises(OverLimitError):
        store.create("large", lambda out: out.write(bytes(400_000)))


def test_one_of_many_writes_a_file_and_the_next_takes_over_from_one_that_died(cache):
    if not (child := os.fork()):
        Store(cache).create("file", lambda out: (out.write(bytes(3 << 20)), os._exit(0)))
    os.waitpid(child, 0)
    calls, results = [], []

    def write_slowly(out):
        calls.append(time.sleep(0.05))
        out.write(b"whole")

    def read():
        with Store(cache).create("file", write_slowly) as file:
            results.append(file.read())

    threads = [threading.Thread(target=read) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(calls), results) == (1, [b"whole"] * 6)
    assert disk_use(cache) < 100_000


@pytest.mark.parametrize("name", ["used", "total"])
@pytest.mark.parametrize("damage", [b"\xff" * 8, b"\x7f" * 12, b""])
def test_a_damaged_count_is_rebuilt(tmp_path, cache, name, damage):
    with opened(path := write(tmp_path / "set.tar"), cache=cache) as dataset:
        dataset[0]
    (count,) = cache.rglob(name)
    count.write_bytes(damage)
    dataset = opened(path, cache=cache)
    assert check(dataset) and not check(dataset)
    assert SET_BYTES < int.from_bytes(count.read_bytes()[:8]) < 2 * SET_BYTES


@pytest.mark.parametrize("value", [True, False, "ram", "disk", "", "hdfs:///cache"])
def test_cache_takes_only_a_local_folder(tmp_path, monkeypatch, value):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(imagedata.Error, match="cache= takes the path of a folder"):
        opened(write(tmp_path / "set.tar"), cache=value)


@given(st.lists(st.sampled_from([0, 1, 100, 8191, 8192, 8193, 20_000]), max_size=4), st.data())
def test_any_range_of_a_stream_reads_back(tmp_path_factory, sizes, data):
    chunks = [random.Random(size).randbytes(size) for size in sizes]
    content = b"".join(chunks)
    offset = data.draw(st.integers(0, len(content)))
    length = data.draw(st.integers(0, len(content) - offset))
    with (tmp_path_factory.mktemp("copy") / "copy").open("w+b", buffering=0) as file:
        copy_files.write_stream(file, "name", chunks)
        assert copy_files.stream_size(file.fileno(), "name") == len(content)
        assert copy_files.read_stream(file.fileno(), offset, length) == content[offset : offset + length]
        assert copy_files.read_stream(file.fileno(), offset, len(content) - offset + 1) is None
