"""What nodes ask of a real HDFS and of an S3 server, counted by a relay. A node is a process with its own store."""

import contextlib
import json
import shutil
import subprocess
import sys
import types

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import imagedata
from tests import programs, sets
from tests.cluster import relay
from tests.cluster.hadoop import running_hdfs

pytestmark = [pytest.mark.cluster, pytest.mark.filterwarnings("ignore:With this shuffle_buffer")]

NODES, SHARDS, EACH, PHOTO_BYTES = 4, 16, 100, 100_000

NODE = """
    import json, sys, imagedata
    print(flush=True)
    sys.stdin.read()
    print(len(imagedata.open(sys.argv[1], index=sys.argv[2], storage_options=json.loads(sys.argv[3]))))
"""


def photo(number):
    """As long as a photo, and quick to decode."""
    return sets.png(number).ljust(PHOTO_BYTES, b"\0")


def write_shard(folder, shard):
    numbers = range(shard * EACH, (shard + 1) * EACH)
    pairs = (((f"{i:05d}.png", photo(i)), (f"{i:05d}.cls", b"%d" % (i % 3))) for i in numbers)
    return sets.write_tar(folder / f"{shard:03d}.tar", dict(member for pair in pairs for member in pair))


@pytest.fixture(scope="module", params=["hdfs", "s3"])
def server(request, tmp_path_factory):
    """With the shards at `.url`/tar."""
    with contextlib.ExitStack() as stack:
        if request.param == "hdfs":
            settings = {"dfs.datanode.hostname": relay.DATANODE_HOST}
            cluster = stack.enter_context(running_hdfs(settings=settings))
            counter = stack.enter_context(relay.before_datanode(cluster))
            url, options, put = cluster.url, relay.THROUGH_RELAY, cluster.put
        else:
            s3 = request.getfixturevalue("s3")
            counter = stack.enter_context(relay.before_s3(s3))
            url, options = f"{s3.url}/large", counter.options

            def put(path, name):
                s3.fs.put(str(path), f"bucket/large/{name}", recursive=path.is_dir())

        folder = tmp_path_factory.mktemp("shards")
        for shard in range(SHARDS):
            write_shard(folder, shard)
        put(folder, "tar")
        shutil.rmtree(folder)
        yield types.SimpleNamespace(url=url, options=options, put=put, take=counter.take)


def test_the_cluster_scans_each_shard_once(server, tmp_path):
    source, index, size = f"{server.url}/tar", f"{server.url}/index", SHARDS * EACH * PHOTO_BYTES
    command = [sys.executable, programs.script(tmp_path, NODE), source, index, json.dumps(server.options)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server.take()
    with contextlib.ExitStack() as stack:
        environments = (programs.environment(IMAGEDATA_CACHE_DIR=f"{tmp_path}/node{n}") for n in range(NODES))
        nodes = [stack.enter_context(subprocess.Popen(command, env=env, **pipes)) for env in environments]
        for node in nodes:
            node.stdout.readline()
        for node in nodes:
            node.stdin.close()
        assert [node.stdout.read() for node in nodes] == [f"{SHARDS * EACH}\n"] * NODES
    assert size < server.take()[0] < 1.2 * size

    with imagedata.open(source, index=index, storage_options=server.options) as dataset:
        assert server.take()[0] < size / 100
        assert dataset.labels.tolist() == [i % 3 for i in range(SHARDS * EACH)]

    server.put(write_shard(tmp_path, SHARDS), f"more/{SHARDS:03d}.tar")
    server.take()
    options = {"index": index, "storage_options": server.options, "cache": tmp_path / "new"}
    with imagedata.open([source, f"{server.url}/more"], **options) as dataset:
        assert len(dataset) == (SHARDS + 1) * EACH
        assert server.take()[0] < 1.1 * size / SHARDS


@pytest.mark.parametrize("kind", ["tar", "parquet"])
def test_a_rank_reads_its_share_in_long_requests(server, tmp_path, kind):
    count, options = SHARDS * EACH, {"storage_options": server.options, "index": f"{server.url}/index"}
    if kind == "parquet":
        table = pa.table({"image": list(map(photo, range(count))), "label": [0] * count})
        (folder := tmp_path / "shards").mkdir()
        for start in range(0, count, 320):
            path = folder / f"{start:04d}.parquet"
            pq.write_table(table.slice(start, 320), path, row_group_size=80, compression="none")
        server.put(folder, "parquet")
        options |= {"cache": tmp_path / "store", "cache_limit": count * PHOTO_BYTES // 5}
    seen = []
    with imagedata.open(f"{server.url}/{kind}", **options) as dataset:
        for rank in range(3):
            server.take()
            ranks = {"rank": rank, "world_size": 3, "even": False}
            loader = imagedata.Loader(
                dataset, 32, shuffle_buffer=10_000, fields=("images", "indices"), **ranks
            )
            for images, indices in loader:
                assert all(map(sets.is_sample, images, indices))
                seen += indices.tolist()
            sent, requests = server.take()
            assert sent < 1.3 * count * PHOTO_BYTES / 3
            assert sent / requests > 4e6
    assert sorted(seen) == list(range(count))
