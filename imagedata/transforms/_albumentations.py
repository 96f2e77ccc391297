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
from imagedata.transforms._step import Form, scaled_by


@dataclass(frozen=True)
class Albumentations(Hook):
    """Hand an Albumentations pipeline the image as HWC bytes, and seed it from the sample's seed."""

    pipeline: Any

    _random = True
    _needs_bytes = True

    def __post_init__(self) -> None:
        if not (callable(self.pipeline) and hasattr(self.pipeline, "set_random_state")):
            raise ArgumentTypeError(
                f"Albumentations takes a Compose or one transform of albumentations 2, not {self.pipeline!r}"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.pipeline,)

    def _check(self, form: Form) -> Form:
        form = super()._check(form)
        for name in {"Normalize", "ToFloat"}.intersection(_names_within(self.pipeline)):
            form = scaled_by(f"Albumentations' {name}", form)
        return form

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [ops.Call(self, rng.seed())]

    def _call(self, image: Any, seed: int, last: bool) -> np.ndarray:
        # A pipeline holds its generators and what it last drew, so each thread needs a copy to itself.
        idle = vars(self).setdefault("_idle_copies", [])
        try:
            pipeline = idle.pop()
        except IndexError:
            pipeline = copy.deepcopy(self.pipeline)
        # Not set_random_seed, which starts every transform on the same numbers, so that they fire together.
        pipeline.set_random_state(np.random.default_rng(seed), random.Random(seed))
        result = pipeline(image=np.require(to_hwc_bytes(to_chw(image)), requirements=["C", "W"]))["image"]
        idle.append(pipeline)
        if isinstance(result, np.ndarray):
            return np.atleast_3d(result).transpose(2, 0, 1)
        return np.asarray(result)  # ToTensorV2 has turned it already


def _names_within(transform: Any) -> Iterator[str]:
    yield type(transform).__name__
    for part in getattr(transform, "transforms", ()):
        yield from _names_within(part)
