"""Our Loader with tensors, and its sharding for a stock DataLoader."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any

import numpy as np
import torch

from imagedata import _loader
from imagedata._dataset import Dataset
from imagedata._sampling import Epochs
from imagedata.torch._datasets import as_tensor


class Loader(_loader.Loader):
    """`imagedata.Loader` with tensors in place of arrays, without a copy. Where CUDA is present, images are pinned."""

    _device: int | None = None

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        # The threads would otherwise each start a context on GPU 0.
        self._device = torch.cuda.current_device() if torch.cuda.is_available() else None
        return super().__iter__()

    def _unwrapped(self, dataset: Any) -> Dataset:
        if type(dataset) is torch.utils.data.Subset:  # as random_split gives
            return self._unwrapped(dataset.dataset).subset(dataset.indices)
        return super()._unwrapped(dataset)

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        if self._device is None:
            return super()._allocate(shape, dtype)
        # Not from our pool: torch's own holds a block back until a non-blocking copy from it has finished.
        with torch.cuda.device(self._device):
            return torch.empty(shape, dtype=as_tensor(np.empty(0, dtype)).dtype, pin_memory=True).numpy()

    def _converted(self, field: Any) -> Any:
        if isinstance(field, tuple) or (isinstance(field, list) and isinstance(field[0], Mapping)):
            return type(field)(map(self._converted, field))
        if isinstance(field, Mapping):
            return {name: self._converted(value) for name, value in field.items()}
        # A tensor on the pinned one's own storage, so that torch sees when a copy from it has finished.
        pinned = field
        while isinstance(pinned, np.ndarray):
            pinned = pinned.base
        if (
            isinstance(pinned, torch.Tensor)
            and isinstance(field, np.ndarray)
            and pinned.numel() == field.size
        ):
            return pinned.as_strided(field.shape, [step // field.itemsize for step in field.strides])
        return as_tensor(field)


class Sampler(torch.utils.data.Sampler):
    """The Loader's order and sharding, for ``DataLoader(dataset, batch_size, sampler=...)``.

    The arguments mean what they do for `imagedata.Loader`. Each pass is a new epoch, unless `set_epoch` is called.
    """

    def __init__(
        self,
        dataset: Sized,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        distributed: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        even: bool | None = None,
        weights: Any = None,
    ) -> None:
        job: dict[str, Any] = {
            "distributed": distributed,
            "rank": rank,
            "world_size": world_size,
            "even": even,
        }
        self._epochs = Epochs(
            len(dataset), 1, shuffle=shuffle, seed=seed, drop_last=drop_last, weights=weights, **job
        )

    def __len__(self) -> int:
        return self._epochs.samples()

    def __iter__(self) -> Iterator[int]:
        self._epochs.warn_if_unsharded()
        cursor = self._epochs.begin()
        for step in self._epochs.steps(cursor.epoch, 0):
            cursor.used = True
            yield step.indices.item()
        self._epochs.finish(cursor)

    def set_epoch(self, epoch: int) -> None:
        self._epochs.set_epoch(epoch)
