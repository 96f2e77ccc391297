"""The form in which every reader of objects gives what it found."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from imagedata._errors import printable

# A coordinate this large counts pixels. As a fraction of the image it may pass 1, but not this far.
NOT_A_FRACTION = 2

# One object, by COCO's names: "bbox", "segmentation", "keypoints" and other attributes. Nothing in it is checked yet.
Object = dict[str, Any]


class FileContent(NamedTuple):
    """What the file of one image holds."""

    objects: Sequence[Object] = ()
    labels: Sequence[Any] = ()
    size: Sequence[Any] = (0, 0)


@dataclasses.dataclass
class Annotations:
    """The objects of many images. An *annotation* is all that is said of one image."""

    origin: str  # for people
    sizes: np.ndarray  # the width and height that each annotation states, or zeros
    objects: list[Object]
    owners: np.ndarray  # for each object, the position of its annotation
    labels: Sequence[int | str | None]  # for each object, a number or a name
    box_format: str = "xyxy"
    classes: list[str] | None = None  # the names that the numbers stand for
    in_fractions: bool = False
    attributes: Sequence[str] = ()  # those that are delivered without being asked for
    image_ids: Sequence[int | str] | None = None
    keypoint_count: int | None = None
    keypoint_flip: Sequence[int] | None = None
    flaws: dict[int, str] = dataclasses.field(default_factory=dict)  # why an annotation makes a bad sample
    warnings: list[str] = dataclasses.field(default_factory=list)

    def reject(self, position: int, cause: str) -> None:
        """Make an annotation's image a bad sample."""
        self.flaws.setdefault(int(position), printable(cause))


def parse_id(value: Any) -> int | str | None:
    """An id or a class as a number, however it was written: 1, 1.0 or "1". Other text stays, and the rest is None."""
    if isinstance(value, str):
        digits = value.strip().removesuffix(".0")
        is_number = digits.isascii() and digits.removeprefix("-").isdigit() and len(digits) < 19
        return int(digits) if is_number else value.strip() or None
    is_whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    return int(value) if is_whole and abs(value) < 1 << 63 else None


def parse_ids(values: list[Any]) -> list[Any]:
    are_plain = set(map(type, values)) == {int} and max(values) < 1 << 63 and min(values) > -1 << 63
    return values if are_plain else list(map(parse_id, values))


def parse_sizes(pairs: Sequence[Sequence[Any]]) -> np.ndarray:
    """Widths and heights. One that is no number counts as not stated."""
    return np.nan_to_num(parse_rows(pairs, 2)).clip(0, (1 << 31) - 1).astype(np.int32)


def parse_rows(rows: Sequence[Any], width: int) -> np.ndarray:
    """Rows of so many finite numbers. Any other row becomes NaN."""
    try:
        found = np.array(rows, np.float64).reshape(len(rows), width)
    except (TypeError, ValueError, OverflowError):
        if len(rows) == 1:
            return np.full((1, width), np.nan)
        half = len(rows) // 2
        return np.concatenate([parse_rows(rows[:half], width), parse_rows(rows[half:], width)])
    found[~np.isfinite(found).all(1)] = np.nan
    return found


def parse_number(text: str | None, where: str) -> float:
    """Some locales write a decimal comma."""
    try:
        if math.isfinite(value := float((text or "").replace(",", "."))):
            return value
    except ValueError:
        pass
    raise ValueError(f"{where} holds {(text or '')[:50]!r}, which is no number")
