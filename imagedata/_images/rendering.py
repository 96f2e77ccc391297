"""Runs the plans of an image's views: in the kernel as far as it goes, and then in Pillow and NumPy."""

from time import perf_counter

import numpy as np

from imagedata._images import kernel, modes, reference
from imagedata._images.exif import turn_upright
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


class Rendering:
    """Each view goes to its `out`. Without one it keeps the number type that its ops give, and may share memory.

    If the kernel reads the file, `task` is for it. The caller runs that, with other images' tasks if it likes.
    """

    __slots__ = ("outs", "plans", "source", "task", "views")

    def __init__(self, source: Source, plans: list[Plan], outs: list[np.ndarray | None]) -> None:
        self.source, self.plans, self.outs = source, plans, outs
        self.task = self.views = None
        # The kernel gives one channel or three, so alpha, CMYK and palettes come as stored only from Pillow.
        if kernel.HAS_KERNEL and source.shape[0] in (1, 3):
            self.views = [_make_kernel_view(plan.fused, out) for plan, out in zip(plans, outs, strict=True)]
            if source.header.native and (source.mode or source.header.mode in ("L", "RGB")):
                self.task = kernel.make_task(source, self.views)

    def finish(self, task_is_done: bool, trace: Trace) -> list[np.ndarray]:
        source, views = self.source, self.views
        if not (task_is_done and views):
            pixels = read_pixels(source.payload, source.header, source.mode, source.drop_alpha)
            if source.header.format != "raw":
                trace.places[DECODING] = "Pillow"
            if not (
                views and pixels.dtype == np.uint8 and kernel.render(source._replace(payload=pixels), views)
            ):
                return self._without_kernel(pixels, trace)
        results = []
        for plan, out, (_, image) in zip(self.plans, self.outs, views, strict=True):
            if plan.fused.first_outside is not None:
                image = _run_outside(image, plan, plan.fused.in_kernel, plan.fused.first_outside, trace)
            if out is not None and image is not out:
                if out.dtype not in kernel.DTYPES:
                    modes.check_fits(image, out.dtype)
                store(image, out)
            results.append(image if out is None else out)
        return results

    def _without_kernel(self, pixels: np.ndarray, trace: Trace) -> list[np.ndarray]:
        source, results = self.source, []
        image = turn_upright(pixels, source.orientation).transpose(2, 0, 1)
        for plan, out in zip(self.plans, self.outs, strict=True):
            # A grey image that is to have three channels gets them after the first op, which is then less work.
            early = int(len(plan.fused.ops[0].fill) == 1)
            result = reference.run(image, plan.fused.ops[:early])
            result = np.broadcast_to(result, (source.shape[0], *result.shape[1:]))
            result = _run_outside(result, plan, early, 0, trace)
            if out is not None:
                if not source.mode and (source.header.wide or out.dtype not in kernel.DTYPES):
                    modes.check_fits(image if len(plan.fused.ops) == 1 else result, out.dtype)
                store(result, out)
            results.append(result if out is None else out)
        return results


def _make_kernel_view(fused: Fused, out: np.ndarray | None) -> kernel.View:
    """The ops that the kernel runs, and where it puts their result."""
    if fused.first_outside is None and out is not None and out.dtype in kernel.DTYPES:
        return fused.ops, out
    own = fused.ops[: fused.in_kernel]
    scaled = any(type(op) is ops.Normalize for op in own)
    return own, np.empty(fused.kernel_shape, np.float32) if scaled else empty_interleaved(fused.kernel_shape)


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
