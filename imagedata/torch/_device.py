"""Moving a Loader's batches to a device, beside the training that runs there.

The thread that completes a batch copies it on a stream of its own, and waits for the copy. So the consumer has no
event to wait for, and no copy outlives the memory that it reads.
"""

import copy
import dataclasses
import functools
from typing import Any

import torch

from imagedata._errors import ArgumentError
from imagedata.torch._byte_pipeline import UnscaledImages
from imagedata.torch._tensors import map_leaves


def parse_device(device: Any) -> torch.device:
    """Check ``device=`` without starting CUDA, after which the process could not fork."""
    try:
        parsed = torch.device("cuda", device) if type(device) is int else torch.device(device)
    except (RuntimeError, TypeError):
        parsed = None
    if parsed is None or parsed.type not in ("cuda", "cpu"):
        raise ArgumentError(f"device must be 'cuda', one GPU such as 'cuda:1' or 1, or 'cpu', not {device!r}")
    if parsed.type == "cuda" and (parsed.index or 0) >= (count := torch.cuda.device_count()):
        raise ArgumentError(
            f"device={device!r} does not exist: torch {torch.__version__} sees {count} GPU(s). Check the driver and "
            "CUDA_VISIBLE_DEVICES, or pass device='cpu'."
        )
    return parsed


def find_gpu(device: torch.device | None) -> int | None:
    """The GPU that a pass pins its memory for. Call it in the consumer's thread: all others start on GPU 0."""
    if device is None:
        can_pin = torch.cuda.is_available() and not torch.cuda._is_in_bad_fork()
        return torch.cuda.current_device() if can_pin else None
    if parse_device(device).type == "cpu":
        return None
    torch.cuda.init()
    return torch.cuda.current_device() if device.index is None else device.index


def send(batch: Any, gpu: int) -> Any:
    """Copy a batch's tensors to the GPU, and return once they are there."""

    def copy_leaf(value: Any) -> Any:
        if isinstance(value, UnscaledImages):
            return UnscaledImages(*map(copy_leaf, vars(value).values()))
        return value.to(gpu, non_blocking=True) if isinstance(value, torch.Tensor) else value

    # Leaving the stream's block alone would return this thread to GPU 0, and start a context there.
    with torch.cuda.device(gpu), torch.cuda.stream(stream := _copying_stream(gpu)):
        sent = map_leaves(copy_leaf, batch)
        stream.synchronize()
    return sent


def receive(batch: Any, gpu: int | None) -> Any:
    """Make a batch that was sent ready for use on the caller's current stream."""
    stream = None if gpu is None else torch.cuda.current_stream(gpu)

    def take_leaf(value: Any) -> Any:
        if isinstance(value, UnscaledImages):
            return UnscaledImages(*map(take_leaf, vars(value).values())).finish()
        if stream is None:
            return value
        if isinstance(value, torch.Tensor) and value.is_cuda:
            value.record_stream(
                stream
            )  # or a later copy could reuse its memory before the stream is done with it
        elif hasattr(value, "to"):  # the rest is what a batch_transform may return
            return value.to(stream.device)
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = copy.copy(value)
            for field in dataclasses.fields(value):
                object.__setattr__(value, field.name, map_leaves(take_leaf, getattr(value, field.name)))
        return value

    return map_leaves(take_leaf, batch)


@functools.cache
def _copying_stream(gpu: int) -> Any:
    """One for the whole process, since torch keeps the spare memory of each stream apart."""
    return torch.cuda.Stream(gpu)
