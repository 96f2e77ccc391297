"""imagedata without a framework."""

import imagedata
from benchmarks.tasks import MEAN, STD, Epoch, Task
from imagedata import transforms as T


def opened(source: str, task: Task) -> imagedata.Dataset:
    steps = None if task is Task.RAW else [*task.geometry(T), T.Normalize(MEAN, STD)]
    return imagedata.open(source, transform=steps)


def loader(source: str, task: Task, threads: int = 1) -> Epoch:
    return imagedata.Loader(opened(source, task), task.batch, shuffle=task.random, threads=threads).__iter__


def indexed(source: str, task: Task) -> Epoch:
    dataset = opened(source, task)
    return lambda: ((image[None], [label]) for image, label in dataset)
