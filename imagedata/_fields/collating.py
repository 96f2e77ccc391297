"""Samples that were made apart, joined into a batch and padded if need be."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from imagedata._errors import ArgumentError

Allocate = Callable[[tuple[int, ...], np.dtype], np.ndarray]
Pad = bool | tuple[int, int]

_MOST_CHANNELS = 4
_MOST_COLUMNS = 6  # a narrower 2-D array from a user's step is taken for a table, such as of boxes
_SAME_CHANNELS = (
    'Pass mode="RGB" or "L", and let steps that apply by chance keep the channels, as Grayscale(3) does.'
)
_RESIZE = "Add a step such as Resize((224, 224)) or CenterCrop(224), or pass pad=True."


class Collator(NamedTuple):
    pad: Pad
    allocate: Allocate
    key: Callable[[int], str]  # of the n-th sample, for messages
    made_by_user: bool  # whether a user's last step has made the images, which may then be anything

    def join(self, samples: list[Any], outer: list[Any] | None = None) -> Any:
        """A batch of images. Tuples and mappings are joined item by item, and `outer` then holds those."""
        first, outer = samples[0], outer or samples
        if isinstance(first, tuple | list):
            return tuple(self.join(list(items), outer) for items in zip(*samples, strict=True))
        if isinstance(first, Mapping):
            return {name: self.join([sample[name] for sample in samples], outer) for name in first}
        arrays = [np.asarray(sample) for sample in samples]
        if arrays[0].dtype.kind not in "buifc":
            return samples
        axis = _find_height_axis(samples, outer) if self.made_by_user else -2
        if axis is not None:
            return self.stack(arrays, 0, axis)
        if any(array.shape != arrays[0].shape for array in arrays):
            return samples
        return np.stack(arrays)

    def size(self, sample: Any) -> tuple[int, ...]:
        """The height and width of a sample's first image."""
        while isinstance(sample, tuple | list | Mapping):
            sample = next(iter(sample.values() if isinstance(sample, Mapping) else sample))
        axis = _find_height_axis([sample], [sample]) if self.made_by_user else None
        return np.shape(sample)[-2:] if axis is None else np.shape(sample)[axis : axis + 2]

    def find_padded_size(self, sizes: list[tuple[int, ...]]) -> tuple[int, ...]:
        return self.pad if isinstance(self.pad, tuple) else tuple(map(max, zip(*sizes, strict=True)))

    def stack(self, arrays: list[np.ndarray], fill: float, axis: int = -2) -> np.ndarray:
        """Images or masks as one array. `axis` is that of the height, and the next that of the width."""
        first = arrays[0]
        axis %= first.ndim
        before, after = first.shape[:axis], first.shape[axis + 2 :]
        for n, array in enumerate(arrays):
            same_channels = (array.shape[:axis], array.shape[axis + 2 :]) == (before, after)
            if not same_channels or (not self.pad and array.shape != first.shape):
                remedy = _RESIZE if same_channels else _SAME_CHANNELS
                raise ArgumentError(
                    f"images of different sizes cannot share a batch: {self.key(0)} is {first.shape} and "
                    f"{self.key(n)} is {array.shape}. {remedy}"
                )
        sizes = [array.shape[axis : axis + 2] for array in arrays]
        size = self.find_padded_size(sizes)
        dtype = np.result_type(*{array.dtype for array in arrays})
        together = self.allocate((len(arrays), *before, *size, *after), dtype)
        for n, (height, width) in enumerate(sizes):
            if height > size[0] or width > size[1]:
                raise ArgumentError(
                    f"{self.key(n)} is {(height, width)}, larger than pad={self.pad}. Resize it, or pad more."
                )
            padded, image = (np.moveaxis(each, (axis, axis + 1), (0, 1)) for each in (together[n], arrays[n]))
            padded[:height, :width] = image
            padded[:height, width:] = padded[height:] = fill
        return together


def _find_height_axis(items: list[Any], samples: list[Any]) -> int | None:
    """Guess the height axis of one item of the samples that a user's step has made. None if that item is no image."""
    shapes = [np.shape(item) for item in items]
    if isinstance(items[0], Image.Image):
        return 0
    if len(shapes[0]) > 2:
        are_channels = [
            len(set(sides)) == 1 and sides[0] <= _MOST_CHANNELS for sides in zip(*shapes, strict=False)
        ]
        return len(shapes[0]) - (3 if are_channels[-1] and not are_channels[-3] else 2)
    if len(shapes[0]) < 2:
        return None
    # Two axes make a grey image or a mask, or else a table with a few columns.
    return 0 if items is samples or max(width for _, width in shapes) > _MOST_COLUMNS else None
