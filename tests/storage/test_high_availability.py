"""A name service of two NameNodes."""

import time

import hdfs_native
import pytest

from tests.cluster.hadoop import running_hdfs
from tests.storage.jobs import DRIVERS, Job, check, check_all, opened, put_folder, put_zip

pytestmark = [pytest.mark.cluster, pytest.mark.slow, pytest.mark.usefixtures("libhdfs")]


@pytest.fixture(scope="module")
def name_service():
    """Its second NameNode can become an observer, which hears of edits only when a test rolls them."""
    settings = {"dfs.namenode.state.context.enabled": "true", "dfs.ha.log-roll.period": -1}
    with running_hdfs(namenodes=2, settings=settings) as cluster:
        yield cluster


@pytest.fixture
def cluster(name_service, monkeypatch):
    name_service.heal()
    monkeypatch.setenv("HADOOP_CONF_DIR", str(name_service.conf_dir))
    return name_service


def test_two_failovers_are_waited_out_though_one_namenode_is_frozen(cluster, tmp_path):
    urls = put_zip(cluster, tmp_path), put_folder(cluster, tmp_path)
    with Job(*(opened(url, driver=driver) for url in urls for driver in DRIVERS)) as job:
        cluster.namenodes[0].kill()
        cluster.activate(1)
        job.advance(100)
        cluster.namenodes[0].start().wait()
        cluster.namenodes[1].freeze()
        cluster.activate(0)
        job.advance(100)
    cluster.namenodes[1].kill()  # thawed, it would still think itself active


def test_open_finds_the_active_namenode_behind_a_frozen_one(cluster, tmp_path):
    url = put_zip(cluster, tmp_path)
    cluster.namenodes[1].freeze()
    began = time.monotonic()
    with opened(url, config={"dfs.ha.namenodes.testcluster": "nn1,nn0"}) as dataset:
        assert time.monotonic() - began < 15
        check_all(dataset)


def test_datasets_keep_to_the_cluster_that_they_were_opened_on(cluster, hdfs, tmp_path, monkeypatch):
    put_zip(cluster, tmp_path, "/same/path.zip")
    put_zip(hdfs, tmp_path, "/same/path.zip", edition=1)
    first = opened("hdfs:///same/path.zip")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(hdfs.conf_dir))
    with first, opened("hdfs:///same/path.zip") as second:
        first.close()  # so that its client starts anew, in the changed environment
        check_all(first)
        check_all(second, edition=1)


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_name_service_may_be_written_with_the_default_port(cluster, tmp_path, driver):
    url = put_zip(cluster, tmp_path).replace(cluster.url, f"{cluster.url}:8020")
    with opened(url, driver=driver) as dataset:
        check(dataset, 0)


def test_a_new_open_sees_what_an_observer_has_not_heard_of(cluster, tmp_path):
    provider = "org.apache.hadoop.hdfs.server.namenode.ha.ObserverReadProxyProvider"
    config = {
        "dfs.client.failover.proxy.provider.testcluster": provider,
        "dfs.ha.namenodes.testcluster": "nn1,nn0",
    }
    url = put_folder(cluster, tmp_path)
    cluster.tool("org.apache.hadoop.hdfs.tools.DFSAdmin", "-rollEdits")
    cluster.tool("org.apache.hadoop.hdfs.tools.DFSHAAdmin", "-transitionToObserver", "nn1")
    path = url.removeprefix(cluster.url)
    observed = hdfs_native.Client(cluster.url, config, str(cluster.conf_dir))
    with opened(url, config=config) as native, opened(url, config=config, driver="libhdfs") as java:
        cluster.put(tmp_path / "set/class0", f"{path}/class4")
        assert len(list(observed.list_status(path))) == 4  # so the observer does lag
        assert len(native) == len(java) == 16
        for driver in DRIVERS:
            with opened(url, config=config, driver=driver) as second:
                assert len(second) == 20
