"""`Samples` over several datasets, one after the other."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._dataset import columns
from imagedata._dataset.joined_labels import JoinedLabels
from imagedata._dataset.samples import Samples, SourceSummary
from imagedata._errors import ArgumentError
from imagedata._formats import Payload, column_types
from imagedata._images import StoredBoxes, StoredTarget
from imagedata._index import take
from imagedata._source import Fetched, Locations, Streams
from imagedata._stats import Counters

_ADDRESSES = 1 << 60


class Selection(NamedTuple):
    """One part: the samples that `picked` names, or all."""

    samples: Samples
    picked: np.ndarray | None


class FetchedFromPart(NamedTuple):
    part: int
    sample_id: int  # in that part's `Samples`
    data: Fetched


class JoinedSamples:
    """Has the methods of `Samples`, and hands each call to the parts that it concerns."""

    def __init__(self, parts: Sequence[Selection]) -> None:
        self.parts = parts
        self._sources = sources = [part.samples for part in parts]
        counts = (part.samples.count if part.picked is None else len(part.picked) for part in parts)
        *self._starts, self.count = itertools.accumulate(counts, initial=0)
        self._labels = JoinedLabels(sources)
        self._columns: dict[str, pa.Array] = {}
        self.name = " + ".join(dict.fromkeys(source.name for source in sources))
        self.classes = self._labels.classes
        self.has_labels = sources[0].has_labels
        self.limits = max((source.limits for source in sources), key=lambda limits: limits.pixels)
        self.counters = (
            Counters()
        )  # for the Loaders' waits. Samples are counted by the part that they belong to
        self.target_kind = sources[0].target_kind
        self.mask_fill, self.mask_dtype = sources[0].mask_fill, sources[0].mask_dtype

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_columns": {}}

    @property
    def warnings(self) -> list[str]:
        return [text for source in self._sources for text in source.warnings]

    @property
    def remote(self) -> bool:
        return any(source.remote for source in self._sources)

    @property
    def summary(self) -> SourceSummary:
        summaries = [source.summary for source in self._sources]
        formats, urls, sizes, records, versioned, origins, unpaired = zip(*summaries, strict=True)
        return SourceSummary(
            " + ".join(dict.fromkeys(formats)),
            list(itertools.chain(*urls)),
            None if None in sizes else sum(sizes),
            all(records),
            any(versioned),
            origins[0] if len(set(origins)) == 1 else None,
            list(itertools.chain(*unpaired)),
        )

    @property
    def must_stream(self) -> bool:
        return any(source.must_stream for source in self._sources)

    def require_random_access(self) -> None:
        for source in self._sources:
            source.require_random_access()

    def require_readable_in_runs(self) -> None:
        for source in self._sources:
            source.require_readable_in_runs()

    def locate(self, sample_ids: np.ndarray) -> Locations:
        """Where these samples are stored. Each part gets its own range of addresses and groups, after the part
        before it.
        """
        found, order = [], []
        for part, rows, own in self._split(sample_ids):
            address, group, *rest = self._sources[part].locate(own)
            start = part * (_ADDRESSES // len(self._sources))
            found.append((address + start, group + start, *rest))
            order.append(rows)
        back = np.argsort(np.concatenate(order))
        return Locations(*(np.concatenate(column)[back] for column in zip(*found, strict=True)))

    def find_part(self, sample_id: int) -> tuple[int, int]:
        """The part, and the sample's index in that part's view."""
        part = bisect.bisect_right(self._starts, sample_id) - 1
        return part, int(sample_id) - self._starts[part]

    def fetch(self, sample_ids: Sequence[int], streams: Streams | None = None) -> list[Any]:
        """One call to each part's storage."""
        groups: dict[int, dict[int, int]] = {}
        for n, (part, sample_id) in enumerate(map(self._find, sample_ids)):
            groups.setdefault(part, {})[n] = sample_id
        results: list[Any] = [None] * len(sample_ids)
        for part, group in groups.items():
            for (n, sample_id), data in zip(
                group.items(), self._sources[part].fetch([*group.values()], streams), strict=True
            ):
                results[n] = FetchedFromPart(part, sample_id, data)
        return results

    def extract(self, sample_id: int, fetched: FetchedFromPart) -> Payload:
        return self._sources[fetched.part].extract(fetched.sample_id, fetched.data)

    def target(self, sample_id: int, fetched: FetchedFromPart) -> StoredTarget | None:
        target = self._sources[fetched.part].target(fetched.sample_id, fetched.data)
        if isinstance(target, StoredBoxes):
            return target._replace(per_box=self._labels.convert_boxes(fetched.part, target.per_box))
        return target

    def convert_target(self, part: int, target: Any) -> Any:
        """Renumber the classes of boxes that a part's own pipeline has made. Masks stay as they are."""
        if isinstance(target, tuple):  # one for each view
            return tuple(self.convert_target(part, view) for view in target)
        return self._labels.convert_boxes(part, target) if isinstance(target, dict) else target

    def where(self, sample_id: int) -> str:
        part, sample_id = self._find(sample_id)
        return self._sources[part].where(sample_id)

    def key(self, sample_id: int) -> str:
        part, sample_id = self._find(sample_id)
        return self._sources[part].key(sample_id)

    def keys(self, sample_ids: np.ndarray) -> pa.Array:
        rows, keys = zip(
            *((rows, self._sources[part].keys(own)) for part, rows, own in self._split(sample_ids)),
            strict=True,
        )
        return take(
            pa.concat_arrays([each.cast(keys[0].type) for each in keys]), np.argsort(np.concatenate(rows))
        )

    def label(self, sample_id: int) -> Any:
        part, sample_id = self._find(sample_id)
        return self._labels.convert(part, [self._sources[part].label(sample_id)])[0]

    def labels(self, sample_ids: np.ndarray | slice) -> np.ndarray | list[str]:
        chosen = np.arange(*sample_ids.indices(self.count)) if isinstance(sample_ids, slice) else sample_ids
        groups = list(self._split(chosen))
        joined = np.concatenate(
            [self._labels.convert(part, self._sources[part].labels(own)) for part, _, own in groups]
        )
        labels = joined[np.argsort(np.concatenate([rows for _, rows, _ in groups]))]
        return labels.tolist() if labels.dtype == object else labels

    def label_column(self, sample_ids: np.ndarray) -> pa.Array | None:
        if not self.has_labels:
            return None
        labels = self.labels(sample_ids)
        if isinstance(labels, list):
            return pa.array(labels, pa.large_string())
        return column_types.nest(pa.array(labels.ravel()), list(labels.shape[1:]))

    @property
    def column_names(self) -> list[str]:
        """The columns that all parts have."""
        first, *others = (source.column_names for source in self._sources)
        return [name for name in first if all(name in names for names in others)]

    def column(self, name: str, option: str) -> pa.Array:
        if name not in self._columns:
            values = ((samples.column(name, option), picked) for samples, picked in self.parts)
            tables = [
                pa.table({name: each if picked is None else take(each, picked)}) for each, picked in values
            ]
            try:
                joined = pa.concat_tables(tables, promote_options="permissive")[name].combine_chunks()
            except (pa.ArrowInvalid, pa.ArrowTypeError):
                kinds = " and ".join(dict.fromkeys(str(table[name].type) for table in tables))
                raise ArgumentError(
                    f"the column {name!r} holds {kinds} in the parts of {self.name}. Ask each part for its own."
                ) from None
            self._columns[name] = columns.regularise(joined)
        return self._columns[name]

    def close(self) -> None:
        for source in self._sources:
            source.close()

    def _find(self, sample_id: int) -> tuple[int, int]:
        """The part that a sample belongs to, and its id in that part's `Samples`."""
        part, i = self.find_part(sample_id)
        picked = self.parts[part].picked
        return part, i if picked is None else picked.item(i)

    def _split(self, sample_ids: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each part that has some of these samples, yield the part, their positions here, and their ids there."""
        sample_ids = np.asarray(sample_ids, np.int64)
        owners = np.searchsorted(self._starts, sample_ids, side="right") - 1
        for part in np.unique(owners).tolist() or [0]:
            rows, picked = np.flatnonzero(owners == part), self.parts[part].picked
            indices = sample_ids[rows] - self._starts[part]
            yield part, rows, indices if picked is None else picked[indices]
