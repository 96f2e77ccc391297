"""Each sample's mask or boxes from the index, in the form that the decoder takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._annotations import TargetInfo
from imagedata._annotations.base import UNPAIRED
from imagedata._annotations.box_arrays import PER_BOX, PER_IMAGE
from imagedata._errors import SampleError, printable
from imagedata._images import StoredBoxes, StoredMask
from imagedata._index import Texts, as_array, as_numpy
from imagedata._source import Catalog, CatalogReader, Fetched, Streams


class WithMask(NamedTuple):
    image: Fetched
    mask: Fetched


class Masks:
    def __init__(self, table: pa.Table, info: TargetInfo, catalog: Catalog) -> None:
        self.reader = CatalogReader(catalog, info.field, is_mask=True)
        self._rows = as_numpy(table["mask"])
        self._info, self._dtype = info, np.dtype(info.dtype)

    def fetch(
        self, images: CatalogReader, rows: list[int], sample_ids: Sequence[int], streams: Streams | None
    ) -> list[WithMask]:
        """The images in these rows together with their masks."""
        own = list(map(self._rows.item, sample_ids))
        found, masks = images.fetch_with(rows, self.reader, [row for row in own if row != UNPAIRED], streams)
        rest = iter(masks)
        return [
            WithMask(image, b"" if row == UNPAIRED else next(rest))
            for image, row in zip(found, own, strict=True)
        ]

    def require_readable_in_runs(self, images: CatalogReader, rows: np.ndarray) -> None:
        """Refuse masks that must be streamed, unless reading the images in runs reads them about once."""
        if not self.reader.must_stream or self.reader.catalog is images.catalog:
            return
        paired = self._rows != UNPAIRED
        theirs, own = images.locate(rows[paired]), self.reader.locate(self._rows[paired])
        in_same_order = (np.diff(own.address[np.argsort(theirs.address, kind="stable")]) >= 0).all()
        # Each run starts its masks' shard anew, and a shard of images without random access is one run.
        runs, shards = len(np.unique(theirs.group)), len(np.unique(own.group))
        if not (in_same_order and theirs.is_sequential.all() and runs <= 2 * shards):
            self.reader.require_random_access()

    def read_target(self, sample_id: int, data: Any) -> StoredMask:
        if (row := self._rows.item(sample_id)) == UNPAIRED:
            raise SampleError(f'it has no mask in {self._info.origin}. Add it, or pass missing_label="drop".')
        name = f"'{printable(self._info.field or self.reader.catalog.names[row])}'"
        try:
            return StoredMask(self.reader.extract(row, data.mask), name, self._info.fill, self._dtype)
        except SampleError as error:
            raise type(error)(f"its mask {name}: {error}") from None


class Boxes:
    """Gives each sample's boxes as slices of the mapped index, so that a worker holds no object for a box."""

    def __init__(self, table: pa.Table, info: TargetInfo) -> None:
        lists = as_array(table["corners"])
        self._info = info
        self._offsets = as_numpy(lists.offsets)
        self._corners = as_numpy(lists.values.values).reshape(-1, 4)
        self._annotated = as_numpy(table["annotated"])
        self._sizes = as_numpy(as_array(table["size"]).values).reshape(-1, 2)
        self._per_box: dict[str, np.ndarray] = {}
        self._per_image: dict[str, np.ndarray | Texts] = {}
        for name, column in zip(table.column_names, map(as_array, table.columns), strict=True):
            if name.startswith(PER_BOX):
                self._per_box[name.removeprefix(PER_BOX)] = as_numpy(column.values)
            elif name.startswith(PER_IMAGE):
                is_text = column.type == pa.large_string()
                self._per_image[name.removeprefix(PER_IMAGE)] = Texts(column) if is_text else as_numpy(column)

    def read_target(self, sample_id: int, data: Any) -> StoredBoxes:
        if not self._annotated[sample_id]:
            raise SampleError(
                f'it has no annotation in {self._info.origin}. Add it, or pass missing_label="drop".'
            )
        boxes, (width, height) = (
            slice(*self._offsets[sample_id : sample_id + 2].tolist()),
            self._sizes[sample_id].tolist(),
        )
        return StoredBoxes(
            self._corners[boxes],
            {name: values[boxes] for name, values in self._per_box.items()},
            {name: values[sample_id] for name, values in self._per_image.items()},
            (width, height) if width and height else None,
            self._info.in_fractions,
        )
