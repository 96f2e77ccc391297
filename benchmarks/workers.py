"""imagedata behind a stock DataLoader, and its Loader on two threads: python -m benchmarks.workers PHOTOS"""

from benchmarks import sets
from benchmarks.race import Contender, race
from benchmarks.tasks import Task
from tests.cluster.hadoop import running_hdfs


def main() -> None:
    arguments = sets.parser(__doc__).parse_args()
    with sets.scratch_folder() as scratch, running_hdfs() as cluster:
        folder = sets.write_folder(scratch / "photos", arguments.photos, sets.LONG * arguments.images)
        url = cluster.put(archive := sets.packed(folder, "zip"), "/photos.zip")
        for task, workers in ((Task.TRAIN, 0), (Task.EVAL, 0), (Task.TRAIN, 2)):
            options = {"workers": workers}
            contenders = {
                "torchvision ImageFolder": Contender("pytorch.image_folder", folder, options),
                "imagedata.torch.ImageFolder": Contender("ours_in_pytorch.image_folder", folder, options),
                "imagedata.open, local zip": Contender("ours_in_pytorch.dataset", archive, options),
                "imagedata.open, zip in HDFS": Contender("ours_in_pytorch.dataset", url, options),
            }
            race(
                f"{task.name}, DataLoader with {workers} workers", task, folder, contenders, arguments.rounds
            )
        contenders = {f"threads={n}": Contender("ours.loader", archive, {"threads": n}) for n in (1, 2)}
        race("TRAIN, Loader", Task.TRAIN, folder, contenders, 3 * arguments.rounds)


if __name__ == "__main__":
    main()
