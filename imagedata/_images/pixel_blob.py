"""Decoded pixels as a blob of the node's store, of which any rows can be read and checked by themselves.

A blob is the length of its head, the head's checksum, the head, and the rows. The head is JSON that describes the
array and holds a checksum for each strip of rows. Its own checksum also covers the blob's key.
"""

import json
import struct
import time
from typing import Any, NamedTuple

import numpy as np
from isal.isal_zlib import crc32

from imagedata._store import Blob, BlobKey, Store

_START = struct.Struct("<II")
_STRIP = 16  # rows
_USUAL_HEAD = 4096  # bytes that are read at first


class PixelBlob(NamedTuple):
    """The head of a blob that was found."""

    store: Store
    key: BlobKey
    start: int  # of the rows
    shape: list[int]  # height, width, channels
    dtype: str
    checksums: list[int]
    about: Any

    @classmethod
    def find(cls, store: Store, key: BlobKey) -> "PixelBlob | None":
        """None if it is missing or its head is damaged."""
        start = store.read_range(key, 0, _USUAL_HEAD)
        if len(start) < _START.size:
            return None
        length, checksum = _START.unpack_from(start)
        end = _START.size + length
        head = start[_START.size : end] if end <= len(start) else store.read_range(key, _START.size, length)
        return (
            cls(store, key, end, *json.loads(head)) if _check_head(key, head) == checksum and length else None
        )

    def read_rows(self, top: int, bottom: int) -> np.ndarray | None:
        """HWC, or None if they are damaged or gone."""
        height, width, channels = self.shape
        row = width * channels * np.dtype(self.dtype).itemsize
        first, stop = top // _STRIP * _STRIP, min(-(-bottom // _STRIP) * _STRIP, height)
        data = memoryview(self.store.read_range(self.key, self.start + first * row, (stop - first) * row))
        if (
            len(data) != (stop - first) * row
            or _check_strips(data, row) != self.checksums[first // _STRIP : -(-stop // _STRIP)]
        ):
            return None
        return np.frombuffer(data, self.dtype).reshape(-1, width, channels)[top - first : bottom - first]


def write_pixels(store: Store, key: BlobKey, pixels: np.ndarray, about: Any) -> bool:
    """Keep an HWC array with some JSON. False if there is no room."""
    data = memoryview(np.ascontiguousarray(pixels).reshape(-1).view(np.uint8))  # type: ignore[arg-type]
    head = json.dumps(
        [pixels.shape, pixels.dtype.str, _check_strips(data, len(data) // len(pixels)), about]
    ).encode()
    return store.put(
        [(key, Blob(b"".join([_START.pack(len(head), _check_head(key, head)), head, data]), time.time_ns()))]
    )


def _check_head(key: BlobKey, head: bytes) -> int:
    return crc32(head, crc32("/".join(key).encode()))


def _check_strips(data: memoryview, row: int) -> list[int]:
    return [crc32(data[at : at + _STRIP * row]) for at in range(0, len(data), _STRIP * row)]
