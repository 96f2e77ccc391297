"""imagedata without a framework."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import imagedata
from benchmarks.race import find_maker
from benchmarks.tasks import MEAN, STD, Epoch, Task
from imagedata import transforms as T


def steps(task: Task) -> list[Any]:
    views = [[*view, T.Normalize(MEAN, STD), *task.last_steps(T)] for view in task.views(T)]
    return [] if task is Task.RAW else views[0] if len(views) == 1 else [T.Views(views)]


def opened(source: str, task: Task, **options: Any) -> imagedata.Dataset:
    return imagedata.open(source, transform=steps(task), **options)


def loader(source: str, task: Task, threads: int = 1, **options: Any) -> Epoch:
    return imagedata.Loader(
        opened(source, task, **options), task.batch, shuffle=task.random, threads=threads
    ).__iter__


def indexed(source: str, task: Task) -> Epoch:
    dataset = opened(source, task)
    return lambda: ((image[None], [label]) for image, label in dataset)


def first_epoch(source: str, task: Task, maker: str = "ours.loader") -> Epoch:
    """Each epoch starts without seek entries, and so makes and writes them all."""
    cache = Path(os.environ["IMAGEDATA_CACHE_DIR"], "first-epoch")
    os.environ["IMAGEDATA_CACHE_DIR"] = str(cache)
    later_epoch = find_maker(maker)(source, task)

    def epoch() -> Iterable[tuple[Any, Any]]:
        for log in cache.glob("*/entries/seek*/log"):
            log.unlink()
        return later_epoch()

    return epoch
