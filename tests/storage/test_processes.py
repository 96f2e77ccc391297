"""Client processes: shared by all workers, replaced when killed, and gone with their owner."""

import contextlib
import gc
import importlib
import multiprocessing
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from imagedata._stats import Count, Counters
from imagedata._storage import Router, link, registry, wire
from imagedata._storage.client import supervisor
from tests.cluster.daemon import wait_until
from tests.storage.jobs import DRIVERS, Job, check, check_all, opened, put_zip

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def url(hdfs, tmp_path_factory):
    return put_zip(hdfs, tmp_path_factory.mktemp("set"))


@pytest.fixture
def clients():
    """Lists the client processes that this test has caused, and any zombie."""
    gc.collect()
    before = set(psutil.Process().children(recursive=True))

    def find():
        found = []
        for process in set(psutil.Process().children(recursive=True)) - before:
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.status() == psutil.STATUS_ZOMBIE or link._PROGRAM in process.cmdline():
                    found.append(process)
        return found

    return find


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE  # an orphan is for init to reap
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def busy_parent(dataset, hdfs, url):
    """All that makes a fork hang a client: a fresh read, a reading thread and a client of the user's."""
    own, stop = hdfs.client().read(url.removeprefix(hdfs.url)), threading.Event()

    def keep_reading():
        while not stop.wait(0.001):
            check(dataset, 7)
            own.read_range(0, 100)

    thread = threading.Thread(target=keep_reading)
    check(dataset, 0)
    thread.start()
    try:
        yield
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()


@pytest.mark.frameworks
@pytest.mark.slow
@pytest.mark.parametrize(  # tests/torch/test_datasets.py has the other two pairs
    ("method", "persistent"), [("fork", False), ("fork", True), ("spawn", True), ("forkserver", False)]
)
def test_dataloader_workers_use_their_parents_client(hdfs, url, clients, method, persistent):
    from torch.utils.data import DataLoader

    with opened(url, timeout=30) as dataset, busy_parent(dataset, hdfs, url):
        own = set(clients())
        options = {"multiprocessing_context": method, "persistent_workers": persistent}
        loader = DataLoader(dataset, 25, num_workers=2, **options)
        for _ in range(2 if persistent or method == "fork" else 1):
            samples = []
            for batch in loader:
                samples += zip(*batch, strict=True)
                if len(samples) == 50:
                    assert {process for process in clients() if process.ppid() == os.getpid()} <= own
                    assert all(own & {process, process.parent()} for process in clients())
            assert len(samples) == len(dataset)
            for index, sample in enumerate(samples):
                check(dataset, index, sample)
        del loader
    assert clients() == []


@pytest.mark.frameworks
@pytest.mark.parametrize("kind", ["SerialIterator", "MultithreadIterator", "MultiprocessIterator"])
def test_chainers_iterators_get_every_sample(hdfs, url, kind):
    importlib.import_module("imagedata.chainer")  # makes Chainer importable on today's NumPy
    from chainer import iterators

    with opened(url, timeout=30) as dataset, busy_parent(dataset, hdfs, url):
        with getattr(iterators, kind)(dataset, 25, repeat=False, shuffle=False) as batches:
            samples = [sample for batch in batches for sample in batch]
        assert len(samples) == len(dataset)
        for index, sample in enumerate(samples):
            check(dataset, index, sample)


def test_many_forks_beside_a_reading_thread_all_read(hdfs, url):
    with opened(url, timeout=30) as dataset, busy_parent(dataset, hdfs, url):
        for index in range(30):
            child = multiprocessing.get_context("fork").Process(target=check, args=(dataset, index))
            child.start()
            child.join(30)
            assert child.exitcode == 0


def test_workers_and_datasets_share_one_jvm(url, clients, libhdfs, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    with Job(*(opened(url, driver="libhdfs") for _ in range(3))):
        assert sum("libjvm" in Path(f"/proc/{process.pid}/maps").read_text() for process in clients()) == 1


def test_on_a_large_node_several_processes_serve(url, clients, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(2 * registry._CORES_PER_PROCESS))
    with Job(*[opened(url)] * 2 * supervisor._CONNECTIONS_PER_SERVER):
        assert len(clients()) == 1 + 2
    assert clients() == []


def test_the_native_client_loads_neither_numpy_nor_pyarrow(url, clients):
    with opened(url):
        maps = "".join(Path(f"/proc/{process.pid}/maps").read_text() for process in clients())
    assert "hdfs_native" in maps
    assert "numpy" not in maps
    assert "pyarrow" not in maps


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_killed_client_is_replaced_unnoticed(url, clients, libhdfs, driver):
    with Job(opened(url, driver=driver)) as job:
        server, its_supervisor = sorted(clients(), key=lambda process: process.ppid() == os.getpid())[-2:]
        for victim in (server, its_supervisor):
            victim.kill()
            job.advance(100)
        check_all(job.datasets[0])
        alive = [process for process in clients() if not has_ended(process)]
        assert len([process for process in alive if process.parent() not in alive]) == 1
    wait_until(lambda: all(map(has_ended, alive)), "the replacement to end", 10)


def test_a_copy_that_outlives_its_owner_starts_its_own_client(url, clients):
    with opened(url) as dataset:
        pickled = pickle.dumps(dataset)
    assert clients() == []
    with pickle.loads(pickled) as copy:
        check_all(copy)
    assert clients() == []


def test_a_router_that_is_dropped_takes_its_client_along(url, clients):
    counters = Counters()
    before, router = descriptors(), Router(None, counters)
    router.stat(url)
    with contextlib.suppress(FileNotFoundError):
        router.stat(f"{url}/nothing")
    assert clients()
    assert counters.totals()[0][Count.CONNECTS] == 1
    del router
    assert (clients(), descriptors()) == ([], before)


def test_a_client_outlives_the_thread_that_started_it(url, clients):
    router = Router(None, Counters())
    thread = threading.Thread(target=router.stat, args=[url])
    thread.start()
    thread.join()
    started = set(clients())
    router.stat(url)
    assert set(clients()) == started
    router.close()


OWNER = """
import os, sys, time, imagedata
dataset = imagedata.open(sys.argv[1], storage_options={"driver": sys.argv[2]})
dataset[0]
if not (worker := os.fork()):
    dataset[1]
    print(os.getpid(), flush=True)
    sys.stdin.read()
    os._exit(0)
time.sleep(300)
"""


@pytest.mark.parametrize("driver", DRIVERS)
def test_nothing_is_left_after_kill_9_even_while_a_worker_lives(url, libhdfs, tmp_path, driver):
    (scratch := tmp_path / "tmp").mkdir()
    command, env = [sys.executable, "-c", OWNER, url, driver], os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as owner:
        try:
            worker = int(owner.stdout.readline())
            family = psutil.Process(owner.pid).children(recursive=True)
            ours = [process for process in family if process.pid != worker]
            addresses = {c.laddr for process in ours for c in process.net_connections("unix")} - {""}
            shared = [m.path for process in family for m in process.memory_maps() if "/dev/shm" in m.path]
        finally:
            owner.send_signal(signal.SIGKILL)
        assert len(ours) == 2
        wait_until(lambda: all(map(has_ended, ours)), "the client to end", 10)
    assert [address[0] for address in addresses] == ["@"]  # abstract, so no file
    assert addresses.pop() not in Path("/proc/net/unix").read_text()
    assert (shared, list(scratch.iterdir())) == ([], [])


def test_a_peer_of_another_user_is_recognised(monkeypatch):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert wire.is_same_user(ours)
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        assert not wire.is_same_user(ours)


@pytest.mark.slow
def test_a_thousand_datasets_leak_nothing(url, clients):
    def open_and_close(times):
        for index in range(times):
            with opened(url) as dataset:
                check(dataset, index % 200)
        del dataset
        gc.collect()
        return descriptors(), threading.active_count(), len(clients())

    alone = open_and_close(1)
    assert open_and_close(10) == alone  # each with a client process of its own
    with opened(url):  # the rest share this one's, and must leave nothing in it
        beside = open_and_close(50)
        processes = [psutil.Process(), *clients()]
        memory = sum(process.memory_info().rss for process in processes)
        held = sum(process.num_fds() + process.num_threads() for process in processes)
        assert open_and_close(940) == beside
        assert sum(process.memory_info().rss for process in processes) < memory + (20 << 20)
        assert sum(process.num_fds() + process.num_threads() for process in processes) < held + 10
    assert open_and_close(1) == alone
