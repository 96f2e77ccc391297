"""Batch fields that say where a sample's pixels came from."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from imagedata._errors import ArgumentError
from imagedata._fields.base import TargetField
from imagedata._fields.collating import Collator
from imagedata._images import AllocateResult, Plan, Source
from imagedata._images.moves import IDENTITY, compose
from imagedata.transforms._ops import Matrix
from imagedata.transforms._traits import Effect


class Placement(NamedTuple):
    original: tuple[int, int]  # height and width
    size: tuple[int, int]
    matrix: Matrix  # from the original's coordinates to the present ones
    field: "Geometry"

    def follow(self, plan: Plan) -> "Placement":
        size, matrix = self.size, self.matrix
        for op in plan.drawn if self.field.follows_steps else ():
            if op.effect is Effect.MOVES:
                size, matrix = op.size_after(*size), compose(op.forward(*size), matrix)
        return self._replace(size=size, matrix=matrix)

    def join(self, others: Sequence["Placement"]) -> "Placement":
        """A mosaic has the geometry of the sample itself."""
        return self

    def to_albumentations(self) -> dict[str, Any]:
        if self.field.follows_steps:
            raise ArgumentError(
                f'the field "{self.field.name}" cannot follow Albumentations, which does not say how it moves pixels. '
                "If the pipeline moves none, wrap that step in Photometric. Otherwise use imagedata's own steps"
            )
        return {}

    def from_albumentations(self, results: dict[str, Any]) -> "Placement":
        return self

    def finish(self, allocate: AllocateResult) -> Any:
        return self.field.read(self)


class Geometry(TargetField):
    def __init__(
        self, name: str, read: Callable[[Placement], Any], dtype: type, follows_steps: bool = True
    ) -> None:
        self.name = self.delivered_as = name
        self.read, self.follows_steps, self._dtype = read, follows_steps, dtype

    @property
    def form(self) -> str:
        return self.name

    def load(self, sample_id: int, stored: Any, image: Source) -> Placement:
        return Placement(image.shape[1:], image.shape[1:], IDENTITY, self)

    def collate(self, values: list[Any], collator: Collator) -> np.ndarray:
        return np.array(values, self._dtype)


def _get_original_size(placement: Placement) -> tuple[int, int]:
    return placement.original


def _make_matrix(placement: Placement) -> Any:
    return placement.matrix[:3], placement.matrix[3:], (0, 0, 1)


def _find_crop_offset(placement: Placement) -> tuple[int, int]:
    """The result's top and left, from those of the whole image as it lies there: resized, and flipped or turned."""
    (height, width), (a, b, c, d, e, f) = placement.original, placement.matrix
    return -round(f + min(d * width, 0) + min(e * height, 0)), -round(
        c + min(a * width, 0) + min(b * height, 0)
    )


GEOMETRY_FIELDS = {
    "original_sizes": Geometry("original_sizes", _get_original_size, np.int64, follows_steps=False),
    "matrices": Geometry("matrices", _make_matrix, np.float32),
    "crop_offsets": Geometry("crop_offsets", _find_crop_offset, np.int64),
}
