"""Our Loader with tensors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from imagedata._dataset import Dataset, Pipeline
from imagedata._errors import ArgumentTypeError
from imagedata._loader.batch import Batch
from imagedata.torch._accelerate import AcceleratedLoader
from imagedata.torch._byte_pipeline import stop_at_bytes
from imagedata.torch._device import find_gpu, parse_device, receive, send
from imagedata.torch._tensors import as_tensor


class Loader(AcceleratedLoader):
    """`imagedata.Loader` with tensors in place of arrays, without a copy. Where CUDA is present, images are pinned.

    With `device`, it delivers the same batches there, and copies the next while the model works on this one.
    Lightning's Trainer takes it as it is. Accelerate's ``prepare`` shards it, and saves its state with the model's.
    """

    _gpu: int | None = None  # of the latest pass

    def __iter__(self) -> Iterator[Any]:
        self._gpu = find_gpu(self._device)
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

    def _parse_device(self, device: Any) -> torch.device:
        return parse_device(device)

    def _make_pipeline(self, dataset: Dataset) -> tuple[Pipeline, np.ndarray | None]:
        pipeline, buckets = super()._make_pipeline(dataset)
        if self._device is not None and self._batch_transform is None:
            pipeline = stop_at_bytes(pipeline, is_padded=bool(self._pad))
        return pipeline, buckets

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        if self._gpu is None:
            return super()._allocate(shape, dtype)
        # Not from our pool: torch's own holds a block back until a non-blocking copy from it has finished.
        with torch.cuda.device(self._gpu):
            return torch.empty(shape, dtype=as_tensor(np.empty(0, dtype)).dtype, pin_memory=True).numpy()

    def _convert(self, field: Any) -> Any:
        return as_tensor(field)

    def _complete(self, pipeline: Pipeline, batch: Batch) -> None:
        super()._complete(pipeline, batch)
        if self._device is not None and self._gpu is not None:
            batch.output = send(batch.output, self._gpu)

    def _deliver(self, output: Any) -> Any:
        return output if self._device is None else receive(output, self._gpu)
