"""Samples and batches as tensors, however their arrays are nested."""

import copy
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import numpy as np
import torch


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """A copy of nested tuples, lists and mappings, with `change` applied to all that they hold but text."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([map_leaves(change, each) for each in value])
    if isinstance(value, Mapping):
        changed = copy.copy(value) if isinstance(value, MutableMapping) else {}
        changed.update({name: map_leaves(change, each) for name, each in value.items()})
        return changed
    return change(value)


def as_tensor(value: Any) -> Any:
    """Arrays and NumPy's numbers as tensors, without a copy. Anything else stays as it is."""
    return map_leaves(_convert_array, value)


def _convert_array(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.number | np.bool_):
        return value
    tensor, owner = torch.from_numpy(np.asarray(value)), value.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, torch.Tensor) and owner.dtype == tensor.dtype and tensor.numel():
        # Only through a pinned block's own storage does torch see that a copy from it is under way.
        storage = owner.untyped_storage()
        offset = (tensor.data_ptr() - storage.data_ptr()) // value.itemsize
        tensor.set_(storage, offset, tensor.shape, tensor.stride())
    return tensor
