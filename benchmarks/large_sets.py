"""What nodes ask of HDFS and S3 with index= and shuffle_buffer=, and the rate from a far storage.

    python -m benchmarks.large_sets PHOTOS --images 40000

It starts the tests' servers, and a relay before each that counts. A node is a process with a store of its own.
"""

import contextlib
import io
import multiprocessing
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import imagedata
from benchmarks import sets
from benchmarks.contenders.ours import steps
from benchmarks.tasks import BATCH, Epoch, Task
from tests.cluster import relay
from tests.cluster.hadoop import running_hdfs
from tests.cluster.web import running_s3

BUFFER, SHARDS, NODES = 10_000, 32, 8
COUNTED_IMAGES = 8000


def write_shards(folder: Path, photos: Sequence[bytes], count: int, suffix: str) -> Path:
    images = [sets.repeated(photos, number) for number in range(count)]
    labels = [number % len(photos) for number in range(count)]
    imagedata.pack(images, folder / f"set.{suffix}", labels=labels, shards=SHARDS)
    return folder


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def open_on_node(source: Any, options: dict[str, Any], store: Path) -> None:
    imagedata.open(source, cache=store, **options).close()


def count_scans(
    url: str, folder: Path, options: dict[str, Any], take: Callable[[], Any], scratch: Path
) -> None:
    names, size = sorted(path.name for path in folder.iterdir()), size_of(folder)
    most, whole = [f"{url}/{name}" for name in names[:-1]], [f"{url}/{name}" for name in names]
    options = {"storage_options": options, "index": f"{url}-index"}
    stores = [scratch / f"node{node}" for node in range(NODES + 2)]
    with ProcessPoolExecutor(NODES, multiprocessing.get_context("spawn")) as nodes:
        list(nodes.map(time.sleep, [3] * NODES))
        take()
        list(nodes.map(open_on_node, [most] * NODES, [options] * NODES, stores))
    last = (folder / names[-1]).stat().st_size
    print(f"  {NODES} nodes start together on an empty index: {take()[0] / (size - last):.3f} times the set")
    open_on_node(most, options, stores[-2])
    print(f"  another node: {take()[0] / (size - last):.3%} of the set")
    open_on_node(whole, options, stores[-1])
    print(f"  one more shard: {take()[0] / last:.3f} times that shard", flush=True)
    for store in stores:
        shutil.rmtree(store)


def count_epoch(url: str, size: int, options: dict[str, Any], take: Callable[[], Any], scratch: Path) -> None:
    store = {"cache": scratch / "store", "cache_limit": size // 5} if url.endswith("parquet") else {}
    shares, requests = [], 0
    with imagedata.open(
        url, storage_options=options, index=f"{url}-index", transform=steps(Task.TRAIN), **store
    ) as dataset:
        for rank in range(NODES):
            take()
            for _ in imagedata.Loader(dataset, BATCH, shuffle_buffer=BUFFER, rank=rank, world_size=NODES):
                pass
            sent, asked = take()
            shares.append(sent * NODES / size)
            requests += asked
    each = sum(shares) * size / NODES / requests / 1e6
    print(
        f"  {url.rpartition('/')[2]:<9} a rank reads up to {max(shares):.2f} times its share, {each:.1f} MB a request"
    )


def web_dataset(cluster: Any, folder: Path, path: str) -> Epoch:
    """It streams each shard through hdfs-native, in requests of 8 MB."""
    import hdfs_native
    import webdataset

    from benchmarks.contenders import archives, pytorch

    client = hdfs_native.Client(cluster.url, {"dfs.client.use.datanode.hostname": "true"})

    def stream(url: str, *_: Any, **__: Any) -> io.BufferedReader:
        return io.BufferedReader(archives.Bufferable(client.read(url.removeprefix("hdfs://")).inner), 8 << 20)

    webdataset.gopen_schemes["hdfs"] = stream
    urls, transform = (
        [f"hdfs://{path}/{shard.name}" for shard in folder.iterdir()],
        pytorch.on_pillow(Task.TRAIN),
    )
    samples = webdataset.WebDataset(urls, shardshuffle=SHARDS).shuffle(BUFFER)
    pairs = samples.map(lambda sample: (transform(archives.decode_rgb(sample["jpg"])), int(sample["cls"])))
    return pytorch.batched(pairs, Task.TRAIN)


def race_from_far(cluster: Any, folder: Path, rounds: int) -> None:
    """Whole epochs on one decoding thread, with the time that it takes to fill the buffer."""
    url, transform = cluster.put(folder, "/far"), steps(Task.TRAIN)
    with relay.before_datanode(cluster, delay=0.03, at_once=4):
        local = imagedata.open(folder, transform=transform)
        far = imagedata.open(url, transform=transform, storage_options=relay.THROUGH_RELAY)
        ours = {
            "local, a whole permutation": imagedata.Loader(local, BATCH, shuffle=True, threads=1).__iter__,
            "far, with shuffle_buffer": imagedata.Loader(
                far, BATCH, shuffle_buffer=BUFFER, threads=1
            ).__iter__,
        }
        for epoch in ours.values():  # which makes the seek entries
            measure_rate(epoch)
        rates = dict.fromkeys(ours, 0.0)
        for _ in range(rounds):
            for name, epoch in ours.items():
                rates[name] += measure_rate(epoch) / rounds
        few = imagedata.Loader(
            far.subset(range(0, len(far), len(far) // 1000)), BATCH, shuffle=True, threads=1
        )
        rates["far, a whole permutation"] = measure_rate(few.__iter__)
        rates["far, WebDataset"] = measure_rate(web_dataset(cluster, folder, "/far"))
    for name, rate in rates.items():
        print(f"  {name:<28}{rate:>7,.0f} images per second{rate / next(iter(rates.values())):>7.0%}")


def measure_rate(epoch: Epoch) -> float:
    began = time.perf_counter()
    return sum(len(labels) for _, labels in epoch()) / (time.perf_counter() - began)


@contextlib.contextmanager
def counted_s3() -> Iterator[tuple[Callable[[Path], str], dict[str, Any], Any]]:
    with running_s3() as s3, relay.before_s3(s3) as counter:

        def put(folder: Path) -> str:
            s3.fs.put(str(folder), f"bucket/{folder.name}", recursive=True)
            return f"{s3.url}/{folder.name}"

        yield put, counter.options, counter


@contextlib.contextmanager
def counted_hdfs(cluster: Any) -> Iterator[tuple[Callable[[Path], str], dict[str, Any], Any]]:
    with relay.before_datanode(cluster) as counter:
        yield lambda folder: cluster.put(folder, folder.name), relay.THROUGH_RELAY, counter


def main() -> None:
    parser = sets.parser(__doc__)
    parser.set_defaults(images=40_000, rounds=2)
    parser.add_argument("--only", choices=["counts", "rates"])
    arguments = parser.parse_args()
    with (
        sets.scratch_folder() as scratch,
        running_hdfs(settings={"dfs.datanode.hostname": relay.DATANODE_HOST}) as cluster,
    ):
        if arguments.only != "rates":
            kinds = ("tar", "zip", "parquet")
            folders = [write_shards(scratch / kind, arguments.photos, COUNTED_IMAGES, kind) for kind in kinds]
            for name, server in (("HDFS", counted_hdfs(cluster)), ("S3", counted_s3())):
                with server as (put, options, counter):
                    print(f"{name}: {COUNTED_IMAGES:,} photos in {SHARDS} shards, {NODES} ranks", flush=True)
                    urls = list(map(put, folders))
                    count_scans(urls[0], folders[0], options, counter.take, scratch)
                    for url, folder in zip(urls, folders, strict=True):
                        count_epoch(url, size_of(folder), options, counter.take, scratch)
        if arguments.only != "counts":
            print("TRAIN from HDFS, through a relay that adds 30 ms to each request and serves 4 at a time")
            folder = write_shards(scratch / "far", arguments.photos, arguments.images, "tar")
            race_from_far(cluster, folder, arguments.rounds)


if __name__ == "__main__":
    main()
