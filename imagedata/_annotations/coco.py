"""COCO's JSON: images, their annotations as x, y, width and height in pixels, and categories with any ids."""

import collections
import contextlib
import json
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from imagedata._annotations.annotations import Annotations, Object, parse_id, parse_ids, parse_sizes
from imagedata._annotations.base import UNPAIRED, PairedTargets, SamplesToPair, TargetOptions
from imagedata._annotations.columns import are_fractions, read_corners, refuse_misplaced_boxes
from imagedata._annotations.named_images import pair_by_name
from imagedata._annotations.shapes import pair_left_and_right, read_polygons
from imagedata._errors import SourceError, printable
from imagedata._labels.rules import LabelRules
from imagedata._source import ReadContext, SmallFile

_LARGEST_NAMED_ID = 100_000  # `classes` has a place for every number up to the largest id


def is_coco_url(url: str) -> bool:
    return url.lower().endswith((".json", ".json.gz")) and "*" not in url


class CocoFile:
    catalog = None

    def __init__(self, file: SmallFile, context: ReadContext, options: TargetOptions) -> None:
        self._file, self._context, self._options = file, context, options
        self.version = file

    def pair_with_samples(self, samples: SamplesToPair) -> PairedTargets:
        names, found = self._read(samples.rules)
        corners = read_corners(found, self._context.options.limits)
        if are_fractions(corners):
            raise SourceError(
                f"{found.origin}: its boxes seem to be fractions of the image's size, but COCO's count pixels. "
                "Multiply them by each image's width and height."
            )
        if not self._options.box_format:
            refuse_misplaced_boxes(found, corners)
        return pair_by_name(found, corners, names, samples, self._options)

    def _read(self, rules: LabelRules) -> tuple[list[str], Annotations]:
        """The images' names, and their annotations."""
        try:
            content = json.loads(
                b"".join(self._file.blocks(self._context)).decode(rules.encoding),
                object_hook=_make_shrinker(self._options.object_fields or ()),
            )
            return _parse(self._file.name, content, self._options.box_format or "xywh", bool(rules.classes))
        except UnicodeError as error:
            cause = f"its text cannot be decoded ({error}). Pass encoding= with what it is"
        except json.JSONDecodeError as error:
            cause = f"it is not JSON, or is truncated ({error}). Correct it there, or copy it again"
        except KeyError as error:
            cause = (
                f"an entry lacks {printable(str(error))}. Pass a COCO file of boxes, such as instances_val2017.json, "
                "or the folder of LabelMe's files"
            )
        except SourceError:
            raise
        except (TypeError, ValueError, OverflowError, AttributeError, RecursionError) as error:
            cause = (
                f"it is not a sound COCO file ({printable(str(error))}). Export it again, or make a DataFrame "
                "with a row for each box of it and pass that"
            )
        raise SourceError(f"{self._file.name}: {cause}.")


def _make_shrinker(wanted: Sequence[str]) -> Callable[[Object], Object]:
    """Outlines and key points would take most of the memory, so they are dropped or packed as they are parsed."""
    wants_outlines, wants_keypoints = "masks" in wanted or "polygons" in wanted, "keypoints" in wanted

    def shrink(entry: Object) -> Object:
        if not entry.get("bbox"):  # it is no object, or needs its shape to get a box
            return entry
        outline, keypoints = entry.pop("segmentation", None), entry.pop("keypoints", None)
        if wants_outlines:
            try:
                entry["segmentation"] = read_polygons(outline) or outline
            except (TypeError, ValueError, OverflowError):  # it makes a bad sample later
                entry["segmentation"] = outline
        if wants_keypoints:
            entry["keypoints"] = keypoints
            with contextlib.suppress(TypeError, OverflowError):
                entry["keypoints"] = array("f", keypoints)
        return entry

    return shrink


def _parse(origin: str, content: Any, box_format: str, renumbered: bool) -> tuple[list[str], Annotations]:
    """`renumbered` says that classes= numbers the categories by their names."""
    if not isinstance(content, dict):
        raise ValueError("it is a list, as a file of results is")
    images, objects = content["images"], content.get("annotations") or []
    if not images:
        raise ValueError("it lists no images")
    names, ids = list(map(_get_image_name, images)), parse_ids([image["id"] for image in images])
    positions = {each: position for position, each in enumerate(ids) if each is not None}
    stated = parse_ids([each.get("image_id") for each in objects])
    owners, warnings = np.array([positions.get(each, UNPAIRED) for each in stated], np.int64), []
    if not objects:
        warnings.append(
            f'{origin} holds no "annotations", so no image has boxes. For inference, pass labels=False alone.'
        )
    elif len(strays := np.flatnonzero(owners == UNPAIRED)):
        cause = (
            f"{len(strays):,} annotations are of images that it does not list, such as {stated[strays[0]]!r}"
        )
        if len(strays) == len(objects):
            raise ValueError(cause)
        warnings.append(f"{origin}: {printable(cause)}, and are left out.")
        objects, owners = [objects[at] for at in np.flatnonzero(owners >= 0)], owners[owners >= 0]
    categories = content.get("categories") or ()
    labels, classes = _name_labels(
        parse_ids([each.get("category_id") for each in objects]), categories, renumbered
    )
    sizes = parse_sizes([(image.get("width"), image.get("height")) for image in images])
    found = Annotations(
        origin, sizes, objects, owners, labels, box_format, classes, attributes=("area", "iscrowd")
    )
    found.warnings = warnings
    found.image_ids = [-1 if each is None else each for each in ids]
    if skeletons := {tuple(map(str, each["keypoints"])) for each in categories if each.get("keypoints")}:
        found.keypoint_count = max(map(len, skeletons))
        found.keypoint_flip = pair_left_and_right(*skeletons) if len(skeletons) == 1 else None
    if len(positions) < len(images):
        files = collections.Counter(each for each, _ in set(zip(ids, names, strict=True)))
        for position, each in enumerate(ids):
            if each is None or files[each] > 1:
                found.reject(position, f"the id {images[position]['id']!r} is not that of one image")
    return names, found


def _name_labels(labels: list[Any], categories: Any, renumbered: bool) -> tuple[list[Any], list[str] | None]:
    """The labels and the classes. Where the ids cannot be places in a list of classes, names take their place."""
    named: dict[Any, str] = {
        parse_id(each["id"]): str(each["name"]) for each in categories if each.get("name") not in (None, "")
    }
    ids = {*named, *labels} - {None}
    if named and all(isinstance(each, int) and 0 <= each <= _LARGEST_NAMED_ID for each in ids):
        return labels, [named.get(number, str(number)) for number in range(max(ids, default=0) + 1)]
    if named and all(isinstance(each, int) for each in named) and str in set(map(type, ids)):
        numbers = {name: number for number, name in named.items()}  # some objects give the name for the id
        return _name_labels(
            [numbers.get(each) if isinstance(each, str) else each for each in labels], categories, renumbered
        )
    if named and (renumbered or str in set(map(type, ids))):
        return [named.get(each, each) for each in labels], None
    return labels, None


def _get_image_name(image: dict[str, Any]) -> str:
    """An image's file name. LVIS gives only its URL."""
    if "coco_url" in image and "file_name" not in image:
        return str(image["coco_url"]).rpartition("/")[2]
    return str(image["file_name"])
