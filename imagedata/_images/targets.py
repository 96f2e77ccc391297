"""What the decoder needs of the things that follow an image through its steps. `_fields` has the kinds."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from imagedata._images.source import Source

if TYPE_CHECKING:
    from imagedata._images.planning import Plan

# Gives memory of this shape and type for a result, or None if the caller has none.
AllocateResult: TypeAlias = Callable[[tuple[int, ...] | None, np.dtype], np.ndarray | None]


class Target(Protocol):
    """One sample's mask, objects or the like. It is immutable, since several views may start from it.

    One that has boxes also has ``find_boxes(ops)``, which gives their corners after those ops. One whose
    pixels are larger than the image's has ``snap(ops)``, which moves their crops onto its grid.
    """

    def follow(self, plan: "Plan") -> "Target":
        """The target after the plan's ops."""

    def join(self, others: Sequence[Any]) -> "Target":
        """One target from this and those of other images, which have all been moved to their places in a mosaic."""

    def to_albumentations(self) -> dict[str, Any]:
        """Its part of the arguments of an Albumentations pipeline."""

    def from_albumentations(self, results: dict[str, Any]) -> "Target":
        """The target as that pipeline has left it."""

    def finish(self, allocate: AllocateResult) -> Any:
        """The value that the user gets."""


# Loads a target for this image. It raises SampleError if the two do not fit together.
LoadTarget: TypeAlias = Callable[[Source], Target]
