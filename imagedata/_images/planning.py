"""From steps and an image's size to a plan, with every random choice made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from imagedata._errors import SampleError
from imagedata._images import kernel
from imagedata._images.header import check_size
from imagedata._images.source import Source
from imagedata._limits import Limits
from imagedata.transforms import _ops as ops
from imagedata.transforms._ops import Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Form, Step
from imagedata.transforms._traits import Effect

# Steps that have yet to draw, the next one last. Each has the number under which the stats list it, and a nested
# step has that of the step round it.
Pending: TypeAlias = Sequence[tuple[int, Step]]

_REMEMBERED = 1024  # plans
_MOVES, _STOPS = Effect.MOVES, Effect.STOPS


class Stop(NamedTuple):
    """Where a plan ends early, because what follows cannot be drawn yet."""

    op: ops.Call | ops.Fork
    pending: Pending
    rng: Rng
    scaled_by: str | None  # the step that has taken the values off the scale of 0 to 255


@dataclass(slots=True, eq=False)
class Plan:
    """What happens to one view of an image, up to the end of its steps or a stop."""

    drawn: list[Any]
    numbers: list[int]  # of the step that drew each op
    last_number: int  # of the last step that drew
    shape: Shape  # of the result
    stop: Stop | None

    @classmethod
    def of_ops(cls, source: Source, drawn: list[Any]) -> "Plan":
        """For ops that no step has drawn, and that the stats do not list."""
        return cls(drawn, [], -1, ops.shape_after(drawn, source.shape), None)

    def after(self, done: int) -> "Plan":
        """The plan for an image that has been through the first ops already."""
        return Plan(self.drawn[done:], self.numbers[done:], self.last_number, self.shape, self.stop)


class Planner:
    """Plans for one list of steps. Thread-safe."""

    def __init__(self, shared: Pending, views: Sequence[Pending], limits: Limits) -> None:
        """`views` has the steps of each, if the shared ones end in `Views`."""
        self.shared, self.views, self.limits = shared, views, limits
        self.random = any(step._random for _, step in shared)
        self._known: dict[Source, list[Plan]] = {}  # if no step is random

    def __reduce__(self) -> tuple[Any, ...]:
        return Planner, (self.shared, self.views, self.limits)

    def plan(self, source: Source, seed: int, targets: Sequence[Any] = ()) -> list[Plan]:
        """The plans that start from a stored image. Every random choice follows from the 64-bit `seed`."""
        if self.random:
            plan = self.plan_steps(source, self.shared, kernel.Rng(seed), targets)
            return self.split_views(source, plan, targets) if plan.stop else [plan]
        if (plans := self._known.get(source)) is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            plans = self._known[source] = [self.plan_steps(source, self.shared, Rng(0))]
        return plans

    def split_views(self, source: Source, plan: Plan, targets: Sequence[Any]) -> list[Plan]:
        """A plan for each view if they all come straight from the source, and otherwise just this one."""
        if not (plan.stop and type(fork := plan.stop.op) is ops.Fork and not plan.drawn):
            return [plan]
        chains = zip(self.views, fork.seeds, strict=True)
        return [self.plan_steps(source, steps, kernel.Rng(seed), targets) for steps, seed in chains]

    def plan_steps(self, source: Source, steps: Pending, rng: Rng, targets: Sequence[Any] = ()) -> Plan:
        pending, shape, most = list(steps), source.shape, self.limits.pixels
        drawn: list[Any] = []
        numbers: list[int] = []
        number, scaled_by, stop = -1, source.scaled_by, None
        is_checked = source.mode and not source.header.floats  # then `Step._check` has settled what may fail
        while pending and stop is None:
            number, step = pending.pop()
            if step._draws_from_boxes:
                made = step._draw_from_boxes(shape, rng, _find_boxes(targets, drawn))  # type: ignore[attr-defined]
            else:
                made = step._draw(shape, rng)
            if not made:
                continue
            if not isinstance(made[0], tuple):
                pending += [(number, inner) for inner in reversed(made)]
                continue
            if not is_checked:
                made = _fit_to_stored_image(made, step, shape, source, scaled_by)
            if step._scales:
                scaled_by = type(step).__name__
            for op in made:
                if (effect := op.effect) is _MOVES:
                    channels, before, width = shape
                    height, width = op.size_after(before, width)
                    shape = channels, height, width
                    if not 0 < (before if before > height else height) * width <= most:
                        self._check_size(op, before, height, width)
                elif effect is _STOPS:
                    stop = Stop(op, pending, rng, scaled_by)
                    continue
                elif type(op) is ops.Grayscale:
                    shape = op.channels, shape[1], shape[2]
                drawn.append(op)
                numbers.append(number)
        for target in targets:
            if hasattr(target, "snap"):
                shape = ops.shape_after(drawn := target.snap(drawn), source.shape)
        return Plan(drawn, numbers, number, shape, stop)

    def _check_size(self, op: Any, height_before: int, height: int, width: int) -> None:
        """Refuse an op that makes too large an image, as when the shorter side of a long, thin one is resized."""
        if type(op) not in (ops.Crop, ops.Flip):  # of which only what later crops keep is made
            rows = max(height_before, height) if type(op) is ops.Resize else height  # it resizes across first
            check_size(width, rows, self.limits, "the transformed image")


def _find_boxes(targets: Sequence[Any], drawn: list[Any]) -> np.ndarray:
    return next((each.find_boxes(drawn) for each in targets if hasattr(each, "find_boxes")), np.empty((0, 4)))


def _fit_to_stored_image(
    made: Sequence[Any], step: Step, shape: Shape, source: Source, scaled_by: str | None
) -> list[Any]:
    """The ops for an image as it is stored, with any number of channels and bits. Raises if there are none."""
    name, channels, indexed = type(step).__name__, shape[0], source.indexed and not scaled_by
    if step._channels and (indexed or channels not in step._channels):
        found = "palette indices" if indexed else f"{channels} channels"
        raise SampleError(f"{name} needs grey or RGB, and the image has {found}. Pass mode='RGB'")
    holds_bytes, suited = not (source.wide or source.header.floats), []
    if step._scales or step._needs_bytes:
        step._check(Form(None, False, scaled_by, holds_bytes and not scaled_by))
    if not holds_bytes and (check := step._require_scale()):
        suited.append(check._replace(may_be_fractions=source.from_step, may_exceed=not source.wide))
    for op in made:
        count = len(getattr(op, op.colour_field)) if op.colour_field else 1
        if count not in (1, channels) and not ops.is_inside(op, shape):
            raise SampleError(
                f"{name} has values for {count} channels, and the image has {channels}. "
                "Give one value for each channel, or pass mode='RGB' or 'L'"
            )
        if indexed and type(op) in (ops.Blur, ops.Gamma):
            raise SampleError(f"{name} would change the image's palette indices. Pass mode='RGB'")
        suited.append(
            op._replace(interpolation="nearest") if indexed and hasattr(op, "interpolation") else op
        )
    return suited
