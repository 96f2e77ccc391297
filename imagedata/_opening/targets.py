"""The checks of ``open``'s arguments for masks and boxes."""

from typing import Any

import numpy as np

from imagedata._annotations import TargetOptions, is_coco_url
from imagedata._errors import ArgumentError
from imagedata._labels import LabelRules

MASK_FILL = 255


def parse_target_options(
    masks: list[str] | None,
    field: Any,
    fill: Any,
    boxes: list[str] | None,
    rules: LabelRules,
    keep_unpaired: bool,
) -> TargetOptions | None:
    """Check the arguments for masks and boxes, which are URLs here. None if there are neither."""
    has_masks = masks is not None or field is not None
    if isinstance(fill, bool) or not isinstance(fill, int | float | np.integer | np.floating):
        raise ArgumentError(f"mask_fill must be a number, not {fill!r}")
    if fill != MASK_FILL and not has_masks:
        raise ArgumentError("mask_fill= is for masks. Pass masks= or mask_field=, or leave it out.")
    if not has_masks and boxes is None:
        return None
    if has_masks and boxes is not None:
        raise ArgumentError("a sample has one label, so pass either masks or boxes=.")
    kind: Any = "masks" if has_masks else "boxes"
    unfit = {
        "labels=False": not rules.labelled,
        "label_field=": rules.label_field,
        "label_separator=": rules.separator,
        "label_dtype=str": rules.dtype == "str",
        "a number as missing_label=": rules.filler is not None,
    }
    if option := next((name for name, is_given in unfit.items() if is_given), None):
        raise ArgumentError(f"the {kind} are the labels, so {option} does not fit them. Leave it out.")
    if boxes and len(boxes) > 1 and any(map(is_coco_url, boxes)):
        raise ArgumentError(
            "boxes= takes one COCO file. Open each by itself, and join them with imagedata.concat."
        )
    if field is not None and not str(field).strip("_.-"):
        raise ArgumentError(f"mask_field must name a field or the ending of the masks' names, not {field!r}")
    dtype, fill = rules.dtype or "int64", int(fill) if float(fill).is_integer() else float(fill)
    with np.errstate(invalid="ignore", over="ignore"):
        fits = np.array_equal(
            np.array(fill).astype(dtype),
            np.float32(fill) if np.dtype(dtype).kind == "f" else fill,
            equal_nan=True,
        )
    if has_masks and not fits:
        raise ArgumentError(
            f"mask_fill={fill} does not fit masks of {dtype}. Change mask_fill= or label_dtype=."
        )
    return TargetOptions(
        kind, tuple(masks or boxes or ()), None if field is None else str(field), fill, dtype, keep_unpaired
    )
