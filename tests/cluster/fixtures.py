"""Fixtures for the servers that tests start. A test that uses one is marked ``cluster``."""

import pytest

from tests.cluster.downloads import libhdfs_environment
from tests.cluster.hadoop import running_hdfs
from tests.cluster.web import running_http, running_s3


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


@pytest.fixture
def libhdfs(monkeypatch):
    """An environment in which ``driver="libhdfs"`` works."""
    for name, value in libhdfs_environment().items():
        monkeypatch.setenv(name, value)
