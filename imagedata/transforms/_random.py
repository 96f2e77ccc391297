"""Random numbers for one sample."""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")

_MASK = (1 << 64) - 1


class Rng:
    """Draws from distributions, with the SplitMix64 generator, in which neighbouring seeds give unrelated numbers.

    It is written out because seeding random.Random or a NumPy generator takes as long as decoding a small image. The
    kernel has faster twins of `fraction`, `uniform`, `log_uniform` and `up_to`.
    """

    def __init__(self, seed: int) -> None:
        self._state = int(seed)

    def fraction(self) -> float:
        """From 0 up to, but not including, 1."""
        self._state = z = (self._state + 0x9E3779B97F4A7C15) & _MASK
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & _MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & _MASK
        return (z >> 11) * 2.0**-53

    def uniform(self, least: float, most: float) -> float:
        return least + (most - least) * self.fraction()

    def log_uniform(self, least: float, most: float) -> float:
        return least * (most / least) ** self.fraction()

    def up_to(self, most: int) -> int:
        """From 0 to `most`, both included."""
        return int(self.fraction() * (most + 1))

    def choice(self, items: Sequence[Item]) -> Item:
        return items[int(self.fraction() * len(items))]

    def sign(self) -> int:
        return 1 if self.fraction() < 0.5 else -1

    def normal(self) -> float:
        return math.sqrt(-2 * math.log(1 - self.fraction())) * math.cos(2 * math.pi * self.fraction())

    def weighted_index(self, weights: Sequence[float]) -> int:
        totals = list(itertools.accumulate(weights))
        return bisect.bisect(totals, self.fraction() * totals[-1])

    def seed(self, bits: int = 53) -> int:
        """A seed for another generator."""
        return int(self.fraction() * (1 << bits))
