"""Each container, on disk and in HDFS, and as_dataset beside tf.data: python -m benchmarks.formats PHOTOS"""

from pathlib import Path

import imagedata
from benchmarks import sets
from benchmarks.race import Contender, race
from benchmarks.tasks import BATCH, Task
from tests.cluster.hadoop import running_hdfs


def share_read(source: str | Path, size: int) -> float:
    """Of the source, in its first shuffled epoch with the index saved."""
    imagedata.open(source).close()
    with imagedata.open(source, transform=imagedata.transforms.CenterCrop(8)) as dataset:
        for _ in imagedata.Loader(dataset, BATCH, shuffle=True):
            pass
        return dataset.stats().bytes_read / size


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def main() -> None:
    arguments = sets.parser(__doc__).parse_args()
    with sets.scratch_folder() as scratch, running_hdfs() as cluster:
        folder = sets.write_folder(scratch / "photos", arguments.photos, 2 * arguments.images)
        paths = {suffix: sets.packed(folder, suffix) for suffix in ("zip", "tar", "tfrecord", "parquet")}
        paths["files"] = folder
        urls = {name: cluster.put(path, path.name) for name, path in paths.items()}
        for place, sources in (("on disk", paths), ("in HDFS", urls)):
            shares = (
                f"{name} {share_read(each, size_of(paths[name])):.2f}" for name, each in sources.items()
            )
            print(f"\nBytes read per byte stored {place}: {', '.join(shares)}")
            contenders = {name: Contender("ours.loader", source) for name, source in sources.items()}
            race(f"TRAIN {place}", Task.TRAIN, folder, contenders, arguments.rounds)
        contenders = {
            "tf.data": Contender("tf_data.records", paths["tfrecord"]),
            "tf.data, not antialiased": Contender("tf_data.records", paths["tfrecord"], {"antialias": False}),
            "as_dataset": Contender("ours_in_tensorflow.dataset", paths["tfrecord"]),
        }
        race("TRAIN from TFRecord into TensorFlow", Task.TRAIN, folder, contenders, arguments.rounds)


if __name__ == "__main__":
    main()
