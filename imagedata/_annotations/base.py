"""What the sources of masks and boxes have in common."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from imagedata._errors import SourceError
from imagedata._labels.rules import LabelRules
from imagedata._labels.table import SampleTable
from imagedata._lists import Frame
from imagedata._source import Catalog, CatalogRef

UNPAIRED = -1  # in place of a sample's mask or annotation
MOST_NAMED = 1000  # at most this many masks or annotations without an image are listed
MASK_FILL = 255  # the class that losses are usually told to ignore

MaskValues = Sequence[
    Sequence[float]
]  # each item is a stored number, or red, green and blue, and then its class


@dataclasses.dataclass(frozen=True)
class TargetOptions:
    """The arguments of ``open`` that are about masks and boxes."""

    masks: tuple[str, ...] = ()  # empty if the masks lie in the images' own source
    mask_field: str | None = None
    mask_fill: float | None = None
    mask_values: MaskValues | None = None
    boxes: tuple[str, ...] | Frame = ()
    box_field: str | None = None
    box_format: str | None = None
    object_fields: Sequence[str] | None = None
    keypoint_flip: Sequence[int] | None = None
    label_dtype: str | None = None  # of the mask, or without one of the boxes' classes
    keep_unpaired: bool = False  # an image without its partner is then a bad sample, for verify to list

    @property
    def has_masks(self) -> bool:
        return bool(self.masks or self.mask_field)

    @property
    def has_boxes(self) -> bool:
        return bool(self.boxes or self.box_field)

    def __bool__(self) -> bool:
        return self.has_masks or self.has_boxes

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"boxes": self.boxes.digest() if isinstance(self.boxes, Frame) else self.boxes}


class TargetInfo(NamedTuple):
    """What is saved with the index."""

    kind: str  # its name in `_fields.KINDS`
    origin: str  # for people
    unpaired: Sequence[str] = ()  # masks or annotations that have no image
    catalog: CatalogRef | None = None  # of the masks, if they lie in another source
    field: str | None = None  # the column that holds the mask or the objects
    fill: float = MASK_FILL
    dtype: str = "int64"
    mask_values: MaskValues | None = None
    in_fractions: bool = False  # whether the objects' coordinates are fractions of the image's size
    object_fields: Sequence[str] = ()
    keypoint_flip: Sequence[int] | None = None  # None if the pairs are not known


class PairedTargets(NamedTuple):
    kept: np.ndarray  # the positions in the table of the samples that stay
    columns: dict[str, pa.Array]  # for the index, with a value for each of those
    info: TargetInfo
    classes: list[str] | None
    warnings: Sequence[str] = ()
    is_unversioned: bool = False  # whether the annotations may change without any sign in `version`


class SamplesToPair(NamedTuple):
    """The samples that want a mask or boxes."""

    images: Catalog
    table: SampleTable
    positions: np.ndarray  # in the table
    rules: LabelRules
    is_listed: bool  # a list chose them, so there may be spare targets
    keep_unpaired: bool

    @property
    def rows(self) -> np.ndarray:
        return self.table.rows[self.positions]

    def keep_paired(self, paired: np.ndarray, lacks: str) -> np.ndarray:
        """Which of them stay. One that is not `paired` is an error unless the rules drop it."""
        if paired.any() and (paired.all() or self.rules.missing == "drop"):
            return paired
        if paired.any() and self.keep_unpaired:
            return np.ones(len(paired), bool)
        first, count = int(self.positions[paired.argmin()]), np.count_nonzero(~paired)
        others = f", nor have {count - 1:,} more of the {len(paired):,} images" if count > 1 else ""
        remedy = (
            'Add what is missing, or pass missing_label="drop" to leave such images out'
            if paired.any()
            else "Check the path. Names that pair may differ only in their suffix, in an _ending that all on a side "
            "share, and in a start such as image_ and mask_: rename the files if they differ otherwise. If folders "
            "of unlike names belong together, put each at the end of its source's path"
        )
        raise SourceError(f"{self.table.where(first)}: it has no {lacks}{others}. {remedy}.")


class TargetSource(Protocol):
    """Where a set's masks or boxes come from."""

    @property
    def version(self) -> Any:
        """JSON that changes when the masks' files or the annotations do."""

    @property
    def catalog(self) -> Catalog | None:
        """The catalog of the masks, if they lie in another source than the images."""

    def pair_with_samples(self, samples: SamplesToPair) -> PairedTargets:
        """Find each sample's mask or boxes."""
