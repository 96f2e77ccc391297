"""A first run that needs no framework, cluster or download."""

import io
import multiprocessing
import random
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from imagedata import _opening
from imagedata import transforms as T
from imagedata._dataset import Dataset

_CORNERS = {"circle": 48, "square": 4, "triangle": 3}
_COLOURS = {"circle": 0, "square": 1, "triangle": 2}  # the channel that is brightest
_EACH, _BATCH, _WORKERS = 128, 32, 2


def run(save: Path | None) -> dict[str, Any]:
    steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)]
    with tempfile.TemporaryDirectory() as folder:
        path = save or Path(folder, "shapes.zip")
        _write_shapes(path)
        with _opening.open(path, transform=steps) as dataset:
            order = random.sample(range(len(dataset)), len(dataset))
            batches = [dataset.subset(order[at : at + _BATCH]) for at in range(0, len(order), _BATCH)]
            with multiprocessing.get_context("spawn").Pool(_WORKERS) as pool:
                shapes = pool.map(_load, batches)
            stats = dataset.stats()
    return {
        "samples": sum(shape[0] for shape in shapes),
        "classes": dataset.classes,
        "workers": _WORKERS,
        "batch_shape": shapes[0],
        "stats": stats.as_dict(),
        "table": str(stats),
    }


def _load(batch: Dataset) -> tuple[int, ...]:
    return np.stack([image for image, _ in batch]).shape


def _write_shapes(path: Path) -> None:
    rng = random.Random(0)
    with zipfile.ZipFile(path, "w") as archive:
        for shape, corners in _CORNERS.items():
            for number in range(_EACH):
                width, height = rng.randint(240, 400), rng.randint(240, 400)
                image = Image.new("RGB", (width, height), tuple(rng.randint(0, 90) for _ in range(3)))
                colour = [rng.randint(60, 150) for _ in range(3)]
                colour[_COLOURS[shape]] += 100
                circle = (
                    width / 2 + rng.randint(-30, 30),
                    height / 2 + rng.randint(-30, 30),
                    rng.randint(60, 100),
                )
                ImageDraw.Draw(image).regular_polygon(circle, corners, rng.randint(0, 359), tuple(colour))
                out = io.BytesIO()
                image.save(out, "JPEG", quality=90)
                archive.writestr(f"{shape}/{number:03d}.jpg", out.getvalue())
