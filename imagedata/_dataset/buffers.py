"""Memory for images, used again once nothing refers to it. Fresh pages would cost a fault each."""

import collections
import contextlib
import math
import mmap
import weakref
from typing import Any

import numpy as np

# Spare memory is kept up to this many of the largest arrays, or this many bytes, whichever is more.
_SPARES, _SPARE_BYTES = 4, 1 << 27
_LEAST_RECYCLED = 1 << 16  # for an image with fewer values, recycling costs more than it saves


class Buffers:
    """Thread-safe and fork-safe without a lock, since each step on a deque is atomic."""

    def __init__(self) -> None:
        self._spare: dict[int, collections.deque[mmap.mmap]] = {}  # by size
        self._room = _SPARE_BYTES

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffers, ()

    def take(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        count = math.prod(shape)
        # A power of two, so that sizes that vary share their spares. Pages that are never touched take no memory.
        size = 1 << (max(count * dtype.itemsize, 1) - 1).bit_length()
        self._room = max(self._room, _SPARES * size)
        memory = None
        with contextlib.suppress(IndexError):
            memory = self._spare.setdefault(size, collections.deque()).pop()
        memory = memory or mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        # Every view of `flat`, and every tensor made from one, keeps it alive.
        flat = np.frombuffer(memory, dtype, count)
        weakref.finalize(flat, self._keep, memory).atexit = False
        return flat.reshape(shape)

    def take_image(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Memory for one image. A large one is recycled, since malloc would return it to the system each time it is
        freed.
        """
        return np.empty(shape, dtype) if math.prod(shape) < _LEAST_RECYCLED else self.take(shape, dtype)

    def _keep(self, memory: mmap.mmap) -> None:
        kept = sum(size * len(spares) for size, spares in self._spare.copy().items())
        if kept + len(memory) <= self._room:
            self._spare.setdefault(len(memory), collections.deque()).append(memory)

    def clear(self) -> None:
        self._spare.clear()
