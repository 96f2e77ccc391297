"""Train and validate Ultralytics' YOLO on a set where it lies, such as a zip in HDFS. Written for ultralytics 8.4.190.

    python examples/train_yolo.py hdfs://namenode:8020/data/coco.zip yolo11n.yaml
    torchrun --nproc-per-node=2 examples/train_yolo.py hdfs://namenode:8020/data/coco.zip yolo11n-seg.yaml --device 0,1

The set holds data.yaml, images/train, images/val and their labels. The model's name chooses detection, segmentation or
pose. A .pt file with --epochs 0 is only validated.
"""

import argparse
import contextlib
import functools
import math
import os
from typing import Any
from unittest import mock

import numpy as np
import torch
from torchvision.ops import box_convert
from ultralytics import YOLO
from ultralytics.utils.torch_utils import strip_optimizer

import imagedata
import imagedata.torch
from imagedata import transforms as T

GREY, STRIDE = 114, 32
OBJECT_FIELDS = {"detect": [], "segment": ["masks"], "pose": ["keypoints"]}
FIELDS = ("images", "labels", "keys", "original_sizes", "matrices")
RANKS = int(os.environ.get("WORLD_SIZE", 1))


def make_training_steps(args: Any, mosaic: float) -> list[Any]:
    """`args` are Ultralytics' settings. Its shift is a share of the result, which is half as large as the canvas."""
    shift, scale = (args.translate / 2,) * 2, (1 - args.scale, 1 + args.scale)
    return [
        T.Mosaic(args.imgsz, mosaic, GREY),
        T.RandomAffine(args.degrees, shift, scale, args.shear, "bilinear", GREY),
        T.CenterCrop(args.imgsz),
        T.SanitizeBoundingBoxes(2, min_visible=0.1),
        *([T.RandomHorizontalFlip(args.fliplr)] if args.fliplr else []),
        T.RandomHSV(args.hsv_h, args.hsv_s, args.hsv_v),
    ]


def make_validation_steps(dataset: imagedata.Dataset, side: int) -> list[Any]:
    """The longer side becomes `side`, on the smallest canvas that leaves every image a margin."""
    inner = np.ceil(side * (dataset.sizes / dataset.sizes.max(1, keepdims=True)).max(0)).astype(int)
    outer = [math.ceil(length / STRIDE + 0.5) * STRIDE for length in inner]
    return [T.Letterbox(inner, GREY), T.Letterbox(outer, GREY, upscale=False)]


def to_ultralytics(batch: tuple[Any, ...], mask_ratio: int) -> dict[str, Any]:
    """It runs in the Loader's threads."""
    images, labels, keys, original_sizes, matrices = batch
    size, result = torch.tensor(images.shape[:1:-1]), {}
    if "masks" in labels[0]:
        labels, result["masks"], result["sem_masks"] = zip(
            *(overlay(each, mask_ratio) for each in labels), strict=True
        )
        result = {name: torch.stack(maps) for name, maps in result.items()}
    if "keypoints" in labels[0]:
        result["keypoints"] = torch.cat([each["keypoints"] for each in labels]) / torch.tensor([*size, 1])
    boxes = torch.cat([each["boxes"] for each in labels])
    return result | {
        "img": images,
        "cls": torch.cat([each["labels"] for each in labels]).float()[:, None],
        "bboxes": box_convert(boxes, "xyxy", "cxcywh") / size.repeat(2),
        "batch_idx": torch.cat(
            [torch.full((len(each["boxes"]),), float(n)) for n, each in enumerate(labels)]
        ),
        "im_file": keys,
        "ori_shape": list(map(tuple, original_sizes.tolist())),
        "resized_shape": [tuple(images.shape[2:])] * len(images),
        "ratio_pad": [((down[1], across[0]), (across[2], down[2])) for across, down, _ in matrices.tolist()],
    }


def overlay(label: dict[str, Any], ratio: int) -> tuple[dict[str, Any], torch.Tensor, torch.Tensor]:
    """The objects by falling area, and two small maps: of their numbers from 1, and of their classes."""
    masks = label["masks"][:, ratio // 2 :: ratio, ratio // 2 :: ratio]
    order = masks.sum((1, 2)).argsort(descending=True)
    numbers = torch.zeros(masks.shape[1:], dtype=torch.int32)
    for number, mask in enumerate(masks[order], 1):
        numbers[mask > 0] = number
    classes = torch.cat([torch.zeros(1), label["labels"][order]])[numbers]
    return {"boxes": label["boxes"][order], "labels": label["labels"][order], "masks": None}, numbers, classes


class Batches:
    """Our Loader, with the attributes that Ultralytics reads from its own."""

    num_workers, drop_last = 0, False

    def __init__(self, dataset: imagedata.Dataset, batch_size: int, args: Any, trains: bool) -> None:
        steps = (
            make_training_steps(args, args.mosaic) if trains else make_validation_steps(dataset, args.imgsz)
        )
        self.dataset = range(len(dataset))  # Ultralytics needs only its length
        self.batch_size = batch_size
        self.sampler = self.loader = imagedata.torch.Loader(
            dataset.with_transform(steps),
            batch_size,
            shuffle=trains,
            seed=args.seed,
            distributed=RANKS > 1,
            fields=FIELDS,
            batch_transform=functools.partial(to_ultralytics, mask_ratio=args.mask_ratio),
        )

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Any:
        return iter(self.loader)

    def reset(self) -> None:
        """Each pass starts afresh anyway."""


def open_split(root: str, split: str, task: str) -> imagedata.Dataset:
    options = {"boxes": f"{root}/data.yaml", "object_fields": OBJECT_FIELDS[task], "dtype": "uint8"}
    return imagedata.open(f"{root}/images/{split}", **options)


def describe_set(root: str, task: str) -> dict[str, Any]:
    """What Ultralytics would take from data.yaml."""
    val = open_split(root, "val", task)
    about = {"train": "train", "val": "val", "names": dict(enumerate(val.classes)), "nc": len(val.classes)}
    shape = {"kpt_shape": list(val.annotations(0)["keypoints"].shape[1:])} if task == "pose" else {}
    return about | shape | {"channels": 3}


def make_trainer(stock: type, root: str) -> type:
    class Trainer(stock):
        def get_dataset(self) -> dict[str, Any]:
            self.world_size = RANKS  # Ultralytics counts only GPUs
            return describe_set(root, self.args.task)

        def get_dataloader(self, split: str, batch_size: int, rank: int, mode: str) -> Batches:
            return Batches(open_split(root, split, self.args.task), batch_size, self.args, mode == "train")

        def _close_dataloader_mosaic(self) -> None:
            loader = self.train_loader.loader
            loader.dataset = loader.dataset.with_transform(make_training_steps(self.args, mosaic=0))

        def final_eval(self) -> None:
            """The last epoch was validated already. Ultralytics would look for the set on the disk to do it again."""
            if int(os.environ.get("RANK", 0)) == 0:
                strip_optimizer(self.last)
                strip_optimizer(self.best)

        def _setup_ddp(self) -> None:
            if self.device.type == "cpu":
                torch.distributed.init_process_group("gloo")
            else:
                super()._setup_ddp()

    return Trainer


def allow_ranks_on_the_cpu() -> Any:
    """Ultralytics names a GPU for each rank's model."""

    class OnTheCpu(torch.nn.parallel.DistributedDataParallel):
        def __init__(self, module: Any, device_ids: Any, **options: Any) -> None:
            super().__init__(module, **options)

    return mock.patch("torch.nn.parallel.DistributedDataParallel", OnTheCpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("root", help="a folder or an archive, on any storage")
    parser.add_argument("model", help="one of Ultralytics' .yaml files, or trained weights")
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--batch", type=int, default=16, help="over all ranks")
    parser.add_argument("--device", default="0" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--out", default="runs", help="a folder")
    args = parser.parse_args()

    model = YOLO(args.model)
    classes = model.task_map[model.task]
    settings = {"model": args.model, "task": model.task, "data": "data.yaml", "plots": False, "amp": False}
    settings |= {"imgsz": args.size, "batch": args.batch, "device": args.device}
    settings |= {"project": os.path.abspath(args.out), "name": model.task, "exist_ok": True}
    if args.epochs:
        trainer = make_trainer(classes["trainer"], args.root)(
            overrides=settings | {"epochs": args.epochs, "nbs": args.batch}
        )
        with allow_ranks_on_the_cpu() if args.device == "cpu" else contextlib.nullcontext():
            trainer.train()
        metrics = trainer.metrics
    else:
        validator = classes["validator"](args=settings)
        validator.dataloader = Batches(
            open_split(args.root, "val", model.task), args.batch, validator.args, False
        )
        about = describe_set(args.root, model.task)
        with mock.patch("ultralytics.engine.validator.check_det_dataset", return_value=about):
            metrics = validator(model=args.model)
    for name, value in (metrics or {}).items():
        if "mAP" in name:
            print(f"{name.removeprefix('metrics/')}: {value:.4f}")


if __name__ == "__main__":
    main()
