"""The boxes of many images as flat arrays, and as columns of the index."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._annotations.base import UNPAIRED
from imagedata._formats import column_types
from imagedata._index import as_arrow, take
from imagedata._labels.classes import encode_labels
from imagedata._labels.rules import LabelRules

# A coordinate this large counts pixels. As a fraction of the image it may pass 1, but not this far.
NOT_A_FRACTION = 2
PER_BOX, PER_IMAGE = "box:", "image:"  # prefixes of the index columns that go into a sample's dict


class Annotations(NamedTuple):
    """The boxes of many images. There is one annotation for each image of a COCO file, or for each XML or text file."""

    owners: np.ndarray  # for each box, the position of its annotation
    corners: np.ndarray  # (n, 4): x0, y0, x1, y1
    labels: pa.Array  # integers or names
    sizes: np.ndarray  # the (width, height) that each annotation states, or zeros
    classes: list[str] | None = None  # the names that integer labels stand for
    per_box: dict[str, np.ndarray] = {}  # noqa: RUF012
    per_image: dict[str, pa.Array] = {}  # noqa: RUF012

    def as_columns(
        self, chosen: np.ndarray, rules: LabelRules, where: str
    ) -> tuple[dict[str, pa.Array], list[str] | None]:
        """The columns for the annotations at these positions, and the classes. UNPAIRED has no boxes.

        The classes come from all annotations, so lists that choose among them number their classes alike.
        """
        labels, classes, _ = encode_labels(self.labels, self.classes, rules, (), where)
        order = np.argsort(self.owners, kind="stable")
        offsets = as_arrow(np.searchsorted(self.owners[order], np.arange(len(self.sizes) + 1)))

        def by_image(values: pa.Array) -> pa.Array:
            return take(pa.LargeListArray.from_arrays(offsets, take(values, order)), chosen)

        per_box = {"labels": labels} | {name: as_arrow(values) for name, values in self.per_box.items()}
        columns = {
            "corners": by_image(column_types.nest(as_arrow(self.corners.astype(np.float32).ravel()), [4])),
            "annotated": as_arrow((chosen != UNPAIRED).astype(np.uint8)),
            "size": column_types.nest(as_arrow(self.sizes.astype(np.int32)[chosen].ravel()), [2]),
        }
        columns |= {PER_BOX + name: by_image(values) for name, values in per_box.items()}
        return columns | {
            PER_IMAGE + name: take(values, np.maximum(chosen, 0)) for name, values in self.per_image.items()
        }, classes
