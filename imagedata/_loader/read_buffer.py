"""The stored bytes of the samples that a pass has read in long stretches and not yet decoded."""

import collections
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from imagedata._dataset import FetchedSamples, Nearby, Pipeline
from imagedata._sampling import BatchPlan, RunPiece
from imagedata._source import Streams

_Stored = tuple[Any, float]  # a sample's bytes, and the seconds that reading them took


class PieceRead:
    """One piece on its way from the storage. A reader thread calls it, and says whether the pass has ended."""

    def __init__(
        self, pipeline: Pipeline, piece: RunPiece, before: "PieceRead | None", into: dict[int, _Stored]
    ) -> None:
        """`before` is the last piece of the same run, whose streams this one goes on with."""
        self._pipeline, self._piece, self._into = pipeline, piece, into
        self._after = before.done if before else None
        self.streams: Streams = before.streams if before else Streams()
        self.first, self.last = int(piece.numbers[0]), int(piece.numbers[-1])
        self.done: threading.Event = threading.Event()
        self.error: BaseException | None = None

    def __call__(self, stopped: bool) -> None:
        try:
            if stopped:  # so that the decoders that wait for this piece go on
                raise InterruptedError("the pass has ended")
            if self._after:
                self._after.wait()
            _, data, seconds, _ = self._pipeline.read(self._piece.indices.tolist(), self.streams)
            for number, stored in zip(self._piece.numbers.tolist(), data, strict=True):
                self._into[number] = stored, seconds
        except BaseException as error:
            self.error = error
        self.done.set()


class ReadBuffer:
    """Reads pieces ahead and holds their bytes. Only the thread that submits batches may call it."""

    def __init__(
        self, pipeline: Pipeline, pieces: Iterator[RunPiece], size: int, submit: Callable[[PieceRead], None]
    ) -> None:
        """The buffer holds about `size` samples, and reads an eighth more ahead."""
        self._pipeline, self._pieces, self._submit = pipeline, pieces, submit
        self._room = size + size // 8
        self._stored: dict[int, _Stored] = {}
        self._unfinished: collections.deque[PieceRead] = collections.deque()
        self._last: PieceRead | None = None

    def request(self, plan: BatchPlan) -> "BufferedBatch":
        """Start the reads that this batch needs, and those that there is room for once it has left."""
        assert plan.numbers is not None
        needed = int(plan.numbers.max())
        self._room += len(plan.numbers)
        while (self._room > 0 or not self._last or self._last.last < needed) and (
            piece := next(self._pieces, None)
        ):
            self._room -= len(piece.numbers)
            self._last = PieceRead(
                self._pipeline, piece, self._last if piece.continues else None, self._stored
            )
            self._unfinished.append(self._last)
            self._submit(self._last)
        while self._unfinished and self._unfinished[0].done.is_set() and not self._unfinished[0].error:
            self._unfinished.popleft()
        awaited = [read for read in self._unfinished if read.first <= needed]
        return BufferedBatch(self._pipeline, plan.numbers, plan.indices, awaited, self._stored)


class BufferedBatch:
    """The `BatchSource` of a batch whose samples wait in the buffer."""

    is_slow = False  # since the buffer reads ahead by itself

    def __init__(
        self,
        pipeline: Pipeline,
        numbers: np.ndarray,
        indices: np.ndarray,
        awaited: list[PieceRead],
        stored: dict[int, _Stored],
    ) -> None:
        self._pipeline, self._awaited, self._stored = pipeline, awaited, stored
        self._numbers, self._indices = numbers.tolist(), indices.tolist()
        self._lock = threading.Lock()
        self._taken: dict[int, _Stored] = {}

    def read(self, indices: Sequence[int]) -> FetchedSamples:
        """Like `Pipeline.read`, but from the buffer. A sample from outside the batch is read from the storage."""
        with self._lock:
            if not self._taken:
                for piece in self._awaited:
                    piece.done.wait()
                    if piece.error:
                        raise piece.error
                self._awaited = []
                self._taken = dict(zip(self._indices, map(self._stored.pop, self._numbers), strict=True))
        if not indices or not all(i in self._taken for i in indices):
            return self._pipeline.read_out_of_order(indices)
        data, seconds = zip(*map(self._taken.__getitem__, indices), strict=True)
        return FetchedSamples(indices, data, sum(seconds) / len(seconds), Nearby(self._indices, self.read))

    def at_hand(self, seed: int) -> list[int]:
        """The batch's own samples. Reaching any other may cost reading a whole shard."""
        turn = seed % len(self._indices)
        return self._indices[turn:] + self._indices[:turn]
