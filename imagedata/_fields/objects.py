"""The objects of an image: boxes with their classes, outlines, key points and other attributes."""

import functools
import json
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from imagedata._annotations import PER_BOX, PER_IMAGE, TargetInfo, rle
from imagedata._errors import SampleError
from imagedata._fields.base import Counts, TargetField, colour_class, count_values
from imagedata._fields.collating import Collator
from imagedata._fields.instances import Instances, Polygons
from imagedata._fields.outlines import Outlines
from imagedata._images import Source, check_stated_size
from imagedata._images.nearest import resize_nearest
from imagedata._index import Texts, as_array, as_numpy
from imagedata._source import Catalog

_SLACK = 1.001  # pixels, by which tools that count from 0 and from 1 differ


class Objects(TargetField):
    """Gives each sample's objects as slices of the mapped index, so that a worker holds nothing for them.

    The index has these columns. Those from "corners" on hold a list with an item for each object.

    - "annotated": 0 or 1. "size": the stated width and height, or zeros. "image:NAME": other attributes.
    - "flaw", if any sample has one: the cause and remedy that make it a bad sample, or empty text.
    - "corners": x0, y0, x1, y1. "box:NAME": "labels" and other attributes, as numbers or text.
    - "keypoints", if they are wanted: x, y and the visibility of each, in one list of fixed size.
    - "polygons", if they or masks are wanted: a list of polygons, each a list of x and y in turn.
    - "rles", if masks are wanted and any is one: the bytes that `rle` describes, or none.

    Coordinates are float32. With `TargetInfo.in_fractions` all of them are fractions of the image's size.
    """

    name, packed_as = "boxes", "objects"
    has_boxes = True

    def __init__(
        self, table: pa.Table, info: TargetInfo, catalog: Catalog, classes: list[str] | None
    ) -> None:
        columns = dict(zip(table.column_names, map(as_array, table.columns), strict=True))
        self.classes = classes
        self._info, self._limits = info, catalog.context.options.limits
        self._offsets = as_numpy(columns["corners"].offsets)
        self._corners = as_numpy(columns["corners"].values.values).reshape(-1, 4)
        self._annotated = as_numpy(columns["annotated"])
        self._sizes = as_numpy(columns["size"].values).reshape(-1, 2)
        self._flaws = Texts(columns["flaw"]) if "flaw" in columns else None
        self._rles = columns["rles"].values if "rles" in columns else None
        self._keypoints = self._polygons = None
        if "keypoints" in columns:
            flat = columns["keypoints"].values
            self._keypoints = as_numpy(flat.values).reshape(len(flat), flat.type.list_size // 3, 3)
            self.can_mirror = info.keypoint_flip is not None
        if "polygons" in columns:
            lists = columns["polygons"].values
            self._polygons = (
                as_numpy(lists.offsets),
                as_numpy(lists.values.offsets),
                as_numpy(lists.values.values),
            )
        self._per_object = {
            name.removeprefix(PER_BOX): _map_values(column.values)
            for name, column in columns.items()
            if name.startswith(PER_BOX)
        }
        self._per_image = {
            name.removeprefix(PER_IMAGE): _map_values(column)
            for name, column in columns.items()
            if name.startswith(PER_IMAGE)
        }

    @property
    def form(self) -> str:
        wanted = "".join(f", {name}" for name in sorted(self._info.object_fields))
        count = "" if self._keypoints is None else f" ({self._keypoints.shape[1]} each)"
        return f"boxes{wanted}{count} with {'named' if self.classes else 'numbered'} classes"

    def find_sizes(self, sample_ids: np.ndarray) -> np.ndarray:
        return self._sizes[sample_ids, ::-1]

    def load(self, sample_id: int, stored: Any, image: Source) -> Instances:
        if not self._annotated[sample_id]:
            raise SampleError(
                f'it has no annotation in {self._info.origin}. Add it, or pass missing_label="drop".'
            )
        if self._flaws and (flaw := self._flaws[sample_id]):
            raise SampleError(flaw)
        if all(stated := self._sizes[sample_id].tolist()):
            check_stated_size(image, stated[0], stated[1], "its annotation states", "Correct the annotation")
        _, height, width = image.shape
        start, stop = self._offsets[sample_id : sample_id + 2].tolist()
        scale = (width, height) if self._info.in_fractions else (1, 1)
        per_object = {name: _slice_values(values, start, stop) for name, values in self._per_object.items()}
        per_object["labels"] = self._renumber(per_object["labels"])
        found = Instances(
            self._corners[start:stop] * np.array(scale * 2, np.float64),
            np.ones(stop - start, bool),
            np.ones(stop - start),
            (height, width),
            per_object,
            {name: values[sample_id] for name, values in self._per_image.items()},
            self._info.object_fields,
            limits=self._limits,
        )
        if stop > start and not all(stated) and (found.corners[:, :2] >= (width, height)).any(1).all():
            raise SampleError(
                f"all its boxes lie outside its {width} x {height} pixels. If the images were resized, scale the "
                "boxes too. Otherwise correct them, or pass on_error='skip'"
            )
        if self._keypoints is not None:
            keypoints = self._keypoints[start:stop] * np.array((*scale, 1), np.float64)
            found = found._replace(keypoints=keypoints, mirrored=self._info.keypoint_flip)
        return found if self._polygons is None else self._add_outlines(found, start, stop, scale)

    def _add_outlines(self, found: Instances, start: int, stop: int, scale: tuple[int, int]) -> Instances:
        assert self._polygons
        by_object, by_polygon, numbers = self._polygons
        firsts = by_object[start : stop + 1]
        bounds = by_polygon[firsts[0] : firsts[-1] + 1]
        points = numbers[bounds[0] : bounds[-1]].reshape(-1, 2) * np.array(scale, np.float64)
        polygons = Polygons(
            points, (bounds - bounds[0]) // 2, np.arange(stop - start).repeat(np.diff(firsts))
        )
        outlines = Outlines.of_polygons(*polygons)
        if any(encoded := [] if self._rles is None else self._rles[start:stop].to_pylist()):
            masks = ((rle.decode(each, *found.size), owner) for owner, each in enumerate(encoded) if each)
            outlines = Outlines.join([outlines, *(Outlines.of_mask(*each) for each in masks)])
        return found._replace(
            outlines=outlines,
            polygons=polygons if "polygons" in found.wanted else None,
            stored_shapes=(polygons, encoded),
        )

    def collate(self, values: list[Any], collator: Collator) -> list[dict[str, Any]]:
        if not (collator.pad and "masks" in values[0]):
            return values
        size = collator.find_padded_size([each["masks"].shape[1:] for each in values])

        def pad(masks: np.ndarray) -> np.ndarray:
            return np.pad(masks, [(0, 0), (0, size[0] - masks.shape[1]), (0, size[1] - masks.shape[2])])

        return [each | {"masks": pad(each["masks"])} for each in values]

    def describe_packed(self) -> dict[str, Any]:
        options = {
            "box_format": "xyxy",
            "object_fields": self._info.object_fields,
            "keypoint_flip": self._info.keypoint_flip,
        }
        count = None if self._keypoints is None else self._keypoints.shape[1]
        return {"options": options, "classes": self.classes, "keypoint_count": count}

    def pack(self, target: Instances, size: tuple[int, int]) -> str:
        """JSON with a list for each attribute, in pixels. Classes go by name, so sets that were packed apart join."""
        scale = np.divide(size, target.size)[::-1]
        found = {name: values.tolist() for name, values in target.per_object.items()}
        labels, classes = found.pop("labels"), self.classes
        found["label"] = (
            [classes[int(each)] for each in labels] if classes and self._has_distinct_names else labels
        )
        found["bbox"] = _list_numbers(target.corners * np.tile(scale, 2))
        if "area" in found:
            found["area"] = _list_numbers(target.per_object["area"] * scale.prod())
        if target.keypoints is not None:
            found["keypoints"] = [_list_numbers(each.ravel()) for each in target.keypoints * (*scale, 1)]
        if target.stored_shapes:
            (points, bounds, owners), rles = target.stored_shapes
            outlines = found["segmentation"] = [[] for _ in labels]
            for owner, polygon in zip(owners.tolist(), np.split(points * scale, bounds[1:-1]), strict=False):
                outlines[owner].append(_list_numbers(polygon.ravel()))
            for owner in np.flatnonzero(list(map(len, rles))).tolist():
                outlines[owner] = rle.to_coco(resize_nearest(rle.decode(rles[owner], *target.size), size))
        per_image = {name: np.asarray(value).item() for name, value in target.per_image.items()}
        return json.dumps({"width": size[1], "height": size[0], **per_image, **found}, separators=(",", ":"))

    @functools.cached_property
    def _has_distinct_names(self) -> bool:
        return len(set(self.classes or ())) == len(self.classes or ())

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
        labels = _slice_values(self._per_object["labels"], self._offsets[0], self._offsets[-1])
        return count_values(self._renumber(labels.repeat(times)))

    def draw(self, value: dict[str, Any], picture: Image.Image, scale: float) -> Image.Image:
        picture, colours = picture.copy(), list(map(colour_class, value["labels"]))
        for mask, colour in zip(value.get("masks", ()), colours, strict=False):
            picture.paste(
                colour, mask=Image.fromarray(mask * np.uint8(110)).resize(picture.size, Image.Resampling.BOX)
            )
        from PIL import ImageDraw  # only previews pay for FreeType

        pen = ImageDraw.Draw(picture)
        for (x0, y0, x1, y1), colour in zip((value["boxes"] * scale).tolist(), colours, strict=True):
            pen.rectangle((x0, y0, max(x1 - 1, x0), max(y1 - 1, y0)), outline=colour, width=2)
        for polygons, colour in zip(value.get("polygons", ()), colours, strict=False):
            for points in polygons:
                pen.line((np.concatenate([points, points[:1]]) * scale).ravel().tolist(), colour)
        for x, y, visibility in np.reshape(value.get("keypoints", []), (-1, 3)).tolist():
            if visibility:
                pen.circle((x * scale, y * scale), 2, "white", "black")
        return picture


def _list_numbers(values: np.ndarray) -> Any:
    return values.astype(np.float64).round(4).tolist()


def _map_values(column: pa.Array) -> np.ndarray | Texts:
    return Texts(column) if column.type == pa.large_string() else as_numpy(column)


def _slice_values(values: np.ndarray | Texts, start: int, stop: int) -> np.ndarray:
    if isinstance(values, Texts):
        return np.array([values[at] for at in range(start, stop)], object)
    return values[start:stop]
