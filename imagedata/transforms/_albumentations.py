"""Albumentations pipelines as a step."""

import copy
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from imagedata._call_stack import warn_user
from imagedata._errors import ArgumentTypeError
from imagedata.transforms import _ops as ops
from imagedata.transforms._arrays import to_chw, to_hwc_bytes
from imagedata.transforms._hooks import Hook
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Form, check_mirroring, check_scaling

_MIRRORS = ("HorizontalFlip", "VerticalFlip", "Flip", "Transpose", "D4", "SquareSymmetry", "TimeReverse")
_BOX_RULES = (
    "min_area",
    "min_visibility",
    "min_width",
    "min_height",
    "max_accept_ratio",
    "check_each_transform",
)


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
        if form.targets and form.targets.mask_fill:
            _warn_of_other_fill(form.targets.mask_fill, self.pipeline)
        scaled_by = None
        for name in (type(each).__name__ for each in _transforms_within(self.pipeline)):
            if name in _MIRRORS:
                check_mirroring(f"Albumentations' {name}", form)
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
        """`targets` has Albumentations' names. The results also have the image's "size"."""
        use = tuple(targets)
        # A pipeline holds its generators and what it last drew, so each thread needs a copy to itself.
        idle = vars(self).setdefault("_idle_copies", {}).setdefault(use, [])
        try:
            pipeline = idle.pop()
        except IndexError:
            pipeline = copy.deepcopy(self.pipeline)
            pipeline = (
                _with_our_objects(pipeline, "keypoints" in targets) if "bboxes" in targets else pipeline
            )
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


def _warn_of_other_fill(fill: float, pipeline: Any) -> None:
    """A transform's fill_mask is left as it is, since its default of 0 cannot be told from a stated 0."""
    for transform in _transforms_within(pipeline):
        pads = getattr(transform, "pad_if_needed", True) and not getattr(transform, "border_mode", 0)
        if pads and getattr(transform, "fill_mask", None) == 0:
            warn_user(
                f"Albumentations' {type(transform).__name__} fills masks with 0, and other steps with {fill}. For one "
                f"value, give it fill_mask={fill}, or pass mask_fill=0 to open."
            )


def _with_our_objects(pipeline: Any, has_points: bool) -> Any:
    """The pipeline with our format of boxes and points, and the user's rules for which boxes to drop, if it has any."""
    import albumentations

    is_compose = type(pipeline) is albumentations.Compose
    own = pipeline.processors.get("bboxes") if is_compose else None
    rules = {name: getattr(own.params, name) for name in _BOX_RULES if own}
    boxes = albumentations.BboxParams("pascal_voc", clip=True, filter_invalid_bboxes=True, **rules)
    points = albumentations.KeypointParams("xy", remove_invisible=False) if has_points else None
    return albumentations.Compose(
        pipeline.transforms if is_compose else [pipeline], boxes, points, p=pipeline.p if is_compose else 1
    )


def _transforms_within(transform: Any) -> Iterator[Any]:
    yield transform
    for part in getattr(transform, "transforms", ()):
        yield from _transforms_within(part)
