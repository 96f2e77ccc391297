"""What one ``open`` found. Everything above this layer knows a source only through `Samples`."""

import functools
import socket
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from imagedata._dataset import columns
from imagedata._dataset.index import DatasetIndex
from imagedata._dataset.targets import Masks, WithMask
from imagedata._errors import SourceError
from imagedata._formats import Payload
from imagedata._images import StoredTarget
from imagedata._index import as_numpy, take
from imagedata._labels import SampleTable
from imagedata._source import Locations, ReadContext, Streams
from imagedata._storage import portable_version

NO_LABEL = np.int64(-1)


class Recipe(Protocol):
    """``open``'s arguments, from which a copy on another host makes the same samples."""

    def load_or_build_index(self, context: ReadContext) -> DatasetIndex: ...

    def rebuild_table(self, index: DatasetIndex) -> SampleTable:
        """The columns that the index was made from."""


class SourceSummary(NamedTuple):
    """About the source as a whole."""

    format: str
    urls: list[str]  # of its containers, or of its folders
    size: int | None  # in bytes; None for loose files, whose listing need not give sizes
    has_records: bool
    is_versioned: bool  # whether any of its containers has a version that all nodes can see
    label_origin: str | None
    unpaired: Sequence[str] = ()  # some of the masks or annotations that have no image


class Samples:
    """All samples of one ``open``. A *sample id* numbers them from 0, whichever view they are reached through.

    It pickles as the recipe and the index's key, never as the index.
    """

    def __init__(self, recipe: Recipe, context: ReadContext) -> None:
        self._context = context
        self._recipe = recipe
        self._index = recipe.load_or_build_index(context)
        self._saved = (socket.gethostname(), self._index.saved_as)
        self._columns: dict[str, pa.Array] = {}
        self.name = self._index.catalog.name
        self.count = len(self._index.rows)
        self.limits = context.options.limits
        self.counters = context.counters
        targets = self._index.target_info
        self.target_kind: str | None = (
            targets.kind if targets else None
        )  # "masks" or "boxes", if the labels are such
        self.mask_fill: float = targets.fill if targets else 255
        self.mask_dtype: str | None = targets.dtype if targets else None

    @property
    def classes(self) -> list[str] | None:
        return self._index.info.classes

    @property
    def warnings(self) -> list[str]:
        return self._index.info.warnings

    @property
    def remote(self) -> bool:
        """Whether a read takes a round trip."""
        return any(reader.remote for reader in self._index.readers)

    @property
    def summary(self) -> SourceSummary:
        catalog = self._index.catalog
        size = None if catalog.format.is_loose else sum(entry.size for entry in catalog.entries)
        urls = [entry.url for entry in catalog.entries]
        targets = self._index.target_info
        origin = targets.origin if targets else self._index.info.label_origin
        entries = (entry for reader in self._index.readers for entry in reader.catalog.entries)
        is_versioned = any(not entry.is_dir and portable_version(entry) for entry in entries)
        unpaired = targets.unpaired if targets else ()
        return SourceSummary(
            catalog.format.name, urls, size, catalog.roles is not None, is_versioned, origin, unpaired
        )

    @property
    def must_stream(self) -> bool:
        """Whether the samples can only be read in stored order, for want of room to unpack them."""
        return any(reader.must_stream for reader in self._index.readers)

    def require_random_access(self) -> None:
        for reader in self._index.readers:
            reader.require_random_access()

    def require_readable_in_runs(self) -> None:
        index = self._index
        if isinstance(index.targets, Masks):
            index.targets.require_readable_in_runs(index.reader, index.rows)

    def locate(self, sample_ids: np.ndarray) -> Locations:
        return self._index.reader.locate(self._index.rows[sample_ids])

    def fetch(self, sample_ids: Sequence[int], streams: Streams | None = None) -> Sequence[Any]:
        """The stored bytes, with those of any mask, in one call to the storage where that can be done.

        A caller that reads in stored order passes its `streams`.
        """
        index = self._index
        rows = list(map(index.rows.item, sample_ids))
        if isinstance(index.targets, Masks):
            return index.targets.fetch(index.reader, rows, sample_ids, streams)
        return index.reader.fetch(rows, streams)

    def extract(self, sample_id: int, data: Any) -> Payload:
        """The image in what `fetch` gave. A SampleError gives only the cause."""
        index = self._index
        return index.reader.extract(
            index.rows.item(sample_id), data.image if type(data) is WithMask else data
        )

    def target(self, sample_id: int, data: Any) -> StoredTarget | None:
        """The mask or the boxes, if the set has such labels. A SampleError gives only the cause."""
        targets = self._index.targets
        return targets.read_target(sample_id, data) if targets else None

    def where(self, sample_id: int) -> str:
        """The file and the member, for a message."""
        return self._index.reader.where(self._index.rows.item(sample_id))

    def key(self, sample_id: int) -> str:
        return self._index.catalog.key(self._index.rows.item(sample_id))

    def keys(self, sample_ids: np.ndarray) -> pa.Array:
        return self._index.catalog.keys(self._index.rows[sample_ids])

    @property
    def has_labels(self) -> bool:
        return "label" in self._index.table.column_names

    def label(self, sample_id: int) -> Any:
        index = self._index
        if index.numbers is None:
            return NO_LABEL if index.texts is None else index.texts[sample_id]
        return index.numbers[sample_id] if index.numbers.ndim == 1 else index.numbers[sample_id].copy()

    def labels(self, sample_ids: np.ndarray | slice) -> np.ndarray | list[str]:
        """The labels of these samples. Numeric labels that are asked for by a slice are not copied."""
        index = self._index
        if index.numbers is not None:
            return index.numbers[sample_ids]
        chosen = range(self.count)[sample_ids] if isinstance(sample_ids, slice) else sample_ids
        return np.full(len(chosen), NO_LABEL) if index.texts is None else [index.texts[at] for at in chosen]

    def label_column(self, sample_ids: np.ndarray) -> pa.Array | None:
        return take(self._index.table["label"], sample_ids) if self.has_labels else None

    @property
    def column_names(self) -> list[str]:
        return [name for name in self._table.names() if name not in self._index.info.label_columns]

    def column(self, name: str, option: str) -> pa.Array:
        """All of a column, which is read on first use. `option` is the argument that named it."""
        if name not in self._columns:
            values = columns.read_column(self._table, name, option)
            if "place" in self._index.table.column_names:
                values = take(values, as_numpy(self._index.table["place"]))
            self._columns[name] = columns.regularise(values)
        return self._columns[name]

    def close(self) -> None:
        self._context.close()

    @functools.cached_property
    def _table(self) -> SampleTable:
        return self._recipe.rebuild_table(self._index)

    @functools.cached_property
    def _identity(self) -> str:
        return self._index.identity()

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_identity": self._identity, "_columns": {}}
        return {name: value for name, value in state.items() if name not in ("_index", "_table")}

    def __getattr__(self, name: str) -> DatasetIndex:
        """Load the index of an unpickled copy on first use, so that an error reaches the user and not the unpickler."""
        if name != "_index":
            raise AttributeError(name)
        host, key = self._saved
        index = DatasetIndex.load(key, self._context) if host == socket.gethostname() else None
        if index is None:
            index = self._recipe.load_or_build_index(self._context)
            if index.identity() != self._identity:
                raise SourceError(
                    f"{self.name} or its labels have changed since it was opened. Open it again."
                )
        self._index = index
        return index
