"""Steps by which aligned images share one geometry, and then go on with steps of their own."""

from dataclasses import dataclass
from typing import Any

from imagedata.transforms import _ops as ops
from imagedata.transforms._containers import Views
from imagedata.transforms._ops import Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Step


@dataclass(frozen=True)
class EndOfShared(Step):
    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [ops.Branch(rng.seed())]

    def _name(self) -> str:
        return "align"


@dataclass(frozen=True)
class Replay(Step):
    """Gives the ops that were drawn for another image."""

    drawn: list[Op]

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return self.drawn


def add_own_steps(shared: tuple[Any, ...], own: tuple[Any, ...]) -> tuple[Any, ...]:
    if shared and isinstance(views := shared[-1], Views):
        return *shared[:-1], Views([(*steps, EndOfShared(), *own) for steps in views.views])
    return *shared, EndOfShared(), *own
