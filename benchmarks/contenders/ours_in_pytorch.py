"""imagedata in a PyTorch program: behind a stock DataLoader, or with torchvision's and timm's steps."""

import imagedata.torch
from benchmarks.contenders.ours import opened
from benchmarks.contenders.pytorch import batched, on_pillow
from benchmarks.tasks import Epoch, Task


def dataset(source: str, task: Task, workers: int = 0) -> Epoch:
    return batched(opened(source, task), task, workers)


def image_folder(source: str, task: Task, workers: int = 0) -> Epoch:
    return batched(imagedata.torch.ImageFolder(source, on_pillow(task)), task, workers)


def loader(source: str, task: Task, threads: int = 1) -> Epoch:
    folder = imagedata.torch.ImageFolder(source, on_pillow(task))
    return imagedata.torch.Loader(folder, task.batch, shuffle=task.random, threads=threads).__iter__
