"""The work that every contender does. Each gives float32."""

import enum
from collections.abc import Callable, Iterable
from typing import Any

BATCH = 64
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Epoch = Callable[[], Iterable[tuple[Any, Any]]]  # each call gives one epoch's batches of images and labels


class Task(enum.Enum):
    RAW = "the whole image, 0..255, one at a time"
    TRAIN = "shuffle, RandomResizedCrop(224), flip, normalise"
    EVAL = "Resize(256), CenterCrop(224), normalise"
    SMALL = "shuffle, RandomCrop(32, padding=4), flip, normalise"

    @property
    def random(self) -> bool:
        return self in (Task.TRAIN, Task.SMALL)

    @property
    def batch(self) -> int:
        return 1 if self is Task.RAW else BATCH

    def geometry(self, steps: Any) -> list[Any]:
        """`steps` is our module of transforms or one of torchvision's, which name them alike."""
        return {
            Task.RAW: [],
            Task.TRAIN: [steps.RandomResizedCrop(224), steps.RandomHorizontalFlip()],
            Task.EVAL: [steps.Resize(256), steps.CenterCrop(224)],
            Task.SMALL: [steps.RandomCrop(32, padding=4), steps.RandomHorizontalFlip()],
        }[self]
