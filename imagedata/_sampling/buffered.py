"""The schedule whose samples are read in long stretches, and wait in a buffer for their batches."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from imagedata._sampling.buffered_order import RankShare
from imagedata._sampling.deals import add_deal, parse_deals
from imagedata._sampling.mixing_check import warn_of_few_classes
from imagedata._sampling.options import EpochOptions
from imagedata._sampling.plans import BatchPlan, Plan
from imagedata._sampling.runs import StoredOrder
from imagedata._sampling.schedule import Cursor, Schedule
from imagedata._sampling.sharding import Sharding


class BufferedSchedule(Schedule):
    """Each rank gets whole runs of neighbouring samples, and mixes them in a buffer. The history holds `Deal`s."""

    state_version = 2

    def __init__(self, stored: StoredOrder, options: EpochOptions) -> None:
        super().__init__(stored.samples.count, options)
        self._stored = stored
        self._checked_mixing = False

    def plan(self, cursor: Cursor, sharding: Sharding, first: int) -> Plan:
        stored, order, left = self._stored, self.order(cursor), self.count - cursor.start
        block = sharding.batch_size if sharding.contiguous else 1
        cursor.history = add_deal(cursor.history, cursor.start, sharding.world, block)
        runs = stored.runs if self._weights is None else stored.cut(order.indices(np.arange(self.count)))
        share = RankShare.of(order, runs, stored.buffer, cursor.history, sharding.rank)

        # The share was dealt before the pass began, so its samples are counted from the deal's position.
        dealt = cursor.history[-1].position
        start = (self.position_after(cursor, sharding, first) - dealt) // sharding.world
        stop = (cursor.start - dealt) // sharding.world + sharding.count_samples(left)
        if not self._checked_mixing:
            self._checked_mixing = True
            warn_of_few_classes(stored.samples, share, order, stop, sharding.batch_size, stored.buffer)
        blocks = sharding.cut_into_blocks(left, first)
        sizes = itertools.chain.from_iterable(np.diff(bounds).tolist() for bounds in blocks)
        batches = _cut_into_batches(share.deliver(start, stop - start), sizes)
        return Plan(batches, share.read(start, stop - start), stored.buffer)

    def _save_history(self, cursor: Cursor) -> dict[str, Any]:
        return {"deals": [list(deal) for deal in cursor.history if deal.position < cursor.position]}

    def _load_history(self, state: Mapping[str, Any], position: int) -> tuple[Any, ...]:
        return parse_deals(state.get("deals"), position)

    def _describe_order(self, is_unshuffled: bool) -> str:
        return f"{super()._describe_order(is_unshuffled)}, {self._stored.describe()}"


def _cut_into_batches(blocks: Iterator[BatchPlan], sizes: Iterable[int]) -> Iterator[BatchPlan]:
    """Yield the samples of long blocks in batches of these sizes."""
    held: list[Any] = list(next(blocks))
    for size in sizes:
        while len(held[0]) < size:
            more: list[Any] = list(next(blocks))
            held = [np.concatenate(pair) for pair in zip(held, more, strict=True)]
        yield BatchPlan(*(column[:size] for column in held))
        held = [column[size:] for column in held]
