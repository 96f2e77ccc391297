"""Fixtures for the servers that tests start. A test that uses one is marked ``cluster``."""

import pytest

from tests.cluster.daemon import QUICK_LIBHDFS
from tests.cluster.downloads import libhdfs_environment
from tests.cluster.hadoop import running_hdfs
from tests.cluster.web import running_ftp, running_http, running_hub, running_s3, running_sftp


@pytest.fixture(scope="session")
def hdfs():
    """One NameNode and one DataNode, shared by all tests: use paths of your own, and break nothing."""
    with running_hdfs() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def s3():
    with running_s3() as server:
        yield server


@pytest.fixture(scope="session")
def http():
    with running_http() as server:
        yield server


@pytest.fixture(scope="session")
def sftp():
    with running_sftp() as server:
        yield server


@pytest.fixture(scope="session")
def ftp():
    with running_ftp() as server:
        yield server


@pytest.fixture(scope="session")
def plain_ftp():
    with running_ftp(plain=True) as server:
        yield server


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    with running_hub() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ENDPOINT", server.options["endpoint"])
        patch.setenv("HF_HUB_OFFLINE", "0")  # which would refuse even this endpoint on loopback
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        yield server


@pytest.fixture
def libhdfs(monkeypatch):
    """An environment in which ``driver="libhdfs"`` works."""
    for name, value in (libhdfs_environment() | QUICK_LIBHDFS).items():
        monkeypatch.setenv(name, value)
