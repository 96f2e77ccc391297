"""The saved table of one ``open``'s samples."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from imagedata._annotations import TargetInfo
from imagedata._fields import KINDS, Images, Labels, Schema
from imagedata._index import as_numpy, digest, load_table, read_metadata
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
    targets: Sequence[TargetInfo] = ()


class DatasetIndex:
    """The table of one ``open``'s samples, with the fields that it describes.

    Its columns are "row", each sample's row in the catalog, "label" if there are plain labels, and those of any masks
    and objects. If some samples were dropped, "place" gives each one's position in the table of columns.
    """

    def __init__(
        self, table: pa.Table, key: str, catalog: Catalog, others: Sequence[Catalog | None] = ()
    ) -> None:
        """`others` has, for each target, its catalog if that is not the images'. The classes are the last target's."""
        self.saved_as = key
        self.table = table
        self.catalog = catalog
        self.info: IndexInfo = read_metadata(table, IndexInfo)
        classes = self.info.classes
        self.schema = Schema(
            Images(CatalogReader(catalog), as_numpy(table["row"])),
            Labels(table["label"] if "label" in table.column_names else None, classes),
            tuple(
                KINDS[info.kind](
                    table, info, other or catalog, classes if info is self.info.targets[-1] else None
                )
                for info, other in zip(self.info.targets, others, strict=True)
            ),
        )

    @classmethod
    def load(cls, key: str, context: ReadContext) -> "DatasetIndex | None":
        """Load the index and its catalogs from the node's store. None if any is missing."""
        if (table := load_table(key, context.store)) is None:
            return None
        info: IndexInfo = read_metadata(table, IndexInfo)
        wanted = [target.catalog for target in info.targets]
        others = [Catalog.load(each, context.for_other_source()) if each else None for each in wanted]
        if (catalog := Catalog.load(info.catalog, context)) is None or others.count(None) > wanted.count(
            None
        ):
            return None
        return cls(table, key, catalog, others)

    def identity(self) -> str:
        """A hash that is equal on two hosts only if their samples are."""
        parts = [part for reader in self.schema.readers for part in reader.catalog.content_version()]
        return digest(*parts, *self.table.columns)
