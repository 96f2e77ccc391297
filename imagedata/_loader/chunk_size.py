"""How many samples a thread takes at a time.

A chunk holds the GIL for some tenths of a millisecond whatever its size, so chunks grow while time and memory allow.
"""

import operator
from dataclasses import dataclass

from imagedata._dataset import FetchedSamples, Pipeline

_SMALLEST, _LARGEST = 16, 128  # samples. The first is for each part of a concat
_MOST_PARTS = 4  # that count for this, since the memory for reading ahead grows with the chunks
_BYTES = 8 << 20  # as stored
_SECONDS = 0.04  # of CPU time. The wall clock would shrink the chunks just when the GIL is scarce
_SECONDS_WITH_READERS = 0.008  # each reader's chunk also holds a part of a batch


@dataclass
class ChunkSize:
    """Goes by the latest chunk, also from one pass to the next. Thread-safe."""

    seconds_per_sample: float = 1
    bytes_per_sample: float = 0

    def note(self, read: FetchedSamples, seconds: float) -> None:
        """`seconds` is the CPU time that decoding these samples took."""
        if count := len(read.data):
            images = map(operator.itemgetter(3), read.data)
            self.seconds_per_sample = max(seconds / count, 1e-9)
            self.bytes_per_sample = sum(map(operator.length_hint, images)) / count

    def choose(self, batch_size: int, threads: int, pipeline: Pipeline, has_readers: bool) -> int:
        """A size that cuts a batch into even chunks, at least one for each thread."""
        seconds = _SECONDS_WITH_READERS if has_readers or pipeline.samples.remote else _SECONDS
        affordable = int(
            min(seconds / self.seconds_per_sample, _BYTES / (self.bytes_per_sample + 1), _LARGEST)
        )
        largest = max(_SMALLEST * min(pipeline.part_count, _MOST_PARTS), affordable)
        return -(-batch_size // max(threads, -(-batch_size // largest)))
