"""Segmentation and detection, beside torchvision v2 and Albumentations: python -m benchmarks.targets PHOTOS"""

import json
import random
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from benchmarks import sets
from benchmarks.race import Contender, race
from benchmarks.tasks import FIRST_EPOCH, OURS, Task

_OBJECTS = 7  # in each image, as COCO has on average
_CLASSES = 20


def write_set(folder: Path, photos: Sequence[bytes], count: int) -> Path:
    """The photos in images/, with ellipses at random places as their palette masks and their COCO boxes."""
    rng, images, annotations = random.Random(0), [], []
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for number in range(count):
        (path := folder / f"images/{number:06}.jpg").write_bytes(sets.repeated(photos, number))
        mask = Image.new("P", Image.open(path).size)
        mask.putpalette(rng.randbytes(768))
        width, height = mask.size
        images.append({"id": number, "file_name": path.name, "width": width, "height": height})
        for _ in range(_OBJECTS):
            x, y, label = rng.randrange(width // 2), rng.randrange(height // 2), rng.randint(1, _CLASSES)
            box = [x, y, rng.randint(2, width // 2), rng.randint(2, height // 2)]
            ImageDraw.Draw(mask).ellipse((x, y, x + box[2], y + box[3]), label, 255, 3)
            about = {"category_id": label, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            annotations.append({"id": len(annotations), "image_id": number} | about)
        mask.save(folder / f"masks/{number:06}.png")
    categories = [{"id": label, "name": f"class {label}"} for label in range(1, _CLASSES + 1)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "boxes.json").write_text(json.dumps(coco))
    return folder


def main() -> None:
    arguments = sets.parser(__doc__).parse_args()
    with sets.scratch_folder() as scratch:
        folder = write_set(scratch / "set", arguments.photos, arguments.images)
        archive = sets.zipped(folder)
        for task in (Task.SEG, Task.DET):
            contenders = {
                "torchvision v2": Contender("with_targets.torchvision", folder),
                "Albumentations on OpenCV": Contender("with_targets.albumentations", folder),
                OURS: Contender("with_targets.ours", archive),
                FIRST_EPOCH: Contender("ours.first_epoch", archive, {"maker": "with_targets.ours"}),
            }
            race(task.name, task, folder, contenders, arguments.rounds)


if __name__ == "__main__":
    main()
