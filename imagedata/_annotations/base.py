"""What the sources of masks and boxes have in common."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from imagedata._errors import SourceError
from imagedata._labels.rules import LabelRules
from imagedata._labels.table import SampleTable
from imagedata._source import Catalog, CatalogRef

Kind = Literal["masks", "boxes"]

UNPAIRED = -1  # in place of a sample's mask or annotation
MOST_NAMED = 1000  # at most this many masks or annotations without an image are listed


@dataclasses.dataclass(frozen=True)
class TargetOptions:
    """The arguments of ``open`` that are about masks and boxes."""

    kind: Kind
    sources: tuple[str, ...]  # empty if the masks lie in the images' own source
    field: str | None = None
    fill: float = 255
    dtype: str = "int64"  # of a mask, or of the boxes' classes
    keep_unpaired: bool = False  # an image without its partner is then a bad sample, for verify to list


class TargetInfo(NamedTuple):
    """What is saved with the index."""

    kind: Kind
    origin: str  # for people
    unpaired: Sequence[str] = ()  # masks or annotations that have no image
    catalog: CatalogRef | None = None  # of the masks, if they lie in another source
    field: str | None = None  # of the record that holds the mask
    fill: float = 255
    dtype: str = "int64"
    in_fractions: bool = False  # whether the boxes' corners are fractions of the image's size
    object_fields: Sequence[str] = ()
    keypoint_flip: Sequence[int] | None = None  # None if the pairs are not known


class PairedTargets(NamedTuple):
    kept: np.ndarray  # the table's samples that stay
    columns: dict[str, pa.Array]  # for the index, with a value for each of those
    info: TargetInfo
    classes: list[str] | None
    warnings: Sequence[str] = ()


class TargetSource(Protocol):
    """Where a set's masks or boxes come from."""

    @property
    def version(self) -> Any:
        """JSON that changes when the masks' files or the annotations do."""

    @property
    def catalog(self) -> Catalog | None:
        """The catalog of the masks, if they lie in another source than the images."""

    def pair_with_samples(
        self, images: Catalog, table: SampleTable, rules: LabelRules, is_listed: bool
    ) -> PairedTargets:
        """Find each sample's mask or boxes. If a list chose the samples, `is_listed` allows for spare targets."""


def keep_paired(
    paired: np.ndarray,
    table: SampleTable,
    positions: np.ndarray,
    rules: LabelRules,
    options: TargetOptions,
    lacks: str,
) -> np.ndarray:
    """Which of the samples at `positions` stay. One that is not `paired` is an error unless the rules drop it."""
    if paired.any() and (paired.all() or rules.missing == "drop"):
        return paired
    if paired.any() and options.keep_unpaired:
        return np.ones(len(paired), bool)
    first, count = int(positions[paired.argmin()]), np.count_nonzero(~paired)
    others = f", nor have {count - 1:,} more of the {len(paired):,} images" if count > 1 else ""
    remedy = (
        'Add what is missing, or pass missing_label="drop" to leave such images out'
        if paired.any()
        else "Check the path. Names that pair may differ only in their suffix, and in an _ending that all on a "
        "side share: rename the files if they differ otherwise"
    )
    raise SourceError(f"{table.where(first)}: it has no {lacks}{others}. {remedy}.")
