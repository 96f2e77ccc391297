"""Detection, generative and restoration recipes. Each maker imports its own library."""

import collections
import json
import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.tasks import Epoch, Task

_BATCH = 16


def ours(source: str, task: Task, buckets: bool = False, **options: Any) -> Epoch:
    import imagedata
    from imagedata import transforms as T

    flip = T.RandomHorizontalFlip()
    if task is Task.PAIR:
        sides = [imagedata.open(f"{source}/{name}", labels=False, **options) for name in ("LR", "HR")]
        dataset = imagedata.align(sides, [T.RandomCrop(64), flip, T.RandomRotate90()])
    elif task is Task.T2I:
        fit = (
            [T.AspectBuckets(512, "center", "lanczos")]
            if buckets
            else [T.Resize(512, "lanczos"), T.CenterCrop(512)]
        )
        dataset = imagedata.open(f"{source}/images", labels=False, transform=[*fit, T.Normalize(0.5, 0.5)])
    elif task is Task.YOLO:
        affine = T.RandomAffine(0, (0.05, 0.05), (0.5, 1.5), interpolation="bilinear", fill=114)
        steps = [
            T.Mosaic(640),
            affine,
            T.CenterCrop(640),
            T.SanitizeBoundingBoxes(2, min_visible=0.1),
            flip,
            T.RandomHSV(),
        ]
        dataset = imagedata.open(
            f"{source}/images", boxes=f"{source}/labels", transform=steps, dtype="uint8", **options
        )
    else:
        steps = [*_list_detection_steps(T, task), flip, T.Normalize(0, 1), T.SanitizeBoundingBoxes()]
        options = {"object_fields": ["masks"]} if task is Task.LSJ else {}
        dataset = imagedata.open(f"{source}/images", boxes=f"{source}/boxes.json", transform=steps, **options)
    # SSD's images keep their own sizes, and a model for them takes a list.
    return imagedata.Loader(dataset, 1 if task is Task.SSD else _BATCH, shuffle=True, threads=1).__iter__


def stock(source: str, task: Task) -> Epoch:
    folder = Path(source)
    if task is Task.YOLO:
        return _ultralytics(folder)
    load = (
        _pillow_pair
        if task is Task.PAIR
        else _diffusers()
        if task is Task.T2I
        else _torchvision(folder, task)
    )
    paths = sorted(folder.glob("HR/*" if task is Task.PAIR else "images/**/*.jpg"))
    # One sample at a time, which spares the peer the cost of collating.
    return lambda: ((None, [load(path)]) for path in random.sample(paths, len(paths)))


def _list_detection_steps(steps: Any, task: Task) -> list[Any]:
    if task is Task.SSD:
        return [steps.RandomPhotometricDistort(), steps.RandomZoomOut(), steps.RandomIoUCrop()]
    return [steps.ScaleJitter((1024, 1024)), steps.RandomCrop(1024, pad_if_needed=True)]


def _torchvision(folder: Path, task: Task) -> Callable[[Path], Any]:
    import torch
    from pycocotools import mask as coco
    from torchvision import ops, tv_tensors
    from torchvision.transforms import v2

    last = [
        v2.RandomHorizontalFlip(),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.SanitizeBoundingBoxes(),
    ]
    steps, objects = v2.Compose([*_list_detection_steps(v2, task), *last]), collections.defaultdict(list)
    for each in json.loads((folder / "boxes.json").read_text())["annotations"]:
        objects[each["image_id"]].append(each)

    def load(path: Path) -> Any:
        image, own = Image.open(path).convert("RGB"), objects[int(path.stem)]
        size, boxes = (
            image.size[::-1],
            ops.box_convert(torch.tensor([each["bbox"] for each in own]), "xywh", "xyxy"),
        )
        target = {
            "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size),
            "labels": torch.tensor([each["category_id"] for each in own]),
        }
        if task is Task.LSJ:
            masks = [coco.decode(coco.merge(coco.frPyObjects(each["segmentation"], *size))) for each in own]
            target["masks"] = tv_tensors.Mask(torch.stack(list(map(torch.from_numpy, masks))))
        return steps(image, target)

    return load


def _diffusers() -> Callable[[Path], Any]:
    """As the training scripts of diffusers have it."""
    from torchvision import transforms

    resize = transforms.Resize(512, transforms.InterpolationMode.LANCZOS)
    last = [transforms.ToTensor(), transforms.Normalize([0.5], [0.5])]
    steps = transforms.Compose([resize, transforms.CenterCrop(512), *last])
    return lambda path: steps(Image.open(path).convert("RGB"))


def _pillow_pair(path: Path) -> Any:
    small = Image.open(path.parent.parent / f"LR/{path.stem}x4.png")
    left, top = random.randint(0, small.width - 64), random.randint(0, small.height - 64)
    box, flips, turns = (left, top, left + 64, top + 64), random.choice((1, -1)), random.randrange(4)
    patches = small.crop(box), Image.open(path).crop([4 * side for side in box])
    return [
        np.rot90(np.asarray(each)[:, ::flips], turns).transpose(2, 0, 1).astype(np.float32)
        for each in patches
    ]


def _ultralytics(folder: Path) -> Epoch:
    os.environ.update(
        YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=str(folder)
    )
    import cv2
    from ultralytics.cfg import get_cfg
    from ultralytics.data import augment
    from ultralytics.data.build import build_yolo_dataset

    cv2.setNumThreads(0)
    # Where Albumentations is installed, Ultralytics adds blurs that are no part of the recipe.
    augment.Albumentations.__call__ = lambda self, labels: labels
    about = {"names": dict(enumerate(map(str, range(20)))), "nc": 20, "channels": 3}
    dataset = build_yolo_dataset(get_cfg(), str(folder / "images"), _BATCH, about)
    return lambda: ((None, [dataset[i]]) for i in random.sample(range(len(dataset)), len(dataset)))
