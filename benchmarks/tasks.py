"""The work that every contender does. Each gives float32."""

import enum
from collections.abc import Callable, Iterable
from typing import Any

OURS, FIRST_EPOCH = "imagedata", "imagedata, first epoch"
BATCH = 64
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# What timm's create_transform and create_loader take for DEIT.
DEIT_OPTIONS: dict[str, Any] = {
    "is_training": True,
    "auto_augment": "rand-m9-mstd0.5-inc1",
    "interpolation": "bicubic",
    "re_prob": 0.25,
    "re_mode": "pixel",
}
# For each view of DINO: its size, its share of the area, and the probabilities of blurring and of solarizing.
DINO_VIEWS = [(224, (0.4, 1), 1, 0), (224, (0.4, 1), 0.1, 0.2), *[(96, (0.05, 0.4), 0.5, 0)] * 8]

Epoch = Callable[[], Iterable[tuple[Any, Any]]]  # each call gives one epoch's batches of images and labels


class Task(enum.Enum):
    RAW = "the whole image, 0..255, one at a time"
    TRAIN = "shuffle, RandomResizedCrop(224), flip, normalise"
    EVAL = "Resize(256), CenterCrop(224), normalise"
    THUMB = "shuffle, RandomCrop(32, padding=4), flip, normalise, in batches of 256"
    PATCH = "shuffle, RandomCrop(256), normalise, in batches of 16"
    TRIVIAL = "TRAIN with bilinear TrivialAugmentWide, and RandomErasing(0.1) at the end"
    JITTER = "TRAIN with colour jitter, grey and blur"
    DEIT = "timm's training transform with RandAugment and erasing"
    DINO = "two views of 224 and eight of 96, each with colour jitter, grey and blur"
    SEG = "with a PNG mask: RandomResize(260, 1040), flip, RandomCrop(480, pad_if_needed=True), normalise"
    DET = "with boxes: Resize(800, max_size=1333), flip, normalise, one at a time"
    SSD = "with boxes: RandomPhotometricDistort, RandomZoomOut, RandomIoUCrop, flip, SanitizeBoundingBoxes"
    LSJ = "with instance masks: ScaleJitter to 1024, padded RandomCrop(1024), flip, SanitizeBoundingBoxes"
    YOLO = "with boxes: Mosaic(640), scale and shift, CenterCrop(640), flip, RandomHSV, as bytes"
    T2I = "Lanczos Resize(512), CenterCrop(512), normalise"
    PAIR = "aligned crops of 64 and 256, flip, RandomRotate90"

    @property
    def has_targets(self) -> bool:
        return self in (Task.SEG, Task.DET)

    @property
    def random(self) -> bool:
        return self not in (Task.RAW, Task.EVAL)

    @property
    def changes_colours(self) -> bool:
        return self in (Task.TRIVIAL, Task.JITTER, Task.DEIT, Task.DINO)

    @property
    def batch(self) -> int:
        return {Task.RAW: 1, Task.DET: 1, Task.THUMB: 256, Task.PATCH: 16}.get(self, BATCH)

    def views(self, steps: Any) -> list[list[Any]]:
        """The steps before normalising, for each view. Of DEIT, which only timm has whole, just the crop.

        `steps` is our module of transforms or one of torchvision's, which name them alike.
        """
        bilinear, bicubic = 2, 3  # Pillow's constants, which both take
        if self is Task.DINO:
            return [
                [steps.RandomResizedCrop(size, scale, interpolation=bicubic), *_colour(steps, blur, solarize)]
                for size, scale, blur, solarize in DINO_VIEWS
            ]
        crop, flip = steps.RandomResizedCrop(224), steps.RandomHorizontalFlip()
        if self is Task.SEG:
            return [[steps.RandomResize(260, 1040), flip, steps.RandomCrop(480, pad_if_needed=True)]]
        lists = {
            Task.RAW: [],
            Task.TRAIN: [crop, flip],
            Task.EVAL: [steps.Resize(256), steps.CenterCrop(224)],
            Task.THUMB: [steps.RandomCrop(32, padding=4), flip],
            Task.PATCH: [steps.RandomCrop(256)],
            Task.TRIVIAL: [crop, flip, steps.TrivialAugmentWide(interpolation=bilinear)],
            Task.JITTER: [crop, *_colour(steps, 0.5, 0)],
            Task.DEIT: [crop],
            Task.DET: [steps.Resize(800, max_size=1333), flip],
        }
        return [lists[self]]

    def last_steps(self, steps: Any) -> list[Any]:
        """After normalising."""
        return [steps.RandomErasing(0.1)] if self is Task.TRIVIAL else []


def _colour(steps: Any, blur: float, solarize: float) -> list[Any]:
    return [
        steps.RandomHorizontalFlip(),
        steps.RandomApply([steps.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        steps.RandomGrayscale(0.2),
        steps.RandomApply([steps.GaussianBlur(9, (0.1, 2))], blur),
        steps.RandomSolarize(128, solarize),
    ]
