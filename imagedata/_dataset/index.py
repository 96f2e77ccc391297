"""The saved table of one ``open``'s samples."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._index import Row, Texts, as_array, as_numpy, digest, load, metadata
from imagedata._source import Access, Catalog, Reader


class IndexInfo(NamedTuple):
    """What is saved with the table."""

    classes: list[str] | None
    label_columns: list[str]
    label_origin: str | None  # for people
    warnings: list[str]
    catalog: str  # the key that it is saved under
    name: str
    affixes: list[tuple[str, str]]
    inputs: Any  # what the recipe needs to make the same table of columns again


class Index:
    """Each sample's `row` in the catalog, perhaps its `label`, and its `place` in the list if some were dropped."""

    def __init__(self, table: pa.Table, key: str, catalog: Catalog) -> None:
        self.saved_as = key
        self.table = table
        self.catalog = catalog
        self.info = IndexInfo(*metadata(table))
        self.reader = Reader(catalog)
        self.rows = as_numpy(table["row"])
        self.numbers: np.ndarray | None = None  # the labels, unless they are text or there are none
        self.texts: Texts | None = None
        if "label" in table.column_names:
            labels = as_array(table["label"])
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
        info = IndexInfo(*metadata(table))
        if (rows := load(info.catalog, access.store)) is None:
            return None
        return cls(table, key, Catalog(rows, info.catalog, info.name, info.affixes, access))

    def identity(self) -> str:
        """Equal where the samples are. Each node may hold its own copy of a local file, with its own mtime."""
        versions = [entry[:4] for entry in self.catalog.entries] if self.reader.remote else None
        columns = [self.catalog.table[name] for name in ("name", *Row._fields)]
        return digest(versions, *columns, *self.table.columns)
