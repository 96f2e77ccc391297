"""Find millions of texts among millions.

Arrow's ``index_in`` misses the processor's cache at every step of its hash table. Sorting the hashes of both
sides and merging them takes a third of the time.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._arrow import as_numpy, as_scalar
from imagedata._index.columns import Texts, take, view_at_every_byte

_FEW = 1 << 16  # with fewer keys, Arrow's hash table fits in the processor's cache
_AT_ONCE = 1 << 14
_HASHED_BYTES = 128  # only the end of a longer text is hashed
_ODD = np.uint64(0x9E3779B97F4A7C15)


def lookup(names: pa.Array, keys: pa.Array) -> np.ndarray:
    """For each name, the position of the last key that equals it, or -1. Neither array may have nulls."""
    if min(len(names), len(keys)) < _FEW:
        return _index_in(names, keys)
    bits = np.uint64(max(len(names), len(keys)).bit_length())
    (key_hashes, key_positions), (hashes, positions) = _sort_by_hash(keys, bits), _sort_by_hash(names, bits)
    at = np.searchsorted(key_hashes, hashes, side="right") - 1
    found = np.empty(len(names), np.int64)
    found[positions] = np.where(key_hashes[at] == hashes, key_positions[at], -1)
    differs = np.empty(len(names), bool)
    for start in range(0, len(names), _AT_ONCE):
        block = slice(start, start + _AT_ONCE)
        differs[block] = as_numpy(pc.not_equal(take(keys, np.maximum(found[block], 0)), names[block]))
    if len(collided := np.flatnonzero(differs & (found >= 0))):
        others = take(names, collided)
        near = np.flatnonzero(as_numpy(pc.is_in(keys, others)))
        found[collided] = np.append(near, np.int64(-1))[_index_in(others, take(keys, near))]
    return found


def hash_texts(texts: pa.Array) -> np.ndarray:
    blocks = (Texts(texts.slice(at, _AT_ONCE)) for at in range(0, len(texts), _AT_ONCE))
    return np.concatenate([np.empty(0, np.uint64), *map(_hash, blocks)])


def _index_in(names: pa.Array, keys: pa.Array) -> np.ndarray:
    positions = pc.index_in(names, take(keys, np.arange(len(keys))[::-1]))
    return len(keys) - 1 - as_numpy(positions.cast(pa.int64()).fill_null(as_scalar(len(keys))))


def _sort_by_hash(texts: pa.Array, bits: np.uint64) -> tuple[np.ndarray, np.ndarray]:
    """The sorted hashes, and the position of each one's text.

    Positions are packed into the low `bits`, so one sort does both.
    """
    packed = np.sort(hash_texts(texts) >> bits << bits | np.arange(len(texts), dtype=np.uint64))
    return packed >> bits, (packed & ((np.uint64(1) << bits) - np.uint64(1))).view(np.int64)


def _hash(texts: Texts) -> np.ndarray:
    """Hash all texts at once, eight bytes at a time from their ends. Short texts sit out the later rounds."""
    words = view_at_every_byte(np.concatenate([np.zeros(8, np.uint8), texts.data[texts.bounds[0] :]]), "<u8")
    ends, lengths = texts.bounds[1:] - texts.bounds[0], np.diff(texts.bounds)
    hashes = lengths.astype(np.uint64)
    for back in range(0, min(int(lengths.max()), _HASHED_BYTES), 8):
        foreign_bits = 8 * np.clip(8 + back - lengths, 0, 7).astype(np.uint64)
        mixed = (hashes ^ (words[np.maximum(ends - back, 0)] >> foreign_bits)) * _ODD
        hashes = np.where(lengths > back, mixed ^ (mixed >> np.uint64(29)), hashes)
    return hashes * _ODD
