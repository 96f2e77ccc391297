"""The Loader that users iterate over."""

import collections
import functools
import itertools
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from time import perf_counter
from typing import Any, Self

import numpy as np

from imagedata._dataset import Buffers, Dataset, Pipeline, pipeline_of, unwrapped
from imagedata._errors import ArgumentError
from imagedata._index import digest
from imagedata._labels.table import NoSuchColumnError
from imagedata._loader.batch import Batch
from imagedata._loader.collating import Pad
from imagedata._loader.crew import READERS, Crew
from imagedata._sampling import Epochs, Step, share_of_cores
from imagedata._stats import Count

_FIELDS = ("images", "labels", "indices", "keys", "sizes")
_CHUNK = 16  # samples that a thread takes at a time
_KEYS_AT_ONCE = 1 << 18  # saved states hold a hash that depends on it


class Loader:
    """Batches of a dataset, which threads read ahead and decode in place. One pass is one epoch.

    Order and pixels follow from `seed`, the epoch and the position in it, never from threads, ranks or timing.

    Args:
        dataset: What `imagedata.open` gave, or a dataset class of the adapters.
        batch_size: Samples per batch on this rank.
        shuffle: A new permutation of the whole set in each epoch.
        seed: The same on all ranks.
        drop_last: Give full batches only.
        threads: That decode. By default this rank's share of the cores.
        distributed: Take rank and world size from torch.distributed, torchrun, MPI or srun.
        rank, world_size: Or state them. Without either, nothing is sharded.
        even: Repeat a few samples so that all ranks take equally many steps. By default as `shuffle`.
        weights: One for each sample, to draw an epoch with replacement.
        pad: True pads images with zeros to the batch's largest, and (height, width) to that size.
        fields: What each batch's tuple holds, of "images", "labels", "indices", "keys", "sizes", and the
            dataset's columns.
        channels_last: Keep the shape (N, C, H, W), but lay the images out in memory as (N, H, W, C).
    """

    batch_sampler = None  # Lightning reads this from whatever has a `sampler`

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        threads: int | None = None,
        distributed: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        even: bool | None = None,
        weights: Any = None,
        pad: bool | Sequence[int] = False,
        fields: Sequence[str] = ("images", "labels"),
        channels_last: bool = False,
    ) -> None:
        self.dataset = dataset
        self._pipeline = pipeline_of(self._unwrapped(dataset))
        _check_fields(fields, self._pipeline)
        if threads is not None and not (isinstance(threads, int) and threads >= 1):
            raise ArgumentError(f"threads must be a positive integer or None, not {threads!r}")
        self._fields = tuple(fields)
        self._threads = threads
        self._pad = _pad(pad)
        self._channels_last = channels_last
        self._epochs = Epochs(
            self._pipeline.count,
            batch_size,
            shuffle=shuffle,
            seed=seed,
            drop_last=drop_last,
            distributed=distributed,
            rank=rank,
            world_size=world_size,
            even=even,
            weights=weights,
        )
        self._buffers = Buffers()
        self._passes: weakref.WeakKeyDictionary[Crew, collections.deque[Batch]] = weakref.WeakKeyDictionary()

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        return -(-self._epochs.samples() // self.batch_size)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        self._pipeline = pipeline_of(self._unwrapped(self.dataset))  # an ImageFolder's transform may be new
        if self._pipeline.count != self._epochs.count:
            raise ArgumentError("a Loader's dataset cannot change its length. Make a new Loader.")
        self._epochs.warn_if_unsharded()
        self._epochs.begin()
        return self._pass()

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
        return self._epochs.state(self._keys_hash)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass finish the saved epoch, on any number of ranks and threads."""
        self._epochs.restore(state, self._keys_hash)

    def close(self) -> None:
        """End the passes under way and free the spare memory. The dataset stays open."""
        for crew, pending in list(self._passes.items()):
            crew.stop()
            for batch in list(pending):
                batch.done.set()
            crew.join()
        self._buffers.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_passes": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _passes=weakref.WeakKeyDictionary())

    @functools.cached_property
    def _keys_hash(self) -> str:
        count = self._pipeline.count
        blocks = (np.arange(at, min(at + _KEYS_AT_ONCE, count)) for at in range(0, count, _KEYS_AT_ONCE))
        return digest([digest(self._pipeline.keys(block)) for block in blocks])

    def _pass(self) -> Iterator[tuple[Any, ...]]:
        """Nothing starts before the first batch is asked for, so an unused ``iter()`` costs nothing."""
        cursor, counters = self._epochs.begin(), self._pipeline.counters
        steps = self._epochs.steps(cursor.epoch, cursor.position)
        threads = self._threads or share_of_cores()
        crew = Crew(self._pipeline, threads, self._replaces_bad_samples())
        pending = self._passes[crew] = collections.deque()
        chunk = min(_CHUNK, -(-self.batch_size // threads))
        process, asked, delivered = os.getpid(), perf_counter(), None

        def top_up() -> None:
            chunks = 2 * threads + (READERS if crew.reads_ahead else 0)
            wanted = max(2, -(-chunks * chunk // self.batch_size))
            pending.extend(
                self._submitted(crew, step, chunk)
                for step in itertools.islice(steps, max(wanted - len(pending), 0))
            )

        try:
            top_up()
            while pending and not crew.stopped:
                if os.getpid() != process:  # the threads stayed in the parent, so waiting would never end
                    raise ArgumentError(
                        "a pass of a Loader cannot go on after a fork. Call iter() in the child."
                    )
                pending[0].done.wait()
                if crew.stopped:
                    return
                position, fields = pending[0].step.position, self._collated(pending.popleft())
                top_up()
                cursor.position, cursor.used = position, True
                if fields is None:  # every sample of it was bad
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
            if not crew.stopped:
                self._epochs.finish(cursor)
        finally:
            crew.stop()
            self._passes.pop(crew, None)

    def _submitted(self, crew: Crew, step: Step, chunk: int) -> Batch:
        starts = range(0, len(step.indices), chunk)
        batch = Batch(step, len(starts), self._pad, self._allocate_batch, self._buffers.take_image)
        for start in starts:
            crew.submit(batch, start, start + chunk)
        return batch

    def _collated(self, batch: Batch) -> tuple[Any, ...] | None:
        if batch.errors:
            raise batch.errors[min(batch.errors)]
        pipeline = self._pipeline
        if not (collated := batch.collate(pipeline.key, pipeline.samples.mask_fill)):
            return None
        indices, images, targets, sizes = collated
        makers = {
            "images": lambda: images,
            "labels": lambda: pipeline.labels(indices) if targets is None else targets,
            "indices": lambda: indices,
            "keys": lambda: [pipeline.key(i) for i in indices],
            "sizes": sizes,
        }
        found = (
            makers[name]() if name in makers else _column(pipeline, name, indices) for name in self._fields
        )
        return tuple(map(self._converted, found))

    def _allocate_batch(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        if self._channels_last and len(shape) == 4:
            count, channels, height, width = shape
            return self._allocate((count, height, width, channels), dtype).transpose(0, 3, 1, 2)
        return self._allocate(shape, dtype)

    # The adapters vary what follows.

    def _unwrapped(self, dataset: Any) -> Dataset:
        return unwrapped(dataset, "Loader")

    def _replaces_bad_samples(self) -> bool:
        return self._epochs.in_step

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return self._buffers.take(shape, dtype)

    def _converted(self, field: Any) -> Any:
        return field


def _check_fields(fields: Any, pipeline: Pipeline) -> None:
    """Columns are read here, so that a wrong name or a damaged file does not wait for the first batch."""
    if isinstance(fields, str) or not fields or not all(isinstance(name, str) for name in fields):
        raise ArgumentError(f"fields must be a tuple of some of {_FIELDS} and of columns, not {fields!r}")
    for name in fields:
        try:
            if name not in _FIELDS:
                pipeline.samples.column(name, "fields")
        except NoSuchColumnError as error:
            raise ArgumentError(f"{error} Besides those, fields may hold {_FIELDS}.") from None


def _column(pipeline: Pipeline, name: str, indices: np.ndarray) -> np.ndarray | list[Any]:
    """Numbers as an array, and anything else as a list, like the keys."""
    values = pipeline.column(name, indices)
    return values if values.dtype.kind in "buif" else list(values)


def _pad(pad: Any) -> Pad:
    if isinstance(pad, bool):
        return pad
    if not (
        isinstance(pad, Sequence)
        and len(pad) == 2
        and all(isinstance(side, int) and side > 0 for side in pad)
    ):
        raise ArgumentError(f"pad must be True, False or (height, width), not {pad!r}")
    return pad[0], pad[1]
