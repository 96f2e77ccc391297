"""Whether an epoch holds the right images, judged against torchvision's steps on Pillow."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from benchmarks.tasks import MEAN, STD, Task

_COMPARED = 32  # classes whose pixels are compared one by one
# Of 255. Resamplers differ by a few, and a random crop's mean colour from its photo's by 10 or 20.
_MOST_PIXEL_ERROR, _MOST_COLOUR_ERROR = 10, 30


class Seen(NamedTuple):
    """What is kept of an epoch, on the scale of 0..255."""

    labels: list[int]
    colours: list[np.ndarray]
    shapes: list[tuple[int, ...]]
    pixels: dict[int, np.ndarray]  # by label


def look_at(batches: Iterable[tuple[Any, Any]], task: Task) -> Seen:
    seen = Seen([], [], [], {})
    scale, shift = (1, 0) if task is Task.RAW else np.multiply([STD, MEAN], 255)[..., None, None]
    for images, labels in batches:
        images = images[0] if isinstance(images, tuple | list) else images  # the first of several views
        for image, label in zip(np.asarray(images), np.asarray(labels).ravel().tolist(), strict=True):
            if image.dtype != np.float32:
                raise ValueError(f"an image is {image.dtype}")
            image = image if image.shape[0] == 3 else image.transpose(2, 0, 1)  # TensorFlow's layout
            seen.labels.append(label)
            seen.shapes.append(image.shape)
            seen.colours.append((image.mean(axis=(1, 2), keepdims=True) * scale + shift).ravel())
            if not task.random and label < _COMPARED:
                seen.pixels[label] = (image * scale + shift).round().clip(0, 255).astype(np.uint8)
    return seen


class Expected:
    def __init__(self, folder: Path, task: Task) -> None:
        from torchvision import datasets, transforms  # not at the top, which the contenders' processes import

        dataset, steps = datasets.ImageFolder(folder), transforms.Compose(task.views(transforms)[0])
        self.labels = dataset.targets
        self.most_colour_error = _MOST_COLOUR_ERROR * (1.5 if task.changes_colours else 1)
        self.colours, self.shapes, self.pixels = {}, {}, {}
        for label, index in {label: index for index, label in enumerate(self.labels)}.items():
            whole = dataset[index][0]
            pixels = np.asarray(steps(whole)).transpose(2, 0, 1)
            self.colours[label] = np.asarray(whole.resize((1, 1), Image.Resampling.BOX)).ravel()
            self.shapes[label] = pixels.shape
            if label < _COMPARED:
                self.pixels[label] = pixels.astype(np.float32)

    def error(self, seen: Seen, name: str) -> float | None:
        """The worst image's mean error, unless the task is random. Raises if the epoch is wrong."""
        if sorted(seen.labels) != self.labels:
            raise ValueError(f"{name} did not give each sample once")
        if seen.shapes != [self.shapes[label] for label in seen.labels]:
            raise ValueError(f"{name} gave an image of the wrong shape")
        colour = np.abs(np.subtract(seen.colours, [self.colours[label] for label in seen.labels])).mean()
        errors = [np.abs(pixels - self.pixels[label]).mean() for label, pixels in seen.pixels.items()]
        if colour > self.most_colour_error or (errors and np.median(errors) > _MOST_PIXEL_ERROR):
            raise ValueError(f"{name} gave wrong pixels: colours are off by {colour:.0f}, images by {errors}")
        return float(max(errors)) if errors else None


def look_at_targets(batches: Iterable[tuple[Any, Any]]) -> Seen:
    """In place of labels, how many boxes each sample has, or 0 for a mask."""
    seen = Seen([], [], [], {})
    for images, targets in batches:
        for image, target in zip(np.asarray(images), targets, strict=True):
            mask = None if isinstance(target, dict) else np.asarray(target)
            if image.dtype != np.float32 or (
                mask is not None and (mask.dtype, mask.shape) != (np.int64, image.shape[1:])
            ):
                raise ValueError("an image or a mask has the wrong type or size")
            seen.labels.append(len(target["boxes"]) if mask is None else 0)
            seen.shapes.append(image.shape)
    return seen


class ExpectedTargets:
    """Tests hold the pixels and targets. This only makes sure that all contenders do as much work."""

    def __init__(self, folder: Path, task: Task) -> None:
        from torchvision.transforms import v2

        steps, paths = v2.Compose(task.views(v2)[0]), list(folder.glob("images/*"))
        self.count = len(paths)
        self.pixels = sum(np.asarray(steps(Image.new("L", Image.open(path).size))).size for path in paths)
        self.boxes = len(json.loads((folder / "boxes.json").read_text())["annotations"]) * (task is Task.DET)

    def error(self, seen: Seen, name: str) -> None:
        pixels = sum(height * width for _, height, width in seen.shapes)
        if (len(seen.shapes), sum(seen.labels)) != (self.count, self.boxes) or abs(
            pixels / self.pixels - 1
        ) > 0.01:
            raise ValueError(f"{name} gave other numbers of samples, boxes or pixels")
