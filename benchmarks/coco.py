"""Opening a COCO file of the size of train2017's, beside pycocotools: python -m benchmarks.coco [SHARE]

The annotations are made up, with polygons of the real ones' mean length. Each figure comes from a new process.
SHARE, such as 0.2, makes the file smaller.
"""

import contextlib
import io
import json
import multiprocessing
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import imagedata
from benchmarks import sets
from benchmarks.measuring import in_new_process
from benchmarks.scale import row

IMAGES, BOXES = 118_000, 860_000
_POINTS = 27  # of a polygon, which gives a file of the real one's 470 MB


def write(folder: Path, share: float) -> None:
    count, boxes = int(IMAGES * share), int(BOXES * share)
    (images := folder / "images").mkdir()
    Image.new("L", (640, 480)).save(out := io.BytesIO(), "PNG")
    for number in range(count):
        (images / f"{number:012d}.jpg").write_bytes(out.getvalue())
    draws = np.random.default_rng(0)
    polygons = [
        json.dumps([draws.uniform(0, 480, 2 * _POINTS).round(2).tolist()], separators=(",", ":"))
        for _ in range(1000)
    ]
    listed = [{"id": n, "file_name": f"{n:012d}.jpg", "width": 640, "height": 480} for n in range(count)]
    categories = [{"id": n, "name": f"class {n}"} for n in range(1, 91)]
    with (folder / "coco.json").open("w") as file:
        file.write(json.dumps({"images": listed, "categories": categories})[:-1] + ', "annotations": [')
        for n, box in enumerate(draws.uniform(1, 240, (boxes, 4)).round(2).tolist()):
            rest = {"area": box[2] * box[3], "iscrowd": 0, "image_id": n * 7919 % count, "bbox": box}
            rest |= {"category_id": n % 90 + 1, "id": n}
            file.write(f'{"," * bool(n)}{{"segmentation": {polygons[n % 1000]}, {json.dumps(rest)[1:]}')
        file.write("]}")


def open_with_pycocotools(folder: Path) -> Any:
    from pycocotools.coco import COCO

    with contextlib.redirect_stdout(io.StringIO()):
        return COCO(folder / "coco.json")


def open_ours(folder: Path) -> Any:
    dataset = imagedata.open(folder / "images", boxes=folder / "coco.json")
    return dataset, dataset[-1]


def open_with_masks(folder: Path) -> Any:
    dataset = imagedata.open(folder / "images", boxes=folder / "coco.json", object_fields=["masks"])
    return dataset, dataset[-1]


def memory_of_a_worker(folder: Path) -> str:
    """Private_Dirty counts the pages that a forked worker has copied or made."""

    def private() -> float:
        lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty")) / 1000

    def work() -> None:
        dataset[0]
        before = private()
        boxes = sum(len(dataset[i][1]["boxes"]) for i in range(len(dataset)))
        os.write(
            write_end,
            f"A forked worker adds {private() - before:.1f} MB while it reads all {boxes:,} objects.".encode(),
        )

    dataset = imagedata.open(
        folder / "images",
        boxes=folder / "coco.json",
        object_fields=["masks"],
        mode="L",
        dtype="uint8",
        transform=imagedata.transforms.Resize(8),
    )
    read_end, write_end = os.pipe()
    (worker := multiprocessing.get_context("fork").Process(target=work)).start()
    os.close(write_end)
    worker.join()
    return os.read(read_end, 1000).decode()


def main() -> None:
    with sets.scratch_folder() as folder:
        in_new_process(write, folder, float(sys.argv[1]) if sys.argv[1:] else 1)
        print(f"{(folder / 'coco.json').stat().st_size / 1e6:.0f} MB of JSON\n")
        print("| | wall s | CPU s | private MB added | private MB in all | peak MB |\n" + "|---" * 6 + "|")
        for name, work in (
            ("pycocotools", open_with_pycocotools),
            ("first open, with polygons", open_with_masks),
            ("later open, with polygons", open_with_masks),
            ("first open, boxes only", open_ours),
            ("later open, boxes only", open_ours),
        ):
            print(in_new_process(row, name, work, folder), flush=True)
        print("\n" + in_new_process(memory_of_a_worker, folder))


if __name__ == "__main__":
    main()
