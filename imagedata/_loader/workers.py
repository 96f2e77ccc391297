"""The threads of one pass.

Not a ThreadPoolExecutor, which would hold up the interpreter's exit for a read that waits on a frozen server.
"""

import atexit
import functools
import itertools
import queue
import threading
import weakref
from collections.abc import Callable, Iterable
from time import perf_counter, thread_time
from typing import NamedTuple

from imagedata._dataset import FetchedSamples, Skipper, Substitutes
from imagedata._loader.batch import Batch
from imagedata._loader.chunk_size import ChunkSize
from imagedata._loader.fetching import BatchSource
from imagedata._sampling import BatchPlan
from imagedata._stats import Count

_READERS = 16
_GRACE = 0.5  # seconds that closing waits for the threads

_running: weakref.WeakSet["WorkerPool"] = weakref.WeakSet()


class _Chunk(NamedTuple):
    batch: Batch
    source: BatchSource
    start: int
    stop: int
    submitted: float
    read: FetchedSamples | None = None


class WorkerPool:
    """Readers fetch chunks of a batch ahead, and decoders write them into it. The last one completes it."""

    def __init__(
        self,
        skipper: Skipper,
        decoders: int,
        chunk_size: ChunkSize,
        substitutes: Callable[[BatchPlan, int], Iterable[int]] | None,
        complete: Callable[[Batch], None],
    ) -> None:
        """`substitutes` gives the samples to try for a bad one, from its batch and seed. Without it, a bad one is
        left out.
        """
        self._skipper = skipper
        self._chunk_size = chunk_size
        self._complete = complete
        self._substitutes = substitutes
        self._unread: queue.SimpleQueue[Callable[[bool], None] | None] = queue.SimpleQueue()
        self._undecoded: queue.SimpleQueue[_Chunk | None] = queue.SimpleQueue()
        self._readers: list[threading.Thread] = []
        self.stopped = False
        self.readers_wanted = 0  # the chunks that should be read ahead, going by the last one's source
        self._decoders = [self._start_thread(self._decode_chunks) for _ in range(decoders)]
        _running.add(self)

    def submit(self, batch: Batch, source: BatchSource, start: int, stop: int) -> None:
        chunk = _Chunk(batch, source, start, stop, perf_counter())
        self.readers_wanted = _READERS if source.is_slow else 0
        if self.readers_wanted:
            self.submit_read(functools.partial(self._read_ahead, chunk))
        else:
            self._undecoded.put(chunk)

    def submit_read(self, job: Callable[[bool], None]) -> None:
        """A reader thread calls `job`, with whether the pool has stopped."""
        if len(self._readers) < _READERS:
            self._readers.append(self._start_thread(self._run_reads))
        self._unread.put(job)

    def stop(self) -> None:
        """Returns at once. A thread in the middle of a read ends after it."""
        self.stopped = True
        for jobs, threads in ((self._unread, self._readers), (self._undecoded, self._decoders)):
            for _ in threads:
                jobs.put(None)

    def join(self) -> None:
        deadline = perf_counter() + _GRACE
        for thread in (*self._decoders, *self._readers):
            if thread is not threading.current_thread():
                thread.join(max(deadline - perf_counter(), 0))

    def _start_thread(self, work: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=work, name="imagedata-loader", daemon=True)
        thread.start()
        return thread

    def _read(self, chunk: _Chunk) -> FetchedSamples:
        return chunk.source.read(chunk.batch.plan.indices[chunk.start : chunk.stop].tolist())

    def _run_reads(self) -> None:
        while job := self._unread.get():
            job(self.stopped)
            del job  # or an idle thread would keep the batch's memory from being used again

    def _read_ahead(self, chunk: _Chunk, stopped: bool) -> None:
        if stopped:
            return
        try:
            self._undecoded.put(chunk._replace(read=self._read(chunk)))
        except BaseException as error:
            chunk.batch.errors[chunk.start] = error
            self._finish_chunk(chunk.batch)

    def _decode_chunks(self) -> None:
        idle_since = perf_counter()
        while (chunk := self._undecoded.get()) and not self.stopped:
            try:
                self._decode(chunk, max(idle_since, chunk.submitted))
            except BaseException as error:
                chunk.batch.errors[chunk.start] = error
            self._finish_chunk(chunk.batch)
            del chunk
            idle_since = perf_counter()

    def _finish_chunk(self, batch: Batch) -> None:
        if not batch.finish_chunk():
            return
        try:
            if not batch.errors:
                self._complete(batch)
        except BaseException as error:
            batch.errors[0] = error
        batch.done.set()

    def _decode(self, chunk: _Chunk, ready_since: float) -> None:
        batch, source, start, stop, _, read = chunk
        read = read or self._read(chunk)
        self._skipper.pipeline.counters.add(Count.DECODERS_STARVED, int((perf_counter() - ready_since) * 1e9))
        started = thread_time()
        indices, seeds = batch.plan.indices[start:stop].tolist(), batch.plan.seeds[start:stop].tolist()
        results = self._skipper.decode(
            indices,
            read,
            seeds,
            functools.partial(batch.allocate_output, start),
            self._substitutes_for(batch.plan, source),
        )
        batch.results[start : start + len(results)] = results
        self._chunk_size.note(read, thread_time() - started)

    def _substitutes_for(self, plan: BatchPlan, source: BatchSource) -> Substitutes | None:
        if not (draw := self._substitutes):
            return None
        return Substitutes(lambda seed: itertools.chain(source.at_hand(seed), draw(plan, seed)), source.read)


@atexit.register
def _stop_all() -> None:
    """A thread that is inside a library when the interpreter goes down can abort the process."""
    for action in (WorkerPool.stop, WorkerPool.join):
        for pool in list(_running):
            action(pool)
