"""Reads and decodes a dataset's samples: from index to row, to bytes, to pixels."""

import logging
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple, cast

import numpy as np

from imagedata._dataset.samples import Samples
from imagedata._errors import ArgumentError, SampleError
from imagedata._fields.schema import Stored
from imagedata._formats import Payload
from imagedata._images import Decoder, LoadTarget, OutputAllocator, View
from imagedata._source import Streams
from imagedata._stats import Count, Counters, Stats

_log = logging.getLogger("imagedata")


class Sample(NamedTuple):
    number: int  # its index in the dataset
    views: Sequence[View]  # one, unless the steps end in `Views`


class FetchedSamples(NamedTuple):
    """Some samples' bytes, between the storage and the decoder."""

    indices: Sequence[int]
    places: Sequence[tuple[int, int]]  # each one's part, and its id there
    data: Sequence[Stored]
    seconds: float  # that reading took, per sample


class Pipeline:
    """`Samples` with a decoder and an ``on_error`` for each part.

    This and its `samples` are the whole interface that loaders, adapters, ``pack`` and the commands use.
    """

    def __init__(
        self,
        samples: Samples,
        decoders: Sequence[Decoder],
        skips: Sequence[bool],
        counters: Counters | None = None,
    ) -> None:
        """`counters` count the waits of Loaders. Samples are counted by their sources."""
        self.samples, self.decoders, self.skips = samples, decoders, skips
        self.count, self.part_count = samples.count, len(samples.parts)
        self.counters = counters or samples.sources[0].counters
        self.decoder = first = decoders[0]
        self.skip = any(skips)
        self.random = any(decoder.random for decoder in decoders)
        self.steps = first.steps if all(decoder.steps == first.steps for decoder in decoders) else ()
        if any(
            (decoder.dtype, decoder.view_count) != (first.dtype, first.view_count) for decoder in decoders
        ):
            raise ArgumentError(
                "concat needs images that can share a batch. Open all sets with the same dtype=, and give them "
                "equally many Views."
            )
        self._logged: set[int] = set()

    def subset(self, indices: np.ndarray) -> "Pipeline":
        return Pipeline(self.samples.subset(indices), self.decoders, self.skips, self.counters)

    def with_steps(self, steps: Any) -> "Pipeline":
        decoders = [decoder.with_steps(steps) for decoder in self.decoders]
        return Pipeline(self.samples, decoders, self.skips, self.counters)

    def decoder_of(self, i: int) -> Decoder:
        return self.decoders[self.samples.find(i)[0]]

    def stats(self) -> Stats:
        counters = [source.counters for source in self.samples.sources]
        signatures = [decoder.signature for decoder in self.decoders]
        return Stats._of(
            [self.counters, *counters],
            list(zip(counters, signatures, strict=True)),
            lambda: "\n".join(dict.fromkeys(decoder.planned_route() for decoder in self.decoders)),
        )

    def read(self, indices: Sequence[int], streams: Streams | None = None) -> FetchedSamples:
        """The stored bytes, in one call to each part's storage. One who reads in stored order passes `streams`."""
        started, schemas = perf_counter(), self.samples.schemas
        places = list(map(self.samples.find, indices))
        data: list[Any] = [None] * len(places)
        for part, positions in _group(places):
            found = schemas[part].fetch([places[n][1] for n in positions], streams)
            for n, stored in zip(positions, found, strict=True):
                data[n] = stored
        return FetchedSamples(indices, places, data, (perf_counter() - started) / max(len(data), 1))

    def read_out_of_order(self, indices: Sequence[int]) -> FetchedSamples:
        """As `read`, for a few samples from anywhere. A streamed set gives them too, by reading up to them."""
        return self.read(indices, Streams() if self.samples.must_stream else None)

    def sort_for_reading(self, indices: Sequence[int]) -> Sequence[int]:
        """The same indices, in stored order if the set can be read in no other."""
        if not (len(indices) and self.samples.must_stream):
            return indices
        chosen = np.asarray(indices)
        return cast(Sequence[int], chosen[np.argsort(self.samples.locate(chosen).address, kind="stable")])

    def extract(self, read: FetchedSamples, n: int) -> tuple[Payload, Sequence[LoadTarget]]:
        """The n-th fetched sample's image, and what loads its targets. A SampleError gives only the cause."""
        (part, sample_id), stored = read.places[n], read.data[n]
        images, _, targets = schema = self.samples.schemas[part]
        payload = images.reader.extract(images.rows.item(sample_id), stored[0])
        return payload, schema.bind_targets(sample_id, stored) if targets else ()

    def decode(
        self, read: FetchedSamples, seeds: Sequence[int], allocate_output: OutputAllocator | None = None
    ) -> list[Sample | None]:
        """Decode what `read` gave, and apply ``on_error``. A skipped sample is None, which a `Skipper` may replace."""
        results: list[Any] = [None] * len(seeds)
        for part, positions in _group(read.places):
            self._decode_part(part, positions, read, seeds, allocate_output, results)
        for n, result in enumerate(results):
            if isinstance(result, SampleError):
                self.handle_bad_sample(read.indices[n], result)
                results[n] = None
        return results

    def handle_bad_sample(self, i: int, error: SampleError) -> None:
        """Raise the error with the sample's name, or note that the sample is skipped."""
        part, _ = self.samples.find(i)
        counters = self.samples.sources[part].counters
        counters.add(Count.ERRORS)
        if not self.skips[part]:
            raise self.add_sample_name(i, error) from None
        if i not in self._logged:
            self._logged.add(i)
            if counters.add_skipped(self.samples.key(i)):
                _log.warning("Skipping %s", self.add_sample_name(i, error))

    def add_sample_name(self, i: int, error: SampleError) -> SampleError:
        """The error with the sample's file and member in front, since formats and decoders know only the cause."""
        return type(error)(f"{self.samples.where(i)}: {error}")

    def payload(self, i: int) -> Payload:
        try:
            return self.extract(self.read([i]), 0)[0]
        except SampleError as error:
            raise self.add_sample_name(i, error) from None

    def make_pair(self, views: Sequence[View], plain_label: Callable[[], Any]) -> tuple[Any, Any]:
        """The (image, label) that users get, of one sample or of a batch."""
        images, *targets = (self.decoder.deliver_views(values) for values in zip(*views, strict=True))
        return images, targets[0] if targets else plain_label()

    def _decode_part(
        self,
        part: int,
        positions: Sequence[int],
        read: FetchedSamples,
        seeds: Sequence[int],
        allocate_output: OutputAllocator | None,
        results: list[Any],
    ) -> None:
        """Put a `Sample` or an error at these positions of `results`."""
        decoder, started, requests = self.decoders[part], perf_counter(), []
        for n in positions:
            try:
                requests.append((n, seeds[n], *self.extract(read, n)))
            except SampleError as error:
                results[n] = error
        reading, timings = read.seconds + (perf_counter() - started) / len(positions), []
        for (n, *_), result in zip(requests, decoder.decode_all(requests, allocate_output), strict=True):
            if isinstance(result, SampleError):
                results[n] = result
            else:
                results[n] = Sample(read.indices[n], result.views)
                timings.append(result[1:])
        self.samples.sources[part].counters.add_samples(reading, decoder.signature, timings)


def _group(places: Sequence[tuple[int, int]]) -> list[tuple[int, Sequence[int]]]:
    """Each part that has some of these places, with their positions."""
    groups: dict[int, list[int]] = {}
    for n, (part, _) in enumerate(places):
        groups.setdefault(part, []).append(n)
    return list(groups.items())
