"""Images with their masks or boxes. Each maker imports its own library."""

import collections
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.tasks import MEAN, STD, Epoch, Task


def ours(source: str, task: Task) -> Epoch:
    import imagedata
    from benchmarks.contenders.ours import steps

    labels = {"masks": f"{source}/masks"} if task is Task.SEG else {"boxes": f"{source}/boxes.json"}
    dataset = imagedata.open(f"{source}/images", **labels, transform=steps(task))
    return imagedata.Loader(dataset, task.batch, shuffle=True, threads=1).__iter__


def torchvision(source: str, task: Task) -> Epoch:
    import torch
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    last = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
    steps = v2.Compose([*task.views(v2)[0], *last, v2.ToPureTensor()])

    def load(path: Path, target: Any) -> Any:
        image = Image.open(path).convert("RGB")
        if task is Task.SEG:
            image, mask = steps(image, tv_tensors.Mask(Image.open(target)))
            return image, mask[0].long()
        boxes = tv_tensors.BoundingBoxes(target[:, :4], format="XYXY", canvas_size=image.size[::-1])
        return steps(image, {"boxes": boxes, "labels": torch.from_numpy(target[:, 4]).long()})

    return _epoch(Path(source), task, load)


def albumentations(source: str, task: Task) -> Epoch:
    from benchmarks.contenders.opencv import A, ToTensorV2, read_rgb

    flip, last = A.HorizontalFlip(), [A.Normalize(MEAN, STD), ToTensorV2()]
    crop = A.RandomCrop(480, 480, pad_if_needed=True, fill_mask=255)
    segmentation = A.Compose([A.SmallestMaxSize(list(range(260, 1040))), flip, crop, *last])
    wide, tall = (
        A.Compose([A.LongestMaxSize(max_size_hw=bounds), flip, *last], A.BboxParams("pascal_voc"))
        for bounds in ((800, 1333), (1333, 800))
    )

    def load(path: Path, target: Any) -> Any:
        image = read_rgb(str(path))
        if task is Task.SEG:  # OpenCV would give a palette's colours
            results = segmentation(image=image, mask=np.asarray(Image.open(target)))
            return results["image"], results["mask"].long()
        results = (wide if image.shape[1] > image.shape[0] else tall)(image=image, bboxes=target)
        return results["image"], {"boxes": results["bboxes"][:, :4], "labels": results["bboxes"][:, 4]}

    return _epoch(Path(source), task, load)


def _epoch(folder: Path, task: Task, load: Callable[[Path, Any], Any]) -> Epoch:
    from benchmarks.contenders.pytorch import batched

    paths, boxes = sorted(folder.glob("images/*")), collections.defaultdict(list)
    for each in json.loads((folder / "boxes.json").read_text())["annotations"]:
        x, y, width, height = each["bbox"]
        boxes[each["image_id"]].append([x, y, x + width, y + height, each["category_id"]])

    class Samples:
        def __len__(self) -> int:
            return len(paths)

        def __getitem__(self, i: int) -> Any:
            path = paths[i]
            return load(path, folder / f"masks/{path.stem}.png" if task is Task.SEG else np.float32(boxes[i]))

    return batched(Samples(), task)
