"""The saved table of one ``open``'s samples."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._annotations import TargetInfo
from imagedata._dataset.targets import Boxes, Masks
from imagedata._index import CatalogRow, Texts, as_array, as_numpy, digest, load_table, read_metadata
from imagedata._source import Catalog, CatalogReader, CatalogRef, ReadContext, SmallFile


class TableInputs(NamedTuple):
    """What the table of columns depends on, besides the recipe and the catalog."""

    list_file: SmallFile | None
    siblings: list[list[str]]  # the class names of each split beside the source
    walked: bool = True


class IndexInfo(NamedTuple):
    """What is saved with the table."""

    classes: list[str] | None
    label_columns: list[str]
    label_origin: str | None  # for people
    warnings: list[str]
    catalog: CatalogRef
    inputs: TableInputs
    targets: TargetInfo | None = None


class DatasetIndex:
    """The table of one ``open``'s samples, with the readers for them.

    Its columns are "row", each sample's row in the catalog, and "label" if there are labels. If some samples were
    dropped, "place" gives each one's position in the table of columns.
    """

    def __init__(self, table: pa.Table, key: str, catalog: Catalog, masks: Catalog | None = None) -> None:
        """`masks` is the catalog of the masks, if they lie in another source."""
        self.saved_as = key
        self.table = table
        self.catalog = catalog
        self.info: IndexInfo = read_metadata(table, IndexInfo)
        self.reader = CatalogReader(catalog)
        self.rows = as_numpy(table["row"])
        self.target_info = self.info.targets
        self.targets: Masks | Boxes | None = None
        if info := self.target_info:
            self.targets = (
                Masks(table, info, masks or catalog) if info.kind == "masks" else Boxes(table, info)
            )
        self.readers = [
            self.reader,
            *([self.targets.reader] if masks and isinstance(self.targets, Masks) else []),
        ]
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
    def load(cls, key: str, context: ReadContext) -> "DatasetIndex | None":
        """Load the index and its catalogs from the node's store. None if any is missing."""
        if (table := load_table(key, context.store)) is None:
            return None
        info: IndexInfo = read_metadata(table, IndexInfo)
        catalog, other = Catalog.load(info.catalog, context), info.targets.catalog if info.targets else None
        masks = Catalog.load(other, context.for_other_source()) if other else None
        return None if catalog is None or (other and masks is None) else cls(table, key, catalog, masks)

    def identity(self) -> str:
        """A hash that is equal on two hosts if their samples are. It leaves out the mtimes of local files, which may
        be copies.
        """
        parts: list[Any] = []
        for reader in self.readers:
            parts.append([entry[:4] for entry in reader.catalog.entries] if reader.remote else None)
            parts += [reader.catalog.table[name] for name in ("name", *CatalogRow._fields)]
        for column in map(as_array, self.table.columns):
            parts += [column.offsets, column.values] if pa.types.is_large_list(column.type) else [column]
        return digest(*parts)
