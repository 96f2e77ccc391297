"""One batch while threads fill it."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from imagedata._dataset import Sample
from imagedata._errors import printable
from imagedata._images import Part
from imagedata._loader.collating import Allocate, Collator, Pad
from imagedata._loader.read_buffer import BufferedBatch
from imagedata._sampling import BatchPlan


class Collated(NamedTuple):
    indices: np.ndarray
    images: Any
    targets: (
        Any  # masks stacked like the images, a list of dicts of boxes, or None. With views, a tuple of those
    )
    sizes: Callable[[], np.ndarray]  # the height and width of each image before padding


class Batch:
    def __init__(self, plan: BatchPlan, chunks: int, pad: Pad, allocate: Allocate, scratch: Allocate) -> None:
        """`allocate` gives the memory of batches, and `scratch` that of images which wait to be padded."""
        self.plan = plan
        self.buffered: BufferedBatch | None = None  # its samples' bytes, if they are read in long stretches
        self.done = threading.Event()
        self.results: list[Sample | None] = [None] * len(plan.indices)
        self.errors: dict[
            int, BaseException
        ] = {}  # by their chunk's start, so that timing does not choose which is raised
        self._chunks = chunks
        self._pad = pad
        self._allocate = allocate
        self._scratch = scratch
        self._lock = threading.Lock()
        self._parts: dict[Part, np.ndarray] = {}  # one array for each output, into which samples are decoded
        self._apart = bool(pad)  # whether any sample was decoded elsewhere, and must be copied in
        self._own = True  # False once a user's step has returned a sample of its own making

    def allocate_output(
        self, n: int, part: Part, shape: tuple[int, ...] | None, dtype: np.dtype
    ) -> np.ndarray | None:
        """Where to decode one part of a sample, or None if it must be made apart and copied."""
        if shape is None:
            self._apart, self._own = True, False
            return None
        if self._pad:
            return self._scratch(shape, dtype)
        if part not in self._parts:
            with self._lock:
                if part not in self._parts:
                    self._parts[part] = self._allocate((len(self.results), *shape), dtype)
        together = self._parts[part]
        if shape != together.shape[1:] or dtype != together.dtype:
            self._apart = True
            return None
        return together[n]

    def finish_chunk(self) -> None:
        with self._lock:
            self._chunks -= 1
            if not self._chunks:
                self.done.set()

    def collate(self, key: Callable[[int], str], mask_fill: float) -> Collated | None:
        """Join the decoded samples, and let go of the batch's memory. None if every sample was bad."""
        kept = [sample for sample in self.results if sample is not None]
        in_place = len(kept) == len(self.results) and not self._apart
        parts, self._parts, self.results = self._parts, {}, []
        if not kept:
            return None
        indices, images, targets = (list(column) for column in zip(*kept, strict=True))
        collator = Collator(self._pad, self._allocate, lambda n: printable(key(indices[n])), own=self._own)

        def join(kind: str, samples: list[Any], collator: Collator) -> Any:
            if not in_place:
                return collator.join(samples)
            views = tuple(parts[part] for part in sorted(parts) if part[0] == kind)
            return views if isinstance(samples[0], tuple) else views[0]

        first = targets[0][0] if isinstance(targets[0], tuple) else targets[0]
        joined: Any = None if first is None else targets
        if isinstance(first, np.ndarray):
            joined = join("mask", targets, collator._replace(fill=mask_fill, own=True))
        elif isinstance(targets[0], tuple):
            joined = tuple(map(list, zip(*targets, strict=True)))
        return Collated(
            np.array(indices, np.int64),
            join("image", images, collator),
            joined,
            lambda: np.array([collator.size(image) for image in images], np.int64),
        )
