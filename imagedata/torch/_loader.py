"""Our Loader with tensors."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from imagedata._dataset import Dataset
from imagedata._errors import ArgumentTypeError
from imagedata.torch._accelerate import AcceleratedLoader
from imagedata.torch._datasets import as_tensor


class Loader(AcceleratedLoader):
    """`imagedata.Loader` with tensors in place of arrays, without a copy. Where CUDA is present, images are pinned.

    Lightning's Trainer takes it as it is. Accelerate's ``prepare`` shards it, and saves its state with the model's.
    """

    _device: int | None = None

    def __iter__(self) -> Iterator[Any]:
        # The threads would otherwise each start a context on GPU 0.
        self._device = torch.cuda.current_device() if torch.cuda.is_available() else None
        return super().__iter__()

    def __getitems__(self, indices: Any) -> Any:
        """A DataLoader calls this on what it takes for a dataset."""
        raise ArgumentTypeError(
            "a Loader gives batches, so it cannot be a DataLoader's dataset. For Hugging Face's Trainer, override "
            "get_train_dataloader to return self.accelerator.prepare(loader), and likewise get_eval_dataloader."
        )

    def _unwrap(self, dataset: Any) -> Dataset:
        if type(dataset) is torch.utils.data.Subset:  # as random_split gives
            return self._unwrap(dataset.dataset).subset(dataset.indices)
        return super()._unwrap(dataset)

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        if self._device is None:
            return super()._allocate(shape, dtype)
        # Not from our pool: torch's own holds a block back until a non-blocking copy from it has finished.
        with torch.cuda.device(self._device):
            return torch.empty(shape, dtype=as_tensor(np.empty(0, dtype)).dtype, pin_memory=True).numpy()

    def _convert(self, field: Any) -> Any:
        if isinstance(field, tuple) or (isinstance(field, list) and isinstance(field[0], Mapping)):
            return type(field)(map(self._convert, field))
        if isinstance(field, Mapping):
            return {name: self._convert(value) for name, value in field.items()}
        pinned = field
        while isinstance(pinned, np.ndarray):
            pinned = pinned.base
        if not (isinstance(pinned, torch.Tensor) and isinstance(field, np.ndarray) and field.size):
            return as_tensor(field)
        # A tensor on the pinned one's own storage, so that torch sees when a copy from it has finished.
        strides, start = (
            [step // field.itemsize for step in field.strides],
            field.ctypes.data - pinned.data_ptr(),
        )
        return pinned.as_strided(field.shape, strides, start // field.itemsize)
