"""The history of an epoch whose order depends on the ranks. A state saves it, so that other ranks can go on."""

from typing import Any, NamedTuple

from imagedata._errors import ArgumentError
from imagedata._sampling.options import require_integer


class Deal(NamedTuple):
    """How the samples that were left at one position of the epoch were shared out among the ranks."""

    position: int
    ranks: int
    block: int  # each rank's share is a multiple of this, and the first ranks also get the remainder


def add_deal(deals: tuple[Deal, ...], position: int, ranks: int, block: int) -> tuple[Deal, ...]:
    """The deals for a pass from `position`. It gets a new one, unless the last was made for the same ranks."""
    deals = tuple(deal for deal in deals if deal.position < position)
    if deals and (deals[-1].ranks, deals[-1].block) == (ranks, block):
        return deals
    return (*deals, Deal(position if deals else 0, ranks, block))


def parse_deals(saved: Any, position: int) -> tuple[Deal, ...]:
    """The deals of a state that was saved at `position`."""
    damaged = ArgumentError("the state is damaged: it does not say how the epoch was shared among the ranks.")
    try:
        deals = tuple(Deal(*(require_integer("deal", value) for value in deal)) for deal in saved)
    except TypeError:
        raise damaged from None
    positions = [*(deal.position for deal in deals), position]
    if positions[0] or positions != sorted(set(positions)) or any(min(deal[1:]) < 1 for deal in deals):
        raise damaged
    return deals
