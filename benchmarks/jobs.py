"""Detection, generative and restoration recipes beside their usual loaders: python -m benchmarks.jobs PHOTOS"""

import io
import json
import math
import random
import statistics
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from benchmarks import sets
from benchmarks.race import Contender, take_turns
from benchmarks.tasks import FIRST_EPOCH, OURS, Task

_OBJECTS, _CLASSES, _CORNERS = 7, 20, 24  # in each image, as COCO has on average; in all; and of each polygon
_PEERS = {
    Task.SSD: "torchvision v2",
    Task.LSJ: "torchvision v2",
    Task.YOLO: "Ultralytics' dataset",
    Task.T2I: "torchvision",
    Task.PAIR: "Pillow",
}


def write_objects(folder: Path, photos: Sequence[bytes], count: int) -> None:
    """Photos with a longer side of 640, and made-up polygons as a COCO file and as YOLO's boxes."""
    rng, images, annotations = random.Random(0), [], []
    resized = [_resize(photo, 640 / max(sets.rgb(photo).size)) for photo in photos]
    for name in ("images", "labels"):
        (folder / name).mkdir(parents=True)
    for number in range(count):
        (path := folder / f"images/{number:06}.jpg").write_bytes(sets.repeated(resized, number))
        (width, height), lines = Image.open(path).size, []
        images.append({"id": number, "file_name": path.name, "width": width, "height": height})
        for _ in range(_OBJECTS):
            label, across, down = rng.randrange(_CLASSES), rng.uniform(0.03, 0.5), rng.uniform(0.03, 0.5)
            x, y = rng.uniform(across / 2, 1 - across / 2), rng.uniform(down / 2, 1 - down / 2)
            lines.append(f"{label} {x} {y} {across} {down}\n")
            angles = [2 * math.pi * corner / _CORNERS for corner in range(_CORNERS)]
            points = [
                ((x + across / 2 * math.cos(a)) * width, (y + down / 2 * math.sin(a)) * height)
                for a in angles
            ]
            box = [(x - across / 2) * width, (y - down / 2) * height, across * width, down * height]
            about = {"category_id": label, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            about["segmentation"] = [[value for point in points for value in point]]
            annotations.append({"id": len(annotations), "image_id": number} | about)
        (folder / f"labels/{number:06}.txt").write_text("".join(lines))
    categories = [{"id": label, "name": f"class {label}"} for label in range(_CLASSES)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "boxes.json").write_text(json.dumps(coco))


def write_large_photos(folder: Path, photos: Sequence[bytes], count: int) -> None:
    """With a shorter side of 1,300 and a photo's fine detail, in several ratios."""
    (folder / "images/all").mkdir(parents=True)
    sizes = [(1300, 1300), (1733, 1300), (1300, 1733), (1950, 1300)]
    for number in range(count):
        (image,) = sets.tiled(photos[number:] or photos, 1, sizes[number % len(sizes)], 3)
        image.save(folder / f"images/all/{number:06}.jpg", quality=90)


def write_pairs(folder: Path, photos: Sequence[bytes], count: int) -> None:
    for name in ("HR", "LR"):
        (folder / name).mkdir(parents=True)
    for number, image in enumerate(sets.tiled(photos, count, (2040, 1356), 4)):
        image.save(folder / f"HR/{number:04}.png")
        image.resize((510, 339)).save(folder / f"LR/{number:04}x4.png")


def _resize(photo: bytes, factor: float) -> bytes:
    image = sets.rgb(photo)
    image.resize([round(side * factor) for side in image.size]).save(out := io.BytesIO(), "JPEG", quality=95)
    return out.getvalue()


def measure(task: Task, folder: Path, rounds: int) -> None:
    archive = folder.with_suffix(".zip")
    contenders = {_PEERS[task]: Contender("jobs.stock", folder), OURS: Contender("jobs.ours", archive)}
    if task in (Task.PAIR, Task.YOLO):
        contenders[f"{OURS}, decoded_cache"] = Contender("jobs.ours", archive, {"decoded_cache": True})
    contenders[FIRST_EPOCH] = Contender("ours.first_epoch", archive, {"maker": "jobs.ours"})
    if task is Task.T2I:
        contenders[f"{OURS}, buckets"] = Contender("jobs.ours", archive, {"buckets": True})
    print(f"\n{task.name}: {task.value}\n\n| | CPU ms | rate | peak MB |\n|---|---|---|---|")
    with take_turns(task, contenders, rounds) as (_, runs):
        for name, (_, costs, peak) in runs.items():
            pairs = zip(runs[_PEERS[task]].costs, costs, strict=True)
            rate = statistics.median(theirs.cpu / ours.cpu for theirs, ours in pairs)
            cost = statistics.median(each.cpu for each in costs)
            print(f"| {name} | {cost * 1e3:.2f} | {rate:.2f} | {peak:.0f} |", flush=True)


def main() -> None:
    parser, names = sets.parser(__doc__), [task.name for task in _PEERS]
    parser.add_argument("--parts", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    # Ultralytics keeps its last 128 decoded images, which must be a small share of the set, as in a real job.
    writers = {
        Task.T2I: (write_large_photos, 1 / 8),
        Task.PAIR: (write_pairs, 1 / 16),
        Task.YOLO: (write_objects, 3),
    }
    with sets.scratch_folder() as scratch:
        for task in map(Task.__getitem__, arguments.parts):
            write, share = writers.get(task, (write_objects, 1 / 4))
            write(folder := scratch / task.name, arguments.photos, round(arguments.images * share))
            sets.zipped(folder)
            measure(task, folder, arguments.rounds)


if __name__ == "__main__":
    main()
