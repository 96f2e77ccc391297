"""The schedule whose order is the same on any number of ranks."""

import itertools
from collections.abc import Iterator

import numpy as np

from imagedata._sampling.order import Order
from imagedata._sampling.plans import BatchPlan, Plan
from imagedata._sampling.schedule import Cursor, Schedule
from imagedata._sampling.sharding import Sharding


class PermutationSchedule(Schedule):
    """The ranks go through one order together: the dataset's own, a permutation, or draws by weight."""

    def plan(self, cursor: Cursor, sharding: Sharding, first: int) -> Plan:
        return Plan(cut_order(self.order(cursor), range(cursor.start, self.count), sharding, first))


def cut_order(order: Order, positions: range, sharding: Sharding, first: int) -> Iterator[BatchPlan]:
    """Yield one rank's batches of these positions of an order, from step `first` on."""
    for bounds in sharding.cut_into_blocks(len(positions), first):
        block = positions.start + sharding.locate(len(positions), np.arange(bounds[0], bounds[-1]))
        indices, seeds = order.indices(block), order.seeds(block)
        for start, stop in itertools.pairwise(bound - bounds[0] for bound in bounds):
            yield BatchPlan(indices[start:stop], seeds[start:stop])
