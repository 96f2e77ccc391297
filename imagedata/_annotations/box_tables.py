"""Objects in tables: a row for each box, or a cell with all objects of an image, as Hugging Face keeps them."""

import dataclasses
import json
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._annotations.annotations import (
    Annotations,
    Object,
    parse_id,
    parse_ids,
    parse_rows,
    parse_sizes,
)
from imagedata._annotations.base import UNPAIRED, PairedTargets, SamplesToPair, TargetOptions
from imagedata._annotations.columns import (
    BOX_FORMATS,
    are_fractions,
    index_objects,
    read_corners,
    refuse_misplaced_boxes,
)
from imagedata._annotations.named_images import pair_by_name
from imagedata._errors import SourceError
from imagedata._formats import field_names
from imagedata._formats.field_names import find_by_usual_name, quote
from imagedata._index import as_numpy, take
from imagedata._labels.table import ColumnValues, SampleTable
from imagedata._lists import Frame, PathMatcher, read_list
from imagedata._source import ReadContext, SmallFile

_OBJECTS = ("objects", "annotations", "instances", "detections")
_BOX = ("bbox", "bboxes", "box", "boxes", "boundingbox")
_OUTLINE = ("segmentation", "segmentations", "polygons", "polygon")
_ALWAYS = ("area", "iscrowd", "difficult")
_SIZE = (("imagewidth", "imgwidth", "width"), ("imageheight", "imgheight", "height"))
# The names of the four columns of a box, with what they say about its numbers.
_BOX_COLUMNS = {
    "xmin ymin xmax ymax": "xyxy",
    "x0 y0 x1 y1": "xyxy",
    "x1 y1 x2 y2": "xyxy",
    "left top right bottom": "xyxy",
    **{
        f"{place} {size}": box_format
        for size in ("w h", "bboxwidth bboxheight", "boxwidth boxheight", "width height")
        for box_format, places in (
            ("cxcywh", ("cx cy", "xc yc", "xcenter ycenter", "centerx centery", "xcentre ycentre")),
            ("xywh", ("xmin ymin", "left top", "x1 y1", "x0 y0", "bboxx bboxy", "x y")),
        )
        for place in places
    },
}


def point_out_objects(table: SampleTable, has_labels: bool) -> list[str]:
    """A warning for a set that seems to have objects, and was opened without them."""
    if not has_labels and (name := find_by_usual_name(table.columns, (*_OBJECTS, *_BOX))):
        return [
            f"{table.name}: {quote([name])} seems to hold objects, which are not the labels unless they are asked for. "
            f"Pass box_field={name!r} and box_format=, or label_field=[] for no labels."
        ]
    names, implied = _find_box_keys(table.columns, None)
    if implied and len(np.unique(table.rows)) < len(table.rows):
        return [
            f"{table.name}: it seems to have a row for each box, in {quote(names)}. Pass it as boxes= in place of "
            "labels=, or pass label_field= to take each row as a sample."
        ]
    return []


class BoxField:
    """Objects that are a column of the samples: of their list, their records or their side files."""

    version = catalog = None

    def __init__(self, options: TargetOptions) -> None:
        self._options = options

    def pair_with_samples(self, samples: SamplesToPair) -> PairedTargets:
        name, column = samples.table.find(self._options.box_field or "", "box_field")
        read, options = column.read(), self._options
        cells = take(read.values, samples.positions)
        found = _read_cells(column.origin, _parse_cells(cells), np.arange(len(cells)), len(cells), options)
        found.classes = read.classes
        if samples.images.roles and (field := samples.images.records.fields.get(name)) and field.packed:
            found.classes, found.keypoint_count = (
                field.packed.get("classes"),
                field.packed.get("keypoint_count"),
            )
            # Its labels are names wherever those are distinct, even if they are made of digits.
            found.labels = [each.get("label") for each in found.objects]
        corners = _read_corners(found, samples)
        is_given = as_numpy(cells.is_valid())
        kept = samples.keep_paired(is_given, f"objects in {column.origin}")
        paired = index_objects(
            found, corners, samples, np.where(is_given, np.arange(len(cells)), UNPAIRED), kept, options
        )
        return paired._replace(info=paired.info._replace(field=name), is_unversioned=column.unversioned)


class BoxTable:
    """A table whose rows name their images. Several rows may be of one image."""

    catalog = None

    def __init__(self, source: SmallFile | Frame, context: ReadContext, options: TargetOptions) -> None:
        self._source = dataclasses.replace(source, name="boxes") if isinstance(source, Frame) else source
        self._context, self._options = context, options
        self.version = None if isinstance(source, Frame) else source

    def pair_with_samples(self, samples: SamplesToPair) -> PairedTargets:
        options, matcher = self._options, PathMatcher(samples.images, samples.rules.under)
        table = read_list(self._source, self._context, matcher, samples.rules)
        coded = table.paths.dictionary_encode()
        names, owners = coded.dictionary.to_pylist(), as_numpy(coded.indices)
        columns = {name: each.read() for name, each in table.columns.items() if name != table.path_column}
        wanted = options.box_field and field_names.find(table.name, columns, options.box_field, "box_field")
        nested = wanted or find_by_usual_name(columns, _OBJECTS)
        cells = _parse_cells(columns[nested].values) if nested else []
        if any(
            isinstance(cell, dict) or (isinstance(cell, list) and dict in map(type, cell)) for cell in cells
        ):
            found = _read_cells(table.name, cells, owners, len(names) + 1, options)
        else:
            found = _read_rows(table.name, columns, wanted, owners, len(names) + 1, options)
        corners = _read_corners(found, samples)
        if not (options.box_format or found.in_fractions):
            refuse_misplaced_boxes(found, corners)
        return pair_by_name(found, corners, names, samples, options, blank=len(names))


def _read_corners(found: Annotations, samples: SamplesToPair) -> np.ndarray:
    corners = read_corners(found, samples.images.context.options.limits)
    found.in_fractions = are_fractions(corners)
    return corners


def _parse_cells(column: pa.Array) -> list[Any]:
    """The cells as Python values. Text is taken for JSON, and stays if it is none."""

    def parse(cell: Any) -> Any:
        try:
            return json.loads(cell) if isinstance(cell, str | bytes) else cell
        except (ValueError, RecursionError):
            return cell

    return list(map(parse, column.to_pylist()))


def _read_cells(
    origin: str, cells: list[Any], owners: np.ndarray, count: int, options: TargetOptions
) -> Annotations:
    """A cell is a list of objects, or holds a list for each of their attributes. `owners` has each one's annotation."""
    objects: list[Object] = []
    counts, flaws, sizes, ids = [], {}, [(None, None)] * count, {}
    for owner, cell in zip(owners.tolist(), cells, strict=True):
        try:
            own = _list_objects(cell)
        except ValueError:
            own, flaws[owner] = [], "its objects are neither a list, nor lists of one length"
        objects += own
        counts.append(len(own))
        if isinstance(cell, dict):
            sizes[owner], ids[owner] = (cell.get("width"), cell.get("height")), parse_id(cell.get("image_id"))
    keys = dict.fromkeys(key for each in objects for key in each)
    _, box_format = _gather_boxes(origin, objects, keys, None, options) if objects else ((), "xyxy")
    found = _make_annotations(origin, objects, keys, owners.repeat(counts), parse_sizes(sizes), box_format)
    found.flaws = flaws
    if any(each is not None for each in ids.values()):
        found.image_ids = [-1 if (each := ids.get(owner)) is None else each for owner in range(count)]
    return found


def _list_objects(cell: Any) -> list[Object]:
    if isinstance(cell, dict):
        lists = {key: values for key, values in cell.items() if isinstance(values, list)}
        return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
    if not isinstance(cell, list | None):
        raise ValueError
    return [each if isinstance(each, dict) else {"bbox": each} for each in cell or ()]


def _read_rows(
    origin: str,
    columns: dict[str, ColumnValues],
    wanted: str | None,
    owners: np.ndarray,
    count: int,
    options: TargetOptions,
) -> Annotations:
    """A row without a box only says that its image has no objects."""
    values = [_read_values(column) for column in columns.values()]
    rows = [dict(zip(columns, each, strict=True)) for each in zip(*values, strict=True)]
    used, box_format = _gather_boxes(origin, rows, columns, wanted, options)
    others = [name for name in columns if name not in used]
    sides = [find_by_usual_name(others, words) for words in _SIZE]
    sizes = np.zeros((count, 2), np.int32)
    sizes[owners] = parse_sizes([[side and row[side] for side in sides] for row in rows])
    has_box = np.array([row["bbox"] is not None for row in rows])
    objects = [row for row in rows if row["bbox"] is not None]
    found = _make_annotations(origin, objects, others, owners[has_box], sizes, box_format)
    if (label := find_by_usual_name(others, field_names.OBJECT_CLASS)) and str in map(type, found.labels):
        found.classes = columns[label].categories
    return found


def _read_values(column: ColumnValues) -> list[Any]:
    values = column.values.to_pylist()
    if not column.decimal_comma:
        return values
    return [each and re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", each) for each in values]


def _gather_boxes(
    origin: str, objects: list[Object], keys: Collection[str], wanted: str | None, options: TargetOptions
) -> tuple[Sequence[str], str]:
    """Put each object's four numbers under "bbox". Returns the keys that held them, and what they mean."""
    used, implied = _find_box_keys(keys, wanted)
    if not used:
        raise SourceError(
            f"{origin}: no columns of boxes are among {quote(keys) or 'its own'}. Name them xmin, ymin, xmax and "
            "ymax, or pass box_field= with the one that holds all four numbers."
        )
    for each in objects:
        numbers = [each.get(key) for key in used] if len(used) > 1 else each.get(used[0])
        if isinstance(numbers, str):
            numbers = re.findall(r"[^\s,;()\[\]]+", numbers)
        each["bbox"] = None if numbers in ([], [None] * 4) else numbers
    if [field_names.normalise(key) for key in used[:2]] == ["x", "y"]:
        # In fractions, they are as often the centre as the corner.
        implied = (
            None
            if are_fractions(np.nan_to_num(parse_rows([each["bbox"] for each in objects], 4)))
            else implied
        )
    if not (box_format := options.box_format or implied):
        example = next((each["bbox"] for each in objects if each["bbox"]), None)
        raise SourceError(
            f"{origin}: nothing says what the numbers of a box mean, such as {quote([str(example)])}. Pass box_format= "
            f"with one of {quote(BOX_FORMATS)}. A set that was made from COCO's format usually has 'xywh'."
        )
    return used, box_format


def _find_box_keys(keys: Collection[str], wanted: str | None) -> tuple[list[str], str | None]:
    if wanted:
        return [wanted], None
    plain = {field_names.normalise(key): key for key in keys}
    for words, box_format in _BOX_COLUMNS.items():
        if plain.keys() >= set(words.split()):
            return [plain[word] for word in words.split()], box_format
    if all(key.isdigit() for key in keys) and len(keys) in (4, 5):  # without a header, a class comes last
        return list(keys)[:4], None
    return list(filter(None, [find_by_usual_name(keys, _BOX)])), None


def _make_annotations(
    origin: str,
    objects: list[Object],
    keys: Collection[str],
    owners: np.ndarray,
    sizes: np.ndarray,
    box_format: str,
) -> Annotations:
    """Without a column of classes, all objects are of class 0."""
    label = find_by_usual_name(keys, field_names.OBJECT_CLASS) or next(
        (key for key in keys if key.isdigit()), None
    )
    stated = [each.get(label) for each in objects] if label else [0] * len(objects)
    labels = parse_ids(stated)
    if str in set(map(type, labels)):
        labels = [
            each.strip() or None if isinstance(each, str) else own
            for each, own in zip(stated, labels, strict=True)
        ]
    if outline := find_by_usual_name(keys, _OUTLINE):
        for each in objects:
            each["segmentation"] = each.get(outline)
    attributes = [name for name in _ALWAYS if name in keys]
    found = Annotations(origin, sizes, objects, owners, labels, box_format, attributes=attributes)
    texts = [
        key for key in keys if objects and isinstance(parse_id(objects[0].get(key)), str) and key != "bbox"
    ]
    if not label and (texts := field_names.find_label_candidates(texts)):
        found.warnings.append(
            f"{origin}: no column is named like a class, so all objects are of class 0. If {quote(texts[:3])} holds "
            'the classes, rename it to "label".'
        )
    return found
