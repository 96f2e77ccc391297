"""Reads and decodes a dataset's samples: from index to row, to bytes, to pixels."""

import collections
import functools
import itertools
import logging
from collections.abc import Iterable, Sequence
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from imagedata._dataset.caching import read_through_cache
from imagedata._dataset.partners import Nearby, decode_mosaics
from imagedata._dataset.samples import Samples
from imagedata._errors import ArgumentError, SampleError
from imagedata._fields import Schema, TargetField
from imagedata._fields.schema import Stored
from imagedata._formats import Payload
from imagedata._images import Decoder, LoadTarget, OutputAllocator, View, load_original
from imagedata._images.chunks import Chunk, Result
from imagedata._source import Streams
from imagedata._stats import Count, Counters, Stats

_log = logging.getLogger("imagedata")


# A sample's index in the dataset, and its views. It is a plain tuple, since those take a tenth of the time to make.
Sample: TypeAlias = tuple[int, Sequence[View]]


class FetchedSamples(NamedTuple):
    """Some samples' bytes, between the storage and the decoder."""

    indices: Sequence[int]
    data: Sequence[Stored]
    seconds: float  # that reading took, per sample
    nearby: Nearby | None = None  # where a mosaic's partners come from, if not from the whole dataset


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
        extras: Sequence[tuple[TargetField, ...]] | None = None,
    ) -> None:
        """`counters` count the waits of Loaders. Samples are counted by their sources. `extras` has, for each
        part, the fields that a Loader wants besides those of the samples.
        """
        self.extras = extras or [()] * len(decoders)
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
        for decoder, schema in zip(decoders, self.schemas, strict=True):
            decoder.check_steps(schema.traits)
            if decoder.mosaic and schema.labels.exist:
                raise ArgumentError(
                    "a Mosaic shows four images, and this dataset's label would describe only one of them. Open it "
                    "with boxes=, masks= or labels=False."
                )
        self._logged: set[int] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "schemas"}

    @functools.cached_property
    def schemas(self) -> list[Schema]:
        """Those of the parts, with the extras, and reading through the decoded cache where that is on."""
        parts = zip(self.samples.schemas, self.decoders, self.extras, strict=True)
        return [
            read_through_cache(schema._replace(targets=schema.targets + extras), decoder.cache)
            for schema, decoder, extras in parts
        ]

    def with_extras(self, extras: Sequence[tuple[TargetField, ...]]) -> "Pipeline":
        return (
            Pipeline(self.samples, self.decoders, self.skips, self.counters, extras) if any(extras) else self
        )

    def as_stored(self) -> "Pipeline":
        """For those who want the stored bytes: the same samples without steps, and past the decoded cache."""
        decoders = [decoder.with_steps(None, cache_store=None) for decoder in self.decoders]
        return Pipeline(self.samples, decoders, self.skips, self.counters)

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
        started, schemas = perf_counter(), self.schemas
        data: list[Any] = [None] * len(indices)
        for part, positions, sample_ids in self.samples.group(indices):
            found = schemas[part].fetch(part, sample_ids, streams) if len(sample_ids) else []
            if len(found) == len(data):
                data = found
            else:
                for n, stored in zip(positions, found, strict=True):
                    data[n] = stored
        return FetchedSamples(indices, data, (perf_counter() - started) / max(len(data), 1))

    def read_out_of_order(self, indices: Sequence[int]) -> FetchedSamples:
        """As `read`, for a few samples from anywhere. A streamed set gives them too, by reading up to them."""
        return self.read(indices, Streams() if self.samples.must_stream else None)

    def sort_for_reading(self, indices: Sequence[int]) -> Sequence[int]:
        """The same indices, in stored order if the set can be read in no other."""
        if not (len(indices) and self.samples.must_stream):
            return indices
        chosen = np.asarray(indices)
        return cast(Sequence[int], chosen[np.argsort(self.samples.locate(chosen).address, kind="stable")])

    def extract(self, stored: Stored) -> tuple[Payload, Sequence[LoadTarget]]:
        """A fetched sample's image, and what loads its targets. A SampleError gives only the cause."""
        (payload,), (loaders,) = self.schemas[stored[0]].extract_all([stored])
        if isinstance(payload, SampleError):
            raise payload
        return payload, loaders

    def decode(
        self, read: FetchedSamples, seeds: Sequence[int], allocate_output: OutputAllocator | None = None
    ) -> list[Sample | None]:
        """Decode what `read` gave, and apply ``on_error``. A skipped sample is None, which a `Skipper` may replace."""
        if self.part_count == 1 and read.data:
            results = self._decode_part(0, range(len(read.data)), seeds, read, allocate_output)
        else:
            results = [[] for _ in read.data]
            for part, positions in _group(read.data):
                own = read._replace(data=[read.data[n] for n in positions])
                found = self._decode_part(
                    part, positions, [seeds[n] for n in positions], own, allocate_output
                )
                for n, result in zip(positions, found, strict=True):
                    results[n] = result
        samples: list[Any] = list(zip(read.indices, results, strict=True))
        if any(map(isinstance, results, itertools.repeat(SampleError))):
            for n, (i, result) in enumerate(samples):
                if isinstance(result, SampleError):
                    self.handle_bad_sample(i, result)
                    samples[n] = None
        return samples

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
            return load_original(self.extract(self.read([i]).data[0])[0])
        except SampleError as error:
            raise self.add_sample_name(i, error) from None

    def name_values(self, views: Sequence[View]) -> dict[str, Any]:
        """A sample or a batch by the names of a batch's fields. Under `Views`, each has a tuple with all views."""
        named = list(map(self.schemas[0].name_values, views))
        return (
            {name: tuple(each[name] for each in named) for name in named[0]}
            if self.decoder.view_count
            else named[0]
        )

    def make_pair(self, sample: Sample) -> tuple[Any, Any]:
        """The (image, label) that users get."""
        i, views = sample
        if len(views[0]) == 1 and not self.decoder.view_count:
            return views[0][0], self.samples.label(i)
        named = self.name_values(views)
        return named["images"], named["labels"] if "labels" in named else self.samples.label(i)

    def _decode_part(
        self,
        part: int,
        positions: Sequence[int],
        seeds: Sequence[int],
        read: FetchedSamples,
        allocate_output: OutputAllocator | None,
    ) -> list[Result]:
        """Decode samples of one part, which stand at these positions for the allocator."""
        decoder, started = self.decoders[part], perf_counter()
        chunk = Chunk(positions, seeds, *self.schemas[part].extract_all(read.data))
        reading = read.seconds + (perf_counter() - started) / len(positions)
        if decoder.mosaic:
            results, seconds, detours = decode_mosaics(self, decoder, chunk, read.nearby, allocate_output)
        else:
            results, seconds, detours = decoder.decode_all(chunk, allocate_output)
        counters = self.samples.sources[part].counters
        counters.add_samples(reading, seconds, decoder.signature, decoder.kernel_route, detours)
        return results


def _group(data: Sequence[Stored]) -> Iterable[tuple[int, Sequence[int]]]:
    """Each part that has some of these samples, with their positions."""
    groups = collections.defaultdict(list)
    for n, stored in enumerate(data):
        groups[stored[0]].append(n)
    return groups.items()
