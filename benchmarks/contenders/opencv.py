"""Albumentations on images that OpenCV decodes. It has no TrivialAugment or RandAugment."""

import os
from typing import Any

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
from albumentations.pytorch import ToTensorV2
from torchvision import datasets

from benchmarks.contenders.pytorch import batched
from benchmarks.tasks import DINO_VIEWS, MEAN, STD, Epoch, Task

cv2.setNumThreads(1)


def read_rgb(path: str) -> Any:
    return cv2.imread(path, cv2.IMREAD_COLOR_RGB)


def _view(
    size: int, scale: tuple[float, float], blur: float, solarize: float, interpolation: int
) -> A.Compose:
    return A.Compose(
        [
            A.RandomResizedCrop((size, size), scale, interpolation=interpolation),
            A.HorizontalFlip(),
            A.ColorJitter(0.4, 0.4, 0.2, 0.1, p=0.8),
            A.ToGray(p=0.2),
            A.GaussianBlur((9, 9), (0.1, 2), p=blur),
            A.Solarize((0.5, 0.5), p=solarize),
            A.Normalize(MEAN, STD),
            ToTensorV2(),
        ]
    )


def image_folder(source: str, task: Task) -> Epoch:
    if task is Task.DINO:
        views = [_view(*view, cv2.INTER_CUBIC) for view in DINO_VIEWS]
    else:
        views = [_view(224, (0.08, 1), 0.5, 0, cv2.INTER_LINEAR)]

    def transform(image: Any) -> Any:
        results = [view(image=image)["image"] for view in views]
        return results if task is Task.DINO else results[0]

    return batched(datasets.ImageFolder(source, transform, loader=read_rgb), task)
