"""Faults in mid-epoch, on a real cluster, with workers of both drivers running."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

import imagedata
from tests.cluster.daemon import wait_until
from tests.cluster.hadoop import running_hdfs
from tests.storage.jobs import BLOCK, DRIVERS, SOON, Job, check, check_all, opened, put_folder, put_zip

pytestmark = [pytest.mark.cluster, pytest.mark.slow, pytest.mark.usefixtures("libhdfs")]

STALE_SECONDS = 6  # of silence, after which the NameNode lists a DataNode last


@pytest.fixture(scope="module")
def two_datanodes():
    settings = {
        "dfs.namenode.avoid.read.stale.datanode": "true",
        "dfs.namenode.stale.datanode.interval": 1000 * STALE_SECONDS,
    }
    with running_hdfs(datanodes=2, settings=settings) as cluster:
        yield cluster


@pytest.fixture
def cluster(two_datanodes):
    two_datanodes.heal()
    return two_datanodes


def job_on(*urls):
    return Job(*(opened(url, driver=driver) for url in urls for driver in DRIVERS))


def replicas(cluster, datanode, archive):
    """The files in which a DataNode keeps blocks of `archive`."""
    data = archive.read_bytes()
    blocks = {data[start : start + BLOCK] for start in range(0, len(data), BLOCK)}
    found = (cluster.folder / f"data{datanode}").glob("**/finalized/**/blk_*[0-9]")
    return [path for path in found if path.read_bytes() in blocks]


def test_a_killed_datanode_is_not_noticed(cluster, tmp_path):
    with job_on(put_zip(cluster, tmp_path)) as job:
        cluster.datanodes[0].kill()
        job.advance()


def test_a_frozen_datanode_costs_seconds_and_then_nothing(cluster, tmp_path):
    with job_on(put_zip(cluster, tmp_path)) as job:
        cluster.datanodes[0].freeze()
        job.advance()
        assert job.longest_wait() < 15
        assert any(b"still waiting" in worker.warning.value for worker in job.workers)
        time.sleep(STALE_SECONDS)
        job.advance()
        job.longest_wait()
        job.advance()
        assert job.longest_wait() < 3  # what it takes to give up on a replica


def test_with_the_only_replica_frozen_workers_wait_and_go_on(cluster, tmp_path):
    url = put_zip(cluster, tmp_path, replication=1)
    with job_on(url) as job, opened(url) as unused:
        for datanode in cluster.datanodes:
            datanode.freeze()
        late = Job(unused)
        for worker in late.workers:  # a worker that is new waits like the others
            worker.process.start()
        job.workers += late.workers
        time.sleep(14)
        assert all(url.encode() in worker.warning.value for worker in job.workers)
        cluster.heal()
        job.advance()


def test_past_the_timeout_comes_an_error_and_later_the_dataset_works_again(cluster, tmp_path):
    url = put_zip(cluster, tmp_path)
    with opened(url, timeout=2) as native, opened(url, timeout=5, driver="libhdfs") as java:
        for datanode in cluster.datanodes:
            datanode.freeze()
        for dataset, timeout in ((native, 2), (java, 5)):
            began = time.monotonic()
            with pytest.raises(imagedata.StorageError, match=f"{url}: gave up after {timeout} s: no answer"):
                dataset[0]
            assert timeout <= time.monotonic() - began < timeout + 5
        for datanode in cluster.datanodes:
            datanode.kill()
        for dataset in (native, java):
            with pytest.raises(imagedata.StorageError, match="no DataNode delivers"):
                dataset[0]
        cluster.heal()
        for dataset in (native, java):
            check_all(dataset)
            assert dataset.stats().skipped == []


def test_a_corrupt_replica_is_passed_over(cluster, tmp_path):
    with job_on(put_zip(cluster, tmp_path)) as job:
        damaged = replicas(cluster, 0, tmp_path / "set.zip")
        assert len(damaged) >= 10
        for path in damaged:
            with path.open("r+b") as file:
                file.write(bytes(path.stat().st_size))
        job.advance()


def test_blocks_that_move_are_followed(cluster, tmp_path):
    url = put_zip(cluster, tmp_path, replication=1)
    with job_on(url) as job:
        cluster.client().set_replication(urlsplit(url).path, 2)
        archive = tmp_path / "set.zip"
        blocks = -(-archive.stat().st_size // BLOCK)
        wait_until(
            lambda: all(len(replicas(cluster, number, archive)) >= blocks for number in (0, 1)), "copies"
        )
        for datanode in cluster.datanodes:  # whichever held a block when it was opened
            datanode.kill()
            job.advance()
            cluster.heal()


def test_a_restart_of_the_namenode_is_waited_out(cluster, tmp_path):
    with job_on(put_zip(cluster, tmp_path), put_folder(cluster, tmp_path)) as job:
        cluster.namenodes[0].kill()
        time.sleep(2)
        cluster.heal()
        job.advance(100)


def test_an_archive_that_is_replaced_or_deleted_gives_its_old_bytes_and_then_says_so(cluster, tmp_path):
    urls, cache = [put_zip(cluster, tmp_path) for _ in range(2)], tmp_path / "cache"
    replaced, deleted = (urlsplit(url).path for url in urls)
    for url in urls:
        with imagedata.open(url, dtype="uint8", cache=cache) as cached:
            check_all(cached)
    with job_on(urls[0]) as first, job_on(urls[1]) as second:
        put_zip(cluster, tmp_path, replaced, edition=1)
        cluster.client().delete(deleted)
        for url, job in zip(urls, (first, second), strict=True):
            for failure in job.failures():
                assert failure.startswith(f"SourceError: {url} has changed")
            assert [dataset.stats().skipped for dataset in job.datasets] == [[], []]
    put_zip(cluster, tmp_path, deleted, edition=1)
    for url, options in itertools.product(urls, ({}, {"cache": cache})):
        with imagedata.open(url, dtype="uint8", **options) as again:
            check_all(again, edition=1)


def test_a_cached_dataset_needs_no_cluster(cluster, tmp_path):
    url = put_zip(cluster, tmp_path)
    with imagedata.open(
        url, dtype="uint8", cache=tmp_path / "cache", storage_options={"timeout": 5}
    ) as dataset:
        check_all(dataset)
        before = dataset.stats()
        for daemon in cluster.namenodes + cluster.datanodes:
            daemon.freeze()
        with Job(dataset) as job:
            job.advance()
            check(dataset, 0)
        assert (dataset.stats().bytes_read, dataset.stats().connects) == (before.bytes_read, before.connects)


def test_open_gives_up_on_a_frozen_namenode_soon(cluster):
    cluster.namenodes[0].freeze()
    began = time.monotonic()
    with ThreadPoolExecutor() as pool:
        for opening in [pool.submit(opened, f"{cluster.url}/set.zip", driver=driver) for driver in DRIVERS]:
            with pytest.raises(imagedata.StorageError, match=f"{cluster.url}/set.zip: .*answer"):
                opening.result()
    assert time.monotonic() - began < SOON
