"""Training recipes with augmentation, beside the peers: python -m benchmarks.recipes PHOTOS"""

from pathlib import Path

from benchmarks import sets
from benchmarks.race import Contender, Score, race
from benchmarks.tasks import BATCH, FIRST_EPOCH, OURS, Task

RECIPES = (Task.TRIVIAL, Task.JITTER, Task.DEIT, Task.DINO)


def measure(task: Task, folder: Path, rounds: int) -> dict[str, Score]:
    archive = sets.packed(folder, "zip")
    ours = "ours.loader" if task is Task.DINO else "ours_in_pytorch.loader"
    contenders = {"torchvision ImageFolder": Contender("pytorch.image_folder", folder)}
    if task in (Task.JITTER, Task.DINO):
        contenders["Albumentations on OpenCV"] = Contender("opencv.image_folder", folder)
    contenders |= {
        "DALI on the CPU": Contender("dali.files", folder),
        OURS: Contender(ours, archive),
        FIRST_EPOCH: Contender("ours.first_epoch", archive, {"maker": ours}),
        f"{OURS}, two threads": Contender(ours, archive, {"threads": 2}),
    }
    return race(task.name, task, folder, contenders, rounds)


def through_timms_loader(folder: Path, rounds: int) -> None:
    for maker in ("with_timm.loader", "with_timm.prefetching_loader"):
        contenders = {
            "torchvision ImageFolder": Contender(maker, folder, {"ours": False}),
            "imagedata.torch.ImageFolder": Contender(maker, sets.packed(folder, "zip"), {"ours": True}),
        }
        race(f"DEIT through {maker}", Task.DEIT, folder, contenders, rounds)


def main() -> None:
    parser, names = sets.parser(__doc__), [*(task.name for task in RECIPES), "timm"]
    parser.add_argument("--parts", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    if arguments.images % BATCH:
        parser.error(f"--images must be a multiple of {BATCH}, since DALI gives only full batches")
    with sets.scratch_folder() as scratch:
        folder = sets.write_folder(scratch / "photos", arguments.photos, arguments.images)
        for part in arguments.parts:
            if part == "timm":
                through_timms_loader(folder, arguments.rounds)
            else:
                measure(Task[part], folder, arguments.rounds)


if __name__ == "__main__":
    main()
