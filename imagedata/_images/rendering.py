"""Runs the plans of an image's views: in the kernel as far as it goes, and then in Pillow and NumPy."""

from time import perf_counter

import numpy as np

from imagedata._images import kernel, modes, reference
from imagedata._images.exif import upright
from imagedata._images.fusing import Fused
from imagedata._images.planning import Plan
from imagedata._images.reading import read_pixels
from imagedata._images.routes import DECODING
from imagedata._images.source import Source
from imagedata.transforms import _ops as ops
from imagedata.transforms._arrays import empty_interleaved, store


class Trace:
    """What a sample went through outside the kernel."""

    __slots__ = ("places", "seconds")

    def __init__(self) -> None:
        self.places: dict[int, str] = {}  # by the step's number
        self.seconds = 0.0  # in steps, not in decoding


def render(
    source: Source, plans: list[Plan], outs: list[np.ndarray | None], trace: Trace
) -> list[np.ndarray]:
    """Each view in its `out`. Without one it keeps the number type that its ops give, and may share memory."""
    header, results = source.header, None
    if kernel.HAS_KERNEL and source.shape[0] in (1, 3):
        views = [_for_kernel(plan.fused, out) for plan, out in zip(plans, outs, strict=True)]
        # The kernel gives one channel or three, so alpha, CMYK and palettes come as stored only from Pillow.
        if header.native and (source.mode or header.mode in ("L", "RGB")) and kernel.render(source, views):
            results = [array for _, array in views]
    if results is None:
        pixels = read_pixels(source.payload, header, source.mode, source.drop_alpha)
        if header.format != "raw":
            trace.places[DECODING] = "Pillow"
        in_kernel = kernel.HAS_KERNEL and source.shape[0] in (1, 3) and pixels.dtype == np.uint8
        if not (in_kernel and kernel.render(source._replace(payload=pixels), views)):
            return _without_kernel(source, pixels, plans, outs, trace)
        results = [array for _, array in views]

    for number, (plan, out) in enumerate(zip(plans, outs, strict=True)):
        fused = plan.fused
        if fused.left_at is not None:
            results[number] = _run_outside(results[number], plan, fused.in_kernel, fused.left_at, trace)
        if out is not None and results[number] is not out:
            if out.dtype not in kernel.DTYPES:
                modes.check_fits(results[number], out.dtype)
            store(results[number], out)
            results[number] = out
    return results


def _for_kernel(fused: Fused, out: np.ndarray | None) -> tuple[list[ops.Op], np.ndarray]:
    """The ops that the kernel runs, and where it puts their result."""
    if fused.left_at is None and out is not None and out.dtype in kernel.DTYPES:
        return fused.ops, out
    own = fused.ops[: fused.in_kernel]
    scaled = any(type(op) is ops.Normalize for op in own)
    return own, np.empty(fused.kernel_shape, np.float32) if scaled else empty_interleaved(fused.kernel_shape)


def _without_kernel(
    source: Source, pixels: np.ndarray, plans: list[Plan], outs: list[np.ndarray | None], trace: Trace
) -> list[np.ndarray]:
    image = upright(pixels, source.orientation).transpose(2, 0, 1)
    results = []
    for plan, out in zip(plans, outs, strict=True):
        # A grey image that is to have three channels gets them after the first op, which is then less work.
        first = reference.run(image, plan.fused.ops[:1])
        result = _run_outside(np.broadcast_to(first, (source.shape[0], *first.shape[1:])), plan, 1, 0, trace)
        if out is not None:
            if not source.mode and (source.header.wide or out.dtype not in kernel.DTYPES):
                modes.check_fits(image if len(plan.fused.ops) == 1 else result, out.dtype)
            store(result, out)
        results.append(result if out is None else out)
    return results


def _run_outside(
    image: np.ndarray, plan: Plan, first_fused: int, first_drawn: int, trace: Trace
) -> np.ndarray:
    started = perf_counter()
    image = reference.run(image, plan.fused.ops[first_fused:])
    trace.seconds += perf_counter() - started
    if plan.numbers:
        for number in range(plan.numbers[first_drawn], plan.stopped_at + (plan.stop is None)):
            trace.places.setdefault(number, "NumPy")
    return image
