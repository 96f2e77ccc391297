"""A dataset's samples in stored order, cut into runs that are each worth one long request."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from imagedata._dataset import Samples
from imagedata._index import digest
from imagedata._source import Locations

# Saved states rely on these numbers.
_RUN_BYTES = 6 << 20  # long enough that a request's latency hardly counts
_FEWEST_RUNS = 32  # a small buffer gets shorter runs, so that it holds at least this many

_AT_ONCE = 1 << 20  # samples, so that a hundred million need no array of that length


class Runs(NamedTuple):
    """A *slot* is a position in the stored order."""

    bounds: np.ndarray  # the first slot of each run, and then the number of slots
    indices: np.ndarray | None  # the sample in each slot. None if the dataset is in stored order itself

    def samples_in(self, slots: np.ndarray) -> np.ndarray:
        return slots if self.indices is None else self.indices[slots]


class StoredOrder:
    """The runs of a Loader's dataset. They are cut on first use, and left out of a pickle."""

    def __init__(self, samples: Samples, buffer: int) -> None:
        self.samples = samples
        self.buffer = int(buffer)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredOrder, (self.samples, self.buffer)

    @functools.cached_property
    def runs(self) -> Runs:
        return self.cut(None)

    def cut(self, chosen: np.ndarray | None) -> Runs:
        return cut_into_runs(self.samples.locate, self.samples.count, self.buffer, chosen)

    def describe(self) -> str:
        """The words by which a saved state recognises the buffer and the runs."""
        return (
            f"with a buffer of {self.buffer} and the runs {digest(self.runs.bounds.astype('<i8').data)[:8]}"
        )


def cut_into_runs(
    locate: Callable[[np.ndarray], Locations], count: int, buffer: int, chosen: np.ndarray | None = None
) -> Runs:
    """Cut all `count` samples, or as many `chosen` ones, into runs. A group that has no random access is one run."""
    if not count:
        return Runs(np.zeros(1, np.int64), None)

    def blocks(indices: np.ndarray | None) -> Iterator[tuple[int, Locations]]:
        """Yield the locations in blocks that overlap by one sample, so that all neighbours can be compared."""
        for start in range(0, max(count - 1, 1), _AT_ONCE):
            slots = np.arange(start, min(start + _AT_ONCE + 1, count))
            yield start, locate(slots if indices is None else indices[slots])

    indices = chosen
    if any((np.diff(found.address) < 0).any() for _, found in blocks(chosen)):
        addresses = np.empty(count, np.int64)
        for start, found in blocks(chosen):
            addresses[start : start + len(found.address)] = found.address
        indices = np.argsort(addresses, kind="stable")
        indices = indices if chosen is None else chosen[indices]

    starts, sequential, sizes = [], [], []
    for start, found in blocks(indices):
        firsts = np.flatnonzero(np.diff(found.group)) + 1
        firsts = firsts if start else np.concatenate([[0], firsts])
        starts.append(start + firsts)
        sequential.append(found.is_sequential[firsts])
        seekable = found.size[~found.is_sequential]
        sizes.append((int(seekable.sum()), len(seekable)))
    total, counted = map(sum, zip(*sizes, strict=True))
    length = max(min(_RUN_BYTES * counted // max(total, 1), buffer // _FEWEST_RUNS), 1)
    groups = np.array([*itertools.chain(*starts), count])
    return Runs(_divide(groups, np.concatenate(sequential), length), indices)


def _divide(groups: np.ndarray, is_sequential: np.ndarray, length: int) -> np.ndarray:
    """The bounds of equal runs in each group, of at least `length` samples unless the group has fewer."""
    sizes = np.diff(groups)
    runs = np.where(is_sequential, 1, np.maximum(sizes // length, 1))
    group = np.repeat(np.arange(len(runs)), runs)
    number = np.arange(len(group)) - (np.cumsum(runs) - runs)[group]
    return np.append(groups[group] + number * sizes[group] // runs[group], groups[-1])
