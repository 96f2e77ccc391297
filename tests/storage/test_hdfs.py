"""HDFS URLs, users, configuration, and the load on the NameNode."""

import multiprocessing
import time
import zipfile

import pytest

import imagedata
from imagedata._stats import Counters
from imagedata._storage import Router
from tests.cluster.daemon import free_port
from tests.cluster.hadoop import write_site
from tests.storage.jobs import DRIVERS, SOON, Job, check, check_all, files, opened, put_zip

pytestmark = pytest.mark.cluster


@pytest.fixture(autouse=True)
def no_site(monkeypatch):
    for name in ("HADOOP_CONF_DIR", "HADOOP_HOME", "HADOOP_USER_NAME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def path(hdfs, tmp_path_factory):
    return put_zip(hdfs, tmp_path_factory.mktemp("set")).removeprefix(hdfs.url)


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_default_cluster_comes_from_the_configuration(hdfs, path, monkeypatch, libhdfs, driver):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(hdfs.conf_dir))
    assert Router(None, Counters()).resolve(f"hdfs://{path}") == hdfs.url + path
    with opened(f"hdfs://{path}", driver=driver) as dataset:
        check_all(dataset)


def test_no_cluster_and_no_configuration_is_explained():
    with pytest.raises(imagedata.SourceError, match="names no cluster, and HADOOP_CONF_DIR is not set"):
        opened("hdfs:///data/set.zip")


def test_a_name_service_may_be_spelt_with_includes_and_variables(hdfs, path, tmp_path, monkeypatch):
    write_site(tmp_path / "more.xml", {"dfs.namenode.rpc-address.lake": "${lake.host}:${env.LAKE_PORT}"})
    (tmp_path / "hdfs-site.xml").write_text(
        '<configuration xmlns:xi="http://www.w3.org/2001/XInclude"><xi:include href="more.xml"/>'
        '<xi:include href="optional.xml"><xi:fallback/></xi:include></configuration>'
    )
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    monkeypatch.setenv("LAKE_PORT", str(hdfs.port))
    with opened(f"hdfs://lake{path}", config={"lake.host": hdfs.host}) as dataset:
        check(dataset, 0)


def test_viewfs_mounts_are_followed(hdfs, path):
    table = "fs.viewfs.mounttable.all"
    config = {f"{table}.link./mounted": hdfs.url + path.rpartition("/")[0], f"{table}.linkFallback": hdfs.url}
    with opened("viewfs://all/mounted/set.zip", config=config) as dataset:
        check(dataset, 0)


@pytest.mark.parametrize(
    "site",
    [
        "<configuration><property>",
        "<configuration><property><name>hadoop.security.authentication</name><value>tbds</value>"
        "</property></configuration>",
    ],
)
def test_configuration_beyond_the_native_client_points_to_the_other_driver(hdfs, tmp_path, monkeypatch, site):
    (tmp_path / "core-site.xml").write_text(site)
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    with pytest.raises(imagedata.SourceError, match="'driver': 'libhdfs'"):
        opened(f"{hdfs.url}/set.zip")


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("wrong", ["closed", "web"])
def test_a_wrong_port_is_named_soon(hdfs, libhdfs, driver, wrong):
    port, began = free_port() if wrong == "closed" else hdfs.http_ports[0], time.monotonic()
    cause = "refused the connection" if wrong == "closed" else "(RPC port|no answer)"
    with pytest.raises(imagedata.StorageError, match=f"hdfs://127.0.0.1:{port}/set.zip: .*{cause}"):
        opened(f"hdfs://127.0.0.1:{port}/set.zip", driver=driver)
    assert time.monotonic() - began < SOON


@pytest.mark.parametrize("driver", DRIVERS)
def test_two_datasets_have_different_users(hdfs, tmp_path, libhdfs, driver):
    url = put_zip(hdfs, tmp_path, permission=0o600)
    hdfs.client().set_owner(url.removeprefix(hdfs.url), "alice")
    with opened(url, user="alice", driver=driver) as dataset:
        with pytest.raises(PermissionError, match=f"{url}: permission denied .*user=bob"):
            opened(url, user="bob", driver=driver)
        check_all(dataset)


@pytest.mark.parametrize(
    ("variable", "named"),
    [("JAVA_HOME", "needs Java"), ("CLASSPATH", "class path"), ("ARROW_LIBHDFS_DIR", "libhdfs.so")],
)
def test_what_libhdfs_lacks_is_named(hdfs, libhdfs, tmp_path, monkeypatch, variable, named):
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path))
    monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(imagedata.SourceError, match=f"{named}.*{variable}"):
        opened(f"{hdfs.url}/set.zip", driver="libhdfs")


def test_epochs_over_a_zip_leave_the_namenode_alone(hdfs, path):
    before = hdfs.namenode_calls()
    with Job(opened(hdfs.url + path)) as job:
        job.advance(600)
    assert 2 <= hdfs.namenode_calls() - before <= 12


def _bytes_to_open(url):
    with opened(url) as dataset:
        return dataset.stats().bytes_read


def test_32_workers_that_open_a_zip_at_once_read_its_directory_once(hdfs, tmp_path):
    _, image = next(files(1))
    with zipfile.ZipFile(tmp_path / "big.zip", "w") as archive:
        for number in range(10_000):
            archive.writestr(f"class{number % 4}/{'long' * 50}{number}.png", image if number < 4 else b"x")
    with zipfile.ZipFile(tmp_path / "big.zip") as archive:
        directory = (tmp_path / "big.zip").stat().st_size - archive.start_dir
    url = hdfs.put(tmp_path / "big.zip", f"/{tmp_path.name}/big.zip")
    with multiprocessing.get_context("fork").Pool(32) as pool:
        read = pool.map(_bytes_to_open, [url] * 32, chunksize=1)
    assert sum(count >= directory for count in read) == 1
