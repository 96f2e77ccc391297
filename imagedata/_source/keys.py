"""Keys that tell all records of a source apart, made shard by shard so that no list of them all is held."""

import collections
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._index import as_arrow, lookup
from imagedata._source.scanning import map_files


class DistinctKeys:
    """A key that records share gets #2, #3... after its first use, so that a list can name each."""

    def __init__(self, keys_of: Callable[[int], pa.Array], counts: Sequence[int]) -> None:
        """`keys_of` gives the keys of the shard with that number, and `counts` say how many."""
        self._keys_of, self._shards = keys_of, range(len(counts))
        hashes, starts = np.empty(sum(counts), np.uint64), np.cumsum([0, *counts])

        def hash_shard(shard: int) -> None:
            hashes[starts[shard] : starts[shard + 1]] = lookup.hash_texts(keys_of(shard))

        map_files(hash_shard, self._shards)
        hashes.sort()
        self._repeated = np.unique(hashes[1:][hashes[1:] == hashes[:-1]])
        self._taken: set[str] = set()  # keys that look like a repeated one with a number
        for keys in map(keys_of, self._shards if len(self._repeated) else ()):
            numbered = keys.filter(pc.match_substring_regex(keys, "#[0-9]+$"))
            stems = pc.replace_substring_regex(numbered, "#[0-9]+$", "")
            self._taken.update(numbered.filter(as_arrow(self._may_repeat(stems))).to_pylist())

    def __iter__(self) -> Iterator[pa.Array]:
        uses = collections.Counter[str]()

        def rename(key: str) -> str:
            uses[key] += 1
            while uses[key] > 1 and f"{key}#{uses[key]}" in self._taken:
                uses[key] += 1
            return f"{key}#{uses[key]}" if uses[key] > 1 else key

        for keys in map(self._keys_of, self._shards):
            if len(self._repeated) and (suspects := self._may_repeat(keys)).any():
                renamed = as_arrow(list(map(rename, keys.filter(as_arrow(suspects)).to_pylist())))
                keys = pc.replace_with_mask(keys, as_arrow(suspects), renamed)
            yield keys

    def _may_repeat(self, keys: pa.Array) -> np.ndarray:
        hashes = lookup.hash_texts(keys)
        return self._repeated.take(np.searchsorted(self._repeated, hashes), mode="clip") == hashes
