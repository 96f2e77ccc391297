"""COCO's JSON: images, their annotations as x, y, width and height in pixels, and categories with any ids."""

import json
import re
from typing import Any

import numpy as np

from imagedata._annotations.base import (
    MOST_NAMED,
    UNPAIRED,
    PairedTargets,
    TargetInfo,
    TargetOptions,
    keep_paired,
)
from imagedata._annotations.box_arrays import NOT_A_FRACTION, Annotations
from imagedata._errors import SourceError, printable
from imagedata._index import as_arrow
from imagedata._labels.rules import LabelRules
from imagedata._labels.table import SampleTable
from imagedata._lists.path_matcher import AMBIGUOUS, PathMatcher
from imagedata._source import Catalog, ReadContext, SmallFile

_LARGEST_NAMED_ID = 100_000  # `classes` has a place for every number up to the largest id
_ELSEWHERE = re.compile(r"(\w+:|\.\.)?[/\\]")  # labelling tools write the paths of their own machine


def is_coco_url(url: str) -> bool:
    return url.lower().endswith((".json", ".json.gz"))


class CocoFile:
    catalog = None

    def __init__(self, file: SmallFile, context: ReadContext, options: TargetOptions) -> None:
        self._file, self._context, self._options = file, context, options
        self.version = file

    def pair_with_samples(
        self, images: Catalog, table: SampleTable, rules: LabelRules, is_listed: bool
    ) -> PairedTargets:
        name, options = self._file.name, self._options
        names, annotations = self._read(rules)
        matcher = PathMatcher(images, rules.under)
        rows, warnings = matcher.rows(as_arrow(names)), _check_annotations(name, annotations)
        if (rows < 0).all() and all(map(_ELSEWHERE.match, names)):
            rows = matcher.rows(as_arrow([re.split(r"[/\\]", each)[-1] for each in names]))
            warnings.append(
                f"{name}: its paths, such as '{printable(names[0])}', lead outside {images.name}, so only their "
                "file names are compared. Check that these are the right images, with imagedata preview."
            )
        lost = np.flatnonzero(rows < 0).tolist()
        if lost and (
            len(lost) == len(rows) or not (is_listed or rules.missing == "drop" or options.keep_unpaired)
        ):
            cause = "fits several images of" if rows[lost[0]] == AMBIGUOUS else "is not in"
            more = f", like {len(lost) - 1:,} more of its {len(rows):,} images" if len(lost) > 1 else ""
            drop = ', or pass missing_label="drop" to leave them out' * (len(lost) < len(rows))
            raise SourceError(
                f"{name}: '{printable(names[lost[0]])}' {cause} {images.name}{more}. "
                f"{matcher.suggest_key(names[lost[0]])} Open the folder that its names start in{drop}."
            )
        present = np.flatnonzero(rows >= 0)
        positions = np.full(len(images.table), UNPAIRED)
        positions[rows[present]] = present
        if len(twice := present[positions[rows[present]] != present]):
            raise SourceError(
                f"{name}: it lists the image '{printable(names[twice[0]])}' twice. Give it one id."
            )
        found = positions[table.rows]
        if is_listed or rules.missing == "drop" or options.keep_unpaired:
            kept = keep_paired(
                found != UNPAIRED, table, np.arange(len(found)), rules, options, f"entry in {name}"
            )
        elif not (kept := found != UNPAIRED).all():  # one folder often holds the images of several splits
            example = printable(table.key(int(kept.argmin())))
            warnings.append(
                f"{images.name}: {np.count_nonzero(~kept):,} images, such as '{example}', "
                f'are not in {name} and are left out. Pass missing_label="drop" if that is right.'
            )
        columns, classes = annotations.as_columns(found[kept], rules, name)
        unpaired = [] if is_listed else [names[at] for at in lost[:MOST_NAMED]]
        return PairedTargets(
            np.flatnonzero(kept), columns, TargetInfo("boxes", name, unpaired), classes, warnings
        )

    def _read(self, rules: LabelRules) -> tuple[list[str], Annotations]:
        """The images' names, and their annotations."""
        try:
            content = json.loads(
                b"".join(self._file.blocks(self._context)).decode(rules.encoding),
                object_hook=_drop_outlines,
            )
            return _parse_annotations(content, bool(rules.classes))
        except UnicodeError as error:
            cause = f"its text cannot be decoded ({error}). Pass encoding= with what it is"
        except json.JSONDecodeError as error:
            cause = f"it is not JSON, or is truncated ({error}). Mend it there, or copy it again"
        except KeyError as error:
            cause = f"an entry lacks {printable(str(error))}. Pass a COCO file of boxes, such as instances_val2017.json"
        except SourceError:
            raise
        except (TypeError, ValueError, OverflowError, AttributeError, RecursionError) as error:
            cause = f"it is not a sound COCO file ({printable(str(error))}). Mend it"
        raise SourceError(f"{self._file.name}: {cause}.")


def _check_annotations(name: str, annotations: Annotations) -> list[str]:
    if not len(annotations.corners):
        return [
            f'{name} holds no "annotations", so no image has boxes. For inference, pass labels=False alone.'
        ]
    if annotations.corners.max() < NOT_A_FRACTION:
        return [
            f"{name}: its boxes seem to be fractions of the image's size, but COCO's count pixels. Scale them."
        ]
    return []


def _drop_outlines(entry: dict[str, Any]) -> dict[str, Any]:
    """Drop polygons and key points during parsing, since they would take most of the memory."""
    entry.pop("segmentation", None)
    entry.pop("keypoints", None)
    return entry


def _parse_annotations(content: Any, renumbered: bool) -> tuple[list[str], Annotations]:
    """`renumbered` says that classes= numbers the categories by their names."""
    if not isinstance(content, dict):
        raise ValueError("it is a list, as a file of results is")
    images, boxes = content["images"], content.get("annotations") or []
    positions = {str(image["id"]): position for position, image in enumerate(images)}
    if not images or len(positions) < len(images):
        raise ValueError("two images have one id" if images else "it lists no images")
    owners = np.array([positions.get(str(box["image_id"]), UNPAIRED) for box in boxes], np.int64)
    if len(owners) and owners.min() < 0:
        raise ValueError(
            f"an annotation is of the image {boxes[owners.argmin()]['image_id']!r}, which it does not list"
        )
    if bad := next((box for box in boxes if len(box["bbox"] or ()) != 4), None):
        raise ValueError(f"a bbox of the image {bad['image_id']!r} does not hold four numbers")
    corners = np.array([box["bbox"] for box in boxes], np.float64).reshape(-1, 4)
    if not np.isfinite(corners).all():
        raise ValueError(
            f"a bbox of the image {boxes[np.isfinite(corners).all(1).argmin()]['image_id']!r} holds no number"
        )
    area = np.array([box.get("area") for box in boxes], np.float64)
    area = np.where(np.isnan(area), corners[:, 2] * corners[:, 3], area).astype(np.float32)
    corners[:, 2:] += corners[:, :2]
    labels = np.array(stated := [box["category_id"] for box in boxes], np.int64)
    if (labels != np.array(stated, np.float64)).any():
        raise ValueError("a category_id is no integer")
    named = {int(category["id"]): str(category["name"]) for category in content.get("categories") or ()}
    largest = max([*named, labels.max(initial=0)])
    is_named = named and min([*named, labels.min(initial=0)]) >= 0 and largest <= _LARGEST_NAMED_ID
    by_name = renumbered and named and not is_named
    sizes = np.array([(image.get("width") or 0, image.get("height") or 0) for image in images], np.float64)
    ids = [image["id"] for image in images]
    return [_image_name(image) for image in images], Annotations(
        owners,
        corners,
        as_arrow([named.get(each, str(each)) for each in labels.tolist()] if by_name else labels),
        np.nan_to_num(sizes, posinf=0, neginf=0),
        [named.get(number, str(number)) for number in range(largest + 1)] if is_named else None,
        {"area": area, "iscrowd": np.array([box.get("iscrowd") or 0 for box in boxes], np.int64)},
        {
            "image_id": as_arrow(
                np.array(ids, np.int64) if all(isinstance(each, int) for each in ids) else list(map(str, ids))
            )
        },
    )


def _image_name(image: dict[str, Any]) -> str:
    """An image's file name. LVIS gives only its URL."""
    return (
        str(image["coco_url"]).rpartition("/")[2]
        if "coco_url" in image and "file_name" not in image
        else str(image["file_name"])
    )
