"""NVIDIA DALI on the CPU, from files."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.auto_aug import rand_augment, trivial_augment

from benchmarks.tasks import DINO_VIEWS, MEAN, STD, Epoch, Task

_SCALE = {
    "mean": np.multiply(MEAN, 255).tolist(),
    "std": np.multiply(STD, 255).tolist(),
    "dtype": types.FLOAT,
}
_RATIO = (3 / 4, 4 / 3)


def _chance(probability: float) -> Any:
    return fn.random.coin_flip(probability=probability, dtype=types.BOOL)


def _colour(image: Any, blur: float, solarize: float) -> Any:
    if _chance(0.8):
        brightness, contrast, saturation = (
            fn.random.uniform(range=(1 - by, 1 + by)) for by in (0.4, 0.4, 0.2)
        )
        hue = fn.random.uniform(range=(-36, 36))
        image = fn.color_twist(
            image, brightness=brightness, contrast=contrast, saturation=saturation, hue=hue
        )
    if _chance(0.2):
        image = fn.saturation(image, saturation=0)
    if _chance(blur):
        image = fn.gaussian_blur(image, window_size=9, sigma=fn.random.uniform(range=(0.1, 2)))
    if _chance(solarize):
        image = fn.lookup_table(
            image, keys=list(range(256)), values=[min(v, 255 - v) for v in range(256)], dtype=types.UINT8
        )
    return image


def _normalized(image: Any) -> Any:
    return fn.crop_mirror_normalize(image, mirror=fn.random.coin_flip(), **_SCALE)


def _dino_view(image: Any, size: int, area: tuple[float, float], blur: float, solarize: float) -> Any:
    crop = {"size": (size, size), "random_area": area, "random_aspect_ratio": _RATIO}
    return _normalized(
        _colour(fn.random_resized_crop(image, **crop, interp_type=types.INTERP_CUBIC), blur, solarize)
    )


def _views(data: Any, task: Task) -> list[Any]:
    """TRIVIAL and DEIT lack their erasing, and DEIT has DALI's own RandAugment, with one op and bilinear warps."""
    if task is Task.RAW:
        return [fn.crop_mirror_normalize(fn.decoders.image(data), dtype=types.FLOAT)]
    if task is Task.EVAL:
        image = fn.resize(fn.decoders.image(data), resize_shorter=256, antialias=True)
        return [fn.crop_mirror_normalize(image, crop=(224, 224), **_SCALE)]
    if task is Task.DINO:
        whole = fn.decoders.image(data)
        return [_dino_view(whole, *view) for view in DINO_VIEWS]
    image = fn.decoders.image_random_crop(data, random_area=(0.08, 1), random_aspect_ratio=_RATIO)
    image = fn.resize(image, size=(224, 224), antialias=True)
    if task is Task.TRIVIAL:
        image = trivial_augment.trivial_augment_wide(image, shape=(224, 224))
    elif task is Task.DEIT:
        image = rand_augment.rand_augment(image, n=1, m=27, shape=(224, 224))
    elif task is Task.JITTER:
        image = _colour(image, 0.5, 0)
    return [_normalized(image)]


def files(source: str, task: Task) -> Epoch:
    @pipeline_def(enable_conditionals=task.changes_colours)
    def graph() -> tuple[Any, ...]:
        data, labels = fn.readers.file(file_root=source, shuffle_after_epoch=task.random, name="files")
        return *_views(data, task), labels

    # Without running ahead, so that all of an epoch's work falls inside its turn.
    in_turn = {"exec_async": False, "exec_pipelined": False, "prefetch_queue_depth": 1}
    pipeline = graph(batch_size=task.batch, num_threads=1, device_id=None, **in_turn)
    pipeline.build()

    def epoch() -> Iterator[tuple[Any, Any]]:
        for _ in range(pipeline.epoch_size("files") // task.batch):
            *views, labels = pipeline.run()
            yield [np.asarray(view.as_tensor()) for view in views], labels.as_array()

    return epoch
