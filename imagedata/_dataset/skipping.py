"""What ``on_error="skip"`` puts in a bad sample's place, and when it gives up."""

import functools
import itertools
import logging
import os
import random
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from imagedata._dataset.partners import Nearby
from imagedata._dataset.pipeline import FetchedSamples, Pipeline, Sample
from imagedata._errors import SampleError
from imagedata._images import OutputAllocator

# After so many bad substitutes the source itself is bad, and trying more would look like a hang.
_MOST_TRIES = 1000
_STREAMED_TRIES = 30  # samples that judge a streamed set, where reaching each costs a part of its shard
_MOST_BAD = 0.9  # skipping stops once this share of an epoch's reads is bad

_log = logging.getLogger("imagedata")


class Substitutes(NamedTuple):
    """Where the samples come from that take the place of bad ones."""

    draw: Callable[[int], Iterable[int]]  # those to try, from the bad sample's seed
    read: Callable[[Sequence[int]], FetchedSamples]


class Skipper:
    """Remembers the bad samples that it has met, so as not to read them again. Thread-safe.

    A Loader has one for each pass, and so tries a bad sample again in the next epoch.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self._bad: set[int] = set()
        self._bad_reads: int | None = 0  # None once the epoch as a whole has proved sound
        self._logged_leak = False
        self._last_good = threading.local()  # what each thread was last asked for, and could deliver

    def __reduce__(self) -> tuple[Any, ...]:
        return Skipper, (self.pipeline,)

    def read(self, indices: Sequence[int]) -> FetchedSamples:
        """Read those of the samples that are not known to be bad."""
        known = self._bad.intersection(indices)
        return self.pipeline.read([i for i in indices if i not in known] if known else indices)

    def decode(
        self,
        indices: Sequence[int],
        read: FetchedSamples,
        seeds: Sequence[int],
        allocate_output: OutputAllocator | None = None,
        substitutes: Substitutes | None = None,
    ) -> list[Sample | None]:
        """Decode samples, and replace each bad one with the first good one of its `substitutes`. Without those it is
        None.
        """
        if len(read.indices) == len(indices):
            results = self.pipeline.decode(read, seeds, allocate_output)
        else:
            rows = [n for n, i in enumerate(indices) if i in read.indices]
            found = self.pipeline.decode(read, [seeds[n] for n in rows], remap_outputs(allocate_output, rows))
            results = list(map(dict(zip(rows, found, strict=True)).get, range(len(indices))))
        if not all(results):
            gaps = [n for n, sample in enumerate(results) if sample is None]
            self._bad.update(indices[n] for n in gaps)
            if substitutes:
                for n in gaps:
                    results[n] = self._replace(
                        indices[n], substitutes, seeds[n], remap_outputs(allocate_output, [n])
                    )
        return results

    def fetch(
        self,
        asked: Sequence[int],
        seeds: Sequence[int],
        allocate_output: OutputAllocator | None = None,
        *,
        count: int | None = None,
        index_of: Callable[[int], int] | None = None,
    ) -> list[Sample]:
        """Read and decode the samples that a caller asks for. A bad one is replaced by a good one among them, or
        else by one that this worker was asked for just before. So it comes from the caller's own subset.

        A caller with a list of its own asks by position in that list, and passes its `count` and `index_of`.
        """
        count = self.pipeline.count if count is None else count
        indices = list(map(index_of, asked)) if index_of else asked
        known = len(self._bad)
        read = self.pipeline.read(indices)
        if (
            len(indices) > 1 and self.pipeline.decoder.mosaic
        ):  # so that partners stay within the caller's subset
            read = read._replace(nearby=Nearby(indices, functools.partial(_pick, read)))
        results: list[Any] = self.decode(indices, read, seeds, allocate_output)
        if index_of:
            results = [sample and (i, sample[1]) for i, sample in zip(asked, results, strict=True)]
        if self._bad:
            self._bad.difference_update(itertools.compress(indices, results))
        good = self._recall_good(list(itertools.compress(asked, results)), count)
        if all(results):
            return results
        if known > _MOST_BAD * count:
            raise self._make_error()
        for turn, n in enumerate(n for n, sample in enumerate(results) if sample is None):
            nearby = [good[turn % len(good)]] if good else []
            substitutes = Substitutes(
                functools.partial(self._draw, nearby, asked[n], count), self.pipeline.read
            )
            results[n] = self._replace(
                indices[n], substitutes, seeds[n], remap_outputs(allocate_output, [n]), index_of
            )
        return results

    def _recall_good(self, good: list[int], count: int) -> list[int]:
        """Remember and return these samples. If there are none, return the last that this worker remembered."""
        # A forked worker may serve another subset than its parent did, and a list of another length is another list.
        caller = os.getpid(), count
        if good:
            self._last_good.samples = {caller: good}
        return getattr(self._last_good, "samples", {}).get(caller, [])

    def count_reads(
        self, indices: np.ndarray, planned: int, order: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """Count a batch's bad samples, and raise once nearly all of the epoch is bad.

        This pass reads `planned` samples, and `order` maps the epoch's positions to indices.
        """
        if not self._bad or self._bad_reads is None:
            return
        self._bad_reads += sum(map(self._bad.__contains__, indices.tolist()))
        if self._bad_reads <= _MOST_BAD * planned:
            return
        count = self.pipeline.count
        if planned < count:  # one rank's share, or the rest of an epoch, may just be unlucky
            tries = _STREAMED_TRIES if self.pipeline.samples.must_stream else _MOST_TRIES
            tried = order(np.array(_draw_indices(count, 0)[:tries])).tolist()
            good = sum(self._try(i, 0, None, self.pipeline.read_out_of_order) is not None for i in tried)
            if len(tried) - good <= _MOST_BAD * len(tried):
                self._bad_reads = None
                return
        raise self._make_error()

    def _replace(
        self,
        bad: int,
        substitutes: Substitutes,
        seed: int,
        allocate_output: OutputAllocator | None,
        index_of: Callable[[int], int] | None = None,
    ) -> Sample:
        for i in itertools.islice(substitutes.draw(seed), _MOST_TRIES):
            if sample := self._try(index_of(i) if index_of else i, seed, allocate_output, substitutes.read):
                return i, sample[1]
        self._bad.clear()  # so that the dataset works again once the source is mended
        cause = "it is bad, and so are all others that were tried, so none can take its place."
        raise self.pipeline.add_sample_name(bad, SampleError(f"{cause} Run imagedata verify for the causes."))

    def _try(
        self,
        i: int,
        seed: int,
        allocate_output: OutputAllocator | None,
        read: Callable[[Sequence[int]], FetchedSamples],
    ) -> Sample | None:
        return None if i in self._bad else self.decode([i], read([i]), [seed], allocate_output)[0]

    def _draw(self, nearby: list[int], bad: int, count: int, seed: int) -> Iterator[int]:
        """Yield substitutes: `nearby`, then the next sample, then random ones, so that bad neighbours do not share
        one.
        """
        yield from nearby
        if not self._logged_leak:
            self._logged_leak = True
            _log.warning(
                "%s: no good sample was asked for before a bad one, so its substitute comes from the whole "
                "dataset. Under torch's Subset or random_split that can mix validation into training. Use the "
                "dataset's own split() or subset(), whose substitutes stay on their side.",
                self.pipeline.samples.name,
            )
        yield (bad + 1) % count
        yield from _draw_indices(count, bad)

    def _make_error(self) -> SampleError:
        return SampleError(
            f"{self.pipeline.samples.name}: more than nine in ten samples are bad, so skipping has stopped. Check "
            "that the source is still there, and run imagedata verify for the causes."
        )


def remap_outputs(allocate_output: OutputAllocator | None, rows: Sequence[int]) -> OutputAllocator | None:
    """An allocator for decoding only some samples of a call: the n-th of them goes where that of ``rows[n]`` would."""
    return allocate_output and (lambda numbers, *wanted: allocate_output([rows[n] for n in numbers], *wanted))


def _pick(read: FetchedSamples, indices: Sequence[int]) -> FetchedSamples:
    return FetchedSamples(indices, [read.data[read.indices.index(i)] for i in indices], 0)


def _draw_indices(count: int, seed: int) -> list[int]:
    return random.Random(seed).sample(range(count), min(count, _MOST_TRIES))
