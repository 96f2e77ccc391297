"""The checks of ``open``'s arguments for masks and boxes."""

import dataclasses
import operator
import re
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from imagedata._annotations import BOX_FORMATS, TargetOptions
from imagedata._errors import ArgumentError, ArgumentTypeError, SourceError
from imagedata._formats.manifest import MASK, OBJECTS
from imagedata._labels import LabelRules
from imagedata._lists import Frame
from imagedata._opening import arguments
from imagedata._source import Catalog
from imagedata._storage import Router

_NEEDS_MASKS = ("mask_fill", "mask_values")
_NEEDS_BOXES = ("box_format", "object_fields", "keypoint_flip")
_PACKED_FIELDS = {MASK: "mask_field", OBJECTS: "box_field"}


def parse_target_options(storage: Router, **given: Any) -> TargetOptions:
    """Check each argument by itself. They are named as the result's fields."""
    parsers: dict[str, Any] = {
        "masks": lambda masks: tuple(arguments.parse_sources("masks", masks, storage)),
        "mask_field": _parse_mask_field,
        "mask_fill": lambda fill: _parse_number("mask_fill", fill),
        "mask_values": _parse_mask_values,
        "boxes": lambda boxes: _parse_boxes(boxes, storage),
        "box_field": str,
        "box_format": _parse_box_format,
        "object_fields": _parse_object_fields,
        "keypoint_flip": _parse_keypoint_flip,
        "label_dtype": str,
        "keep_unpaired": bool,
    }
    return TargetOptions(**{name: parsers[name](value) for name, value in given.items() if value is not None})


def complete_target_options(options: TargetOptions, catalog: Catalog, rules: LabelRules) -> TargetOptions:
    """The options with what ``pack`` stored about the source's own targets. Raises if they do not fit together."""
    if catalog.roles and rules.labelled and rules.label_field is None:
        options = _add_packed_fields(options, catalog)
    for names, is_met, needed in (
        (_NEEDS_MASKS, options.has_masks, "masks. Pass masks= or mask_field="),
        (_NEEDS_BOXES, options.has_boxes, "objects. Pass boxes= or box_field="),
        (
            ["keypoint_flip"],
            "keypoints" in (options.object_fields or ()),
            'key points. Pass object_fields=["keypoints"]',
        ),
    ):
        for name in () if is_met else names:
            if getattr(options, name) not in (None, (), *[255] * (name == "mask_fill")):
                raise ArgumentError(f"{name}= is for {needed}, or leave it out.")
    unfit = {
        "labels=False": not rules.labelled,
        "label_field=": rules.label_field,
        "label_separator=": rules.separator,
        "label_dtype=str": rules.dtype == "str",
        "a number as missing_label=": rules.filler is not None,
    }
    if options and (option := next(filter(unfit.get, unfit), None)):
        kind = "masks" if options.has_masks else "boxes"
        raise ArgumentError(f"the {kind} are the labels, so {option} does not fit them. Leave it out.")
    return options


def _add_packed_fields(options: TargetOptions, catalog: Catalog) -> TargetOptions:
    """Whatever the user stated comes first."""
    for name, option in _PACKED_FIELDS.items():
        field, has_own = catalog.records.fields.get(name), options.masks if name == MASK else options.boxes
        if not (field and field.packed) or has_own or getattr(options, option) not in (None, name):
            continue
        try:
            stored = {
                key: field.packed["options"].get(key) for key in (*_NEEDS_BOXES, "mask_fill", "label_dtype")
            }
            stored["label_dtype"] = arguments.parse_dtype("label_dtype", stored["label_dtype"])
            checked = vars(parse_target_options(catalog.context.storage, **stored))
        except (ArgumentError, TypeError, KeyError, AttributeError):
            raise SourceError(
                f"{catalog.name}: what imagedata.pack stored in it is damaged. Pack it again."
            ) from None
        if "keypoints" not in (options.object_fields if options.object_fields is not None else ["keypoints"]):
            checked["keypoint_flip"] = None
        missing = {key: checked[key] for key in stored if getattr(options, key) is None}
        options = dataclasses.replace(options, **missing, **{option: name})  # type: ignore[arg-type]
    return options


def _parse_mask_field(field: Any) -> str:
    if not str(field).strip("_.-"):
        raise ArgumentError(f"mask_field must name a field or the ending of the masks' names, not {field!r}")
    return str(field)


def _parse_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise ArgumentError(f"{name} must be a number, not {value!r}")
    return int(value) if float(value).is_integer() else float(value)


def _parse_mask_values(values: Any) -> list[list[float]]:
    if not isinstance(values, Mapping) or not values:
        raise ArgumentTypeError(
            "mask_values must map each stored number or colour to its class, such as {0: 0, 255: 1}"
        )
    rows = [
        [*_parse_stored_value(key), _parse_number("a class in mask_values", each)]
        for key, each in values.items()
    ]
    width = max(map(len, rows))  # beside colours, a number is a grey
    return [row if len(row) == width else [*row[:1] * 3, row[1]] for row in rows]


def _parse_stored_value(key: Any) -> list[float]:
    """A number or a colour. Text, which is all that JSON has for keys, is "255", "255,0,0" or "#ff0000"."""
    if isinstance(key, str) and re.fullmatch(r"#[0-9a-fA-F]{6}", key):
        return list(bytes.fromhex(key[1:]))
    if isinstance(key, str) and re.fullmatch(r"-?[0-9]+( *, *[0-9]+)*", key):
        key = tuple(map(int, key.split(",")))
    parts = key if isinstance(key, tuple) else (key,)
    if len(parts) not in (1, 3):
        raise ArgumentError(f"a key of mask_values must be a number or (red, green, blue), not {key!r}")
    return [_parse_number("a key of mask_values", part) for part in parts]


def _parse_boxes(boxes: Any, storage: Router) -> tuple[str, ...] | Frame:
    if hasattr(boxes, "itertuples") or hasattr(boxes, "__arrow_c_stream__"):
        if isinstance(boxes, Sized) and not len(boxes):
            raise ArgumentError("boxes is empty. Pass a table with a row for each box.")
        return Frame.of(boxes)
    return tuple(arguments.parse_sources("boxes", boxes, storage))


def _parse_box_format(box_format: Any) -> str:
    arguments.check_choice("box_format", box_format, BOX_FORMATS)
    return box_format


def _parse_object_fields(names: Any) -> tuple[str, ...]:
    found = tuple(dict.fromkeys(map(str, [names] if isinstance(names, str) else names)))
    if "mask" in found:
        raise ArgumentError(
            'object_fields takes "masks" for the masks of objects. A map of classes goes in masks=.'
        )
    return tuple(name for name in found if name not in ("boxes", "labels"))  # which every label has


def _parse_keypoint_flip(flip: Any) -> tuple[int, ...]:
    try:
        if sorted(found := tuple(map(operator.index, flip))) == list(range(len(found))):
            return found
    except TypeError:
        pass
    raise ArgumentError(
        f"keypoint_flip must hold each key point's number once, such as [0, 2, 1] to swap the last two, not {flip!r}"
    )
