"""How a sequence of samples is cut into steps, and each step into one batch for each rank."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_AT_ONCE = 1 << 14  # samples, so that NumPy's cost per call vanishes


class Sharding(NamedTuple):
    """One rank's place in its job, and the rules for its batches.

    In each step, the ranks together take the next samples of a sequence. The methods take its length as `count`.
    """

    rank: int
    world: int
    batch_size: int
    drop_last: bool
    even: bool  # whether samples are repeated so that all ranks get equally many
    contiguous: bool  # whether a rank's batch is one stretch of the step's samples, and not every `world`-th

    def count_samples(self, count: int) -> int:
        """How many samples this rank takes."""
        if self.drop_last:
            return count // (self.world * self.batch_size) * self.batch_size
        return -(-count // self.world) if self.even else len(range(self.rank, count, self.world))

    def count_steps(self, count: int) -> int:
        """How many batches this rank takes."""
        if self._halves_a_batch(count):
            return count // (self.world * self.batch_size) + 1
        return -(-self.count_samples(count) // self.batch_size)

    def count_taken(self, count: int, steps: int) -> int:
        """How many samples of the sequence all ranks together have taken after that many steps."""
        return min(self._find_start(count, steps) * self.world, count)

    def cut_into_blocks(self, count: int, first: int) -> Iterator[list[int]]:
        """Yield the bounds of this rank's batches among its own samples, from step `first` on, many at a time."""
        steps, samples = self.count_steps(count), self.count_samples(count)
        at_once = -(-_AT_ONCE // self.batch_size)
        for start in range(first, steps, at_once):
            block = range(start, min(start + at_once, steps) + 1)
            yield [min(self._find_start(count, step), samples) for step in block]

    def locate(self, count: int, numbers: np.ndarray) -> np.ndarray:
        """Where these of the rank's own samples stand in the sequence. Padding comes from the sequence's start."""
        if not self.contiguous:
            return (self.rank + self.world * numbers) % count
        in_batch = numbers % self.batch_size
        before = numbers - in_batch
        sizes = np.minimum(self.count_samples(count) - before, self.batch_size)
        return (before * self.world + self.rank * sizes + in_batch) % count

    def _find_start(self, count: int, step: int) -> int:
        """How many samples each rank has taken before this step."""
        is_last = step == count // (self.world * self.batch_size)
        return step * self.batch_size - (
            self.batch_size // 2 if is_last and self._halves_a_batch(count) else 0
        )

    def _halves_a_batch(self, count: int) -> bool:
        """Whether the last step would lack a sample for some rank, and so gets half of the step before it."""
        full_steps, rest = divmod(count, self.world * self.batch_size)
        is_uneven = 0 < rest < self.world and not (self.even or self.drop_last)
        return is_uneven and full_steps > 0 and self.batch_size > 1
