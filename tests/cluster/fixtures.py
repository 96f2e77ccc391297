"""Fixtures for the servers that tests start. A test that uses one is marked ``cluster``."""

import pytest

from tests.cluster.hadoop import running_hdfs


@pytest.fixture(scope="session")
def hdfs():
    """One NameNode and one DataNode, shared by all tests: use paths of your own, and break nothing."""
    with running_hdfs() as cluster:
        yield cluster
