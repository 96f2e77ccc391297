"""LabelMe's JSON: an image's shapes, each with a name and its points in pixels."""

import json
from typing import Any

import numpy as np

from imagedata._annotations.annotations import FileContent, Object
from imagedata._annotations.shapes import pack_numbers

_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_AROUND_A_CIRCLE = np.exp(2j * np.pi * np.arange(64) / 64)


def parse(text: str) -> FileContent:
    """Shapes with one name and one group are the pieces of one object."""
    content = json.loads(text)
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        raise ValueError('it is no LabelMe file, which has "shapes"')
    objects: dict[Any, Object] = {}
    try:
        for number, shape in enumerate(content["shapes"]):
            if shape.get("shape_type") in _WITHOUT_AREA:
                continue
            group, points = shape.get("group_id"), _trace(shape)
            each = objects.setdefault(number if group is None else (shape["label"], group), shape)
            corners = np.concatenate([points, np.reshape(each.get("bbox", ()), (-1, 2))])
            each["bbox"] = [*corners.min(0), *corners.max(0)]
            if shape.get("shape_type") != "mask":  # whose points are only the corners of a picture
                each["segmentation"] = (*each.get("segmentation", ()), pack_numbers(points.ravel().tolist()))
        labels = [str(each["label"]) for each in objects.values()]
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError):
        raise ValueError("a shape lacks its label or its points") from None
    return FileContent(
        list(objects.values()), labels, (content.get("imageWidth"), content.get("imageHeight"))
    )


def _trace(shape: dict[str, Any]) -> np.ndarray:
    points, kind = np.array(shape.pop("points"), np.float64).reshape(-1, 2), shape.get("shape_type")
    if kind == "circle":
        centre, rim = points @ (1, 1j)
        return (centre + abs(rim - centre) * _AROUND_A_CIRCLE).view(np.float64).reshape(-1, 2)
    if kind == "rectangle" and len(points) == 2:
        (x0, y0), (x1, y1) = points
        return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
    return points
