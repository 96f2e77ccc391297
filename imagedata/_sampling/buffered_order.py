"""An epoch's order with ``shuffle_buffer``. Saved loader states rely on every number here.

The runs are shuffled and laid end to end, and each rank gets one stretch of that sequence. A rank reads its stretch
from start to end, and holds each sample back for a random number of steps, which is the buffer's size on average.
Any part of this order can be computed by itself, so nothing is replayed to resume.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from imagedata._sampling.deals import Deal
from imagedata._sampling.order import Order
from imagedata._sampling.plans import BatchPlan, RunPiece
from imagedata._sampling.runs import Runs

# A delay is the least of four random numbers below this many buffers, and so one buffer on average. Such a long
# tail mixes more runs into a batch than equally likely delays would.
_LONGEST_DELAY = 5
_AT_ONCE = 1 << 16  # samples, unless the buffer is larger


class _SlotSequence:
    """A long sequence of positions in the stored order. To save memory, consecutive ones are kept as a range."""

    def __init__(self, starts: np.ndarray, lengths: np.ndarray) -> None:
        self._starts, self._lengths, self._ends = starts, lengths, np.cumsum(lengths)
        self.count = int(lengths.sum())

    def slots(self, offsets: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self._ends, offsets, side="right")
        return self._starts[at] + offsets - (self._ends[at] - self._lengths[at])

    def ranges(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The starts and lengths of the ranges between two offsets."""
        touched = slice(*np.searchsorted(self._ends, [start, stop], side="right") + np.array([0, 1]))
        ends = self._ends[touched]
        firsts = np.maximum(ends - self._lengths[touched], start)
        lengths = np.minimum(ends, stop) - firsts
        return self.slots(firsts[lengths > 0]), lengths[lengths > 0]


class RankShare:
    """One rank's stretch of a sequence. Its samples are numbered in the order of reading."""

    def __init__(
        self, order: Order, runs: Runs, buffer: int, sequence: _SlotSequence, deal: Deal, rank: int
    ) -> None:
        self._order, self._runs, self._buffer, self._sequence = order, runs, buffer, sequence
        self._position = deal.position
        equal = sequence.count // (deal.block * deal.ranks) * deal.block
        over = sequence.count - equal * deal.ranks
        more = -(-over // deal.ranks)
        self._start = rank * equal + min(rank * more, over)
        self._count = equal + min(max(over - rank * more, 0), more)

    @classmethod
    def of(cls, order: Order, runs: Runs, buffer: int, deals: Sequence[Deal], rank: int) -> "RankShare":
        """A rank's share under the last of the epoch's deals. Each deal shares out what the one before it has left."""
        shuffled = np.argsort(order.hash(np.arange(len(runs.bounds) - 1), "runs"))
        sequence = _SlotSequence(runs.bounds[shuffled], np.diff(runs.bounds)[shuffled])
        for deal, following in itertools.pairwise(deals):
            taken = (following.position - deal.position) // deal.ranks
            shares = (cls(order, runs, buffer, sequence, deal, each) for each in range(deal.ranks))
            ranges = [each for share in shares for each in share._ranges_left(taken)]
            sequence = _SlotSequence(*map(np.concatenate, zip(*ranges, strict=True)))
        return cls(order, runs, buffer, sequence, deals[-1], rank)

    def deliver(self, first: int, count: int) -> Iterator[BatchPlan]:
        """Yield `count` samples in the order of delivery, from the `first` on, in blocks of many batches."""
        step = max(_AT_ONCE, 2 * _LONGEST_DELAY * self._buffer)
        for start in range(first, first + count, step):
            stop = min(start + step, first + count)
            padding = np.arange(max(start, self._count), stop)
            numbers = np.concatenate([self._mix(start, min(stop, self._count))[: stop - start], padding])
            slots = self._slots(numbers)
            positions = np.where(numbers < self._count, slots, self._runs.bounds[-1] + self._start + numbers)
            yield BatchPlan(self._runs.samples_in(slots), self._order.seeds(positions), numbers)

    def read(self, first: int, count: int) -> Iterator[RunPiece]:
        """The pieces that `deliver` needs. What was delivered before `first` is left out."""
        waiting, unread = self._split_at(first)
        stop, most, last = max(self._count, first + count), max(self._buffer // 16, 1), -1
        rest = (np.arange(at, min(at + _AT_ONCE, stop)) for at in range(max(unread, first), stop, _AT_ONCE))
        for numbers in itertools.chain([np.concatenate([waiting, *itertools.islice(rest, 1)])], rest):
            slots = self._slots(numbers)
            indices, runs = (
                self._runs.samples_in(slots),
                np.searchsorted(self._runs.bounds, slots, side="right"),
            )
            bounds = [*np.flatnonzero(np.diff(runs, prepend=-1)).tolist(), len(runs)]
            for start, end in itertools.pairwise(bounds):
                for at in range(start, end, most):
                    piece = slice(at, min(at + most, end))
                    yield RunPiece(numbers[piece], indices[piece], runs[at] == last)
                    last = runs[at]

    def _slots(self, numbers: np.ndarray) -> np.ndarray:
        """The slots of these samples. Padding repeats the last sample that was read, which costs no further request."""
        return self._sequence.slots(
            (self._start + np.minimum(numbers, self._count - 1)) % self._sequence.count
        )

    def _mix(self, start: int, stop: int) -> np.ndarray:
        """The samples' numbers in the order of delivery, from step `start` on.

        The order is exact up to `stop`. The numbers after that are those that may be waiting in the buffer at
        `stop`.

        No sample moves by `_LONGEST_DELAY` buffers or more, so those that are further away need no look.
        """
        reach = _LONGEST_DELAY * self._buffer
        numbers = np.arange(max(start - reach, 0), min(stop + reach, self._count))
        draws = self._order.hash(self._start + numbers, f"delays {self._position}")
        delays = draws.view(np.uint16).reshape(-1, 4).min(axis=1).astype(np.int64) * reach >> 16
        return numbers[np.argsort(numbers + delays, kind="stable")][min(start, reach) :]

    def _split_at(self, taken: int) -> tuple[np.ndarray, int]:
        """What is left after `taken` steps: the numbers that may wait in the buffer, and the first one that is
        surely unread.
        """
        return np.sort(self._mix(taken, taken)), min(taken + _LONGEST_DELAY * self._buffer, self._count)

    def _ranges_left(self, taken: int) -> list[tuple[np.ndarray, np.ndarray]]:
        waiting, unread = self._split_at(taken)
        slots = self._sequence.slots(self._start + waiting)
        firsts = np.flatnonzero(np.diff(slots, prepend=-2) != 1)
        return [
            (slots[firsts], np.diff(firsts, append=len(slots))),
            self._sequence.ranges(self._start + unread, self._start + self._count),
        ]
