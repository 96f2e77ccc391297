"""A further image of each sample, which repeats the first one's moves at its own scale."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple, NoReturn

import numpy as np
from PIL import Image

from imagedata._errors import ArgumentError, SampleError
from imagedata._fields.base import TargetField
from imagedata._fields.collating import Collator
from imagedata._fields.images import Images, to_picture
from imagedata._images import (
    AllocateResult,
    DecodedCache,
    Decoder,
    Payload,
    Plan,
    Source,
    check,
    load_original,
)
from imagedata._source import CatalogReader
from imagedata.transforms import _ops as ops
from imagedata.transforms._traits import Effect


class AlignedImage(NamedTuple):
    field: "AlignedImages"
    row: int
    payload: Payload
    source: Source
    scale: Fraction  # of its size to the first image's
    drawn: tuple[Any, ...] = ()  # in its own pixels
    seed: int | None = None  # for its own steps, once the shared ones have ended

    def snap(self, drawn: list[Any]) -> list[Any]:
        """Move the shared crops to whole pixels of this image, so that none has to be blended."""
        if (grid := self.scale.denominator) == 1 or self.seed is not None:
            return drawn
        snapped = list(drawn)
        for n, (op, following) in enumerate(zip(drawn, [*drawn[1:], None], strict=True)):
            if type(op) is ops.Branch:
                break
            if type(op) is ops.Crop:
                if (op.height % grid or op.width % grid) and type(following) is not ops.Resize:
                    raise ArgumentError(
                        f"a crop of {op.width} x {op.height} does not end on whole pixels of the images of "
                        f"{self.field.reader.catalog.name}. Crop a multiple of {grid}, or list those images first"
                    )
                top, left, height, width = (value // grid * grid for value in op[:4])
                snapped[n] = ops.Crop(top, left, max(height, grid), max(width, grid), op.fill)
        return snapped

    def follow(self, plan: Plan) -> "AlignedImage":
        drawn = list(self.drawn)
        for op in plan.drawn if self.seed is None else ():
            if type(op) is ops.Branch:
                return self._replace(drawn=tuple(drawn), seed=op.seed)
            if op.effect is not Effect.NONE:
                drawn.append(_scale_op(op, self.scale, self.source.shape[0]))
        return self._replace(drawn=tuple(drawn))

    def join(self, others: Sequence[Any]) -> NoReturn:
        refuse_shared_step()

    def to_albumentations(self) -> dict[str, Any]:
        """That can only be among the first image's own steps."""
        return {} if self.seed is not None else refuse_shared_step()

    def from_albumentations(self, results: dict[str, Any]) -> "AlignedImage":
        return self

    def finish(self, allocate: AllocateResult) -> Any:
        try:
            return self.field.decoder.decode_after(
                list(self.drawn), self.payload, self.source, self.seed or 0, allocate
            )
        except SampleError as error:
            raise self.field.name_error(self.row, error) from None


class AlignedImages(TargetField):
    name, delivered_as = "aligned images", "images"
    follows_steps = False  # only the shared ones, which `check_shared` checks
    reader: CatalogReader

    def __init__(self, images: Images, sample_ids: np.ndarray, decoder: Decoder) -> None:
        """`sample_ids` has, for each sample of the first source, the id of its image among `images`."""
        self.reader, self._rows, self._sample_ids, self.decoder = (
            images.reader,
            images.rows,
            sample_ids,
            decoder,
        )

    @property
    def form(self) -> str:
        return f"an aligned image of {self.decoder.dtype}"

    def choose_cache(self, cache: DecodedCache | None) -> DecodedCache | None:
        return self.decoder.cache

    def find_rows(self, sample_ids: np.ndarray) -> np.ndarray:
        return self._rows[self._sample_ids[sample_ids]]

    def load(self, sample_id: int, stored: Any, image: Source) -> AlignedImage:
        row = self._rows.item(self._sample_ids.item(sample_id))
        try:
            source = self.decoder.describe_source(payload := self.reader.extract(row, stored))
        except SampleError as error:
            raise self.name_error(row, error) from None
        (_, height, width), (_, rows, columns) = image.shape, source.shape
        if rows * width != columns * height:
            cause = f"it has {columns} x {rows} pixels, which is not in one ratio to {width} x {height}"
            raise self.name_error(
                row, SampleError(f"{cause}. Crop the two to match, or pass on_error='skip'")
            )
        return AlignedImage(self, row, payload, source, Fraction(rows, height))

    def collate(self, values: list[Any], collator: Collator) -> Any:
        return collator.join(values)

    def inspect(self, target: AlignedImage) -> tuple[bytes, None]:
        try:
            check(
                payload := load_original(target.payload),
                self.reader.catalog.context.options.limits,
                strict=True,
            )
        except SampleError as error:
            raise self.name_error(target.row, error) from None
        return bytes(np.ascontiguousarray(payload) if isinstance(payload, np.ndarray) else payload), None

    def draw(self, value: Any, picture: Image.Image, scale: float) -> Image.Image:
        """It takes the right half of the picture."""
        own, half = to_picture(value, self.decoder.steps).resize(picture.size), picture.width // 2
        (picture := picture.copy()).paste(own.crop((half, 0, *picture.size)), (half, 0))
        return picture

    def name_error(self, row: int, error: SampleError) -> SampleError:
        return type(error)(f"its aligned image {self.reader.where(row)}: {error}")


def refuse_shared_step() -> NoReturn:
    raise ArgumentError(
        "the transform of align takes only steps of imagedata.transforms that crop, resize, flip, turn or pad. Give "
        "all others to the dataset whose image they are for"
    )


def _scale_op(op: Any, scale: Fraction, channels: int) -> Any:
    def scaled(*values: int) -> list[int]:
        return [math.floor(value * scale.numerator / scale.denominator + 0.5) for value in values]

    if op.effect is not Effect.MOVES:
        refuse_shared_step()
    if op.colour_field and len(op.fill) not in (1, channels):
        op = op._replace(fill=op.fill[:1])
    if type(op) is ops.Pad:
        left, top, right, bottom = scaled(*op[:4])
        return ops.Pad(left, top, right, bottom, op.border)
    if type(op) is ops.Crop:
        top, left = scaled(op.top, op.left)
        op = op._replace(top=top, left=left)
    if type(op) is ops.Warp:
        a, b, c, d, e, f = op.matrix
        op = op._replace(matrix=(a, b, c * float(scale), d, e, f * float(scale)))
    if type(op) is ops.Flip:
        return op
    height, width = scaled(op.height, op.width)
    return op._replace(height=max(height, 1), width=max(width, 1))
