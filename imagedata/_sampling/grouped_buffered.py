"""Groups together with a shuffle buffer. Saved states rely on the order of delivery here.

The runs are shuffled and laid end to end, as without groups. Each group's samples are taken in that order and cut into
one stretch for each rank, so a rank gets about the same runs from all groups. It mixes each stretch by random delays.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from imagedata._sampling.grouped import GroupedSchedule, Stage
from imagedata._sampling.groups import Groups
from imagedata._sampling.options import EpochOptions
from imagedata._sampling.plans import BatchPlan, Plan, RunPiece
from imagedata._sampling.runs import StoredOrder
from imagedata._sampling.schedule import Cursor
from imagedata._sampling.sharding import Sharding

# A sample is read with its run if it is due within so many buffers of the run's first. This bounds the memory.
_LONGEST_WAIT = 4


class GroupedBufferedSchedule(GroupedSchedule):
    """It computes a whole epoch's order at once, in arrays with an item for each sample."""

    def __init__(self, groups: Groups, stored: StoredOrder, options: EpochOptions) -> None:
        super().__init__(groups, options)
        self._stored = stored

    def plan(self, cursor: Cursor, sharding: Sharding, first: int) -> Plan:
        runs = self._stored.runs
        slots = np.arange(self.count) if runs.indices is None else np.argsort(runs.indices)
        run_numbers = np.searchsorted(runs.bounds, slots, side="right")
        turns = self.order(cursor).hash(run_numbers, "runs")
        stages = self._keep_stages(cursor.history, sharding)

        @functools.cache
        def sequence_of(group: int) -> np.ndarray:
            order_of = functools.partial(self._order_of, cursor.epoch)
            sequence = self._draw(order_of, group, np.arange(self._lengths[group]))
            starts = [0, *(stage.taken[group] for stage in stages)]
            for start, ranks in zip(
                starts, [*(stage.ranks for stage in stages), sharding.world], strict=True
            ):
                left = sequence[start:]
                left[:] = left[np.lexsort((slots[left], turns[left]))][
                    self._deal(cursor, group, start, ranks)
                ]
            return sequence

        steps = self._list_steps(cursor, sharding).take(slice(first, None))
        strided = sharding._replace(contiguous=False)  # as `_deal` has laid out the ranks' samples
        batches = self._make_batches(steps, cursor, strided, lambda group, places: sequence_of(group)[places])
        return self._plan_reads(batches, slots, run_numbers)

    def _deal(self, cursor: Cursor, group: int, start: int, ranks: int) -> np.ndarray:
        """How to reorder what is left of a group from `start` on, so that every `ranks`-th sample is one rank's."""
        length = int(self._lengths[group])
        numbers = np.arange(length - start)
        owners = np.sort(numbers % ranks)
        longest_delay = max(2 * self._stored.buffer * length // self.count, 1)
        delays = self.order(cursor).hash(numbers, f"delays {group} {start}") % np.uint64(longest_delay)
        dealt = np.empty_like(numbers)
        dealt[np.argsort(numbers % ranks, kind="stable")] = np.lexsort(
            (numbers + delays.astype(np.int64), owners)
        )
        return dealt

    def _plan_reads(self, batches: list[BatchPlan], slots: np.ndarray, run_numbers: np.ndarray) -> Plan:
        """Read each run when its first sample is due. `slots` and `run_numbers` say where each index is stored."""
        indices = np.concatenate([batch.indices for batch in batches])
        _, firsts, of_run = np.unique(run_numbers[indices], return_index=True, return_inverse=True)
        due = np.arange(len(indices))
        read_at = due - (due - firsts[of_run]) % (_LONGEST_WAIT * self._stored.buffer)
        reading = np.lexsort((slots[indices], read_at))
        visits = np.flatnonzero(np.diff(read_at[reading], prepend=-1) | np.diff(of_run[reading], prepend=-1))
        numbers = np.split(
            np.argsort(reading), np.cumsum([len(batch.indices) for batch in batches[:-1]], dtype=int)
        )
        numbered = (batch._replace(numbers=each) for batch, each in zip(batches, numbers, strict=True))
        return Plan(numbered, self._cut_into_pieces(indices[reading], visits), self._stored.buffer)

    def _cut_into_pieces(self, indices: np.ndarray, visits: np.ndarray) -> Iterator[RunPiece]:
        """`visits` are the places in the order of reading at which another run is begun."""
        most = max(self._stored.buffer // 16, 1)
        for start, stop in itertools.pairwise([*visits.tolist(), len(indices)]):
            for at in range(start, stop, most):
                numbers = np.arange(at, min(at + most, stop))
                yield RunPiece(numbers, indices[numbers], at > start)

    def _keep_stages(self, stages: tuple[Stage, ...], sharding: Sharding) -> tuple[Stage, ...]:
        """The same number of ranks go on with the last stage."""
        return stages[:-1] if stages and stages[-1].ranks == sharding.world else stages

    def _describe_order(self, is_unshuffled: bool) -> str:
        return f"{super()._describe_order(is_unshuffled)}, {self._stored.describe()}"
