"""imagedata behind a stock DataLoader."""

import imagedata.torch
from benchmarks.contenders.ours import opened
from benchmarks.contenders.pytorch import batched, on_pillow
from benchmarks.tasks import Epoch, Task


def dataset(source: str, task: Task, workers: int = 0) -> Epoch:
    return batched(opened(source, task), task, workers)


def image_folder(source: str, task: Task, workers: int = 0) -> Epoch:
    return batched(imagedata.torch.ImageFolder(source, on_pillow(task)), task, workers)
