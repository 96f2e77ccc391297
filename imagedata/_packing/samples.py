"""One sample as it is stored by ``pack`` and given to Spark: its encoded image, with its mask and its objects."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from imagedata._dataset import Pipeline
from imagedata._errors import ArgumentError
from imagedata._fields import TargetField
from imagedata._formats import OutputSample, Payload, raw
from imagedata._images import Decoder, LoadTarget, Source, probe
from imagedata._limits import Limits
from imagedata.transforms import Resize


class SampleEncoder:
    def __init__(self, pipeline: Pipeline | None, resize: int | None = None, quality: int = 90) -> None:
        """Without a pipeline, it takes images that are in memory."""
        self._resize, self._quality = resize, quality
        self._limits = pipeline.samples.limits if pipeline else Limits()
        self.fields: Sequence[TargetField] = pipeline.samples.schema.targets if pipeline else ()
        if not all(field.packed_as for field in self.fields):
            raise ArgumentError(
                "an aligned dataset has several images in each sample, and a packed set holds one. Pack each of its "
                "datasets by itself, and align them again after opening: their keys are kept."
            )
        turns = {decoder.exif for decoder in pipeline.decoders} if pipeline and self.fields else {True}
        if len(turns) > 1:
            raise ArgumentError(
                "these datasets differ in exif=, which decides where their targets lie. Pack each apart."
            )
        self._decoder = Decoder(None, mode=None, limits=self._limits, exif=turns.pop())

    def describe_targets(self) -> dict[str, Any]:
        return {field.packed_as: field.describe_packed() for field in self.fields}

    def load_targets(self, payload: Payload, targets: Sequence[LoadTarget]) -> tuple[Source, list[Any]]:
        source = self._decoder.describe_source(payload)
        return source, [load(source) for load in targets]

    def encode(self, payload: Payload, targets: Sequence[LoadTarget] = ()) -> OutputSample:
        if not (targets or self._resize):
            return {"image": _encode_pixels(payload)}
        source, loaded = self.load_targets(payload, targets)
        size = source.shape[1:]
        shrinks = self._resize is not None and min(size) > self._resize
        # An EXIF turn that the targets ignore must go, or it would be applied when the set is opened.
        if shrinks or source.orientation != source.header.orientation:
            payload, size = self._redraw(payload, Resize(self._resize) if self._resize and shrinks else None)
        packed = {
            field.packed_as: field.pack(each, size) for field, each in zip(self.fields, loaded, strict=True)
        }
        return {"image": _encode_pixels(payload), **packed}

    def _redraw(self, payload: Payload, step: Resize | None) -> tuple[Payload, tuple[int, int]]:
        info = probe(payload, self._limits)
        mode = "L" if info.mode in ("1", "L", "LA", "I;16") else "RGB"
        dtype = "float32" if isinstance(payload, np.ndarray) and payload.dtype.kind == "f" else "uint8"
        decoder = Decoder(step, mode=mode, dtype=dtype, limits=self._limits, exif=self._decoder.exif)
        pixels = decoder.decode(payload)[0][0].transpose(1, 2, 0)
        if info.format != "JPEG" or not step:
            return pixels, pixels.shape[:2]
        out = io.BytesIO()
        Image.fromarray(pixels[:, :, 0] if mode == "L" else pixels).save(out, "JPEG", quality=self._quality)
        return out.getvalue(), pixels.shape[:2]


def _encode_pixels(payload: Payload) -> bytes:
    if not isinstance(payload, np.ndarray):
        return bytes(payload)
    with np.errstate(invalid="ignore"):
        as_bytes = payload.astype(np.uint8)
    # Whole numbers from 0 to 255 lose nothing in a PNG, which any reader takes. Sixteen bits have another scale.
    return raw.encode_losslessly(
        as_bytes if payload.dtype != np.uint16 and (as_bytes == payload).all() else payload
    )
