"""How the stored bytes of a pass's batches are read: batch by batch, or in long stretches through a buffer."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from imagedata._dataset import FetchedSamples, Skipper
from imagedata._loader.read_buffer import PieceRead, ReadBuffer
from imagedata._sampling import BatchPlan, Plan, RunPiece

# A local read slower than this per sample is waiting for a disk or a network mount, and is worth a thread.
# Below it, handing the bytes from thread to thread costs more than it saves.
_SLOW_READ = 0.0003
_STREAMED_AHEAD = 512  # samples to read ahead, if a set is streamed because there is no room to unpack it


class BatchSource(Protocol):
    """Where the threads that decode one batch get stored bytes. Thread-safe."""

    @property
    def is_slow(self) -> bool:
        """Whether other threads should call `read` ahead of the decoding."""

    def read(self, indices: Sequence[int]) -> FetchedSamples:
        """The bytes of any samples of the dataset. Those that are known to be bad may be left out."""

    def at_hand(self, seed: int) -> list[int]:
        """The samples that are far cheaper to read than others, in an order that follows from `seed`.

        Whoever needs one more sample, such as a bad one's substitute, tries these first.
        """


class Fetcher:
    """Gives each batch of one pass its source. `submit` hands a read to a thread."""

    def __init__(self, skipper: Skipper, shuffles: bool, submit: Callable[[PieceRead], None]) -> None:
        self._pipeline = skipper.pipeline
        self._shuffles = shuffles
        self._submit = submit
        self._random_access = _RandomAccess(skipper)

    def fetch(self, plan: Plan) -> Iterator[tuple[BatchPlan, BatchSource]]:
        samples = self._pipeline.samples
        if plan.pieces is not None:
            samples.require_readable_in_runs()
        elif self._shuffles:
            samples.require_random_access()
        elif samples.must_stream:
            plan = _read_as_one_run(plan.batches)
        if plan.pieces is None:
            return ((batch, self._random_access) for batch in plan.batches)
        buffer = ReadBuffer(self._pipeline, plan.pieces, plan.buffer, self._submit)
        return ((batch, buffer.request(batch)) for batch in plan.batches)


class _RandomAccess:
    """The `BatchSource` that asks the storage for just the samples that are wanted."""

    def __init__(self, skipper: Skipper) -> None:
        self._skipper = skipper
        self._is_remote = skipper.pipeline.samples.remote
        self._seconds = 0.0  # a running mean, per sample

    @property
    def is_slow(self) -> bool:
        return self._is_remote or self._seconds > _SLOW_READ

    def read(self, indices: Sequence[int]) -> FetchedSamples:
        read = self._skipper.read(indices)
        self._seconds += (min(read.seconds, 10 * _SLOW_READ) - self._seconds) / 8
        return read

    def at_hand(self, seed: int) -> list[int]:
        return []


def _read_as_one_run(batches: Iterator[BatchPlan]) -> Plan:
    """A plan that reads these batches one after the other, and keeps its streams open between them."""

    def number() -> Iterator[BatchPlan]:
        first = 0
        for batch in batches:
            yield batch._replace(numbers=np.arange(first, first := first + len(batch.indices)))

    delivered, read = itertools.tee(number())
    pieces = (RunPiece(np.asarray(batch.numbers), batch.indices, True) for batch in read)
    return Plan(delivered, pieces, _STREAMED_AHEAD)
