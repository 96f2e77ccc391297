"""Reads and decodes the samples of one view: from index to row, to bytes, to pixels."""

import functools
import itertools
import logging
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from imagedata._dataset import columns
from imagedata._dataset.samples import Samples
from imagedata._errors import SampleError
from imagedata._formats import Payload, column_types
from imagedata._images import Decoder, Part, Request
from imagedata._index import digest, take
from imagedata._source import Fetched, Locations, Streams
from imagedata._stats import Count, Stats

_KEYS_AT_ONCE = 1 << 18  # saved states hold a hash that depends on it

_log = logging.getLogger("imagedata")

# Gives the memory that one output of the n-th sample is decoded into, or None to let the decoder allocate it.
OutputAllocator = Callable[[int, Part, tuple[int, ...] | None, np.dtype], np.ndarray | None]


class Sample(NamedTuple):
    number: int  # its index in the view
    image: Any
    target: Any  # its mask or boxes as the steps have left them, or None if the label is another


class FetchedSamples(NamedTuple):
    """Some samples' bytes, between the storage and the decoder."""

    indices: Sequence[int]
    sample_ids: Sequence[int]
    data: Sequence[Fetched]
    seconds: float  # that reading took, per sample


class Pipeline:
    """A view's samples with its decoder. `picked` maps the view's indices, which are never negative, to sample ids.

    This and its `samples` are the whole interface that loaders, adapters, ``pack`` and the commands use.
    """

    part_count = 1  # more where datasets were joined. Each part reads and decodes its own samples of a run

    def __init__(self, samples: Samples, picked: np.ndarray | None, decoder: Decoder, skip: bool) -> None:
        self.samples = samples
        self.picked = picked
        self.decoder = decoder
        self.skip = skip
        self.count = samples.count if picked is None else len(picked)
        self.counters = samples.counters
        self._logged: set[int] = set()

    def view(self, picked: np.ndarray | None, decoder: Decoder) -> "Pipeline":
        """Another choice among the same `samples`, or another decoder."""
        return Pipeline(self.samples, picked, decoder, self.skip)

    def decoder_of(self, i: int) -> Decoder:
        """The decoder of one sample. It differs between samples only after ``concat``."""
        return self.decoder

    def stats(self) -> Stats:
        return Stats._of(self.counters, self.decoder.signature, self.decoder.planned_route)

    def read(self, indices: Sequence[int], streams: Streams | None = None) -> FetchedSamples:
        started = perf_counter()
        sample_ids = indices if self.picked is None else list(map(self.picked.item, indices))
        data = self.samples.fetch(sample_ids, streams)
        return FetchedSamples(indices, sample_ids, data, (perf_counter() - started) / max(len(sample_ids), 1))

    def read_out_of_order(self, indices: Sequence[int]) -> FetchedSamples:
        """As `read`, for a few samples from anywhere. A streamed set gives them too, by reading up to them."""
        return self.read(indices, Streams() if self.samples.must_stream else None)

    def sort_for_reading(self, indices: Sequence[int]) -> Sequence[int]:
        """The same indices, in stored order if the set can be read in no other."""
        if not (len(indices) and self.samples.must_stream):
            return indices
        chosen = np.asarray(indices)
        return cast(Sequence[int], chosen[np.argsort(self.locate(chosen).address, kind="stable")])

    def decode(
        self, read: FetchedSamples, seeds: Sequence[int], allocate_output: OutputAllocator | None = None
    ) -> list[Sample | None]:
        """Decode what `read` gave, and apply ``on_error``. A skipped sample is None, which a `Skipper` may replace."""
        results: list[Any] = self.decode_run(read, seeds, allocate_output)
        for n, result in enumerate(results):
            if isinstance(result, SampleError):
                self.handle_bad_sample(read.indices[n], result)
                results[n] = None
        return results

    def decode_run(
        self, read: FetchedSamples, seeds: Sequence[int], allocate_output: OutputAllocator | None
    ) -> list[Sample | SampleError]:
        """Decode what `read` gave, in one call to the decoder. A bad sample's result is an error that names only the
        cause.
        """
        samples, started = self.samples, perf_counter()
        results: list[Any] = [None] * len(seeds)
        requests: dict[int, Request] = {}
        for n, seed in enumerate(seeds):
            sample_id, data = read.sample_ids[n], read.data[n]
            allocate = allocate_output and functools.partial(allocate_output, n)
            try:
                requests[n] = (
                    samples.extract(sample_id, data),
                    seed,
                    allocate,
                    samples.target(sample_id, data),
                )
            except SampleError as error:
                results[n] = error
        reading = read.seconds + (perf_counter() - started) / max(len(seeds), 1)
        timings = []
        for n, result in zip(requests, self.decoder.decode_run(list(requests.values())), strict=True):
            if isinstance(result, SampleError):
                results[n] = result
            else:
                results[n] = Sample(read.indices[n], result.image, result.target)
                timings.append(result[2:])
        self.counters.add_samples(reading, self.decoder.signature, timings)
        return results

    def handle_bad_sample(self, i: int, error: SampleError) -> None:
        """Raise the error with the sample's name, or note that the sample is skipped."""
        self.counters.add(Count.ERRORS)
        if not self.skip:
            raise self.add_sample_name(i, error) from None
        if i not in self._logged:
            self._logged.add(i)
            if self.counters.add_skipped(self.key(i)):
                _log.warning("Skipping %s", self.add_sample_name(i, error))

    def add_sample_name(self, i: int, error: SampleError) -> SampleError:
        """The error with the sample's file and member in front, since formats and decoders know only the cause."""
        return type(error)(f"{self.samples.where(self.to_sample_ids(i))}: {error}")

    def payload(self, i: int) -> Payload:
        read = self.read([i])
        try:
            return self.samples.extract(read.sample_ids[0], read.data[0])
        except SampleError as error:
            raise self.add_sample_name(i, error) from None

    def to_sample_ids(self, indices: Any) -> Any:
        """The sample ids of these indices of the view."""
        return indices if self.picked is None else self.picked[indices]

    def locate(self, indices: np.ndarray) -> Locations:
        return self.samples.locate(self.to_sample_ids(indices))

    def key(self, i: int) -> str:
        return self.samples.key(self.to_sample_ids(i))

    def keys(self, indices: np.ndarray) -> pa.Array:
        return self.samples.keys(self.to_sample_ids(indices))

    @functools.cached_property
    def keys_hash(self) -> str:
        """A hash of the view's keys, by which a saved loader state recognises its dataset."""
        starts = range(0, self.count, _KEYS_AT_ONCE)
        return digest(
            [digest(self.keys(np.arange(at, min(at + _KEYS_AT_ONCE, self.count)))) for at in starts]
        )

    def label(self, i: int) -> Any:
        return self.samples.label(self.to_sample_ids(i))

    def labels(self, indices: np.ndarray | slice) -> np.ndarray | list[str]:
        return self.samples.labels(self.to_sample_ids(indices))

    def named_label(self, i: int) -> Any:
        """The label in plain values, with names in place of class indices."""
        label, classes = np.asarray(self.label(i)).tolist(), self.samples.classes
        if classes and isinstance(label, list) and set(label) <= {0, 1}:
            return list(itertools.compress(classes, label))
        return classes[int(label)] if classes and label in range(len(classes)) else label

    def stored_labels(self, indices: np.ndarray) -> pa.Array | None:
        """The labels as a packed set holds them, if there are any."""
        labels = self.samples.label_column(self.to_sample_ids(indices))
        return None if labels is None else column_types.to_stored_labels(labels, self.samples.name)

    def column(self, name: str, indices: np.ndarray, option: str = "name") -> np.ndarray:
        """A column's values for these samples. `option` is the argument that named the column, for messages."""
        return columns.to_numpy(take(self.samples.column(name, option), self.to_sample_ids(indices)))
