"""imagedata beside what one might pick instead: make bench PHOTOS=folder"""

import os
from collections.abc import Sequence
from pathlib import Path

from benchmarks import recipes, sets
from benchmarks.race import Contender, race
from benchmarks.tasks import BATCH, FIRST_EPOCH, OURS, Task
from tests.cluster.downloads import libhdfs_environment
from tests.cluster.hadoop import running_hdfs

PARTS = ("local", "hdfs", "sizes", "agreement")


def local(folder: Path, rounds: int, chart: Path) -> None:
    from benchmarks.chart import draw  # not at the top, which every contender's process imports

    contenders = {
        "torchvision ImageFolder": Contender("pytorch.image_folder", folder),
        "zipfile + Pillow": Contender("archives.zip_on_disk", sets.packed(folder, "zip")),
        "WebDataset": Contender("archives.web_dataset", sets.packed(folder, "tar")),
        "torchvision v2, decode_jpeg": Contender("pytorch.decode_jpeg", folder),
        "tf.data": Contender("tf_data.records", sets.packed(folder, "tfrecord")),
        "DALI on the CPU": Contender("dali.files", folder),
        OURS: Contender("ours.loader", sets.packed(folder, "zip")),
    }
    archive = sets.packed(folder, "zip")
    first = {FIRST_EPOCH: Contender("ours.first_epoch", archive)}
    turbo = {
        "TurboLoader": Contender("turbo.tar", sets.packed(folder, "tar")),
        "TurboLoader, not antialiased": Contender(
            "turbo.tar", sets.packed(folder, "tar"), {"antialias": False}
        ),
    }
    indexed = {f"{OURS}, dataset[i]": Contender("ours.indexed", archive)}
    tasks = {
        Task.TRAIN: contenders | first | turbo,
        Task.EVAL: contenders | first,
        Task.RAW: contenders | indexed,
    }
    results = {task: race(task.name, task, folder, each, rounds) for task, each in tasks.items()}
    del results[Task.RAW]
    draw(results | {task: recipes.measure(task, folder, rounds) for task in recipes.RECIPES}, chart)


def hdfs(folder: Path, rounds: int) -> None:
    os.environ.update(libhdfs_environment())
    with running_hdfs() as cluster:
        url = cluster.put(archive := sets.packed(folder, "zip"), "/photos.zip")
        contenders = {
            "zipfile over pyarrow": Contender("archives.zip_over_pyarrow", url),
            "zipfile over hdfs-native": Contender("archives.zip_over_hdfs_native", url),
            OURS: Contender("ours.loader", url),
            f"{OURS}, local zip": Contender("ours.loader", archive),
        }
        race("TRAIN from a zip in HDFS", Task.TRAIN, folder, contenders, rounds)


def sizes(photos: Sequence[bytes], scratch: Path, rounds: int) -> None:
    for title, task, images, count, suffix in (
        ("12 megapixels, enlarged", Task.TRAIN, sets.enlarged(photos, 16), BATCH, "jpg"),
        ("12 megapixels, mosaics", Task.TRAIN, sets.mosaics(photos, 16), BATCH, "jpg"),
        ("32-pixel PNGs", Task.THUMB, sets.thumbnails(photos), 128 * BATCH, "png"),
    ):
        folder = sets.write_folder(scratch / title, images, count, suffix)
        contenders = {
            "torchvision ImageFolder": Contender("pytorch.image_folder", folder),
            OURS: Contender("ours.loader", sets.packed(folder, "zip")),
        }
        if suffix == "jpg":
            contenders[FIRST_EPOCH] = Contender("ours.first_epoch", sets.packed(folder, "zip"))
        race(title, task, folder, contenders, rounds)


def main() -> None:
    parser = sets.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--chart", type=Path, default="docs/speed.svg")
    arguments = parser.parse_args()
    photos, rounds = arguments.photos, arguments.rounds
    if arguments.images % BATCH:
        parser.error(f"--images must be a multiple of {BATCH}, since DALI gives only full batches")
    with sets.scratch_folder() as scratch:
        folder = sets.write_folder(scratch / "photos", photos, arguments.images)
        if "local" in arguments.parts:
            local(folder, rounds, arguments.chart)
        if "hdfs" in arguments.parts:
            hdfs(sets.write_folder(scratch / "long", photos, sets.LONG * arguments.images), rounds)
        if "sizes" in arguments.parts:
            sizes(photos, scratch, rounds)
        if "agreement" in arguments.parts:
            from benchmarks import agreement

            agreement.report(sets.write_folder(scratch / "once", photos, len(photos)))


if __name__ == "__main__":
    main()
