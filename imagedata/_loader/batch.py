"""One batch while threads fill it, and its images as one array."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from imagedata._errors import ArgumentError, printable
from imagedata._sampling import Step

Allocate = Callable[[tuple[int, ...], np.dtype], np.ndarray]
Pad = bool | tuple[int, int]


class Batch:
    def __init__(self, step: Step, chunks: int, dtype: np.dtype, pad: Pad, allocate: Allocate) -> None:
        self.step = step
        self.done = threading.Event()
        self.results: list[tuple[int, Any] | None] = [None] * len(step.indices)
        self.errors: dict[int, BaseException] = {}  # by place, so that timing does not choose which is raised
        self._chunks = chunks
        self._dtype = dtype
        self._pad = pad
        self._allocate = allocate
        self._lock = threading.Lock()
        self._views: dict[int, np.ndarray] = {}  # the batch of each view, into which images are decoded
        self._apart = False  # whether an image did not fit its slot

    def slot(self, place: int, view: int, shape: tuple[int, int, int] | None) -> np.ndarray | None:
        """Where to decode a view of an image, or None if it must be made apart and copied."""
        if self._pad or shape is None:
            self._apart = True
            return None
        if view not in self._views:
            with self._lock:
                if view not in self._views:
                    self._views[view] = self._allocate((len(self.results), *shape), self._dtype)
        images = self._views[view]
        if shape != images.shape[1:]:
            self._apart = True
            return None
        return images[place]

    def finish_chunk(self) -> None:
        with self._lock:
            self._chunks -= 1
            if not self._chunks:
                self.done.set()

    def collated(self, key: Callable[[int], str]) -> tuple[np.ndarray, Any, list[Any]]:
        """The indices, the images together, and each image by itself."""
        kept = [result for result in self.results if result is not None]
        indices, images = np.array([i for i, _ in kept], np.int64), [image for _, image in kept]
        views, size, self._views, self.results = self._views, len(self.results), {}, []
        together: Any = None
        if len(kept) == size and not self._apart and views:
            together = (
                tuple(views[view] for view in sorted(views)) if isinstance(images[0], tuple) else views[0]
            )
        elif kept:
            together = self._stacked(images, lambda n: printable(key(indices[n])))
        return indices, together, images

    def _stacked(self, images: list[Any], key: Callable[[int], str]) -> Any:
        if isinstance(images[0], tuple | list):  # several views
            return tuple(self._stacked(list(views), key) for views in zip(*images, strict=True))
        if isinstance(images[0], Mapping):
            return {name: self._stacked([image[name] for image in images], key) for name in images[0]}
        arrays = [np.asarray(image) for image in images]
        first = arrays[0]
        if first.dtype.kind not in "buifc":
            return images
        padded = bool(self._pad) and first.ndim >= 2
        for n, array in enumerate(arrays):
            if (array.shape[:-2] != first.shape[:-2]) or (not padded and array.shape != first.shape):
                remedy = 'Pass mode="RGB" or "L".' if array.shape[:-2] != first.shape[:-2] else _RESIZE
                raise ArgumentError(
                    f"images of different sizes cannot share a batch: {key(0)} is {first.shape} and {key(n)} is "
                    f"{array.shape}. {remedy}"
                )
        if not padded:
            return np.stack(arrays, out=self._allocate((len(arrays), *first.shape), first.dtype))
        size = (
            self._pad
            if isinstance(self._pad, tuple)
            else np.max([array.shape[-2:] for array in arrays], axis=0)
        )
        together = self._allocate((len(arrays), *first.shape[:-2], *map(int, size)), first.dtype)
        together.fill(0)
        for n, array in enumerate(arrays):
            height, width = array.shape[-2:]
            if height > size[0] or width > size[1]:
                raise ArgumentError(
                    f"{key(n)} is {(height, width)}, larger than pad={self._pad}. Resize it, or pad more."
                )
            together[n, ..., :height, :width] = array
        return together


_RESIZE = "Add a step such as Resize((224, 224)) or CenterCrop(224), or pass pad=True."
