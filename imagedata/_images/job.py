"""One sample under way: its plans are rendered, its targets follow, and the user's steps are called in between."""

import functools
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from imagedata._errors import ArgumentError
from imagedata._images.planning import Pending, Plan, plan_view
from imagedata._images.rendering import Rendering, Trace
from imagedata._images.source import Source, array_source
from imagedata._images.targets import Target
from imagedata._limits import Limits
from imagedata.transforms import _ops as ops
from imagedata.transforms._arrays import to_chw
from imagedata.transforms._hooks import Finished
from imagedata.transforms._random import Rng

# The image after its steps, and then the finished value of each target. A user's last step may return anything.
View: TypeAlias = tuple[Any, ...]
Slot: TypeAlias = tuple[int, int]  # the number of a view, and a position in it
# Gives the array for one slot of the n-th sample, or None to have one made. It is called without a shape where a
# user's step has made the image itself.
OutputAllocator: TypeAlias = Callable[[int, Slot, tuple[int, ...] | None, np.dtype], np.ndarray | None]


class Settings(NamedTuple):
    """What the jobs of one call have in common."""

    views: Sequence[Pending]  # the steps of each, if the shared ones end in `Views`
    limits: Limits
    dtype: np.dtype
    allocate: OutputAllocator


class Job:
    """From one source to the views of its plans. The caller runs `rendering.task`, if there is one."""

    __slots__ = ("first_view", "number", "rendering", "settings", "targets", "trace")

    def __init__(
        self,
        settings: Settings,
        number: int,
        trace: Trace,
        source: Source,
        plan: Plan,
        targets: Sequence[Target],
        view: int = 0,
    ) -> None:
        self.settings, self.number, self.trace = settings, number, trace
        self.targets, self.first_view = targets, view
        # Without shared ops, all views come straight from the source.
        if type(plan.stop) is ops.Fork and not plan.numbers:
            chains = zip(settings.views, plan.stop.seeds, strict=True)
            plans = [plan_view(source, steps, Rng(seed), settings.limits) for steps, seed in chains]
            outs = [self._allocate_image(each, number) for number, each in enumerate(plans)]
            self.rendering = Rendering(source, plans, outs)
        else:
            self.rendering = Rendering(source, [plan], [self._allocate_image(plan, view)])

    @property
    def ends_in_kernel(self) -> bool:
        """Whether its task writes the results, so that waiting for other jobs' tasks holds no more memory."""
        rendering = self.rendering
        for plan in rendering.plans:
            if plan.stop or plan.fused.first_outside is not None:
                return False
        return rendering.task is not None

    def finish(self, task_is_done: bool) -> list[View]:
        rendering, views = self.rendering, []
        for view, image in enumerate(rendering.finish(task_is_done, self.trace), self.first_view):
            plan = rendering.plans[view - self.first_view]
            targets = self.targets and [target.follow(plan) for target in self.targets]
            if plan.stop:
                views += self._continue_after_stop(image, targets, plan, view)
            else:
                views.append(self._make_view(image, targets, view) if targets else (image,))
        return views

    def _allocate_image(self, plan: Plan, view: int) -> np.ndarray | None:
        if plan.stop:
            takes_floats = type(plan.stop) is ops.Call and plan.stop.hook._takes_floats
            return np.empty(plan.shape, np.float32) if takes_floats else None
        _, _, dtype, allocate = self.settings
        out = allocate(self.number, (view, 0), plan.shape, dtype)
        return np.empty(plan.shape, dtype) if out is None else out

    def _make_view(self, image: Any, targets: Sequence[Target], view: int) -> View:
        return image, *[
            target.finish(functools.partial(self.settings.allocate, self.number, (view, position)))
            for position, target in enumerate(targets, 1)
        ]

    def _continue_after_stop(
        self, image: Any, targets: Sequence[Target], plan: Plan, view: int
    ) -> list[View]:
        """Call the user's steps at which the plan has stopped, and run the remaining steps as another job."""
        settings, wide = self.settings, self.rendering.source.wide
        if type(plan.stop) is ops.Fork:
            source, plan = array_source(image, wide, plan.scaled_by), plan._replace(numbers=[])
        while type(call := plan.stop) is ops.Call:
            peak = call.hook._measure_input(image, plan.scaled_by) if plan.pending else None
            image, targets = self._call(call, image, targets, plan)
            if isinstance(image, Finished):
                settings.allocate(self.number, (view, 0), None, settings.dtype)
                return [self._make_view(image.value, targets, view)]
            # A function was given floats, so later steps take its result as floats, whatever its type.
            array = image.astype(np.float32, copy=False) if call.hook._takes_floats else to_chw(image)
            if not plan.pending and array.shape[0] != plan.shape[0] == array.shape[2]:
                settings.allocate(
                    self.number, (view, 0), None, settings.dtype
                )  # it has put the channels last
            source = array_source(array, wide, peak and call.hook._name_if_scaled(array, peak))
            plan = plan_view(source, plan.pending, plan.rng, settings.limits)
            if plan.numbers:  # otherwise the next of the user's steps gets the result as it is
                break
        return Job(settings, self.number, self.trace, source, plan, targets, view).finish(False)

    def _call(
        self, call: ops.Call, image: Any, targets: Sequence[Target], plan: Plan
    ) -> tuple[Any, Sequence[Target]]:
        hook, started = call.hook, perf_counter()
        if targets and hook._moves_targets:
            inputs = {name: value for target in targets for name, value in target.to_albumentations().items()}
            image, results = hook._call_with_targets(image, call.seed, inputs)
            targets = [target.from_albumentations(results) for target in targets]
        else:
            image = hook._call(image, call.seed, last=not plan.pending)
            if targets and not _has_size(image, plan.shape[1:]):
                raise ArgumentError(
                    f"the step {hook._name()} has changed the image's size, and a mask or boxes cannot follow "
                    "it. Use the steps of imagedata.transforms, or transforms.Albumentations, to move pixels"
                )
        self.trace.places[plan.stopped_at] = "Python"
        self.trace.seconds += perf_counter() - started
        return image, targets


def _has_size(image: Any, size: tuple[int, ...]) -> bool:
    """What a last step returns may be CHW or HWC, or hold several images."""
    if isinstance(image, Finished):
        images = image.value if isinstance(image.value, tuple | list) else [image.value]
        shapes = [tuple(np.shape(each)) for each in images]
        return all(size in (shape[:2], shape[-2:]) for shape in shapes if len(shape) > 1)
    return (image.size[::-1] if isinstance(image, Image.Image) else image.shape[1:]) == size
