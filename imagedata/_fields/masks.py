"""Dense maps, such as segmentation masks and depth. They repeat the image's moves, and never blend."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from PIL import Image

from imagedata._annotations import UNPAIRED, TargetInfo
from imagedata._errors import ArgumentError, SampleError, printable
from imagedata._fields.base import Counts, TargetField, colour_class, count_values
from imagedata._fields.collating import Collator
from imagedata._formats import raw
from imagedata._images import AllocateResult, Plan, Source, check_stated_size, read_mask
from imagedata._images.mask_files import MaskRules
from imagedata._images.nearest import move_nearest, resize_nearest
from imagedata._index import as_numpy
from imagedata._source import Catalog, CatalogReader


class Mask(NamedTuple):
    values: np.ndarray  # (height, width), in the stored number type while that holds `fill` too
    fill: float
    dtype: np.dtype  # of the result

    def follow(self, plan: Plan) -> "Mask":
        return self._replace(values=move_nearest(self.values, plan.drawn, self.fill))

    def join(self, others: Sequence["Mask"]) -> "Mask":
        values = self.values
        for other in others:
            is_filled = values == self.fill if self.fill == self.fill else np.isnan(values)
            values = np.where(is_filled, other.values, values)
        return self._replace(values=values)

    def to_albumentations(self) -> dict[str, Any]:
        wide_enough = np.result_type(self.values.dtype, np.min_scalar_type(self.fill))
        return {"mask": self.values.astype(wide_enough)}

    def from_albumentations(self, results: dict[str, Any]) -> "Mask":
        return self._replace(values=results["mask"])

    def finish(self, allocate: AllocateResult) -> np.ndarray:
        out = allocate(self.values.shape, self.dtype)
        out = np.empty(self.values.shape, self.dtype) if out is None else out
        np.copyto(out, self.values, casting="unsafe")
        return out


class Masks(TargetField):
    """Each sample's mask is a row of a catalog: a file, or a field of the image's own record."""

    name, key, packed_as = "masks", "mask", "mask"
    reader: CatalogReader

    def __init__(
        self, table: pa.Table, info: TargetInfo, catalog: Catalog, classes: list[str] | None
    ) -> None:
        self.reader = CatalogReader(catalog, info.field, is_mask=True)
        self.classes, self.fill = classes, info.fill
        self._rows = as_numpy(table["mask"])
        self._info, self._dtype = info, np.dtype(info.dtype)
        self._rules = MaskRules(info.mask_values, is_continuous=self._dtype.kind == "f")
        self._limits = catalog.context.options.limits

    @property
    def form(self) -> str:
        named = "named" if self.classes else "numbered"
        return f"masks of {self._dtype} that are filled with {self._info.fill}, with {named} classes"

    def with_classes(self, classes: list[str]) -> Self:
        raise ArgumentError(
            "a mask's values are delivered as stored, so concat cannot join different classes. Open all sets with the "
            "same classes=."
        )

    def find_rows(self, sample_ids: np.ndarray) -> np.ndarray:
        return np.maximum(self._rows.take(sample_ids), 0)  # what is read for an unpaired sample is not used

    def load(self, sample_id: int, stored: Any, image: Source) -> Mask:
        if (row := self._rows.item(sample_id)) == UNPAIRED:
            raise SampleError(f'it has no mask in {self._info.origin}. Add it, or pass missing_label="drop".')
        try:
            values = read_mask(self.reader.extract(row, stored), self._limits, self._rules, image.exif)
        except SampleError as error:
            raise type(error)(f"{self._name_mask(row)}: {error}") from None
        if values.shape != image.shape[1:]:
            height, width = values.shape
            check_stated_size(image, width, height, f"{self._name_mask(row)} has", "Resize the mask")
        if not np.can_cast(values.dtype, self._dtype) and (values.astype(self._dtype) != values).any():
            raise SampleError(
                f"{self._name_mask(row)} holds values from {values.min():g} to {values.max():g}, which "
                f"{self._dtype} would change. Pass label_dtype='{values.dtype}'"
            )
        return Mask(values, self._info.fill, self._dtype)

    def collate(self, values: list[Any], collator: Collator) -> np.ndarray:
        return collator.stack(values, self._info.fill)

    def describe_packed(self) -> dict[str, Any]:
        return {
            "options": {"mask_fill": self._info.fill, "label_dtype": self._info.dtype},
            "classes": self.classes,
        }

    def pack(self, target: Mask, size: tuple[int, int]) -> bytes:
        """A PNG of the classes, or a .npy file where that cannot hold them."""
        values = resize_nearest(target.values, size)
        for narrow in (np.uint8, np.uint16) if values.dtype.kind != "f" else ():
            if (values.astype(narrow) == values).all():
                return raw.encode_losslessly(values.astype(narrow))
        return raw.as_npy(values)

    def inspect(self, target: Mask) -> tuple[bytes, None]:
        return target.values.tobytes(), None

    def count_classes(self, value: np.ndarray) -> Counts:
        return count_values(value)

    def draw(self, value: np.ndarray, picture: Image.Image, scale: float) -> Image.Image:
        """Class 0 is usually the background, and stays clear. What holds the fill turns white."""
        labels, codes = np.unique(value, return_inverse=True)
        colours = [
            (255, 255, 255, 190) if label == self._info.fill else (*colour_class(label), 130 * bool(label))
            for label in labels
        ]
        layer = Image.fromarray(np.array(colours, np.uint8)[codes.reshape(value.shape)])
        layer = layer.resize(picture.size, Image.Resampling.NEAREST)
        return Image.alpha_composite(picture.convert("RGBA"), layer).convert("RGB")

    def _name_mask(self, row: int) -> str:
        return f"its mask '{printable(self._info.field or self.reader.catalog.names[row])}'"
