"""TurboLoader, from a tar."""

import tarfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import turboloader

from benchmarks.tasks import Epoch, Task


def tar(source: str, task: Task, antialias: bool = True) -> Epoch:
    """Only for TRAIN. It gives indices and no labels, so those are read from the tar beforehand."""
    with tarfile.open(source) as archive:
        files = (archive.extractfile(member) for member in archive if member.name.endswith(".cls"))
        labels = np.array([int(file.read()) for file in files if file])
    options = {"output_format": "pytorch", "image_size": 224, "shuffle": True, "train_aug": True}
    normalize = turboloader.ImageNetNormalize()
    loader = turboloader.DataLoader(
        source, task.batch, 1, transform=normalize, antialias=antialias, **options
    )

    def epoch() -> Iterator[tuple[Any, Any]]:
        return ((images, labels[about["indices"]]) for images, about in loader)

    return epoch
