"""``pack`` to HDFS."""

import uuid
from unittest import mock

import pytest

import imagedata
from imagedata._storage.drivers.native_writing import NativeWriter, parse_umask
from tests.cluster.hadoop import running_hdfs
from tests.storage.jobs import BLOCK, DRIVERS, check_all, opened, write_zip


@pytest.fixture
def dataset(tmp_path):
    return imagedata.open(write_zip(tmp_path / "set.zip", count=100))


@pytest.mark.cluster
@pytest.mark.parametrize("driver", DRIVERS)
def test_the_clients_block_size_replication_and_umask_hold(hdfs, libhdfs, dataset, driver):
    config = {"dfs.blocksize": "192k", "dfs.replication": 2, "fs.permissions.umask-mode": "077"}
    path = f"/{uuid.uuid4().hex}/set.zip"
    imagedata.pack(dataset, hdfs.url + path, storage_options={"config": config, "driver": driver})
    info = hdfs.client().get_file_info(path)
    assert (info.blocksize, info.replication, info.permission) == (192 << 10, 2, 0o600)


@pytest.mark.cluster
@pytest.mark.parametrize("driver", DRIVERS)
def test_a_quota_is_named(hdfs, libhdfs, dataset, driver):
    hdfs.client().mkdirs(folder := f"/{uuid.uuid4().hex}")
    hdfs.tool("org.apache.hadoop.hdfs.tools.DFSAdmin", "-setSpaceQuota", "1000", folder)
    with pytest.raises(imagedata.SourceError, match=r"quota is used up \(The DiskSpace quota.*larger quota"):
        imagedata.pack(dataset, f"{hdfs.url}{folder}/set.zip", storage_options={"driver": driver})
    assert not list(hdfs.client().list_status(folder))


@pytest.mark.cluster
@pytest.mark.slow
def test_late_reports_of_blocks_are_waited_for(dataset):
    with running_hdfs(settings={"dfs.blockreport.incremental.intervalMsec": 1000}) as cluster:
        url = f"{cluster.url}/set.zip"
        imagedata.pack(dataset, url, storage_options={"config": {"dfs.blocksize": BLOCK}})
        with opened(url) as packed:
            assert len(packed) == 100
            check_all(packed)
            assert not packed.stats().errors


def test_appending_waits_for_the_report_of_a_recovered_block():
    """The test above meets this answer only now and then."""
    client, appended = mock.Mock(), mock.Mock()
    client.inner.create().write.side_effect = RuntimeError("NotReplicatedYetException")
    late = OSError("append: lastBlock=blk_1_2 of src=/set.zip is not sufficiently replicated yet.")
    client.inner.append.side_effect = [late, appended]
    client.get_file_info().length = 4
    NativeWriter(client, "/set.zip", {}).write(b"keptlost")
    appended.write.assert_called_once_with(b"lost")


@pytest.mark.parametrize(
    ("text", "mask"),
    [("022", 0o22), ("0077", 0o77), ("27", 0o27), ("u=rwx,g=rx,o=", 0o27), ("a+rwx,go-w", 0o22)],
)
def test_a_umask_is_octal_or_symbolic(text, mask):
    assert parse_umask(text) == mask
