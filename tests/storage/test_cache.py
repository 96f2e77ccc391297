import errno
import fcntl
import multiprocessing
import os
import pickle
import random
import resource
import shutil
import time

import pytest

import imagedata
from imagedata._errors import ArgumentError
from imagedata._stats import Count, Counters
from imagedata._storage import TO_END, UNKNOWN, CachedStorage, Router, Span
from imagedata._store import Store, folder, store

SAMPLE = 100_000
SAMPLES = 100
SIZE = SAMPLE * SAMPLES

fork = multiprocessing.get_context("fork")


class Reader:
    """One open of a file of samples."""

    def __init__(self, path, cache, limit=None):
        self.counters, self.data = Counters(), path.read_bytes()
        self.storage = CachedStorage(Router(None, self.counters), Store(cache, limit))
        self.entry = Router(None, self.counters).stat(str(path))

    def epoch(self):
        """Read all in a new order, check it, and return the share that came from the cache."""
        before = self.counters.totals()[0][Count.BYTES_READ]
        offsets = random.Random().sample(range(0, SIZE, SAMPLE), SAMPLES)
        for start in range(0, SAMPLES, 5):
            batch = offsets[start : start + 5]
            spans = [Span(self.entry.url, SIZE, self.entry.stamp, offset, SAMPLE) for offset in batch]
            parts = [bytes(part) for part in self.storage.read(spans)]
            assert parts == [self.data[offset : offset + SAMPLE] for offset in batch]
        return 1 - (self.counters.totals()[0][Count.BYTES_READ] - before) / SIZE


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").write_bytes(random.Random(0).randbytes(SIZE))
    return tmp_path / "source"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def disk_use(cache):
    return sum(max(path.stat().st_blocks * 512, path.stat().st_size) for path in cache.rglob("*"))


def entries(cache):
    return list(cache.rglob("*+*"))


def in_processes(count, work):
    processes = [fork.Process(target=work) for _ in range(count)]
    for process in processes:
        process.start()
    return processes


def exit_codes(processes):
    for process in processes:
        process.join()
    return {process.exitcode for process in processes}


def test_later_epochs_copies_and_opens_leave_the_source_alone(source, cache):
    reader = Reader(source, cache)
    assert [reader.epoch(), reader.epoch()] == [0, 1]
    assert Reader(source, cache).epoch() == 1
    source.unlink()
    assert pickle.loads(pickle.dumps(reader)).epoch() == 1


def test_a_set_larger_than_the_limit_hits_by_the_share_that_fits(source, cache):
    reader = Reader(source, cache, SIZE * 0.4)
    reader.epoch()
    for again in (reader, reader, Reader(source, cache, SIZE * 0.4)):
        assert 0.37 <= again.epoch() <= 0.4
    assert disk_use(cache) <= SIZE * 0.4


def test_ranks_that_fill_it_together_stay_under_the_limit(source, cache):
    assert exit_codes(in_processes(4, lambda: Reader(source, cache, SIZE // 2).epoch())) == {0}
    assert disk_use(cache) <= SIZE // 2
    assert Reader(source, cache, SIZE // 2).epoch() >= 0.47


def test_a_replaced_file_is_read_anew_and_takes_the_old_ones_room(source, cache):
    old = Reader(source, cache, SIZE * 1.1)
    old.epoch()
    old.storage.close()
    source.write_bytes(old.data[::-1])
    new = Reader(source, cache, SIZE * 1.1)
    assert [new.epoch(), new.epoch()] == [0, 1]
    assert disk_use(cache) <= SIZE * 1.1


def test_an_open_dataset_is_not_pushed_out_by_another(source, cache, tmp_path):
    first = Reader(source, cache, SIZE * 1.5)
    first.epoch()
    second = Reader(shutil.copy(source, tmp_path / "other"), cache, SIZE * 1.5)
    second.epoch()
    assert first.epoch() == 1
    assert 0.4 < second.epoch() < 0.5


def test_a_lower_limit_is_kept_by_later_jobs(source, cache):
    first = Reader(source, cache)
    first.epoch()
    first.storage.close()
    second = Reader(source, cache, SIZE // 2)
    second.epoch()
    assert disk_use(cache) <= SIZE // 2
    assert second.epoch() >= 0.47


def test_a_file_of_unknown_version_is_checked_by_each_later_open(tmp_path, cache):
    (path := tmp_path / "image").write_bytes(b"old")
    span, router = Span(str(path), UNKNOWN, UNKNOWN, 0, TO_END), Router(None, Counters())
    first = CachedStorage(router, Store(cache))
    assert first.read([span]) == [b"old"]
    time.sleep(0.02)  # past a tick of the file system's clock
    path.write_bytes(b"new")
    assert pickle.loads(pickle.dumps(first)).read([span]) == [b"old"]
    assert CachedStorage(router, Store(cache)).read([span]) == [b"new"]


@pytest.mark.parametrize("damage", ["cut", "empty", "flipped", "swapped"])
def test_a_damaged_entry_is_a_miss_and_is_mended(source, cache, damage):
    reader = Reader(source, cache)
    reader.epoch()
    victim, other = entries(cache)[:2]
    data = victim.read_bytes()
    flipped = bytes([data[0] ^ 1]) + data[1:]
    victim.write_bytes(
        {"cut": data[:999], "empty": b"", "flipped": flipped, "swapped": other.read_bytes()}[damage]
    )
    assert [reader.epoch(), reader.epoch()] == [0.99, 1]


@pytest.mark.slow
def test_it_survives_kill_9(source, cache):
    for attempt in range(12):
        processes = in_processes(2, lambda: Reader(source, cache, SIZE * 0.8).epoch())
        time.sleep(0.02 + 0.003 * attempt)
        for process in processes:
            process.kill()
        exit_codes(processes)
    reader = Reader(source, cache, SIZE * 0.8)
    reader.epoch()
    assert reader.epoch() > 0.6
    assert disk_use(cache) <= SIZE * 0.8


def test_writes_that_fail_half_way_cost_only_hits(source, cache):
    def without_room():
        reader = Reader(source, cache, SIZE * 1.1)
        resource.setrlimit(resource.RLIMIT_FSIZE, (SAMPLE // 2, SAMPLE // 2))
        assert [reader.epoch() for _ in range(5)] == [0] * 5

    assert exit_codes(in_processes(1, without_room)) == {0}
    reader = Reader(source, cache, SIZE * 1.1)
    assert [reader.epoch(), reader.epoch()] == [0, 1]


def test_a_full_disk_is_warned_about_once(source, cache, monkeypatch, caplog):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    reader = Reader(source, cache)
    monkeypatch.setattr(store, "write_used", no_space)
    assert [reader.epoch(), reader.epoch()] == [0, 0]
    assert caplog.text.count("No space left") == 1


def test_the_last_of_a_disk_is_left_to_others(source, cache, monkeypatch, caplog):
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(100 << 20, 96 << 20, 4 << 20)
    )
    Reader(source, cache).epoch()
    assert entries(cache) == []
    assert "nearly full" in caplog.text


@pytest.mark.slow
def test_a_stopped_job_that_holds_the_lock_costs_one_wait(source, cache, monkeypatch):
    monkeypatch.setattr(folder, "_LOCK_SECONDS", 1)
    reader = Reader(source, cache)
    with next(cache.glob("*/total")).open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        began = time.monotonic()
        assert reader.epoch() == 0
        assert time.monotonic() - began < 10  # for twenty batches
    assert [reader.epoch(), reader.epoch()] == [0, 1]


def test_it_may_be_deleted_while_in_use(source, cache):
    reader = Reader(source, cache)
    reader.epoch()
    shutil.rmtree(cache)
    assert [reader.epoch(), reader.epoch()] == [0, 1]


def test_only_its_owner_can_read_it(source, cache):
    before = os.umask(0)
    try:
        Reader(source, cache).epoch()
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o077 for path in [cache, *cache.rglob("*")]} == {0}


def test_a_folder_that_cannot_be_ours_is_refused(source, cache, tmp_path):
    cache.mkdir()
    (cache / f"imagedata-{os.geteuid()}").symlink_to(tmp_path)
    for path in (cache, source):
        with pytest.raises(ArgumentError, match="cannot be used"):
            Reader(source, path)


@pytest.mark.parametrize("limit", [0, -1, "10G", True])
def test_a_limit_is_a_number_of_bytes(source, cache, limit):
    with pytest.raises(ArgumentError, match="cache_limit"):
        Reader(source, cache, limit)
    with pytest.raises(ArgumentError, match="cache_limit"):
        imagedata.open("never looked at", cache=cache, cache_limit=limit)
