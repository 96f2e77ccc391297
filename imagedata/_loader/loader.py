"""The Loader that users iterate over."""

import collections
import itertools
import os
import weakref
from collections.abc import Generator, Iterator, Mapping, Sequence
from time import perf_counter
from typing import Any, Self

import numpy as np

from imagedata._call_stack import warn_user
from imagedata._dataset import (
    Buffers,
    Dataset,
    Pipeline,
    Skipper,
    WarnsOfAssignments,
    advise_on_option,
    pipeline_of,
    unwrap_dataset,
)
from imagedata._errors import ArgumentError
from imagedata._fields import Pad
from imagedata._loader.batch import Batch
from imagedata._loader.batch_fields import check_fields, make_fields
from imagedata._loader.read_buffer import ReadBuffer
from imagedata._loader.workers import READERS, WorkerPool
from imagedata._parallel import SIGNAL_SECONDS
from imagedata._sampling import BatchPlan, BufferedEpochs, Cursor, Epochs, plan_in_order, share_of_cores
from imagedata._stats import Count

_CHUNK = 16  # samples that a thread takes at a time, for each part of a concat
_MOST_PARTS = 4  # that count for this, since the memory for reading ahead grows with the chunks
_STREAMED_AHEAD = 512  # samples to read ahead, if a set is streamed because there is no room to unpack it


class Loader(WarnsOfAssignments):
    """Batches of a dataset, which threads read ahead and decode in place. One pass is one epoch.

    Order and pixels follow from `seed`, the epoch and the position in it, never from threads, ranks or timing.

    Args:
        dataset: What `imagedata.open` gave, or a dataset class of the adapters.
        batch_size: Samples per batch on this rank.
        shuffle: A new permutation of the whole set in each epoch. By default, samples come in order.
        seed: The same on all ranks.
        drop_last: Give full batches only.
        threads: That decode. By default this rank's share of the cores.
        distributed: Take rank and world size from torch.distributed, torchrun, MPI or srun.
        rank, world_size: Or state them. Without either, nothing is sharded.
        even: Repeat a few samples so that all ranks take equally many steps. By default as `shuffle`.
        weights: One for each sample, to draw an epoch with replacement.
        repeats: Each drawn sample comes that often, side by side, with its own crop. An epoch keeps its length.
        shuffle_buffer: Shuffle runs of neighbouring samples, and mix them in a buffer of that many on each rank, so
            that the storage is read in long stretches. The order then depends on the number of ranks.
        pad: True pads images with zeros to the batch's largest, and (height, width) to that size.
        fields: What each batch's tuple holds, of "images", "labels", "indices", "keys", "sizes", and the
            dataset's columns. A mapping from keys to those gives dicts.
        channels_last: Keep the shape (N, C, H, W), but lay the images out in memory as (N, H, W, C).
    """

    batch_sampler: Any = None  # Lightning reads this from whatever has a `sampler`

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        *,
        shuffle: bool | None = None,
        seed: int = 0,
        drop_last: bool = False,
        threads: int | None = None,
        distributed: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        even: bool | None = None,
        weights: Any = None,
        repeats: int = 1,
        shuffle_buffer: int | None = None,
        pad: bool | Sequence[int] = False,
        fields: Sequence[str] | Mapping[Any, str] = ("images", "labels"),
        channels_last: bool = False,
    ) -> None:
        self.dataset = self._followed = dataset
        self._pipeline = pipeline_of(self._unwrap(dataset))
        self._fields = check_fields(fields, self._pipeline)
        self._dict_keys = tuple(fields) if isinstance(fields, Mapping) else None
        if threads is not None and not (isinstance(threads, int) and threads >= 1):
            raise ArgumentError(f"threads must be a positive integer or None, not {threads!r}")
        self._threads = threads
        self._pad = _parse_pad(pad)
        self._channels_last = channels_last
        if shuffle is False and shuffle_buffer is not None:
            warn_user("shuffle_buffer= shuffles, so shuffle=False has no effect. Leave one out.")
        order: dict[str, Any] = {
            "shuffle": bool(shuffle),
            "seed": seed,
            "weights": weights,
            "repeats": repeats,
        }
        order |= {"distributed": distributed, "rank": rank, "world_size": world_size}
        order |= {"even": even, "drop_last": drop_last}
        self._epochs = (
            Epochs(self._pipeline.count, batch_size, **order)
            if shuffle_buffer is None
            else BufferedEpochs(self._pipeline, batch_size, shuffle_buffer, **order)
        )
        self._options = order | {
            "shuffle_buffer": shuffle_buffer,
            "threads": threads,
            "pad": pad,
            "fields": fields,
            "channels_last": channels_last,
        }
        self._buffers = Buffers()
        self._passes: weakref.WeakKeyDictionary[WorkerPool, collections.deque[Batch]] = (
            weakref.WeakKeyDictionary()
        )

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        return -(-self._epochs.samples() // self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        self._follow_dataset()
        self._epochs.warn_if_unsharded()
        self._epochs.begin()
        return self._run_pass()

    @property
    def batch_size(self) -> int:
        return self._epochs.batch_size

    @property
    def sampler(self) -> Self:
        """The loader itself, for code that calls ``loader.sampler.set_epoch``."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. After `load_state_dict`, the loaded epoch keeps its position."""
        self._epochs.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Small JSON that counts what the consumer has received. Any rank's will do for all."""
        return self._epochs.state(self._keys_hash())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass finish the saved epoch, on any number of ranks and threads."""
        self._epochs.restore(state, self._keys_hash())

    def close(self) -> None:
        """End the passes under way and free the spare memory. The dataset stays open."""
        for pool, pending in list(self._passes.items()):
            pool.stop()
            for batch in list(pending):
                batch.done.set()
            pool.join()
        self._buffers.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_passes": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _passes=weakref.WeakKeyDictionary())

    def _advise_on_assignment(self, name: str, value: Any) -> str | None:
        return advise_on_option(self, name, value)

    def _follow_dataset(self) -> None:
        """Take up a dataset or a transform that the user has assigned since the last pass."""
        pipeline = pipeline_of(self._unwrap(self.dataset))
        if pipeline.count != self._epochs.count:
            raise ArgumentError("a Loader's dataset cannot change its length. Make a new Loader.")
        self._pipeline, self._followed = pipeline, self.dataset
        if isinstance(self._epochs, BufferedEpochs):
            self._epochs.follow(pipeline)

    def _keys_hash(self) -> str:
        if self.dataset is not self._followed:
            self._follow_dataset()
        return self._pipeline.samples.keys_hash

    def _run_pass(self) -> Generator[Any, None, None]:
        """Yield the batches of one pass. Nothing starts before the first is asked for, so an unused ``iter()`` costs
        nothing.
        """
        epochs, counters = self._epochs, self._pipeline.counters
        cursor, skipper = epochs.begin(), Skipper(self._pipeline)
        start, order = cursor.position, epochs.order(cursor.epoch)
        planned, threads = epochs.samples(start), self._threads or share_of_cores()
        pool = WorkerPool(skipper, threads, order.substitutes if self._replaces_bad_samples() else None)
        pending = self._passes[pool] = collections.deque()
        given, sharded = 0, epochs.ranks()[1] > 1
        chunk = min(_CHUNK * min(self._pipeline.part_count, _MOST_PARTS), -(-self.batch_size // threads))
        process, asked, delivered = os.getpid(), perf_counter(), None

        def top_up() -> None:
            chunks = 2 * threads + (READERS if pool.reads_ahead and not buffer else 0)
            wanted = max(2, -(-chunks * chunk // self.batch_size))
            pending.extend(
                self._submit(pool, plan, chunk, buffer)
                for plan in itertools.islice(plans, max(wanted - len(pending), 0))
            )

        try:
            plans, buffer = self._plan(cursor, pool)
            top_up()
            while pending and not pool.stopped:
                if os.getpid() != process:  # the threads stayed in the parent, so waiting would never end
                    raise ArgumentError(
                        "a pass of a Loader cannot go on after a fork. Call iter() in the child."
                    )
                while not pending[0].done.wait(SIGNAL_SECONDS):
                    pass
                if pool.stopped:
                    return
                plan, fields = pending[0].plan, self._collate(pending.popleft(), skipper.pipeline)
                skipper.count_reads(plan.indices, planned, order.indices)
                top_up()
                given += fields is not None
                cursor.position, cursor.used = plan.position, True
                cursor.lead = plan.position - epochs.position_after(start, given) if sharded else 0
                if fields is None:
                    continue
                now = perf_counter()
                counters.add_wait(now - asked)
                if delivered is not None:
                    counters.add(Count.CONSUMER_WAITED, int((now - asked) * 1e9))
                    counters.add(Count.CONSUMER_WORKED, int((asked - delivered) * 1e9))
                delivered = now
                yield fields
                del fields  # or this frame would keep the batch's memory from being used again
                asked = perf_counter()
            if not pool.stopped:
                epochs.finish(cursor)
        finally:
            pool.stop()
            self._passes.pop(pool, None)

    def _plan(self, cursor: Cursor, pool: WorkerPool) -> tuple[Iterator[BatchPlan], ReadBuffer | None]:
        """The batches that remain of the epoch, and the buffer that they come from if each does not read its own."""
        epochs, samples = self._epochs, self._pipeline.samples
        if isinstance(epochs, BufferedEpochs):
            samples.require_readable_in_runs()
            plans, pieces = epochs.plan(cursor)
            return plans, ReadBuffer(self._pipeline, pieces, epochs.buffer, pool.submit_read)
        if epochs.shuffle:
            samples.require_random_access()
        plans = epochs.batches(cursor.epoch, cursor.position)
        if not samples.must_stream:
            return plans, None
        plans, pieces = plan_in_order(plans)
        return plans, ReadBuffer(self._pipeline, pieces, _STREAMED_AHEAD, pool.submit_read)

    def _submit(self, pool: WorkerPool, plan: BatchPlan, chunk: int, buffer: ReadBuffer | None) -> Batch:
        starts = range(0, len(plan.indices), chunk)
        batch = Batch(plan, len(starts), self._pad, self._allocate_batch, self._buffers.take_image)
        batch.buffered = buffer.request(plan) if buffer else None
        for start in starts:
            pool.submit(batch, start, start + chunk)
        return batch

    def _collate(self, batch: Batch, pipeline: Pipeline) -> Any:
        """The batch as the user gets it, or None if every sample of it was bad."""
        if batch.errors:
            raise batch.errors[min(batch.errors)]
        if not (collated := batch.collate(pipeline.samples)):
            return None
        values = map(self._convert, make_fields(self._fields, collated, pipeline))
        return tuple(values) if self._dict_keys is None else dict(zip(self._dict_keys, values, strict=True))

    def _allocate_batch(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        if self._channels_last and len(shape) == 4:
            count, channels, height, width = shape
            return self._allocate((count, height, width, channels), dtype).transpose(0, 3, 1, 2)
        return self._allocate(shape, dtype)

    # The adapters vary what follows.

    def _unwrap(self, dataset: Any) -> Dataset:
        return unwrap_dataset(dataset, "Loader")

    def _replaces_bad_samples(self) -> bool:
        return self._epochs.needs_full_batches

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return self._buffers.take(shape, dtype)

    def _convert(self, field: Any) -> Any:
        return field


def _parse_pad(pad: Any) -> Pad:
    if isinstance(pad, bool):
        return pad
    if not (
        isinstance(pad, Sequence)
        and len(pad) == 2
        and all(isinstance(side, int) and side > 0 for side in pad)
    ):
        raise ArgumentError(f"pad must be True, False or (height, width), not {pad!r}")
    return pad[0], pad[1]
