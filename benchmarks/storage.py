"""What HDFS and the cache cost, each beside a peer in the same run.

    python -m benchmarks.storage PHOTOS

It starts the tests' cluster. CPU time covers this process and
its client processes, not the cluster's daemons; wall time suffers from sharing cores with them.
"""

import multiprocessing
import statistics
import time
import zipfile
from pathlib import Path

import psutil

import imagedata
from benchmarks import sets
from benchmarks.contenders.ours import steps
from benchmarks.tasks import Task
from tests.cluster import relay
from tests.cluster.hadoop import Hdfs, running_hdfs

TRAIN = steps(Task.TRAIN)

fork = multiprocessing.get_context("fork")


def cpu_seconds() -> float:
    """Of this process and its client processes."""
    clients = [p for p in psutil.Process().children(recursive=True) if "_storage" in " ".join(p.cmdline())]
    return time.process_time() + sum(sum(process.cpu_times()[:2]) for process in clients)


def compare(datasets: dict[str, imagedata.Dataset], rounds: int) -> None:
    """After an epoch to warm up, epochs of a one-thread Loader take turns. The first dataset is the peer."""
    loaders = {name: imagedata.Loader(each, 64, shuffle=True, threads=1) for name, each in datasets.items()}
    costs: dict[str, list[tuple[float, float, int]]] = {name: [] for name in datasets}
    for _ in range(1 + rounds):
        for name, loader in loaders.items():
            read, cpu, wall = loader.dataset.stats().bytes_read, cpu_seconds(), time.perf_counter()
            count = sum(len(labels) for _, labels in loader)
            wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
            costs[name].append((cpu / count, wall / count, loader.dataset.stats().bytes_read - read))
    print(f"  {'':<24}{'CPU ms':>8}{'rate':>7}{'wall ms':>9}{'rate':>7}{'bytes from the source':>23}")
    peer = next(iter(costs.values()))[1:]
    for name, (_, *own) in costs.items():
        cpu, wall, read = map(statistics.mean, zip(*own, strict=True))
        rates = [sum(a[i] for a in peer) / sum(b[i] for b in own) for i in (0, 1)]
        print(
            f"  {name:<24}{cpu * 1e3:>8.3f}{rates[0]:>7.0%}{wall * 1e3:>9.3f}{rates[1]:>7.0%}{read:>23,.0f}"
        )
        loaders[name].close()
        datasets[name].close()


def latency(cluster: Hdfs, url: str, rounds: int) -> None:
    seconds: dict[float, list[float]] = {0: [], 0.005: []}
    for _ in range(rounds):
        for delay, taken in seconds.items():
            with (
                relay.before_datanode(cluster, delay=delay),
                imagedata.open(url, transform=TRAIN, storage_options=relay.THROUGH_RELAY) as dataset,
            ):
                began = time.perf_counter()
                for _ in imagedata.Loader(dataset, 64, shuffle=True, threads=1):
                    pass
                taken.append((time.perf_counter() - began) / len(dataset))
    near, far = (statistics.mean(taken) for taken in seconds.values())
    print(f"  wall ms: {near * 1e3:.3f} without, {far * 1e3:.3f} with; {near / far:.0%} of the rate")


def namenode_calls(cluster: Hdfs, url: str, workers: int, samples: int) -> int:
    """For opening a zip and reading that many samples in forked workers."""

    def work() -> None:
        for index in range(samples // workers):
            dataset.read_bytes(index % len(dataset))

    before = cluster.namenode_calls()
    with imagedata.open(url) as dataset:
        processes = [fork.Process(target=work) for _ in range(workers)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
            assert process.exitcode == 0
    return cluster.namenode_calls() - before


def bytes_to_open(url: str) -> int:
    with imagedata.open(url) as dataset:
        return dataset.stats().bytes_read


def opening_together(cluster: Hdfs, scratch: Path, members: int) -> None:
    with zipfile.ZipFile(path := scratch / "big.zip", "w") as archive:
        for number in range(members):
            archive.writestr(f"train/n{number % 1000:08}/{number:08}.JPEG", b"x")
        directory_at = archive.start_dir
    directory, url = path.stat().st_size - directory_at, cluster.put(path, "/big.zip")
    with fork.Pool(32) as pool:
        read = pool.map(bytes_to_open, [url] * 32, chunksize=1)
    print(
        f"  {sum(read):,} bytes read in all: {sum(read) / directory:.2f} times its directory of {directory:,}"
    )


def main() -> None:
    arguments = sets.parser(__doc__).parse_args()
    with (
        sets.scratch_folder() as scratch,
        running_hdfs(settings={"dfs.datanode.hostname": relay.DATANODE_HOST}) as cluster,
    ):
        folder = sets.write_folder(scratch / "photos", arguments.photos, sets.LONG * arguments.images)
        url = cluster.put(local := sets.packed(folder, "zip"), "/photos.zip")
        print("TRAIN, per image")
        datasets = {
            "local zip": imagedata.open(local, transform=TRAIN),
            "HDFS": imagedata.open(url, transform=TRAIN),
            "HDFS, cached": imagedata.open(url, transform=TRAIN, cache=scratch / "cache"),
        }
        compare(datasets, arguments.rounds)
        print("TRAIN from HDFS through a relay that adds 5 ms to each round trip")
        latency(cluster, url, arguments.rounds)
        print("NameNode calls to open a zip and read from it")
        for workers, samples in ((2, 200), (2, 8000), (16, 8000)):
            print(
                f"  {workers} workers, {samples:,} samples: {namenode_calls(cluster, url, workers, samples)}"
            )
        print("32 processes open a zip of 200,000 members at once")
        opening_together(cluster, scratch, 200_000)


if __name__ == "__main__":
    main()
