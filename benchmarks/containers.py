"""Arrow, LMDB, RecordIO and MDS beside a zip and their own readers: python -m benchmarks.containers PHOTOS"""

import json
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import imagedata
from benchmarks import sets
from benchmarks.formats import share_read
from benchmarks.measuring import timed
from benchmarks.race import Contender, take_turns
from benchmarks.tasks import Task
from tests.cluster.hadoop import running_hdfs
from tests.formats import containers

_READERS = Path(__file__).parent / "contenders/own_readers.py"


def write_all(folder: Path, images: Sequence[bytes]) -> dict[str, Path]:
    labels = np.arange(len(images)) % 10
    (folder / "mds").mkdir(parents=True)
    columns = {"image": images, "label": [label.tobytes() for label in labels]}
    shard = containers.write_mds(folder / "mds/shard.mds", columns, {"image": "bytes", "label": "int"})
    about = {"column_encodings": ["bytes", "int"], "column_names": list(columns), "column_sizes": [None, 8]}
    about |= {
        "raw_data": {"basename": shard.name, "bytes": shard.stat().st_size, "hashes": {}},
        "zip_data": None,
    }
    about |= {"compression": None, "format": "mds", "hashes": [], "samples": len(images), "size_limit": None}
    (folder / "mds/index.json").write_text(json.dumps({"shards": [about | {"version": 2}], "version": 2}))
    return {
        "arrow": containers.write_arrow(folder / "set.arrow", {"image": images, "label": labels}, rows=100),
        "lmdb": containers.write_lmdb(folder / "lmdb", containers.number_keys(images, labels)),
        "recordio": containers.write_recordio(folder / "set.rec", images, labels),
        "mds": folder / "mds",
    }


def main() -> None:
    parser = sets.parser(__doc__)
    parser.add_argument("--old-python", help="of an environment with mxnet, mosaicml-streaming and Pillow")
    parser.add_argument(
        "--many", type=int, default=1_000_000, help="thumbnails in the sets that are only opened"
    )
    arguments = parser.parse_args()
    pythons = dict.fromkeys(("arrow", "lmdb"), sys.executable) | dict.fromkeys(
        ("recordio", "mds"), arguments.old_python
    )
    with sets.scratch_folder() as scratch:
        images = [sets.repeated(arguments.photos, number) for number in range(4 * arguments.images)]
        paths = {"zip": sets.zipped(sets.write_folder(scratch / "photos", arguments.photos, len(images)))}
        paths |= write_all(scratch / "sets", images)
        with running_hdfs() as cluster:
            size = sum(map(len, images))
            shares = {name: share_read(cluster.put(path, path.name), size) for name, path in paths.items()}
        print(
            "| | CPU ms | times a zip's | bytes from HDFS for each of the images' | rate beside its own reader |"
        )
        contenders = {name: Contender("ours.loader", path) for name, path in paths.items()}
        with take_turns(Task.TRAIN, contenders, arguments.rounds) as (_, runs):
            for name, (_, costs, _) in runs.items():
                cost, rate = statistics.median(each.cpu for each in costs), ""
                ratio = statistics.median(
                    ours.cpu / zips.cpu for ours, zips in zip(costs, runs["zip"].costs, strict=True)
                )
                if python := pythons.get(name):
                    rate = (
                        f"{float(subprocess.check_output([python, _READERS, name, paths[name]])) / cost:.1f}"
                    )
                print(
                    f"| {name} | {cost * 1e3:.3f} | {ratio:.2f} | {shares[name]:.3f} | {rate} |", flush=True
                )
        small = sets.thumbnails(arguments.photos[:100]) * (arguments.many // 100)
        for name, path in write_all(scratch / "many", small).items():
            cost, dataset = timed(lambda path=path: imagedata.open(path))
            print(f"{name}: {len(dataset):,} samples open in {cost.wall:.1f} s")


if __name__ == "__main__":
    main()
