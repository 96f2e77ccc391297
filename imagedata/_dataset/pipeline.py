"""A sample's way: index row, one positional read, checksum, decode."""

import logging
from collections.abc import Callable, Iterable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._dataset.samples import Samples
from imagedata._errors import SampleError
from imagedata._formats import Payload, cells
from imagedata._images import Decoder
from imagedata._index import whole
from imagedata._source.reader import Fetched
from imagedata._stats import Count

NO_LABEL = np.int64(-1)

_MOST_BAD_IN_A_ROW = 1000  # past this it is the source that is bad, and looking on would seem a hang

_log = logging.getLogger("imagedata")

Slot = Callable[[int, tuple[int, int, int]], np.ndarray | None]  # where the n-th image of a shape goes


class Read(NamedTuple):
    """Some samples' bytes, between the storage and the decoder."""

    indices: Sequence[int]
    rows: Sequence[int]
    data: Sequence[Fetched]
    seconds: float  # for each


class Pipeline:
    """The samples that `picked` names (all, if None), through one decoder. Indices are never negative."""

    def __init__(self, samples: Samples, picked: np.ndarray | None, decoder: Decoder, skip: bool) -> None:
        self.samples = samples
        self.picked = picked
        self.decoder = decoder
        self.skip = skip
        self.count = samples.count if picked is None else len(picked)
        self.counters = samples.access.counters
        self._logged: set[int] = set()

    def read(self, indices: Sequence[int]) -> Read:
        reader = self.samples.index.reader
        started = perf_counter()
        rows = [self.row(i) for i in indices] if len(indices) < 4 else self.rows(indices).tolist()
        data = reader.fetch(rows)
        return Read(indices, rows, data, (perf_counter() - started) / max(len(rows), 1))

    def decode(
        self, read: Read, seeds: Iterable[int], slot: Slot | None = None, *, replace: bool = True
    ) -> list[tuple[int, Any] | None]:
        """Each sample's index and image. In a skipped one's place is the next good one, or else None."""
        results: list[tuple[int, Any] | None] = []
        timings: list[tuple[float, float, float]] = []
        try:
            for n, seed in enumerate(seeds):
                try:
                    results.append((read.indices[n], self._image(read, n, seed, slot, n, timings)))
                except SampleError as error:
                    self.failed(read.indices[n], error)
                    results.append(
                        self._next_good(read.indices[n], seed, slot, n, timings) if replace else None
                    )
        finally:
            self.counters.add_samples(timings)
        return results

    def _image(
        self,
        read: Read,
        n: int,
        seed: int,
        slot: Slot | None,
        place: int,
        timings: list[tuple[float, float, float]],
    ) -> Any:
        started = perf_counter()
        payload = self.samples.index.reader.extract(read.rows[n], read.data[n])
        extracted = perf_counter()
        plan = self.decoder.plan(payload, seed)
        out = slot(place, plan.shape) if slot and plan.shape else None
        image, transform = self.decoder.render(payload, plan, out)
        timings.append(
            (read.seconds + extracted - started, perf_counter() - extracted - transform, transform)
        )
        return image

    def _next_good(
        self, bad: int, seed: int, slot: Slot | None, place: int, timings: list[tuple[float, float, float]]
    ) -> tuple[int, Any]:
        for step in range(1, min(self.count, _MOST_BAD_IN_A_ROW)):
            i = (bad + step) % self.count
            try:
                return i, self._image(self.read([i]), 0, seed, slot, place, timings)
            except SampleError as error:
                self.failed(i, error)
        raise self.named(
            bad,
            SampleError(
                f"it is bad, and so are the {min(self.count, _MOST_BAD_IN_A_ROW) - 1:,} samples after it, so none "
                "can take its place. Run imagedata verify for the causes."
            ),
        )

    def failed(self, i: int, error: SampleError) -> None:
        """Raise the error with the sample's name, or note that the sample is skipped."""
        self.counters.add(Count.ERRORS)
        if not self.skip:
            raise self.named(i, error) from None
        if i not in self._logged:
            self._logged.add(i)
            if self.counters.add_skipped(self.key(i)):
                _log.warning("Skipping %s", self.named(i, error))

    def named(self, i: int, error: SampleError) -> SampleError:
        """The layers above know only the cause."""
        return type(error)(f"{self.samples.index.reader.where(self.row(i))}: {error}")

    def payload(self, i: int) -> Payload:
        read = self.read([i])
        try:
            return self.samples.index.reader.extract(read.rows[0], read.data[0])
        except SampleError as error:
            raise self.named(i, error) from None

    def row(self, i: int) -> int:
        return self.samples.index.rows.item(i if self.picked is None else self.picked[i])

    def places(self, indices: Any) -> Any:
        """Where samples of this view stand among all that ``open`` found."""
        return indices if self.picked is None else self.picked[indices]

    def rows(self, indices: Any = slice(None)) -> np.ndarray:
        return self.samples.index.rows[self.places(indices)]

    def columns(self, indices: Any) -> tuple[pa.Array, pa.Array | None]:
        """The keys, and the labels if there are any."""
        index = self.samples.index
        keys = index.catalog.keys(self.rows(indices))
        if "label" not in index.table.column_names:
            return keys, None
        return keys, cells.uniform(whole(index.table["label"]).take(self.places(indices)), self.samples.name)

    def key(self, i: int) -> str:
        return self.samples.index.catalog.key(self.row(i))

    def label(self, i: int) -> Any:
        index, place = self.samples.index, self.places(i)
        if index.numbers is None:
            return NO_LABEL if index.texts is None else index.texts[place]
        return index.numbers[place] if index.numbers.ndim == 1 else index.numbers[place].copy()

    def labels(self, indices: np.ndarray) -> np.ndarray | list[str]:
        index = self.samples.index
        if index.texts is not None:
            return [index.texts[place] for place in self.places(indices)]
        return (
            np.full(len(indices), NO_LABEL) if index.numbers is None else index.numbers[self.places(indices)]
        )
