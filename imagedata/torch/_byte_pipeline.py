"""A pipeline that stops at bytes, so that a quarter as much crosses to a device, which then makes the floats.

The kernel works on bytes until it normalises, so the device can do that last step with the same result.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from imagedata._dataset import Pipeline
from imagedata._errors import ArgumentError
from imagedata._images import Decoder, View
from imagedata.torch._tensors import as_tensor
from imagedata.transforms import Normalize, SanitizeBoundingBoxes, Views
from imagedata.transforms._containers import as_step
from imagedata.transforms._hooks import Hook, Wrap
from imagedata.transforms._step import Step


@dataclasses.dataclass
class UnscaledImages:
    """Takes the place of a batch's images until they are on the device."""

    pixels: torch.Tensor
    scaling: torch.Tensor | None  # (2, channels, 1, 1): the scale and the bias
    dtype: torch.dtype

    def finish(self) -> torch.Tensor:
        if self.scaling is None:
            return self.pixels.to(self.dtype)
        scale, bias = self.scaling
        # In two operations, since a fused multiply-add would round otherwise than the kernel does.
        return torch.mul(self.pixels, scale).add_(bias).to(self.dtype)


class _Split(NamedTuple):
    """A decoder's steps, cut before the Normalize that ends each view."""

    on_bytes: list[Any]
    on_floats: list[Any]  # the same, but each Normalize stays as one that only checks the image's scale
    normalizes: list[Normalize | None]


class _NotBytesError(Exception):
    """An image has values that bytes cannot hold, such as a TIFF of floats or a negative fill."""


class _ByteDecoder(Decoder):
    @staticmethod
    def _store(image: np.ndarray, out: np.ndarray) -> None:
        if image.dtype != np.uint8:
            raise _NotBytesError
        np.copyto(out, image)


class _BytePipeline(Pipeline):
    """Its batches' images are `UnscaledImages`. After an image that is no bytes, it goes on with unscaled floats."""

    def __init__(self, pipeline: Pipeline, splits: list[_Split]) -> None:
        on_bytes, on_floats = [], []
        for decoder, split in zip(pipeline.decoders, splits, strict=True):
            options: dict[str, Any] = decoder._options | {"dtype": "uint8"}
            on_bytes.append(_ByteDecoder(split.on_bytes, **options))
            on_floats.append(decoder.with_steps(split.on_floats, dtype="float32"))
            # The dataset's stats list only the routes that bear its own signature.
            on_bytes[-1].signature = on_floats[-1].signature = decoder.signature
            on_bytes[-1].kernel_route += f"; device: {'Normalize' if any(split.normalizes) else 'to floats'}"
        super().__init__(pipeline.samples, on_bytes, pipeline.skips, pipeline.counters, pipeline.extras)
        self._floats = Pipeline(self.samples, on_floats, self.skips, self.counters, self.extras)
        self._normalizes, self._dtype = splits[0].normalizes, getattr(torch, pipeline.decoder.dtype.name)
        self._holds_bytes = True

    def decode(self, *arguments: Any, **options: Any) -> Any:
        try:
            if self._holds_bytes:
                return super().decode(*arguments, **options)
        except _NotBytesError:
            self._holds_bytes = False
        return self._floats.decode(*arguments, **options)

    def name_values(self, views: Sequence[View]) -> dict[str, Any]:
        pairs = zip(views, self._normalizes, strict=True)
        return super().name_values([(self._wrap(view[0], normalize), *view[1:]) for view, normalize in pairs])

    def _wrap(self, images: np.ndarray, normalize: Normalize | None) -> UnscaledImages:
        scaling = normalize and np.array(normalize._op, np.float32)[:, : images.shape[1], None, None]
        return UnscaledImages(as_tensor(images), as_tensor(scaling), self._dtype)


def stop_at_bytes(pipeline: Pipeline, is_padded: bool) -> Pipeline:
    """The pipeline that leaves the floats to the device, or this one where the result would differ."""
    is_aligned = any(field.delivered_as == "images" for field in pipeline.schemas[0].targets)
    if is_aligned or pipeline.decoder.dtype == np.uint8 or not all(each.mode for each in pipeline.decoders):
        return pipeline
    splits = list(map(_split, pipeline.decoders))
    if any(split.normalizes != splits[0].normalizes or _calls_user(split.on_bytes) for split in splits):
        return pipeline
    shifts_zeros = any(any(step.mean) for step in splits[0].normalizes if step)
    if is_padded and shifts_zeros:
        return pipeline
    try:
        return _BytePipeline(pipeline, splits)
    except ArgumentError:  # a decoder of bytes refuses any earlier step that scales
        return pipeline


def _split(decoder: Decoder) -> _Split:
    steps = [as_step(step) for step in decoder.steps if not isinstance(step, Wrap)]
    if not (steps and isinstance(views := steps[-1], Views)):
        return _split_view(steps)
    on_bytes, on_floats, normalizes = zip(*map(_split_view, views._chains), strict=True)
    shared = steps[:-1]
    return _Split([*shared, Views(on_bytes)], [*shared, Views(on_floats)], [each for (each,) in normalizes])


def _split_view(steps: list[Step]) -> _Split:
    place = max((n for n, step in enumerate(steps) if type(step) is not SanitizeBoundingBoxes), default=None)
    if place is None or type(last := steps[place]) is not Normalize:
        return _Split(steps, steps, [None])
    before, after = steps[:place], steps[place + 1 :]
    unchanging = Normalize(0, 1 / last.max_pixel_value, last.max_pixel_value)
    return _Split([*before, *after], [*before, unchanging, *after], [last])


def _calls_user(value: Any) -> bool:
    """Whether a step, or one that it holds, runs the user's code. That may act otherwise where it is the last."""
    if isinstance(value, list | tuple):
        return any(map(_calls_user, value))
    return isinstance(value, Hook) or (isinstance(value, Step) and _calls_user(list(vars(value).values())))
