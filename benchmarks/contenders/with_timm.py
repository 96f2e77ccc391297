"""timm's own loader, on torchvision's ImageFolder or on ours."""

import timm.data
import torch
from torchvision import datasets

import imagedata.torch
from benchmarks.tasks import DEIT_OPTIONS, Epoch, Task


def loader(source: str, task: Task, ours: bool) -> Epoch:
    dataset = imagedata.torch.ImageFolder(source) if ours else datasets.ImageFolder(source)
    options = {"num_workers": 0, "device": torch.device("cpu"), "use_prefetcher": False}
    return timm.data.create_loader(dataset, (3, 224, 224), task.batch, **options, **DEIT_OPTIONS).__iter__


def prefetching_loader(source: str, task: Task, ours: bool) -> Epoch:
    """timm's default, which collates bytes and normalises whole batches. It is meant to do that on a GPU."""
    dataset = imagedata.torch.ImageFolder(source) if ours else datasets.ImageFolder(source)
    options = {"num_workers": 0, "device": torch.device("cpu")}
    return timm.data.create_loader(dataset, (3, 224, 224), task.batch, **options, **DEIT_OPTIONS).__iter__
