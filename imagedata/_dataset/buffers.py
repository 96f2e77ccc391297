"""Memory for images, used again once nothing refers to it. Fresh pages would cost a fault each."""

import collections
import math
import mmap
import weakref
from typing import Any

import numpy as np

_SPARES, _SPARE_BYTES = 4, 1 << 27  # kept, whichever is more: many small batches can be under way at once


class Buffers:
    def __init__(self) -> None:
        self._spare: collections.deque[mmap.mmap] = collections.deque()

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffers, ()

    def take(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        count = math.prod(shape)
        size = max(count * dtype.itemsize, 1)
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = None
        if memory is None or len(memory) < size:  # so where sizes vary, the spares grow until any will do
            memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        # Every view of `flat`, and every tensor made from one, keeps it alive.
        flat = np.frombuffer(memory, dtype, count)
        weakref.finalize(flat, self._keep, memory).atexit = False
        return flat.reshape(shape)

    def _keep(self, memory: mmap.mmap) -> None:
        if len(self._spare) < max(_SPARES, _SPARE_BYTES // len(memory)):
            self._spare.append(memory)

    def clear(self) -> None:
        self._spare.clear()
