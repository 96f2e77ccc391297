"""One batch while threads fill it."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from imagedata._dataset import Pipeline, Sample
from imagedata._errors import printable
from imagedata._fields import Allocate, Collator, Pad
from imagedata._images import Slot, View
from imagedata._sampling import BatchPlan

# An image's header alone may size a batch of this many values. A larger batch must have a shape that has been
# delivered before, since the header may be that of one huge, bad image among small ones.
_MOST_UNPROVEN = 1 << 26
_proven_shapes: set[tuple[int, ...]] = set()


class Collated(NamedTuple):
    indices: np.ndarray
    views: list[View]  # as a sample's, with a batch in each position
    sizes: Callable[[], np.ndarray]  # the height and width of each image before padding


class Batch:
    def __init__(self, plan: BatchPlan, chunks: int, pad: Pad, allocate: Allocate, scratch: Allocate) -> None:
        """`allocate` gives the memory of batches, and `scratch` that of images which wait to be padded."""
        self.plan = plan
        self.done = threading.Event()
        self.output: list[Any] = []  # once it is done, what the user gets, unless every sample was bad
        self.results: list[Sample | None] = [None] * len(plan.indices)
        # By their chunk's start, so that timing does not choose which is raised.
        self.errors: dict[int, BaseException] = {}
        self._chunks = chunks
        self._pad = pad
        self._allocate = allocate
        self._scratch = scratch
        self._lock = threading.Lock()
        self._arrays: dict[Slot, np.ndarray] = {}  # into which the samples are decoded
        self._needs_copying = bool(pad)  # whether any sample was decoded elsewhere
        self._made_by_user = False  # whether a user's last step has returned something of its own

    def allocate_output(
        self, start: int, numbers: Sequence[int], slot: Slot, shape: tuple[int, ...] | None, dtype: np.dtype
    ) -> list[np.ndarray] | None:
        """The `OutputAllocator` of the chunk that begins at `start`."""
        if shape is None:
            self._needs_copying = self._made_by_user = True
            return None
        if self._pad:
            return [self._scratch(shape, dtype) for _ in numbers]
        if (together := self._arrays.get(slot)) is None:
            together = self._start_array(slot, (len(self.results), *shape), dtype)
        if together is None or shape != together.shape[1:] or dtype != together.dtype:
            self._needs_copying = True
            return None
        return [*map(together[start:].__getitem__, numbers)]

    def finish_chunk(self) -> bool:
        """Count a chunk as finished, and return whether it was the last."""
        with self._lock:
            self._chunks -= 1
            return not self._chunks

    def collate(self, pipeline: Pipeline) -> Collated | None:
        """Join the decoded samples, and let go of the batch's memory. None if every sample was bad."""
        kept = list(filter(None, self.results))
        in_place = self._arrays if len(kept) == len(self.results) and not self._needs_copying else {}
        self._arrays, self.results = {}, []
        if not kept:
            return None
        indices, decoded = zip(*kept, strict=True)
        collator = Collator(
            self._pad,
            self._allocate_proven,
            lambda n: printable(pipeline.samples.key(indices[n])),
            self._made_by_user,
        )
        joiners = [
            lambda images, _: collator.join(images),
            *(field.collate for field in pipeline.schemas[0].targets),
        ]
        views = [
            tuple(
                in_place[view, position]
                if (view, position) in in_place
                else join([each[view][position] for each in decoded], collator)
                for position, join in enumerate(joiners)
            )
            for view in range(len(decoded[0]))
        ]
        return Collated(
            np.array(indices, np.int64),
            views,
            lambda: np.array([collator.size(each[0][0]) for each in decoded], np.int64),
        )

    def _start_array(self, slot: Slot, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray | None:
        if math.prod(shape) > _MOST_UNPROVEN and shape not in _proven_shapes:
            return None
        with self._lock:
            if slot not in self._arrays:
                self._arrays[slot] = self._allocate(shape, dtype)
            return self._arrays[slot]

    def _allocate_proven(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        if not self._pad and math.prod(shape) > _MOST_UNPROVEN:
            _proven_shapes.add(shape)
        return self._allocate(shape, dtype)
