"""One sample under way: its plans are rendered, its target follows, and the user's steps are called in between."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from imagedata._errors import ArgumentError
from imagedata._images.boxes import Boxes
from imagedata._images.masks import Mask
from imagedata._images.planning import Pending, Plan, plan_view
from imagedata._images.rendering import Trace, render
from imagedata._images.source import Source, array_source
from imagedata._limits import Limits
from imagedata.transforms import _ops as ops
from imagedata.transforms._arrays import to_chw
from imagedata.transforms._hooks import Finished
from imagedata.transforms._random import Rng

Part: TypeAlias = tuple[str, int]  # "image" or "mask", and the number of the view
# Gives the array for a part of this shape and type, or None to have one made. It is called without a shape where a
# user's step has made the image itself.
Allocate: TypeAlias = Callable[[Part, tuple[int, ...] | None, np.dtype], np.ndarray | None]
Target: TypeAlias = Mask | Boxes | None


class Job(NamedTuple):
    views: Sequence[Pending]  # the steps of each, if the shared ones end in `Views`
    limits: Limits
    dtype: np.dtype
    allocate: Allocate | None
    trace: Trace

    def run(
        self, source: Source, plans: list[Plan], target: Target, first_view: int = 0
    ) -> list[tuple[Any, Any]]:
        """The image and the target of each of the plans, which start from one source."""
        if type(fork := plans[0].stop) is ops.Fork:
            return [self._run_views(source, plans[0], fork, target)]
        outs = [self._out(plan, view) for view, plan in enumerate(plans, first_view)]
        results = []
        for place, image in enumerate(render(source, plans, outs, self.trace)):
            plan, view = plans[place], first_view + place
            followed = target and _follow(target, plan)
            if plan.stop:
                results.append(self._call_and_go_on(image, followed, plan, source.wide, view))
            else:
                results.append((image, followed and self._finish(followed, view)))
        return results

    def _run_views(self, source: Source, shared: Plan, fork: ops.Fork, target: Target) -> tuple[Any, Any]:
        if shared.numbers:
            source = array_source(render(source, [shared], [None], self.trace)[0], source.wide)
            target = target and _follow(target, shared)
        views = zip(self.views, fork.seeds, strict=True)
        plans = [plan_view(source, steps, Rng(seed), self.limits) for steps, seed in views]
        images, targets = zip(*self.run(source, plans, target), strict=True)
        return images, target and targets

    def _out(self, plan: Plan, view: int) -> np.ndarray | None:
        if type(plan.stop) is ops.Call:
            return np.empty(plan.shape, np.float32) if plan.stop.hook._takes_floats else None
        out = self.allocate(("image", view), plan.shape, self.dtype) if self.allocate else None
        return np.empty(plan.shape, self.dtype) if out is None else out

    def _finish(self, target: Mask | Boxes, view: int) -> Any:
        if isinstance(target, Mask) and self.allocate:
            return target.finish(self.allocate(("mask", view), target.values.shape, target.dtype))
        return target.finish(None)

    def _call_and_go_on(
        self, image: Any, target: Target, plan: Plan, wide: bool, view: int
    ) -> tuple[Any, Any]:
        while type(call := plan.stop) is ops.Call:
            image, target = self._call(call, image, target, plan)
            if isinstance(image, Finished):
                if self.allocate:
                    self.allocate(("image", view), None, self.dtype)
                return image.value, target and self._finish(target, view)
            # A function was given floats, so later steps take its result as floats, whatever its type.
            array = image.astype(np.float32, copy=False) if call.hook._takes_floats else to_chw(image)
            source = array_source(array, wide)
            plan = plan_view(source, plan.pending, plan.rng, self.limits)
            if plan.numbers:  # otherwise the next of the user's steps gets the result as it is
                break
        return self.run(source, [plan], target, view)[0]

    def _call(self, call: ops.Call, image: Any, target: Target, plan: Plan) -> tuple[Any, Target]:
        hook, started = call.hook, perf_counter()
        if target and hook._moves_targets:
            image, target = target.through(hook, image, call.seed)
        else:
            image = hook._call(image, call.seed, last=not plan.pending)
            if target and not _has_size(image, plan.shape[1:]):
                raise ArgumentError(
                    f"the step {hook._name()} has changed the image's size, and a mask or boxes cannot follow "
                    "it. Use the steps of imagedata.transforms, or transforms.Albumentations, to move pixels"
                )
        self.trace.places[plan.stopped_at] = "Python"
        self.trace.seconds += perf_counter() - started
        return image, target


def _follow(target: Mask | Boxes, plan: Plan) -> Mask | Boxes:
    for op in plan.fused.ops:
        target = target.follow(op)
    return target


def _has_size(image: Any, size: tuple[int, ...]) -> bool:
    """What a last step returns may be CHW or HWC, or hold several images."""
    if isinstance(image, Finished):
        parts = image.value if isinstance(image.value, tuple | list) else [image.value]
        shapes = [tuple(np.shape(part)) for part in parts]
        return all(size in (shape[:2], shape[-2:]) for shape in shapes if len(shape) > 1)
    return (image.size[::-1] if isinstance(image, Image.Image) else image.shape[1:]) == size
