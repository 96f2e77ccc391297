"""Albumentations pipelines as a step."""

import copy
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from imagedata._errors import ArgumentTypeError
from imagedata.transforms import _ops as ops
from imagedata.transforms._arrays import to_chw, to_hwc_bytes
from imagedata.transforms._hooks import Hook
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Form, check_scaling


@dataclass(frozen=True)
class Albumentations(Hook):
    """Hand an Albumentations pipeline HWC bytes, with the mask or boxes, and seed it from the sample's seed."""

    pipeline: Any

    _random = True
    _needs_bytes = True
    _moves_targets = True

    def __post_init__(self) -> None:
        if not (callable(self.pipeline) and hasattr(self.pipeline, "set_random_state")):
            raise ArgumentTypeError(
                f"Albumentations takes a Compose or one transform of albumentations 2, not {self.pipeline!r}"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.pipeline,)

    def _check(self, form: Form) -> Form:
        form = super()._check(form)
        scaled_by = None
        for name in (type(each).__name__ for each in _transforms_within(self.pipeline)):
            if name in ("Normalize", "ToFloat"):
                scaled_by = name
            elif name == "FromFloat":
                scaled_by = None
        return check_scaling(f"Albumentations' {scaled_by}", form) if scaled_by else form

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [ops.Call(self, rng.seed())]

    def _call(self, image: Any, seed: int, last: bool) -> np.ndarray:
        return self._call_with_targets(image, seed, {})[0]

    def _call_with_targets(
        self, image: Any, seed: int, targets: dict[str, Any]
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`targets` has Albumentations' names, and any "mask_fill". The results also have the image's "size"."""
        use = (*targets, fill := targets.pop("mask_fill", None))
        # A pipeline holds its generators and what it last drew, so each thread needs a copy to itself.
        idle = vars(self).setdefault("_idle_copies", {}).setdefault(use, [])
        try:
            pipeline = idle.pop()
        except IndexError:
            pipeline = copy.deepcopy(self.pipeline)
            pipeline = pipeline if fill is None else _fill_masks_with(fill, pipeline)
            pipeline = _with_corner_boxes(pipeline) if "bboxes" in targets else pipeline
        # Not set_random_seed, which starts every transform on the same numbers, so that they fire together.
        pipeline.set_random_state(np.random.default_rng(seed), random.Random(seed))
        results = pipeline(image=np.require(to_hwc_bytes(to_chw(image)), requirements=["C", "W"]), **targets)
        idle.append(pipeline)
        image = results["image"]  # ToTensorV2 makes it a tensor with the channels first
        image = (
            np.atleast_3d(image).transpose(2, 0, 1) if isinstance(image, np.ndarray) else np.asarray(image)
        )
        if "mask" in results:
            results["mask"] = np.asarray(results["mask"]).reshape(image.shape[1:])
        return image, results | {"size": image.shape[1:]}


def _fill_masks_with(fill: float, pipeline: Any) -> Any:
    """In place of the default of 0, which would label the padding as a class."""
    for transform in _transforms_within(pipeline):
        if getattr(transform, "fill_mask", None) == 0:
            transform.fill_mask = fill
    return pipeline


def _with_corner_boxes(pipeline: Any) -> Any:
    """The pipeline with our format of boxes, and the user's rules for which to drop, if it has any."""
    import albumentations

    is_compose = type(pipeline) is albumentations.Compose
    own = pipeline.processors.get("bboxes") if is_compose else None
    names = ("min_area", "min_visibility", "min_width", "min_height") if own else ()
    rules = {name: getattr(own.params, name) for name in names if own}
    boxes = albumentations.BboxParams("pascal_voc", clip=True, filter_invalid_bboxes=True, **rules)
    if is_compose:
        return albumentations.Compose(pipeline.transforms, boxes, p=pipeline.p)
    return albumentations.Compose([pipeline], boxes)


def _transforms_within(transform: Any) -> Iterator[Any]:
    yield transform
    for part in getattr(transform, "transforms", ()):
        yield from _transforms_within(part)
