"""COCO's run-length encoding of a mask: the lengths of runs of 0 and of 1 in turn, column by column."""

import struct
from typing import Any

import numpy as np

from imagedata._errors import SampleError

# In the index an RLE is its height, its width and one of these kinds, and then its counts.
HEADER = struct.Struct("<IIc")
NUMBERS, TEXT = b"n", b"t"  # little-endian 32-bit integers, or COCO's compressed string

_MOST_DIGITS = 7  # of 5 bits each, in one count


def from_coco(stated: dict[str, Any]) -> bytes:
    """An RLE of a COCO file, as the index holds it. Its counts are checked only when it is decoded."""
    counts, size = stated["counts"], map(int, stated["size"])
    if isinstance(counts, str):
        return HEADER.pack(*size, TEXT) + counts.encode()
    return HEADER.pack(*size, NUMBERS) + np.array(counts, "<u4").tobytes()


def to_coco(mask: np.ndarray) -> dict[str, Any]:
    """A boolean mask as COCO's uncompressed RLE."""
    changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    return {"size": list(mask.shape), "counts": np.diff(changes, prepend=0, append=mask.size).tolist()}


def decode(stored: bytes, height: int, width: int) -> np.ndarray:
    """The boolean mask. Raises SampleError unless it is one of this size."""
    *size, kind = HEADER.unpack_from(stored)
    if size != [height, width]:
        raise _make_error(f"is for {size[1]} x {size[0]} pixels, and the image has {width} x {height}")
    body = stored[HEADER.size :]
    counts = _read_text(body) if kind == TEXT else np.frombuffer(body, "<u4").astype(np.int64)
    if (counts < 0).any() or counts.sum() != height * width:
        raise _make_error(f"is malformed: its runs do not add up to {width} x {height} pixels")
    return (np.arange(len(counts)) % 2 == 1).repeat(counts).reshape(width, height).T


def _read_text(text: bytes) -> np.ndarray:
    """Each character is 48 plus five bits and a flag that more follow. The last one's highest bit is the sign. From
    the fourth count on, it is the difference from the count two before.
    """
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes & 32 == 0)
    lengths = np.diff(ends, prepend=-1)
    if (
        not len(codes)
        or codes.min() < 0
        or codes.max() > 63
        or codes[-1] & 32
        or lengths.max() > _MOST_DIGITS
    ):
        raise _make_error("is malformed: its counts are not in COCO's compressed form")
    starts = ends + 1 - lengths
    digits = (codes & 31) << 5 * (np.arange(len(codes)) - starts.repeat(lengths))
    counts = np.add.reduceat(digits, starts) - ((codes[ends] & 16) << 5 * lengths - 4)
    counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
    return counts


def _make_error(cause: str) -> SampleError:
    return SampleError(f"the RLE mask of one of its objects {cause}. Correct it, or pass on_error='skip'")
