"""From steps and an image's size to a plan, with every random choice made."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from imagedata._errors import SampleError
from imagedata._images.fusing import Fused, fuse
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


class Plan(NamedTuple):
    """What happens to one view of an image, up to the end of its steps or a stop."""

    fused: Fused
    shape: Shape  # of the result
    drawn: list[Any]  # the ops before they were fused
    numbers: list[int]  # of the step that drew each of those
    stop: ops.Call | ops.Fork | None
    stopped_at: int  # the number of the last step that drew
    pending: Pending  # what is left after the stop
    rng: Rng
    scaled_by: str | None  # the step that has taken the values off the scale of 0 to 255


def plan_view(source: Source, steps: Pending, rng: Rng, limits: Limits) -> Plan:
    pending, shape, indexed = list(steps), source.shape, source.indexed
    drawn: list[Any] = []
    numbers: list[int] = []
    number, stop, scaled_by = -1, None, source.scaled_by
    holds_bytes = not (source.wide or source.has_floats)
    while pending and stop is None:
        number, step = pending.pop()
        made: Sequence[Any] = step._draw(shape, rng)
        if made and isinstance(made[0], Step):
            pending += [(number, inner) for inner in reversed(made)]
            continue
        if made and not source.mode:  # with a mode, `Step._check` has settled all this
            made = _fit_to_stored_image(made, step, shape, indexed)
            indexed = indexed and not step._scales
            if step._scales or step._needs_bytes:
                step._check(Form(None, False, scaled_by, holds_bytes and not scaled_by))
        if made and not holds_bytes and (check := step._require_scale()):
            made = [check._replace(may_be_fractions=source.from_step, may_exceed=not source.wide), *made]
        if step._scales:
            scaled_by = step._name()
        for op in made:
            if op.effect is Effect.STOPS:
                stop = op
            else:
                shape = ops.shape_after(op, shape)
                drawn.append(op)
                numbers.append(number)
    fused = fuse(drawn, source.shape, limits, source.orientation != 1)
    return Plan(fused, shape, drawn, numbers, stop, number, pending, rng, scaled_by)


def _fit_to_stored_image(made: Sequence[Any], step: Step, shape: Shape, indexed: bool) -> list[Any]:
    """The ops for an image as it is stored, with any number of channels and bits. Raises if there are none."""
    name, channels = type(step).__name__, shape[0]
    if step._channels and (indexed or channels not in step._channels):
        found = "palette indices" if indexed else f"{channels} channels"
        raise SampleError(f"{name} needs grey or RGB, and the image has {found}. Pass mode='RGB'")
    suited = []
    for op in made:
        count = len(getattr(op, op.colour_field)) if op.colour_field else 1
        if count not in (1, channels) and not _is_inside(op, shape):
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


def _is_inside(op: Any, shape: Shape) -> bool:
    """Whether it is a crop that needs no fill."""
    return (
        type(op) is ops.Crop and 0 <= op.top <= shape[1] - op.height and 0 <= op.left <= shape[2] - op.width
    )
