"""Real Spark on real HDFS."""

import numpy as np
import pytest

import imagedata
from tests import drawing, programs, sets
from tests.cluster.daemon import HOST, free_port

pytestmark = [pytest.mark.frameworks, pytest.mark.cluster]

CONNECT_PORT = "spark.connect.grpc.binding.port"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """A session whose JVM also serves Spark Connect."""
    from pyspark.sql import SparkSession

    import imagedata.spark

    with pytest.MonkeyPatch.context() as patch:
        for name, value in (
            programs.SPARK | {"IMAGEDATA_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}
        ).items():
            patch.setenv(name, value)
        settings = {
            "spark.sql.warehouse.dir": tmp_path_factory.mktemp("spark"),
            "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
            "spark.connect.grpc.binding.address": HOST,
            CONNECT_PORT: free_port(),
        }
        session = SparkSession.builder.config(map=settings).getOrCreate()
    imagedata.spark.register(session)
    yield session
    session.stop()


def test_one_zip_is_split_evenly_and_every_byte_survives_both_ways(tmp_path, spark, hdfs):
    every_byte = np.arange(768, dtype=np.uint8).reshape(16, 16, 3)
    members = {key: sets.encoded(np.roll(every_byte, i), "BMP") for i, key in enumerate(sets.tree(14))}
    assert set(members["bird/00000.png"]) == set(range(256))
    url = hdfs.put(sets.write_zip(tmp_path / "a.zip", members), "/spark/a.zip")

    frame = (
        spark.read.format("imagedata")
        .option("partitions", 4)
        .option("classes", '["dog", "cat", "bird"]')
        .load(url)
    )
    assert frame.dtypes == [("key", "string"), ("image", "binary"), ("label", "bigint")]
    assert sorted(frame.rdd.glom().map(len).collect()) == [3, 3, 4, 4]
    assert {row.key: bytes(row.image) for row in frame.collect()} == members

    frame.write.parquet(f"{hdfs.url}/spark/out")
    with imagedata.open(f"{hdfs.url}/spark/out") as dataset:
        assert {dataset.key(i): dataset.read_bytes(i) for i in range(len(dataset))} == members
        assert dataset.classes == ["dog", "cat", "bird"]
        assert [dataset.classes[label] for label in dataset.labels] == [
            key.split("/")[0] for key in sets.keys(dataset)
        ]


def test_masks_and_objects_survive_the_way_to_parquet(tmp_path, spark):
    path = sets.write_zip(tmp_path / "a.zip", drawing.members(3))
    options = {"masks": f"{path}/masks", "boxes": f"{path}/coco.json"}
    reader = spark.read.format("imagedata").options(
        **options, object_fields='["masks", "keypoints"]', partitions=1
    )
    frame = reader.load(f"{path}/images")
    assert frame.columns == ["key", "image", "mask", "objects"]
    frame.write.parquet(f"file://{tmp_path}/out")
    expected = imagedata.open(path / "images", **options, object_fields=["masks", "keypoints"])
    written = imagedata.open(tmp_path / "out")
    assert written.classes == expected.classes
    np.testing.assert_equal(list(written), list(expected))


def test_spark_reads_what_pack_wrote_by_itself_and_through_us(spark, hdfs):
    files = imagedata.pack(
        [sets.png(0), sets.png(1)], f"{hdfs.url}/spark/packed/a.parquet", labels=[[1, 2], [3, 4]], shards=2
    ).files
    for frame in (spark.read.parquet(f"{hdfs.url}/spark/packed"), spark.read.format("imagedata").load(files)):
        rows = sorted((row.key, bytes(row.image), row.label) for row in frame.collect())
        assert rows == [("00000000", sets.png(0), [1, 2]), ("00000001", sets.png(1), [3, 4])]


def test_a_spark_connect_session_reads_with_the_label_options(tmp_path, spark):
    path = sets.write_zip(tmp_path / "a.zip", sets.named("a.png", "b.png") | {"a.txt": b"x|y"})
    program = """
        import sys
        from pyspark.sql import SparkSession
        import imagedata.spark

        with SparkSession.builder.remote(sys.argv[2]).getOrCreate() as spark:
            imagedata.spark.register(spark)
            options = {"label_field": "txt", "label_separator": "|", "missing_label": 0}
            frame = spark.read.format("imagedata").options(**options).load(sys.argv[1])
            assert sorted(row.label for row in frame.collect()) == [[0, 0], [1, 1]]
            assert spark.read.format("imagedata").option("labels", False).load(sys.argv[1]).count() == 2
    """
    programs.python(tmp_path, program, path, f"sc://{HOST}:{spark.conf.get(CONNECT_PORT)}", cwd=tmp_path)


def test_tasks_fill_the_index_that_jobs_and_executors_then_use(tmp_path, spark, hdfs):
    for shard in range(3):
        members = {f"{shard}{i}.png": sets.png(i) + bytes(200_000) for i in range(4)}
        sets.write_tar(tmp_path / "shards" / f"{shard}.tar", members)
    url, index = hdfs.put(tmp_path / "shards", "/spark/shards"), f"{hdfs.url}/spark/index"
    assert imagedata.spark.index(spark, url, index) == {"folder": index, "files": 3, "rows": 12}
    with imagedata.open(url, index=index) as dataset:
        assert (len(dataset), dataset.stats().bytes_read < 20_000) == (12, True)
    assert spark.read.format("imagedata").option("index", index).load(url).count() == 12
    with pytest.raises(imagedata.Error, match="Leave labels= out"):
        imagedata.spark.index(spark, url, index, labels="train.csv")
