"""Runs the plans of an image's views: in the kernel as far as it goes, and then in Pillow and NumPy."""

import itertools
from time import perf_counter
from typing import Any

import numpy as np

from imagedata._images import kernel, modes, reference
from imagedata._images.exif import turn_upright
from imagedata._images.header import Deferred, Payload
from imagedata._images.planning import Plan
from imagedata._images.reading import read_pixels
from imagedata._images.routes import DECODING
from imagedata._images.source import Source
from imagedata.transforms import _ops as ops
from imagedata.transforms._arrays import empty_interleaved, store
from imagedata.transforms._traits import Effect


class Renderer:
    """Renders the images of one sample, and notes what they went through outside the kernel."""

    def __init__(self, seek_file: kernel.SeekFile | None) -> None:
        self.seek_file = seek_file
        self.places: dict[int, str] = {}  # by the step's number
        self.seconds = 0.0  # in steps, not in decoding

    def render(
        self, payload: Payload, source: Source, plans: list[Plan], outs: list[np.ndarray | None]
    ) -> list[np.ndarray]:
        """Each view goes to its `out`. Without one it keeps the number type that its ops give, and may share memory."""
        if isinstance(payload, Deferred):
            return [payload.render(self, source, plan, out) for plan, out in zip(plans, outs, strict=True)]
        # The kernel gives one channel or three, so alpha, CMYK and palettes come as stored only from Pillow.
        own, images = [], []
        if kernel.HAS_KERNEL and source.shape[0] in (1, 3):
            own = [plan.drawn[: kernel.count_ops(source, plan.drawn)] for plan in plans]
            images = [_allocate_for_kernel(source, *each) for each in zip(own, plans, outs, strict=True)]
        if not (own and source.is_native and kernel.render(payload, source, own, images, self.seek_file)):
            pixels = read_pixels(payload, source.header, source.mode, source.drop_alpha)
            if source.header.format != "raw":
                self.places[DECODING] = "Pillow"
            if not (own and pixels.dtype == np.uint8 and kernel.render(pixels, source, own, images)):
                return self._render_without_kernel(pixels, source, plans, outs)
        results = []
        for plan, out, done, image in zip(plans, outs, map(len, own), images, strict=True):
            if done < len(plan.drawn):
                image = self._run_outside(image, plan, done, done)
            if out is not None and image is not out:
                if out.dtype not in kernel.DTYPES:
                    modes.check_fits(image, out.dtype)
                store(image, out)
            results.append(image if out is None else out)
        return results

    def render_ops(
        self, payload: Payload, source: Source, drawn: list[Any], out: np.ndarray | None
    ) -> np.ndarray:
        """As `render`, for ops that the stats do not list."""
        return self.render(payload, source, [Plan.of_ops(source, drawn)], [out])[0]

    def _render_without_kernel(
        self, pixels: np.ndarray, source: Source, plans: list[Plan], outs: list[np.ndarray | None]
    ) -> list[np.ndarray]:
        image, results = turn_upright(pixels, source.orientation).transpose(2, 0, 1), []
        for plan, out in zip(plans, outs, strict=True):
            # A grey image that is to have three channels gets them after the first moves, which are then less work.
            early = list(itertools.takewhile(_only_moves, plan.drawn))
            result = reference.run(image, early)
            result = np.broadcast_to(result, (source.shape[0], *result.shape[1:]))
            result = self._run_outside(result, plan, len(early), 0)
            if out is not None:
                if not source.mode and (source.header.wide or out.dtype not in kernel.DTYPES):
                    modes.check_fits(image if len(early) == len(plan.drawn) else result, out.dtype)
                store(result, out)
            results.append(result if out is None else out)
        return results

    def _run_outside(self, image: np.ndarray, plan: Plan, done: int, first_outside: int) -> np.ndarray:
        started = perf_counter()
        image = reference.run(image, plan.drawn[done:])
        self.seconds += perf_counter() - started
        if plan.numbers:
            for number in range(plan.numbers[first_outside], plan.last_number + (plan.stop is None)):
                self.places.setdefault(number, "NumPy")
        return image


def _only_moves(op: Any) -> bool:
    """Whether it treats all channels alike, and brings in no value that a dtype might not hold."""
    fill = getattr(op, "fill", ops.BLACK)
    return op.effect is Effect.NONE or (type(op) in ops.UPRIGHT and len(fill) == 1 and ops.fits_bytes(fill))


def _allocate_for_kernel(source: Source, own: list[Any], plan: Plan, out: np.ndarray | None) -> np.ndarray:
    """Where the kernel puts the result of its `own` ops."""
    if len(own) == len(plan.drawn) and out is not None and out.dtype in kernel.DTYPES:
        return out
    shape, is_scaled = ops.shape_after(own, source.shape), ops.Normalize in map(type, own)
    return np.empty(shape, np.float32) if is_scaled else empty_interleaved(shape)
