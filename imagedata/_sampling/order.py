"""An epoch's global order, as a function of the position, so that no rank holds a permutation.

Saved loader states rely on every number here. NumPy's generators may change, and cannot be
asked for one element of a permutation.
"""

import hashlib
import itertools
from collections.abc import Iterator

import numpy as np

_ROUNDS = 8
_DRAWS_AT_ONCE = 16
_SORTED_UP_TO = 4096  # a Feistel network of so few bits would favour some orders


class Order:
    def __init__(
        self,
        count: int,
        seed: int | str,
        epoch: int,
        shuffle: bool,
        cumulative_weights: np.ndarray | None,
        repeats: int = 1,
    ) -> None:
        """`cumulative_weights` are the running sums of the weights, ending in 1."""
        self._repeats = repeats
        self._count = count
        self._shuffle = shuffle
        self._cumulative_weights = cumulative_weights
        words = np.frombuffer(hashlib.shake_128(f"{seed} {epoch}".encode()).digest(8 * (_ROUNDS + 2)), "<u8")
        self._seed_key, self._draw_key, *self._round_keys = words

    def indices(self, positions: np.ndarray) -> np.ndarray:
        """The sample at each position."""
        positions = positions // self._repeats
        if self._cumulative_weights is not None:
            return self._draw(positions, self._draw_key)
        if not self._shuffle:
            return positions
        if self._count <= _SORTED_UP_TO:
            return np.argsort(_hash(np.arange(self._count), self._draw_key))[positions]
        values = self._permute(positions.astype(np.uint64))
        while len(outside := np.flatnonzero(values >= self._count)):  # walk the cycle back into range
            values[outside] = self._permute(values[outside])
        return values.astype(np.int64)

    def seeds(self, positions: np.ndarray) -> np.ndarray:
        """What the random steps draw from at each position."""
        return _hash(positions, self._seed_key)

    def hash(self, values: np.ndarray, purpose: str) -> np.ndarray:
        """A random number for each value, which differs with the epoch and the purpose."""
        return _hash(
            values, self._draw_key ^ np.frombuffer(hashlib.shake_128(purpose.encode()).digest(8), "<u8")[0]
        )

    def substitutes(self, seed: int) -> Iterator[int]:
        """Yield without end the samples to try in place of a bad one. `seed` is that of the bad one's position."""
        for first in itertools.count(0, _DRAWS_AT_ONCE):
            yield from self._draw(np.arange(first, first + _DRAWS_AT_ONCE), np.uint64(seed)).tolist()

    def _draw(self, numbers: np.ndarray, key: np.uint64) -> np.ndarray:
        """One sample for each number, with replacement, and by the weights if there are any."""
        uniform = (_hash(numbers, key) >> np.uint64(11)) / float(1 << 53)
        if self._cumulative_weights is None:
            return (uniform * self._count).astype(np.int64)
        return np.searchsorted(self._cumulative_weights, uniform, side="right")

    def _permute(self, values: np.ndarray) -> np.ndarray:
        """A permutation of the numbers below the next power of four."""
        half = np.uint64(((self._count - 1).bit_length() + 1) // 2)
        mask = (np.uint64(1) << half) - np.uint64(1)
        left, right = values >> half, values & mask
        for key in self._round_keys:
            left, right = right, left ^ (_hash(right, key) & mask)
        return left << half | right


def _hash(values: np.ndarray, key: np.uint64) -> np.ndarray:
    """SplitMix64."""
    x = values.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + key
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)
