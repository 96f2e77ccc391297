"""Turns what a reader found into the index's columns, which `Objects` in ``_fields`` describes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._annotations import shapes
from imagedata._annotations.annotations import NOT_A_FRACTION, Annotations, Object, parse_ids, parse_rows
from imagedata._annotations.base import UNPAIRED, PairedTargets, SamplesToPair, TargetInfo, TargetOptions
from imagedata._errors import ArgumentError, SourceError, printable
from imagedata._formats import column_types
from imagedata._formats.field_names import quote
from imagedata._index import as_arrow, take
from imagedata._labels.classes import encode_labels
from imagedata._limits import Limits

PER_BOX, PER_IMAGE = "box:", "image:"  # prefixes of the index columns that go into a sample's dict
BOX_FORMATS = ("xyxy", "xywh", "cxcywh")

_SHAPES = ("masks", "polygons", "keypoints")
_MOSTLY_INSIDE = 0.8  # of a box's area


def read_corners(found: Annotations, limits: Limits) -> np.ndarray:
    """(n, 4), with the smaller x and y first. An object without a box gets the one around its shape."""
    corners = parse_rows([each.get("bbox") for each in found.objects], 4)
    corners[np.abs(corners).max(1) > shapes.FARTHEST] = np.nan
    if found.box_format == "cxcywh":
        corners[:, :2] -= corners[:, 2:] / 2
    if found.box_format != "xyxy":
        corners[:, 2:] += corners[:, :2]
    for at in np.flatnonzero(np.isnan(corners[:, 0])).tolist():
        each = found.objects[at]
        box = None if each.get("bbox") else shapes.find_enclosing_box(each, limits)
        if box is None or not np.abs(box).max() < shapes.FARTHEST:
            found.reject(found.owners[at], "an object has no bbox of four numbers")
            box = (0, 0, 0, 0)
        corners[at] = box
    first, second = corners[:, :2], corners[:, 2:]
    return np.concatenate([np.minimum(first, second), np.maximum(first, second)], 1)


def are_fractions(corners: np.ndarray) -> bool:
    return bool(0 < np.abs(corners).max(initial=0) < NOT_A_FRACTION)


def refuse_misplaced_boxes(found: Annotations, corners: np.ndarray) -> None:
    """Most boxes reach far out of their images if their numbers mean something else than they are taken for."""
    sizes = found.sizes[found.owners]
    areas = (corners[:, 2:] - corners[:, :2]).prod(1)
    inside = (corners[:, 2:].clip(0, sizes) - corners[:, :2].clip(0, sizes)).prod(1)
    is_stated = sizes.all(1)
    if 2 * (count := np.count_nonzero(is_stated & (inside < _MOSTLY_INSIDE * areas))) > is_stated.sum():
        raise SourceError(
            f"{found.origin}: {count:,} of its {len(corners):,} boxes lie largely outside their images when they are "
            f"read as {found.box_format}. Pass box_format= with what their numbers mean, one of {quote(BOX_FORMATS)}. "
            "If the images were resized, scale the boxes too."
        )


def index_objects(
    found: Annotations,
    corners: np.ndarray,
    samples: SamplesToPair,
    chosen: np.ndarray,
    kept: np.ndarray,
    options: TargetOptions,
) -> PairedTargets:
    """`chosen` has each sample's annotation, or UNPAIRED, and `kept` says which samples stay.

    The classes come from all annotations, so lists that choose among them number their classes alike.
    """
    chosen, limits = chosen[kept], samples.images.context.options.limits
    picked, offsets = _pick_objects(found, chosen, limits)
    labels, classes = _encode_classes(found, samples, options)
    wanted = list(options.object_fields or ())
    per_object = {
        "corners": column_types.nest(as_arrow(corners[picked].astype(np.float32).ravel()), [4]),
        PER_BOX + "labels": take(labels, picked),
    }
    for name in dict.fromkeys([*found.attributes, *(name for name in wanted if name not in _SHAPES)]):
        per_object[PER_BOX + name] = take(_read_attribute(found, name, corners), picked)
    per_object |= _make_shape_columns(found, picked, wanted, limits)
    columns = {
        name: pa.LargeListArray.from_arrays(as_arrow(offsets), each) for name, each in per_object.items()
    }
    columns["annotated"] = as_arrow((chosen != UNPAIRED).astype(np.uint8))
    columns["size"] = column_types.nest(as_arrow(found.sizes[chosen].ravel()), [2])
    if found.image_ids is not None:
        columns[PER_IMAGE + "image_id"] = take(_to_column(found.image_ids), np.maximum(chosen, 0))
    warnings = list(found.warnings)
    if found.flaws and any(flaws := [found.flaws.get(at, "") for at in chosen.tolist()]):
        warnings += _report_flaws(
            found, flaws, np.diff(offsets), samples._replace(positions=samples.positions[kept])
        )
        remedy = "Correct it, or pass on_error='skip'"
        columns["flaw"] = as_arrow([each and f"in {found.origin}, {each}. {remedy}" for each in flaws])
    info = TargetInfo("boxes", found.origin, in_fractions=found.in_fractions, object_fields=wanted)
    if "keypoints" in wanted:
        count = per_object["keypoints"].type.list_size // 3
        info = info._replace(keypoint_flip=_choose_flip(found, count, options))
    return PairedTargets(samples.positions[kept], columns, info, classes, warnings)


def _pick_objects(found: Annotations, chosen: np.ndarray, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """The objects of the chosen annotations in turn, and where those of each start."""
    order = np.argsort(found.owners, kind="stable")
    bounds = np.searchsorted(found.owners[order], np.arange(len(found.sizes) + 1))
    counts = np.where(chosen == UNPAIRED, 0, np.diff(bounds)[chosen])
    for at in np.flatnonzero(counts > limits.objects).tolist():
        found.reject(chosen[at], limits.explain_excess("objects", f"it has {counts[at]:,} objects"))
        counts[at] = 0
    offsets = np.append(0, np.cumsum(counts))
    return order[np.arange(offsets[-1]) + (bounds[chosen] - offsets[:-1]).repeat(counts)], offsets


def _encode_classes(
    found: Annotations, samples: SamplesToPair, options: TargetOptions
) -> tuple[pa.Array, list[str] | None]:
    is_missing = np.array([label is None for label in found.labels], bool)
    for owner in found.owners[is_missing].tolist():
        found.reject(owner, "an object has no class that is a name or a whole number")
    labels = _to_column(
        [each for each in found.labels if each is not None] if is_missing.any() else found.labels
    )
    rules = dataclasses.replace(samples.rules, dtype=None if options.has_masks else options.label_dtype)
    if found.classes and labels.type == pa.large_string() and not rules.classes:
        others = sorted(set(labels.unique().to_pylist()) - set(found.classes))
        rules = dataclasses.replace(rules, classes=(*found.classes, *others))
    labels, classes, _ = encode_labels(labels, found.classes, rules, (), found.origin)
    labels = pa.concat_arrays([labels, as_arrow(np.zeros(1)).cast(labels.type)])  # for those that are missing
    return take(labels, np.where(is_missing, len(labels) - 1, np.cumsum(~is_missing) - 1)), classes


def _to_column(values: Sequence[Any]) -> pa.Array:
    return as_arrow(list(map(str, values)) if str in set(map(type, values)) else np.array(values, np.int64))


def _read_attribute(found: Annotations, name: str, corners: np.ndarray) -> pa.Array:
    """Whole numbers, decimals or text. An object that lacks it gets -1, NaN or empty text."""
    if name in found.attributes:
        values = [each.get(name) for each in found.objects]
        numbers = parse_rows(values, 1)[:, 0]
        if name != "area":
            return as_arrow(np.nan_to_num(numbers).clip(-shapes.FARTHEST, shapes.FARTHEST).astype(np.int64))
        areas = (corners[:, 2:] - corners[:, :2]).prod(1)
        return as_arrow(np.where(np.abs(numbers) < shapes.FARTHEST**2, numbers, areas).astype(np.float32))
    values = [_list_attributes(each).get(name) for each in found.objects]
    given = [value for value in values if value is not None]
    if values and not given:
        names = dict.fromkeys(key for each in found.objects for key in _list_attributes(each))
        raise SourceError(
            f"{found.origin}: no object has {quote([name])}. object_fields= takes {quote(_SHAPES)}, and what its "
            f"objects have: {quote([key for key in names if key not in ('bbox', 'segmentation', 'keypoints')])}."
        )
    if any(isinstance(value, list | dict) for value in given):
        raise SourceError(
            f"{found.origin}: {quote([name])} holds several values for one object. object_fields= takes only "
            "numbers and text, so leave it out."
        )
    if not any(isinstance(value, float) for value in given) and set(map(type, parse_ids(given))) <= {int}:
        return _to_column([-1 if value is None else value for value in parse_ids(values)])
    if all(isinstance(value, int | float) for value in given) or not np.isnan(parse_rows(given, 1)).any():
        return as_arrow(parse_rows(values, 1)[:, 0].clip(-3e38, 3e38).astype(np.float32))
    return as_arrow(["" if value is None else str(value) for value in values])


def _list_attributes(each: Object) -> Object:
    """CVAT keeps those that its users define under "attributes", and LabelMe under "flags"."""
    inner = each.get("attributes") or each.get("flags")
    return inner | each if isinstance(inner, dict) else each


def _make_shape_columns(
    found: Annotations, picked: np.ndarray, wanted: list[str], limits: Limits
) -> dict[str, pa.Array]:
    def reject(at: int, cause: str) -> None:
        found.reject(found.owners[picked[at]], cause)

    columns: dict[str, pa.Array] = {}
    objects = list(map(found.objects.__getitem__, picked.tolist())) if set(wanted) & set(_SHAPES) else []
    if outlined := [name for name in wanted if name in ("masks", "polygons")]:
        if found.objects and not any(each.get("segmentation") for each in found.objects):
            raise SourceError(
                f"{found.origin} holds no outlines. Leave {quote(outlined)} out of object_fields=."
            )
        columns |= shapes.make_outline_columns(objects, "masks" in wanted, limits, reject)
    if "keypoints" in wanted:
        count = shapes.count_keypoints(found, limits)
        columns["keypoints"] = shapes.make_keypoint_column(objects, count, bool(found.keypoint_count), reject)
    return columns


def _choose_flip(found: Annotations, count: int, options: TargetOptions) -> Sequence[int] | None:
    flip = options.keypoint_flip or found.keypoint_flip
    if flip is not None and len(flip) != count:
        raise ArgumentError(
            f"{found.origin}: its objects have {count} key points, and the mirror pairs are given for {len(flip)}. "
            "Pass keypoint_flip= with a number for each."
        )
    return flip


def _report_flaws(
    found: Annotations, flaws: list[str], counts: np.ndarray, samples: SamplesToPair
) -> list[str]:
    """A warning of the bad samples, or an error if they leave no object."""
    is_flawed = np.array(list(map(bool, flaws)))
    first = int(is_flawed.argmax())
    example = f"for '{printable(samples.table.key(int(samples.positions[first])))}', {flaws[first]}"
    if not counts[~is_flawed].any() and not samples.keep_unpaired:
        raise SourceError(
            f"{found.origin}: {example}. No image has sound objects, so check that it is the right file."
        )
    return [
        f"{found.origin}: {is_flawed.sum():,} of {len(flaws):,} images are bad samples, which on_error='skip' gets "
        f"past: {example}. imagedata verify lists them all."
    ]
