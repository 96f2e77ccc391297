"""What a step is."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from imagedata._errors import ArgumentError
from imagedata.transforms._arguments import Arguments
from imagedata.transforms._ops import Op, RequireScale, Shape
from imagedata.transforms._random import Rng

_SCALE_FIRST = (
    "Pass mode='RGB' or 'L', which scales 16 bits, or bring it to 0..255 in a function before that step"
)


class TargetTraits(NamedTuple):
    """What the steps must know of a dataset's masks, objects and the like."""

    name: str  # of those that follow the steps, for messages. Empty if there are none
    has_boxes: bool
    can_mirror: bool
    mask_fill: float | None  # if there is a mask


class Form(NamedTuple):
    """What is known of every image at some point of a list of steps, before any is read."""

    channels: int | None
    ends_as_bytes: bool  # the dataset's dtype is uint8
    scaled_by: str | None = None  # the step that has taken the values off the scale of 0 to 255
    holds_bytes: bool = False  # the values are known to be on that scale
    targets: TargetTraits | None = None  # None while they are not known


class Step(Arguments):
    """A frozen dataclass that checks its arguments once, and then draws the ops for each image."""

    _random: ClassVar[bool] = True  # if no step is, images of one size share a plan
    _needs_bytes: ClassVar[bool] = False  # it works only on values from 0 to 255
    _scales: ClassVar[bool] = False  # it takes the values off that scale
    _channels: ClassVar[tuple[int, ...]] = ()  # if it works on colours: the numbers of channels that it takes
    _per_channel: ClassVar[tuple[str, ...]] = ("mean", "std", "fill", "value")  # fields that hold a colour
    _mirrors: ClassVar[bool] = False  # it may swap left and right
    _needs_boxes: ClassVar[bool] = False
    _draws_from_boxes: ClassVar[bool] = False  # through `_draw_from_boxes`, in place of `_draw`

    def _draw(self, shape: Shape, rng: Rng) -> Sequence["Op | Step"]:
        """Make every random choice for one image. The result is all ops, or all steps that draw in turn."""
        raise NotImplementedError

    def _check(self, form: Form) -> Form:
        """Refuse what could never work, or would give wrong pixels in silence. Returns the form afterwards."""
        if self._needs_bytes and form.scaled_by:
            raise ArgumentError(
                f"{type(self).__name__} works on values from 0 to 255, and {form.scaled_by} has scaled them. "
                f"Put {form.scaled_by} after it"
            )
        if form.targets and self._needs_boxes and not form.targets.has_boxes:
            raise ArgumentError(f"{self._name()} needs boxes. Pass boxes= to open, or leave the step out")
        if self._mirrors:
            check_mirroring(self._name(), form)
        for field in self._per_channel:
            values = getattr(self, field, None)
            if form.channels and isinstance(values, tuple) and len(values) not in (1, form.channels):
                raise ArgumentError(
                    f"{self._name()}'s {field} has {len(values)} values, and the image has {form.channels} "
                    "channel(s) there. Give one value, or one for each channel"
                )
        return check_scaling(self._name(), form) if self._scales else form

    def _require_scale(self) -> RequireScale | None:
        """The op that checks an image which is not held in bytes, if this step assumes their scale."""
        return RequireScale(self._name(), _SCALE_FIRST) if self._needs_bytes else None

    def _name(self) -> str:
        """In messages and in the stats."""
        return type(self).__name__


class Chance(Step):
    """A step whose only argument is its probability."""

    p: float

    def __post_init__(self) -> None:
        self._set(p=self._probability("p"))


def check_mirroring(name: str, form: Form) -> None:
    if form.targets and not form.targets.can_mirror:
        raise ArgumentError(
            f"{name} mirrors images, and it is not known which key points are each other's left and right. Pass "
            "keypoint_flip= with the number that each becomes in a mirror, or range(k) if all keep their own"
        )


def check_scaling(name: str, form: Form) -> Form:
    if form.ends_as_bytes:
        raise ArgumentError(
            f"dtype='uint8' cannot hold what {name} gives. Pass dtype='float32' or 'float16', "
            f"or leave {name} out and scale in the model"
        )
    return form._replace(scaled_by=name, holds_bytes=False)
