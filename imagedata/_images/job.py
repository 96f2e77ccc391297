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
from imagedata._images.rendering import Rendering, Trace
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


class Settings(NamedTuple):
    """What the jobs of one decoder have in common."""

    views: Sequence[Pending]  # the steps of each, if the shared ones end in `Views`
    limits: Limits
    dtype: np.dtype


class Job:
    """From one source to the image and the target of its plans. The caller runs `rendering.task`, if there is one."""

    __slots__ = ("allocate", "first_view", "forks", "rendering", "settings", "target", "trace")

    def __init__(
        self,
        settings: Settings,
        allocate: Allocate | None,
        trace: Trace,
        source: Source,
        plan: Plan,
        target: Target,
        view: int = 0,
    ) -> None:
        self.settings, self.allocate, self.trace = settings, allocate, trace
        self.target, self.first_view = target, view
        # Without shared ops, all views come straight from the source.
        self.forks = type(plan.stop) is ops.Fork and not plan.numbers
        if type(plan.stop) is ops.Fork and self.forks:
            chains = zip(settings.views, plan.stop.seeds, strict=True)
            plans = [plan_view(source, steps, Rng(seed), settings.limits) for steps, seed in chains]
            outs = [self._allocate_output(each, number) for number, each in enumerate(plans)]
            self.rendering = Rendering(source, plans, outs)
        else:
            self.rendering = Rendering(source, [plan], [self._allocate_output(plan, view)])

    @property
    def ends_in_kernel(self) -> bool:
        """Whether its task writes the results, so that waiting for other jobs' tasks holds no more memory."""
        rendering = self.rendering
        for plan in rendering.plans:
            if plan.stop or plan.fused.first_outside is not None:
                return False
        return rendering.task is not None

    def finish(self, task_is_done: bool) -> tuple[Any, Any]:
        rendering, results = self.rendering, []
        for view, image in enumerate(rendering.finish(task_is_done, self.trace)):
            plan = rendering.plans[view]
            target = self.target and _follow(self.target, plan)
            if plan.stop:
                results.append(
                    self._run_after_stop(image, target, plan, rendering.source.wide, self.first_view + view)
                )
            else:
                results.append((image, target and self._finish(target, self.first_view + view)))
        if not self.forks:
            return results[0]
        images, targets = zip(*results, strict=True)
        return images, self.target and targets

    def _allocate_output(self, plan: Plan, view: int) -> np.ndarray | None:
        if plan.stop:
            takes_floats = type(plan.stop) is ops.Call and plan.stop.hook._takes_floats
            return np.empty(plan.shape, np.float32) if takes_floats else None
        dtype = self.settings.dtype
        out = self.allocate(("image", view), plan.shape, dtype) if self.allocate else None
        return np.empty(plan.shape, dtype) if out is None else out

    def _finish(self, target: Mask | Boxes, view: int) -> Any:
        if isinstance(target, Mask) and self.allocate:
            return target.finish(self.allocate(("mask", view), target.values.shape, target.dtype))
        return target.finish(None)

    def _run_after_stop(
        self, image: Any, target: Target, plan: Plan, wide: bool, view: int
    ) -> tuple[Any, Any]:
        """Takes a plan's result past its stop, as the source of another job."""
        if type(plan.stop) is ops.Fork:
            source, plan = array_source(image, wide, plan.scaled_by), plan._replace(numbers=[])
        while type(call := plan.stop) is ops.Call:
            peak = call.hook._measure_input(image, plan.scaled_by) if plan.pending else None
            image, target = self._call(call, image, target, plan)
            if isinstance(image, Finished):
                if self.allocate:
                    self.allocate(("image", view), None, self.settings.dtype)
                return image.value, target and self._finish(target, view)
            # A function was given floats, so later steps take its result as floats, whatever its type.
            array = image.astype(np.float32, copy=False) if call.hook._takes_floats else to_chw(image)
            if self.allocate and not plan.pending and array.shape[0] != plan.shape[0] == array.shape[2]:
                self.allocate(("image", view), None, self.settings.dtype)  # it has put the channels last
            source = array_source(array, wide, peak and call.hook._name_if_scaled(array, peak))
            plan = plan_view(source, plan.pending, plan.rng, self.settings.limits)
            if plan.numbers:  # otherwise the next of the user's steps gets the result as it is
                break
        return Job(self.settings, self.allocate, self.trace, source, plan, target, view).finish(False)

    def _call(self, call: ops.Call, image: Any, target: Target, plan: Plan) -> tuple[Any, Target]:
        hook, started = call.hook, perf_counter()
        if target and hook._moves_targets:
            image, target = target.pass_through(hook, image, call.seed)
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
