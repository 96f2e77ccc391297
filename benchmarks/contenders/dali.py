"""NVIDIA DALI on the CPU, from files."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from nvidia.dali import Pipeline, fn, types

from benchmarks.tasks import MEAN, STD, Epoch, Task


def _images(data: Any, task: Task) -> Any:
    if task is Task.RAW:
        return fn.crop_mirror_normalize(fn.decoders.image(data), dtype=types.FLOAT)
    scale = {
        "mean": np.multiply(MEAN, 255).tolist(),
        "std": np.multiply(STD, 255).tolist(),
        "dtype": types.FLOAT,
    }
    if task is Task.EVAL:
        image = fn.resize(fn.decoders.image(data), resize_shorter=256, antialias=True)
        return fn.crop_mirror_normalize(image, crop=(224, 224), **scale)
    image = fn.decoders.image_random_crop(data, random_area=(0.08, 1), random_aspect_ratio=(3 / 4, 4 / 3))
    image = fn.resize(image, size=(224, 224), antialias=True)
    return fn.crop_mirror_normalize(image, mirror=fn.random.coin_flip(), **scale)


def files(source: str, task: Task) -> Epoch:
    # Without running ahead, so that all of an epoch's work falls inside its turn.
    pipeline = Pipeline(task.batch, 1, None, exec_async=False, exec_pipelined=False, prefetch_queue_depth=1)
    with pipeline:
        data, labels = fn.readers.file(file_root=source, shuffle_after_epoch=task.random, name="files")
        pipeline.set_outputs(_images(data, task), labels)
    pipeline.build()

    def epoch() -> Iterator[tuple[Any, Any]]:
        for _ in range(pipeline.epoch_size("files") // task.batch):
            images, labels = pipeline.run()
            yield np.asarray(images.as_tensor()), labels.as_array()

    return epoch
