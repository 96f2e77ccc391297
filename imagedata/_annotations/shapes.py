"""Objects' outlines and key points, as columns of the index."""

import collections
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._annotations import rle
from imagedata._annotations.annotations import Annotations, Object
from imagedata._errors import SampleError, SourceError
from imagedata._formats import column_types
from imagedata._index import as_arrow
from imagedata._limits import Limits

FARTHEST = 1e9  # pixels. A coordinate beyond it is damage

Reject = Callable[[int, str], None]  # takes an object's position, and why it makes a bad sample

_MALFORMED = (TypeError, ValueError, OverflowError, LookupError, struct.error)
_SIDE = re.compile(r"(?i)left|right|(?<![a-z])[lr](?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def pack_numbers(numbers: Sequence[float]) -> bytes:
    """As float32, which takes an eighth of a list's memory. ``struct`` does it three times as fast as ``array``."""
    return struct.pack(f"{len(numbers)}f", *numbers)


def read_polygons(stated: Any) -> Sequence[bytes]:
    """COCO's list of polygons, each as packed x and y in turn. It may also be one polygon, flat or as pairs."""
    if type(stated) is tuple:  # it has been through here
        return stated
    if not stated or isinstance(stated, dict):
        return ()
    if not isinstance(stated[0], list) or (len(stated[0]) == 2 and all(len(each) == 2 for each in stated)):
        stated = [stated]
    try:
        return tuple(map(pack_numbers, stated))
    except struct.error:  # pairs, or numbers as text
        return tuple(pack_numbers(np.array(each, np.float64).ravel().tolist()) for each in stated)


def make_outline_columns(
    objects: Sequence[Object], wants_masks: bool, limits: Limits, reject: Reject
) -> dict[str, pa.Array]:
    """The columns "polygons" and "rles", with an item for each object."""
    polygons: list[bytes] = []
    counts, rles = [0], [b""] * len(objects)
    for at, each in enumerate(objects):
        try:
            polygons += (own := read_polygons(stated := each.get("segmentation")))
            if not own and wants_masks:
                if isinstance(stated, dict):
                    rles[at] = rle.from_coco(stated)
                else:
                    reject(at, "an object has no outline to draw its mask from")
        except _MALFORMED:
            reject(at, "the outline of an object is neither polygons nor a sound RLE")
        counts.append(len(polygons))
    by_object, lengths = np.array(counts), np.fromiter(map(len, polygons), np.int64, len(polygons)) // 4
    by_polygon, numbers = np.append(0, np.cumsum(lengths)), np.frombuffer(b"".join(polygons), np.float32)
    bad = np.flatnonzero(lengths % 2)
    if not -FARTHEST < numbers.min(initial=0) <= numbers.max(initial=0) < FARTHEST:
        wild = np.flatnonzero(~(np.abs(numbers) < FARTHEST))
        bad = np.union1d(bad, np.searchsorted(by_polygon, wild, "right") - 1)
    for at in (np.searchsorted(by_object, bad, "right") - 1).tolist():
        reject(at, "a polygon does not hold an x and a y for each point")
    points = np.diff(by_polygon[by_object]) // 2
    for at in np.flatnonzero(points > limits.outline_points).tolist():
        reject(at, limits.explain_excess("outline_points", f"an outline has {points[at]:,} points"))
    nest = pa.LargeListArray.from_arrays
    columns = {"polygons": nest(as_arrow(by_object), nest(as_arrow(by_polygon), as_arrow(numbers)))}
    if any(rles):
        buffers = [None, pa.py_buffer(np.cumsum([0, *map(len, rles)])), pa.py_buffer(b"".join(rles))]
        columns["rles"] = pa.Array.from_buffers(pa.large_binary(), len(rles), buffers)
    return columns


def count_keypoints(found: Annotations, limits: Limits) -> int:
    """How many each object has: as the annotations state, or else as most objects have."""
    stated = (each.get("keypoints") for each in found.objects)
    lengths = collections.Counter(_flatten(each).size // 3 for each in stated if each)
    del lengths[0]
    if not (count := found.keypoint_count or max(lengths, key=lengths.__getitem__, default=0)):
        raise SourceError(
            f'{found.origin} holds no key points. Leave "keypoints" out of object_fields=, or for YOLO '
            "pass the data.yaml that has kpt_shape as boxes=."
        )
    limits.check("outline_points", count, "its objects have {:,} key points", found.origin)
    return count


def make_keypoint_column(
    objects: Sequence[Object], count: int, may_be_fewer: bool, reject: Reject
) -> pa.Array:
    """Zeros stand for the key points that an object lacks."""
    values = np.zeros((len(objects), 3 * count), np.float32)
    for at, each in enumerate(objects):
        if not (stated := each.get("keypoints")):
            continue
        own = _flatten(stated)
        fits = len(own) == 3 * count or (may_be_fewer and len(own) < 3 * count and not len(own) % 3)
        if fits and np.abs(own).max(initial=0) < FARTHEST:
            values[at, : len(own)] = own
        else:
            reject(at, f"an object does not have {count} key points, each with an x, a y and a visibility")
    return column_types.nest(as_arrow(values.ravel()), [3 * count])


def find_enclosing_box(each: Object, limits: Limits) -> Sequence[float] | None:
    """The corners around an object's outline, or else around its visible key points."""
    try:
        if isinstance(stated := each.get("segmentation"), dict):
            height, width = map(int, stated["size"])
            limits.check("pixels", height * width, "")
            mask = rle.decode(rle.from_coco(stated), height, width)
            rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
            return columns[0], rows[0], columns[-1] + 1, rows[-1] + 1
        if not len(points := np.frombuffer(b"".join(read_polygons(stated)), np.float32).reshape(-1, 2)):
            keypoints = _flatten(each.get("keypoints")).reshape(-1, 3)
            points = keypoints[keypoints[:, 2] > 0, :2]
        return [*points.min(0), *points.max(0)]
    except (*_MALFORMED, SampleError):
        return None


def pair_left_and_right(names: Sequence[str]) -> list[int] | None:
    """For each key point, the one that it becomes in a mirror. None unless the names say so."""
    plain = (re.sub(r"^([LR])(?=[A-Z][a-z])", r"\1_", name).lower() for name in names)  # as in RWrist
    numbers = {name: number for number, name in enumerate(plain)}
    mirrored = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name) for name in numbers]
    if len(numbers) < len(names) or mirrored == list(numbers) or not numbers.keys() >= set(mirrored):
        return None
    return [numbers[name] for name in mirrored]


def _flatten(keypoints: Any) -> np.ndarray:
    try:
        return np.array(keypoints, np.float64).ravel()
    except _MALFORMED:
        return np.full(1, np.nan)
