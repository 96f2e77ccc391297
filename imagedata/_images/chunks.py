"""The samples that are decoded together, the memory that they go to, and what becomes of them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from imagedata._errors import SampleError
from imagedata._images.header import Payload
from imagedata._images.job import Slot, View
from imagedata._images.targets import LoadTarget
from imagedata.transforms._ops import Shape

Result: TypeAlias = Sequence[View] | SampleError  # there is one view unless `Views` says more
# Gives the arrays for one slot of the samples with these numbers, or None to have them made. It is called without a
# shape where a user's step has made the image itself.
OutputAllocator: TypeAlias = Callable[
    [Sequence[int], Slot, tuple[int, ...] | None, np.dtype], list[np.ndarray] | None
]


class Chunk(NamedTuple):
    numbers: Sequence[int]  # for the allocator
    seeds: Sequence[int]
    payloads: Sequence[Payload | SampleError]
    loaders: Sequence[Sequence[LoadTarget]]  # for each sample, what loads its targets


class Decoded(NamedTuple):
    results: list[Result]
    seconds: list[float]  # that decoding took, for each good sample
    # For those that left the kernel: the seconds in steps outside it, and where each step ran.
    detours: list[tuple[float, str]]


def allocate_nothing(*_: Any) -> None:
    return None


def allocate_one(allocate: OutputAllocator, number: int, *wanted: Any) -> np.ndarray | None:
    return outs[0] if (outs := allocate([number], *wanted)) else None


def allocate_all(
    allocate: OutputAllocator, numbers: Sequence[int], dtype: np.dtype, shapes: list[Shape | None]
) -> list[np.ndarray | None]:
    """The array for each image that has a shape. Neighbours of one shape are allocated together."""
    outs: list[np.ndarray | None] = []
    for shape, alike in itertools.groupby(shapes):
        own = numbers[len(outs) : len(outs) + len([*alike])]
        found = shape and allocate(own, (0, 0), shape, dtype)
        outs += found or [shape and np.empty(shape, dtype) for _ in own]
    return outs
