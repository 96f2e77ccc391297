"""The Loader that users iterate over."""

import collections
import functools
import itertools
import os
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from time import perf_counter
from typing import Any, Self

import numpy as np

from imagedata._dataset import Buffers, Dataset, FixedOptions, Pipeline, Skipper, pipeline_of, unwrap_dataset
from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata._fields import Pad
from imagedata._loader.batch import Batch
from imagedata._loader.batch_fields import add_fields, check_fields, make_fields
from imagedata._loader.buckets import plan_buckets
from imagedata._loader.chunk_size import ChunkSize
from imagedata._loader.fetching import BatchSource, Fetcher
from imagedata._loader.workers import WorkerPool
from imagedata._parallel import SIGNAL_SECONDS
from imagedata._sampling import BatchPlan, Cursor, EpochOptions, Sharding, make_schedule, share_of_cores
from imagedata._stats import Count


class Loader(FixedOptions):
    """Batches of a dataset, which threads read ahead and decode in place. One pass is one epoch.

    Order and pixels follow from `seed`, the epoch and the position in it, never from threads, ranks or timing.

    Args:
        dataset: What `imagedata.open` gave, or a dataset class of the adapters.
        batch_size: Samples per batch on this rank.
        shuffle: A new permutation of the whole set in each epoch. By default, samples come in order, unless
            `weights`, `repeats` or `shuffle_buffer` is given.
        seed: The same on all ranks.
        drop_last: Give full batches only.
        threads: That decode. By default this rank's share of the cores.
        distributed: Take rank and world size from torch.distributed, torchrun, MPI or srun. False gives every
            rank the whole set. So does the default, but a Loader that shuffles on several ranks must be told which.
        rank, world_size: Or state them.
        even: Repeat a few samples so that all ranks take equally many. By default as `shuffle`.
        weights: One for each sample, to draw an epoch with replacement.
        repeats: Each drawn sample comes that often, side by side, with its own crop. An epoch keeps its length.
        shuffle_buffer: Shuffle runs of neighbouring samples, and mix them in a buffer of that many on each rank, so
            that the storage is read in long stretches. The order then depends on the number of ranks.
        groups: A value for each sample, or a column's name. Each batch is then from one group, the same on all ranks.
        pad: True pads images with zeros to the batch's largest, and (height, width) to that size.
        fields: What each batch's tuple holds, of "images", "labels", "indices", "keys", "sizes", "original_sizes",
            "matrices", "crop_offsets" and the
            dataset's columns. A mapping from keys to those gives dicts.
        channels_last: Keep the shape (N, C, H, W), but lay the images out in memory as (N, H, W, C).
        batch_transform: A function of the finished batch, whose result is delivered. Several threads call it at once.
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
        distributed: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        even: bool | None = None,
        weights: Any = None,
        repeats: int = 1,
        shuffle_buffer: int | None = None,
        groups: Any = None,
        pad: bool | Sequence[int] = False,
        fields: Sequence[str] | Mapping[Any, str] = ("images", "labels"),
        channels_last: bool = False,
        batch_transform: Callable[[Any], Any] | None = None,
    ) -> None:
        self.dataset = self._followed = dataset
        self._fields = check_fields(fields, pipeline_of(unwrapped := self._unwrap(dataset)))
        self._dict_keys = tuple(fields) if isinstance(fields, Mapping) else None
        if threads is not None and not (isinstance(threads, int) and threads >= 1):
            raise ArgumentError(f"threads must be a positive integer or None, not {threads!r}")
        if batch_transform is not None and not callable(batch_transform):
            raise ArgumentTypeError(f"batch_transform must be a function of a batch, not {batch_transform!r}")
        self._batch_transform = batch_transform
        self._threads = threads
        self._pad = _parse_pad(pad)
        self._channels_last = channels_last
        self._epoch_options = options = EpochOptions(
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
            drop_last=drop_last,
            distributed=distributed,
            rank=rank,
            world_size=world_size,
            even=even,
            weights=weights,
            repeats=repeats,
            shuffle_buffer=shuffle_buffer,
            groups=groups,
        )
        self._pipeline, self._buckets = self._make_pipeline(unwrapped)
        self._schedule = make_schedule(self._pipeline.samples, options, self._buckets)
        self._fix_options(
            **vars(options),
            threads=threads,
            pad=pad,
            fields=fields,
            channels_last=channels_last,
            batch_transform=batch_transform,
        )
        self._buffers = Buffers()
        self._chunk_size = ChunkSize()
        self._passes: weakref.WeakKeyDictionary[WorkerPool, collections.deque[Batch]] = (
            weakref.WeakKeyDictionary()
        )

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        if self.dataset is not self._followed:
            self._follow_dataset()
        return self._schedule.count_steps(Cursor(), self._schedule.find_sharding())

    def __iter__(self) -> Iterator[Any]:
        self._follow_dataset()
        self._schedule.require_stated_sharding()
        self._schedule.close_last_pass(was_peek=self._schedule.cursor.delivered == 1)
        return self._run_pass()

    @property
    def batch_size(self) -> int:
        return int(self._schedule.options.batch_size)

    @property
    def sampler(self) -> Self:
        """The loader itself, for code that calls ``loader.sampler.set_epoch``."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. After `load_state_dict`, the loaded epoch keeps its position."""
        self._schedule.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Small JSON that counts what the consumer has received. Any rank's will do for all."""
        return self._schedule.state(self._keys_hash())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass finish the saved epoch, on any number of ranks and threads."""
        self._schedule.restore(state, self._keys_hash())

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

    def _follow_dataset(self) -> None:
        """Take up a dataset or a transform that the user has assigned since the last pass."""
        if len(unwrapped := self._unwrap(self.dataset)) != self._schedule.count:
            raise ArgumentError("a Loader's dataset cannot change its length. Make a new Loader.")
        pipeline, buckets = self._make_pipeline(unwrapped)
        has_other_samples = (
            self.dataset is not self._followed and pipeline.samples is not self._pipeline.samples
        )
        if has_other_samples or not np.array_equal(buckets, self._buckets):  # type: ignore[arg-type]
            before, self._schedule = (
                self._schedule,
                make_schedule(pipeline.samples, self._epoch_options, buckets),
            )
            self._schedule.take_over(before)
        self._pipeline, self._buckets, self._followed = pipeline, buckets, self.dataset

    def _make_pipeline(self, dataset: Dataset) -> tuple[Pipeline, np.ndarray | None]:
        """The pipeline that makes the batches' fields, and each sample's bucket if the steps have buckets."""
        buckets, checks = plan_buckets(dataset) or (None, [])
        return add_fields(pipeline_of(dataset), self._fields, checks), buckets

    def _keys_hash(self) -> str:
        if self.dataset is not self._followed:
            self._follow_dataset()
        return self._pipeline.samples.keys_hash

    def _run_pass(self) -> Generator[Any, None, None]:
        """Yield the batches of one pass. Nothing starts before the first is asked for, so an unused ``iter()`` costs
        nothing.
        """
        schedule, counters = self._schedule, self._pipeline.counters
        cursor, sharding, skipper = schedule.begin(), schedule.find_sharding(), Skipper(self._pipeline)
        order, planned = schedule.order(cursor), sharding.count_samples(schedule.count - cursor.start)
        threads = self._threads or share_of_cores()
        substitutes = schedule.substitutes(cursor) if self._replaces_bad_samples(sharding) else None
        pool = WorkerPool(
            skipper, threads, self._chunk_size, substitutes, functools.partial(self._complete, self._pipeline)
        )
        fetcher = Fetcher(skipper, schedule.options.shuffles, pool.submit_read)
        upcoming = itertools.chain.from_iterable(map(fetcher.fetch, schedule.plan_pass(cursor, sharding)))
        pending = self._passes[pool] = collections.deque()
        process, asked, delivered = os.getpid(), perf_counter(), None
        try:
            self._submit_ahead(upcoming, pool, threads, pending)
            while pending and not pool.stopped:
                if os.getpid() != process:  # the threads stayed in the parent, so waiting would never end
                    raise ArgumentError(
                        "a pass of a Loader cannot go on after a fork. Call iter() in the child."
                    )
                while not pending[0].done.wait(SIGNAL_SECONDS):
                    pass
                if pool.stopped:
                    return
                batch = pending.popleft()
                if batch.errors:
                    raise batch.errors[min(batch.errors)]
                skipper.count_reads(batch.plan.indices, planned, order.indices)
                self._submit_ahead(upcoming, pool, threads, pending)
                schedule.advance(cursor, sharding, delivered=bool(batch.output))
                if not batch.output:
                    continue
                now = perf_counter()
                counters.add_batch("wait", now - asked)
                if delivered is not None:
                    counters.add(Count.CONSUMER_WAITED, int((now - asked) * 1e9))
                    counters.add(Count.CONSUMER_WORKED, int((asked - delivered) * 1e9))
                delivered = now
                yield batch.output.pop()  # so that only the user refers to its memory
                asked = perf_counter()
            if not pool.stopped:
                schedule.finish(cursor)
        finally:
            pool.stop()
            self._passes.pop(pool, None)

    def _submit_ahead(
        self,
        upcoming: Iterator[tuple[BatchPlan, BatchSource]],
        pool: WorkerPool,
        threads: int,
        pending: collections.deque[Batch],
    ) -> None:
        """Start as many batches as keep all threads busy."""
        chunk = self._chunk_size.choose(self.batch_size, threads, self._pipeline, bool(pool.readers_wanted))
        wanted = max(2, -(-(2 * threads + pool.readers_wanted) * chunk // self.batch_size))
        for plan, source in itertools.islice(upcoming, max(wanted - len(pending), 0)):
            starts = range(0, len(plan.indices), chunk)
            batch = Batch(plan, len(starts), self._pad, self._allocate_batch, self._buffers.take_image)
            pending.append(batch)
            for start in starts:
                pool.submit(batch, source, start, start + chunk)

    def _complete(self, pipeline: Pipeline, batch: Batch) -> None:
        """Turn a decoded batch into what the user gets."""
        if not (collated := batch.collate(pipeline)):
            return
        values = map(self._convert, make_fields(self._fields, collated, pipeline))
        output = tuple(values) if self._dict_keys is None else dict(zip(self._dict_keys, values, strict=True))
        if self._batch_transform is not None:
            started = perf_counter()
            output = self._batch_transform(output)
            pipeline.counters.add_batch("batch_transform", perf_counter() - started)
        batch.output.append(output)

    def _allocate_batch(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        if self._channels_last and len(shape) == 4:
            count, channels, height, width = shape
            return self._allocate((count, height, width, channels), dtype).transpose(0, 3, 1, 2)
        return self._allocate(shape, dtype)

    # The adapters vary what follows.

    def _unwrap(self, dataset: Any) -> Dataset:
        return unwrap_dataset(dataset, "Loader")

    def _replaces_bad_samples(self, sharding: Sharding) -> bool:
        """Whether the user, or other ranks that keep step with this one, count on the number of samples."""
        return sharding.drop_last or (sharding.even and sharding.world > 1)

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
