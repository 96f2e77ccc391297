"""Runs the plans of an image's views: in the kernel as far as it goes, and then in Pillow and NumPy."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from imagedata._images import kernel, modes, reference
from imagedata._images.exif import turn_upright
from imagedata._images.fusing import Fused
from imagedata._images.header import Deferred, Payload
from imagedata._images.planning import Plan, Planner
from imagedata._images.reading import read_pixels
from imagedata._images.routes import DECODING
from imagedata._images.source import Source
from imagedata.transforms import _ops as ops
from imagedata.transforms._arrays import empty_interleaved


class Renderer:
    """Renders the images of one sample, and notes what they went through outside the kernel."""

    def __init__(
        self, planner: Planner, run_tasks: kernel.RunTasks, store: Callable[[np.ndarray, np.ndarray], None]
    ) -> None:
        """`store` copies an image that was finished outside the kernel into its output."""
        self.planner, self.run_tasks, self.store = planner, run_tasks, store
        self.places: dict[int, str] = {}  # by the step's number
        self.seconds = 0.0  # in steps, not in decoding

    def render(
        self, payload: Payload, source: Source, plans: list[Plan], outs: list[np.ndarray | None]
    ) -> list[np.ndarray]:
        """Each view goes to its `out`. Without one it keeps the number type that its ops give, and may share memory."""
        if isinstance(payload, Deferred):
            return [payload.render(self, source, plan, out) for plan, out in zip(plans, outs, strict=True)]
        # The kernel gives one channel or three, so alpha, CMYK and palettes come as stored only from Pillow.
        fits_kernel = kernel.HAS_KERNEL and source.shape[0] in (1, 3)
        views = [
            _make_kernel_view(plan.fused, out) for plan, out in zip(plans, outs, strict=True) if fits_kernel
        ]
        if not (kernel.reads_file(source) and kernel.render(payload, source, views, self.run_tasks)):
            pixels = read_pixels(payload, source.header, source.mode, source.drop_alpha)
            if source.header.format != "raw":
                self.places[DECODING] = "Pillow"
            if not (views and pixels.dtype == np.uint8 and kernel.render(pixels, source, views)):
                return self._render_without_kernel(pixels, source, plans, outs)
        results = []
        for plan, out, (_, image) in zip(plans, outs, views, strict=True):
            if plan.fused.first_outside is not None:
                image = self._run_outside(image, plan, plan.fused.in_kernel, plan.fused.first_outside)
            if out is not None and image is not out:
                if out.dtype not in kernel.DTYPES:
                    modes.check_fits(image, out.dtype)
                self.store(image, out)
            results.append(image if out is None else out)
        return results

    def render_ops(
        self, payload: Payload, source: Source, drawn: list[Any], out: np.ndarray | None
    ) -> np.ndarray:
        """As `render`, for ops that the stats do not list."""
        return self.render(payload, source, [self.planner.plan_ops(source, drawn, [], -1, None)], [out])[0]

    def plan_rest(self, source: Source, plan: Plan, done: int) -> Plan:
        """The plan for an image that has been through this plan's first ops already."""
        return self.planner.plan_ops(
            source, plan.drawn[done:], plan.numbers[done:], plan.last_number, plan.stop
        )

    def _render_without_kernel(
        self, pixels: np.ndarray, source: Source, plans: list[Plan], outs: list[np.ndarray | None]
    ) -> list[np.ndarray]:
        image, results = turn_upright(pixels, source.orientation).transpose(2, 0, 1), []
        for plan, out in zip(plans, outs, strict=True):
            # A grey image that is to have three channels gets them after the first op, which is then less work.
            early = int(len(plan.fused.ops[0].fill) == 1)
            result = reference.run(image, plan.fused.ops[:early])
            result = np.broadcast_to(result, (source.shape[0], *result.shape[1:]))
            result = self._run_outside(result, plan, early, 0)
            if out is not None:
                if not source.mode and (source.header.wide or out.dtype not in kernel.DTYPES):
                    modes.check_fits(image if len(plan.fused.ops) == 1 else result, out.dtype)
                self.store(result, out)
            results.append(result if out is None else out)
        return results

    def _run_outside(self, image: np.ndarray, plan: Plan, first_fused: int, first_drawn: int) -> np.ndarray:
        started = perf_counter()
        image = reference.run(image, plan.fused.ops[first_fused:])
        self.seconds += perf_counter() - started
        if plan.numbers:
            for number in range(plan.numbers[first_drawn], plan.last_number + (plan.stop is None)):
                self.places.setdefault(number, "NumPy")
        return image


def _make_kernel_view(fused: Fused, out: np.ndarray | None) -> kernel.View:
    """The ops that the kernel runs, and where it puts their result."""
    if fused.first_outside is None and out is not None and out.dtype in kernel.DTYPES:
        return fused.ops, out
    own = fused.ops[: fused.in_kernel]
    scaled = any(type(op) is ops.Normalize for op in own)
    return own, np.empty(fused.kernel_shape, np.float32) if scaled else empty_interleaved(fused.kernel_shape)
