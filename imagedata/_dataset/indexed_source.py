"""What one ``open`` found, in a form that pickles small."""

import functools
import itertools
import socket
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from imagedata._dataset import columns
from imagedata._dataset.index import DatasetIndex
from imagedata._errors import SourceError
from imagedata._fields import Schema
from imagedata._index import as_numpy, take
from imagedata._labels import SampleTable
from imagedata._source import ReadContext
from imagedata._storage import portable_version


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

    @classmethod
    def join(cls, summaries: Sequence["SourceSummary"]) -> "SourceSummary":
        formats, urls, sizes, records, versioned, origins, unpaired = zip(*summaries, strict=True)
        return cls(
            " + ".join(dict.fromkeys(formats)),
            list(itertools.chain(*urls)),
            None if None in sizes else sum(sizes),
            all(records),
            any(versioned),
            origins[0] if len(set(origins)) == 1 else None,
            list(itertools.chain(*unpaired)),
        )


class IndexedSource:
    """All samples of one ``open``. A *sample id* numbers them from 0, whichever subset they are reached through.

    It pickles as the recipe and the index's key, never as the index.
    """

    def __init__(self, recipe: Recipe, context: ReadContext) -> None:
        self.context = context
        self._recipe = recipe
        self._index = recipe.load_or_build_index(context)
        self._saved = (socket.gethostname(), self._index.saved_as)
        self._columns: dict[str, pa.Array] = {}
        self.name = self._index.catalog.name
        self.count = len(self._index.table)
        self.limits = context.options.limits
        self.counters = context.counters

    @property
    def saved_as(self) -> str:
        """The index's key on this node."""
        return self._index.saved_as

    @property
    def schema(self) -> Schema:
        return self._index.schema

    @property
    def warnings(self) -> list[str]:
        return self._index.info.warnings

    @property
    def summary(self) -> SourceSummary:
        catalog = self._index.catalog
        size = None if catalog.format.is_loose else sum(entry.size for entry in catalog.entries)
        urls = [entry.url for entry in catalog.entries]
        targets = self._index.info.targets
        origin = " and ".join(target.origin for target in targets) or self._index.info.label_origin
        entries = (entry for reader in self.schema.readers for entry in reader.catalog.entries)
        is_versioned = any(not entry.is_dir and portable_version(entry) for entry in entries)
        unpaired = [key for target in targets for key in target.unpaired]
        return SourceSummary(
            catalog.format.name, urls, size, catalog.roles is not None, is_versioned, origin, unpaired
        )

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
        self.context.close()

    @functools.cached_property
    def _table(self) -> SampleTable:
        return self._recipe.rebuild_table(self._index)

    @functools.cached_property
    def identity(self) -> str:
        return self._index.identity()

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"identity": self.identity, "_columns": {}}
        return {name: value for name, value in state.items() if name not in ("_index", "_table")}

    def __getattr__(self, name: str) -> DatasetIndex:
        """Load the index of an unpickled copy on first use, so that an error reaches the user and not the unpickler."""
        if name != "_index":
            raise AttributeError(name)
        host, key = self._saved
        index = DatasetIndex.load(key, self.context) if host == socket.gethostname() else None
        if index is None:
            index = self._recipe.load_or_build_index(self.context)
            if index.identity() != self.identity:
                raise SourceError(
                    f"{self.name} or its labels have changed since it was opened, or this host has another copy. "
                    "Open it again here."
                )
        self._index = index
        return index
