"""Files that are no shards: those still being written, and those that a table has deleted."""

import pyarrow as pa
import pyarrow.parquet as pq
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


@pytest.mark.parametrize(
    ("kind", "marker", "folder", "source"),
    [
        *(
            ("Iceberg", "t/metadata/00001-a.metadata.json", "t/data/day=1", source)
            for source in ("t", "t/data", "t/data/day=1", "t/**/*.parquet")
        ),
        *(
            ("Delta", "t/_delta_log/0.json", "t/a=1/b=2", source)
            for source in ("", "t/a=1/b=2", "t/a=1/*/*.parquet")
        ),
        *(("Hudi", "t/.hoodie/hoodie.properties", "t/day=1", source) for source in ("t", "t/day=1")),
        ("Hudi", "t/2024/01/.hoodie_partition_metadata", "t/2024/01", "t/2024"),
    ],
)
def test_a_table_is_recognised_from_above_and_below(tmp_path, kind, marker, folder, source):
    sets.write_folder(tmp_path, {marker: b"{}"})
    (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    for name in ("old", "live"):
        pq.write_table(
            pa.table({"image": [sets.png(0)], "label": [0]}), tmp_path / folder / f"{name}.parquet"
        )
    with pytest.warns(UserWarning, match=f"{kind} table.*list of live files"):
        assert len(imagedata.open(tmp_path / source)) == 2
    assert len(imagedata.open([f"file://{tmp_path / folder}/live.parquet"])) == 1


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
