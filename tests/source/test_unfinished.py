"""Files that are still being written are no shards."""

import pytest

import imagedata
from tests import sets

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("source", ["", "*", "*.tar"])
@pytest.mark.parametrize("kept", [0, 700, None])
def test_a_shard_that_is_being_copied_is_named_and_left_out(tmp_path, source, kept):
    data = sets.write_tar(tmp_path / "a.tar", sets.tree(3)).read_bytes()
    (copying := tmp_path / "b.tar._COPYING_").write_bytes(data[:kept])
    with pytest.warns(UserWarning, match=r"b\.tar\._COPYING_.*still being written"):
        assert len(imagedata.open(tmp_path / source)) == 3
    copying.write_bytes(data)
    copying.rename(tmp_path / "b.tar")
    assert len(imagedata.open(tmp_path / source)) == 6


def test_an_empty_shard_is_named_at_every_open_until_it_is_written(tmp_path):
    imagedata.pack([sets.png(0)], tmp_path / "a.tfrecord")
    (tmp_path / "b.tfrecord").touch()
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"empty.*b\.tfrecord"):
            assert len(imagedata.open(tmp_path)) == 1
    imagedata.pack([sets.png(1)], tmp_path / "b.tfrecord", overwrite=True)
    assert len(imagedata.open(tmp_path)) == 2


@pytest.mark.cluster
def test_a_shard_that_is_open_in_hdfs_is_named_until_it_is_closed(tmp_path, hdfs):
    imagedata.pack([sets.png(0)], shard := tmp_path / "set/a.tfrecord")
    url = hdfs.put(shard.parent, "/unfinished")
    with hdfs.client().create("/unfinished/b.tfrecord") as writer:
        writer.write(shard.read_bytes() * 500)
        with pytest.warns(UserWarning, match=r"empty.*b\.tfrecord"), imagedata.open(url) as dataset:
            assert len(dataset) == 1
    with imagedata.open(url) as dataset:
        assert len(dataset) == 501
