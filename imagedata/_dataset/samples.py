"""What one ``open`` found, and how a copy in another process finds it again."""

import functools
import socket
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._errors import SourceError
from imagedata._formats import Options
from imagedata._index import Row, Texts, as_numpy, digest, load, notes, whole
from imagedata._source import Catalog, Reader, Unpacked
from imagedata._stats import Counters
from imagedata._storage import Router, Storage
from imagedata._store import Store


class Access(NamedTuple):
    """What reading needs besides the index. It pickles, without its connections."""

    storage: Router
    cached: Storage  # `storage` behind the user's cache, if there is one
    unpacked: Unpacked
    options: Options
    counters: Counters

    @property
    def store(self) -> Store:
        return self.unpacked.store

    def close(self) -> None:
        self.cached.close()
        self.store.close()


class Index:
    """A table of `row` (in the catalog) and perhaps `label`, one for each sample, with that catalog."""

    def __init__(self, table: pa.Table, key: str, catalog: Catalog, access: Access) -> None:
        self.saved_as = key
        self.table = table
        self.catalog = catalog
        self.reader = Reader(catalog, access.storage, access.cached, access.unpacked, access.options)
        self.rows = as_numpy(table["row"])
        self.classes: list[str] | None = notes(table)["classes"]
        self.numbers: np.ndarray | None = None  # the labels, unless they are text or there are none
        self.texts: Texts | None = None
        if "label" in table.column_names:
            labels = whole(table["label"])
            if labels.type == pa.large_string():
                self.texts = Texts(labels)
            elif pa.types.is_fixed_size_list(labels.type):
                self.numbers = as_numpy(labels.flatten()).reshape(len(labels), -1)
            else:
                self.numbers = as_numpy(labels)

    @classmethod
    def load(cls, key: str, access: Access) -> "Index | None":
        """From the saved tables, if both are there."""
        if (table := load(key, access.store)) is None:
            return None
        if (rows := load((about := notes(table))["catalog"], access.store)) is None:
            return None
        return cls(table, key, Catalog(rows, about["catalog"], about["name"], about["places"]), access)

    def identity(self) -> str:
        """Equal where the samples are. Each node may hold its own copy of a local file, with its own mtime."""
        versions = [entry[:4] for entry in self.catalog.entries] if self.reader.remote else None
        columns = [self.catalog.table[name] for name in ("name", *Row._fields)]
        return digest(versions, *columns, *self.table.columns)


class Samples:
    """Pickles as the recipe and the index's key, never as the index."""

    def __init__(self, recipe: Callable[[Access], Index], access: Access) -> None:
        self.access = access
        self._recipe = recipe
        self.index = recipe(access)
        self.name = self.index.catalog.name
        self.count = len(self.index.rows)
        self._saved = (socket.gethostname(), self.index.saved_as)

    @functools.cached_property
    def _identity(self) -> str:
        return self.index.identity()

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_identity": self._identity}
        state.pop("index", None)
        return state

    def __getattr__(self, name: str) -> Index:
        """A copy finds its index on first use, so that an error reaches its user and not the unpickler."""
        if name != "index":
            raise AttributeError(name)
        host, key = self._saved
        index = Index.load(key, self.access) if host == socket.gethostname() else None
        if index is None:
            index = self._recipe(self.access)
            if index.identity() != self._identity:
                raise SourceError(
                    f"{self.name} or its labels have changed since it was opened. Open it again."
                )
        self.index = index
        return index
