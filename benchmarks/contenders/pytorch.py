"""Datasets behind a stock DataLoader."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, io, transforms
from torchvision.transforms import v2

from benchmarks.tasks import DEIT_OPTIONS, MEAN, STD, Epoch, Task


def on_pillow(task: Task) -> Callable[[Image.Image], Any]:
    if task is Task.RAW:
        return lambda image: np.asarray(image).astype(np.float32).transpose(2, 0, 1)
    if task is Task.DEIT:
        import timm.data  # here, so that it counts in no other task's memory

        return timm.data.create_transform(224, **DEIT_OPTIONS)
    last = [
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD, inplace=True),
        *task.last_steps(transforms),
    ]
    views = [transforms.Compose([*view, *last]) for view in task.views(transforms)]
    return views[0] if len(views) == 1 else lambda image: [view(image) for view in views]


def batched(dataset: Any, task: Task, workers: int = 0) -> Epoch:
    if task.batch == 1:  # collating would copy each image once more
        return lambda: ((image[None], [label]) for image, label in dataset)
    shuffle = task.random and not isinstance(dataset, torch.utils.data.IterableDataset)
    options = {"persistent_workers": True, "multiprocessing_context": "fork"} if workers else {}
    return torch.utils.data.DataLoader(dataset, task.batch, shuffle, num_workers=workers, **options).__iter__


def image_folder(source: str, task: Task, workers: int = 0) -> Epoch:
    return batched(datasets.ImageFolder(source, on_pillow(task)), task, workers)


def decode_jpeg(source: str, task: Task) -> Epoch:
    steps = [*task.views(v2)[0], v2.ToDtype(torch.float32, scale=task is not Task.RAW)]
    if task is not Task.RAW:
        steps.append(v2.Normalize(MEAN, STD, inplace=True))

    def load(path: str) -> torch.Tensor:
        return io.decode_jpeg(io.read_file(path), io.ImageReadMode.RGB)

    return batched(datasets.ImageFolder(source, v2.Compose(steps), loader=load), task)
