"""One sample that the kernel cannot finish by itself: it has targets, views, another format or the user's steps."""

import functools
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from imagedata._errors import ArgumentError
from imagedata._images.header import Payload
from imagedata._images.planning import Plan, Planner
from imagedata._images.rendering import Renderer
from imagedata._images.source import Source, array_source
from imagedata._images.targets import Target
from imagedata.transforms import _ops as ops
from imagedata.transforms._arrays import to_chw
from imagedata.transforms._hooks import Finished

# The image after its steps, and then the finished value of each target. A user's last step may return anything.
View: TypeAlias = tuple[Any, ...]
Slot: TypeAlias = tuple[int, int]  # the number of a view, and a position in it


class Job(NamedTuple):
    planner: Planner
    renderer: Renderer
    dtype: np.dtype
    allocate: Callable[[Slot, tuple[int, ...] | None, np.dtype], np.ndarray | None]  # for this sample

    def run(
        self,
        payload: Payload,
        source: Source,
        plans: list[Plan],
        targets: Sequence[Target],
        first_view: int = 0,
    ) -> list[View]:
        outs = [self._allocate_image(plan, view) for view, plan in enumerate(plans, first_view)]
        images = self.renderer.render(payload, source, plans, outs)
        views = []
        for view, (image, plan) in enumerate(zip(images, plans, strict=True), first_view):
            moved = [target.follow(plan) for target in targets]
            if plan.stop:
                views += self._continue_after_stop(image, source.wide, plan, moved, view)
            else:
                views.append(self._make_view(image, moved, view))
        return views

    def _allocate_image(self, plan: Plan, view: int) -> np.ndarray | None:
        if plan.stop:
            takes_floats = type(call := plan.stop.op) is ops.Call and call.hook._takes_floats
            return np.empty(plan.shape, np.float32) if takes_floats else None
        out = self.allocate((view, 0), plan.shape, self.dtype)
        return np.empty(plan.shape, self.dtype) if out is None else out

    def _make_view(self, image: Any, targets: Sequence[Target], view: int) -> View:
        return image, *[
            target.finish(functools.partial(self.allocate, (view, position)))
            for position, target in enumerate(targets, 1)
        ]

    def _continue_after_stop(
        self, image: Any, wide: bool, plan: Plan, targets: Sequence[Target], view: int
    ) -> list[View]:
        """Call the user's steps at which the plan has stopped, and then run the steps that remain."""
        assert plan.stop
        if type(plan.stop.op) is ops.Fork:
            array, source = image, array_source(image, wide, plan.stop.scaled_by)
            plan = Plan([], [], plan.last_number, source.shape, plan.stop)
        while (stop := plan.stop) and type(call := stop.op) is ops.Call:
            peak = call.hook._measure_input(image, stop.scaled_by) if stop.pending else None
            image, targets = self._call(call, image, targets, plan, is_last=not stop.pending)
            if isinstance(image, Finished):
                self.allocate((view, 0), None, self.dtype)
                return [self._make_view(image.value, targets, view)]
            # A function was given floats, so later steps take its result as floats, whatever its type.
            array = image.astype(np.float32, copy=False) if call.hook._takes_floats else to_chw(image)
            if not stop.pending and array.shape[0] != plan.shape[0] == array.shape[2]:
                self.allocate((view, 0), None, self.dtype)  # it has put the channels last
            source = array_source(array, wide, peak and call.hook._name_if_scaled(array, peak))
            plan = self.planner.plan_steps(source, stop.pending, stop.rng, targets)
            if plan.drawn:  # otherwise the next of the user's steps gets the result as it is
                break
        return self.run(
            array.transpose(1, 2, 0), source, self.planner.split_views(source, plan, targets), targets, view
        )

    def _call(
        self, call: ops.Call, image: Any, targets: Sequence[Target], plan: Plan, is_last: bool
    ) -> tuple[Any, Sequence[Target]]:
        hook, started = call.hook, perf_counter()
        if targets and hook._moves_targets and not call.is_photometric:
            inputs = {name: value for target in targets for name, value in target.to_albumentations().items()}
            image, results = hook._call_with_targets(image, call.seed, inputs)
            targets = [target.from_albumentations(results) for target in targets]
        else:
            image = hook._call(image, call.seed, is_last)
            if call.is_photometric and not _has_size(image, plan.shape[1:]):
                raise ArgumentError(
                    f"the step {hook._name()} has changed the image's size, so it is not Photometric. "
                    "Use the steps of imagedata.transforms, or transforms.Albumentations, to move pixels"
                )
        self.renderer.places[plan.last_number] = "Python"
        self.renderer.seconds += perf_counter() - started
        return image, targets


def _has_size(image: Any, size: tuple[int, ...]) -> bool:
    """What a last step returns may be CHW or HWC, or hold several images."""
    if isinstance(image, Finished):
        images = image.value if isinstance(image.value, tuple | list) else [image.value]
        shapes = [tuple(np.shape(each)) for each in images]
        return all(size in (shape[:2], shape[-2:]) for shape in shapes if len(shape) > 1)
    return (image.size[::-1] if isinstance(image, Image.Image) else image.shape[1:]) == size
