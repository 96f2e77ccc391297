"""The objects of an image: boxes with their classes and other attributes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image, ImageDraw

from imagedata._annotations import PER_BOX, PER_IMAGE, TargetInfo
from imagedata._errors import SampleError
from imagedata._fields.base import Counts, TargetField, colour_class, count_values
from imagedata._fields.collating import Collator
from imagedata._images import AllocateResult, Plan, Source, check_stated_size
from imagedata._images.moves import Move, merge_moves
from imagedata._index import Texts, as_array, as_numpy
from imagedata._source import Catalog

_SLACK = 1.001  # pixels, by which tools that count from 0 and from 1 differ


class Instances(NamedTuple):
    """One image's objects. Each move clips their boxes to what it keeps."""

    corners: np.ndarray  # (n, 4): x0, y0, x1, y1, with the image's top left corner at zero
    kept: np.ndarray  # the place of each among the stored ones
    size: tuple[int, int]  # the image's height and width
    per_object: Mapping[str, np.ndarray]  # "labels", and whatever else is dropped with a box
    per_image: Mapping[str, Any]

    def follow(self, plan: Plan) -> "Instances":
        moved = self
        for move in merge_moves(plan.drawn, self.size):
            moved = moved._move(move)
        return moved

    def to_albumentations(self) -> dict[str, Any]:
        return {"bboxes": np.column_stack([self.corners, self.kept]).astype(np.float32)}

    def from_albumentations(self, results: dict[str, Any]) -> "Instances":
        boxes = np.asarray(results["bboxes"], np.float64).reshape(-1, 5)
        return self._replace(corners=boxes[:, :4], kept=boxes[:, 4].astype(np.intp), size=results["size"])

    def finish(self, allocate: AllocateResult) -> dict[str, Any]:
        per_object = {name: values[self.kept] for name, values in self.per_object.items()}
        return {"boxes": self.corners.astype(np.float32), **per_object, **self.per_image}

    def _move(self, move: Move) -> "Instances":
        """Drops what has no area left in float32, since detection models refuse such a box."""
        (a, b, c, d, e, f), (left, top, right, bottom), size = move
        if b or d:
            x, y = self.corners[:, [0, 0, 2, 2]], self.corners[:, [1, 3, 1, 3]]
            x, y = a * x + b * y + c, d * x + e * y + f
            corners = np.stack([x.min(1), y.min(1), x.max(1), y.max(1)], 1)
        else:
            order = [2 * (a < 0), 1 + 2 * (e < 0), 2 * (a > 0), 1 + 2 * (e > 0)]
            corners = (self.corners * (a, e, a, e) + (c, f, c, f))[:, order]
        corners = np.minimum(np.maximum(corners, (left, top, left, top)), (right, bottom, right, bottom))
        rounded = corners.astype(np.float32)
        has_area = (rounded[:, 2] > rounded[:, 0]) & (rounded[:, 3] > rounded[:, 1])
        return self._replace(corners=corners[has_area], kept=self.kept[has_area], size=size)


class Objects(TargetField):
    """Gives each sample's objects as slices of the mapped index, so that a worker holds nothing for them."""

    name = "boxes"

    def __init__(
        self, table: pa.Table, info: TargetInfo, catalog: Catalog, classes: list[str] | None
    ) -> None:
        lists = as_array(table["corners"])
        self.classes = classes
        self._info = info
        self._offsets = as_numpy(lists.offsets)
        self._corners = as_numpy(lists.values.values).reshape(-1, 4)
        self._annotated = as_numpy(table["annotated"])
        self._sizes = as_numpy(as_array(table["size"]).values).reshape(-1, 2)
        self._per_object: dict[str, np.ndarray] = {}
        self._per_image: dict[str, np.ndarray | Texts] = {}
        for name, column in zip(table.column_names, map(as_array, table.columns), strict=True):
            if name.startswith(PER_BOX):
                self._per_object[name.removeprefix(PER_BOX)] = as_numpy(column.values)
            elif name.startswith(PER_IMAGE):
                is_text = column.type == pa.large_string()
                self._per_image[name.removeprefix(PER_IMAGE)] = Texts(column) if is_text else as_numpy(column)

    @property
    def form(self) -> str:
        return f"boxes with {'named' if self.classes else 'numbered'} classes"

    def load(self, sample_id: int, stored: None, image: Source) -> Instances:  # type: ignore[override]
        if not self._annotated[sample_id]:
            raise SampleError(
                f'it has no annotation in {self._info.origin}. Add it, or pass missing_label="drop".'
            )
        if all(stated := self._sizes[sample_id].tolist()):
            check_stated_size(image, stated[0], stated[1], "its annotation states", "Correct the annotation")
        _, height, width = image.shape
        own = slice(*self._offsets[sample_id : sample_id + 2].tolist())
        corners = self._corners[own].astype(np.float64)
        if self._info.in_fractions:
            corners *= (width, height, width, height)
        per_object = {name: values[own] for name, values in self._per_object.items()}
        per_object["labels"] = self._renumber(per_object["labels"])
        per_image = {name: values[sample_id] for name, values in self._per_image.items()}
        return Instances(corners, np.arange(len(corners)), (height, width), per_object, per_image)

    def collate(self, values: list[Any], collator: Collator) -> list[dict[str, Any]]:
        return values

    def inspect(self, target: Instances) -> tuple[bytes, str | None]:
        content = target.corners.tobytes() + target.per_object["labels"].tobytes()
        (height, width), (x0, y0, x1, y1) = target.size, target.corners.T
        outside = (np.minimum(x0, y0) < -_SLACK) | (x1 > width + _SLACK) | (y1 > height + _SLACK)
        if not (wrong := outside | (x1 <= x0) | (y1 <= y0)).any():
            return content, None
        corners = ", ".join(f"{corner:g}" for corner in target.corners[wrong.argmax()])
        fault = f"reaches outside its {width} x {height} pixels" if outside[wrong.argmax()] else "has no area"
        return content, f"the box ({corners}) {fault}"

    def count_classes(self, value: dict[str, Any]) -> Counts:
        return count_values(value["labels"])

    def count_all_classes(self, sample_ids: np.ndarray) -> Counts:
        times = np.bincount(sample_ids, minlength=len(self._offsets) - 1).repeat(np.diff(self._offsets))
        labels = self._per_object["labels"][self._offsets[0] : self._offsets[-1]]
        return count_values(self._renumber(labels.repeat(times)))

    def draw(self, value: dict[str, Any], picture: Image.Image, scale: float) -> Image.Image:
        pen = ImageDraw.Draw(picture := picture.copy())
        for (x0, y0, x1, y1), label in zip((value["boxes"] * scale).tolist(), value["labels"], strict=True):
            pen.rectangle((x0, y0, max(x1 - 1, x0), max(y1 - 1, y0)), outline=colour_class(label), width=2)
        return picture
