"""From ``open``'s arguments to the index. A copy of a dataset on another host follows the same recipe."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._dataset.index import Index, IndexInfo
from imagedata._errors import Error, SourceError, SourceNotFoundError
from imagedata._formats import field_names, folder
from imagedata._index import CatalogRow, as_arrow, digest, load_or_build, read_metadata, with_metadata
from imagedata._labels import (
    FOLDER,
    Finder,
    Frame,
    Listing,
    Rules,
    Table,
    bind,
    listed_table,
    read_list,
    source_table,
)
from imagedata._labels.siblings import sibling_classes
from imagedata._labels.table import NoSuchColumnError
from imagedata._labels.targets import TargetOptions, locate_targets
from imagedata._source import (
    Access,
    Catalog,
    Reader,
    SmallFile,
    Streams,
    find,
    locate,
    open_catalog,
    unwalked_catalog,
)
from imagedata._storage import Entry

Walk = Literal["always", "never", "if needed"]  # a folder for which a list is given


class _Inputs(NamedTuple):
    """What the table of columns depends on, besides the recipe and the catalog."""

    list_file: SmallFile | None
    siblings: list[list[str]]  # the class names of each split beside the source
    walked: bool = True

    @classmethod
    def from_json(cls, saved: list[Any]) -> "_Inputs":
        file, *rest = saved
        return cls(file and SmallFile(Entry(*file[0]), file[1]), *rest)


@dataclasses.dataclass(frozen=True)
class Recipe:
    sources: list[str]
    labels: str | Frame | None  # the URL of a list file, or the user's table
    rules: Rules
    walk: Walk
    targets: TargetOptions | None = None

    def index(self, access: Access) -> Index:
        list_file = self._list_file(access)
        if self.labels is not None and (index := self._unwalked(access, list_file)):
            return index
        list_url = None if self.labels is None else self.labels if isinstance(self.labels, str) else ""
        located = locate(access.storage, self.sources, access.options, list_url)
        catalog = open_catalog(access, located)
        inputs = _Inputs(list_file, self._siblings(catalog))
        index = self._index(catalog, inputs, located.warnings, lambda: self._table(catalog, inputs))
        pa.default_memory_pool().release_unused()  # or every forked worker would inherit what the build used
        return index

    def table(self, index: Index) -> Table:
        return self._table(index.catalog, _Inputs.from_json(index.info.inputs))

    def _list_file(self, access: Access) -> SmallFile | None:
        if not isinstance(self.labels, str):
            return None
        if (file := SmallFile.at(access, self.labels)).entry.is_dir:
            raise SourceError(
                f"{file.name} is a folder, but labels= takes a list file. A folder of masks goes in masks=, "
                "and one of XML or YOLO files in boxes=."
            )
        return file

    def _table(self, catalog: Catalog, inputs: _Inputs) -> Table:
        # Masks or boxes are the labels, so the table only gives the images and the other columns.
        rules = (
            dataclasses.replace(self.rules, labelled=False, label_field=()) if self.targets else self.rules
        )
        if self.labels is None:
            return source_table(catalog, rules, inputs.siblings)
        finder = Finder(catalog, self.rules.under) if inputs.walked else None
        # Records have an image field of their own, and then the option is theirs.
        image_field = None if catalog.roles else catalog.access.options.image_field
        listing = self._listing(catalog.access, inputs.list_file, finder, image_field)
        return listed_table(catalog, listing, finder, rules, inputs.siblings)

    def _listing(
        self, access: Access, file: SmallFile | None, finder: Finder | None, image_field: str | None
    ) -> Listing:
        if file:
            return read_list(file, access, finder, self.rules, image_field)
        assert isinstance(self.labels, Frame)
        return self.labels.listing(finder, self.rules, image_field)

    def _unwalked(self, access: Access, list_file: SmallFile | None) -> Index | None:
        """The index of a list over a folder that is not walked, or None if this is not such a case."""
        if self.walk == "always" or self.targets or len(self.sources) > 1:
            return None
        try:
            if not (root := find(access.storage, self.sources[0]).entry).is_dir:
                return None
            listing = self._listing(access, list_file, None, access.options.image_field)
            if self.walk == "if needed":  # for ids without a suffix, or a folder of shards
                access.storage.stat(
                    folder.make_span(root.url, listing.paths[0].as_py(), CatalogRow(0, 0, 0, 0, 0, 0)).url
                )
        except SourceError as error:
            if self.walk == "never" and not isinstance(error, SourceNotFoundError):
                raise
            return None
        if not all(field_names.match(listing.columns, name) for name in self.rules.label_names):
            return None  # class folders and side files are only seen in a walk
        catalog = unwalked_catalog(access, root, listing.paths)
        inputs = _Inputs(list_file, [], walked=False)
        return self._index(catalog, inputs, [], lambda: listed_table(catalog, listing, None, self.rules, []))

    def _siblings(self, catalog: Catalog) -> list[list[str]]:
        rules, access = self.rules, catalog.access
        is_settled = rules.classes or rules.dtype == "str" or rules.subfolder_suffixes is not None
        by_folder = rules.label_field == FOLDER and not catalog.roles
        if (
            len(self.sources) > 1
            or is_settled
            or not rules.labelled
            or self.targets
            or (self.labels is not None and not by_folder)
        ):
            return []

        def catalog_at(url: str) -> Catalog:
            return open_catalog(access, locate(access.storage, [url], access.options))

        return sibling_classes(self.sources[0], catalog, catalog_at, self._class_names)

    def _class_names(self, catalog: Catalog) -> list[str] | None:
        """The names in a split's label column, if they alone make its classes. None if its labels are folders."""
        if not catalog.roles and (
            self.rules.label_field == FOLDER or (not catalog.is_stream and not self.rules.label_field)
        ):
            return None

        def build() -> tuple[pa.Table, bool]:
            rules = dataclasses.replace(self.rules, missing=-1)  # a test split may well lack labels
            try:
                table = source_table(catalog, rules, [])
                found = (
                    None if table.label_field in (FOLDER, ()) and not catalog.roles else bind(table, rules)
                )
            except NoSuchColumnError:
                return with_metadata(pa.table({}), []), False
            names = found and (found.classes if found.are_sorted else [])
            return with_metadata(pa.table({}), names), bool(found and found.is_unversioned)

        key = digest("class names", catalog.saved_as, catalog.affixes, dataclasses.asdict(self.rules))
        return read_metadata(_saved(key, build, catalog.access)[0])

    def _index(
        self, catalog: Catalog, inputs: _Inputs, warnings: list[str], table_of: Callable[[], Table]
    ) -> Index:
        located = locate_targets(self.targets, catalog) if self.targets else None

        def build() -> tuple[pa.Table, bool]:
            table = table_of()
            told = [*warnings, *catalog.warnings, *self._unused_options(catalog), *table.warnings]
            info = IndexInfo(None, [], None, told, catalog.saved_as, catalog.name, catalog.affixes, inputs)
            if located:
                kept, columns, about, classes, more = located.index(
                    catalog, table, self.rules, self.labels is not None
                )
                info = info._replace(
                    classes=classes, label_columns=[about.field or ""], warnings=[*told, *more], targets=about
                )
                return _index_table(table, kept, columns, info), False
            found = bind(table, self.rules, set().union(*inputs.siblings))
            info = info._replace(
                classes=found.classes,
                label_columns=list(found.columns),
                label_origin=found.origin,
                warnings=[*told, *found.warnings],
            )
            columns = {} if found.labels is None else {"label": found.labels}
            return _index_table(table, found.kept, columns, info), found.is_unversioned

        frame = self.labels.digest() if isinstance(self.labels, Frame) else None
        options = [
            each and dataclasses.asdict(each) for each in (catalog.access.options, self.rules, self.targets)
        ]
        versions = [inputs, frame, located and located.version]
        key = digest("labelled", catalog.saved_as, catalog.name, catalog.affixes, options, warnings, versions)
        return Index(*_saved(key, build, catalog.access), catalog, located.catalog if located else None)

    def _unused_options(self, catalog: Catalog) -> list[str]:
        options, is_pairs = catalog.access.options, isinstance(self.labels, Frame) and self.labels.is_pairs
        has_text = isinstance(self.labels, str) or self.rules.label_field or catalog.is_stream
        has_boxes = self.targets and self.targets.kind == "boxes"
        is_encoded = (
            (options.raw_shape or options.raw_dtype) and catalog.roles and _holds_encoded_images(catalog)
        )
        may_be_raw = catalog.roles or self.labels is not None  # a list may name .npy files
        unused = {
            "key_field": options.key_field and not catalog.roles,
            "image_field": options.image_field and is_pairs and not catalog.roles,
            "raw_shape": options.raw_shape and (is_encoded or not may_be_raw),
            "raw_dtype": options.raw_dtype and (not catalog.roles or catalog.is_packed_archive or is_encoded),
            "metadata_encoding": options.metadata_encoding != "utf-8"
            and not self.targets
            and catalog.format not in ("zip", "tar"),
            "encoding": self.rules.encoding not in ("utf-8", "utf-8-sig") and not (has_text or has_boxes),
        }
        return [
            f"{catalog.name}: {name}= does not apply to this source, and has no effect. Leave it out."
            for name, is_unused in unused.items()
            if is_unused
        ]


def _holds_encoded_images(catalog: Catalog) -> bool:
    """Judged by the first record. Raw masks take their size from raw_shape= too."""
    if catalog.access.options.mask_field or not len(catalog.table):
        return False
    reader = Reader(catalog)
    try:
        return not isinstance(reader.extract(0, reader.fetch([0], Streams())[0]), np.ndarray)
    except Error:  # reading the sample will say so
        return False


def _index_table(
    table: Table, kept: np.ndarray | None, columns: dict[str, pa.Array], info: IndexInfo
) -> pa.Table:
    if kept is None or len(kept) == len(table.rows):
        return with_metadata(pa.table({"row": as_arrow(table.rows)} | columns), info)
    return with_metadata(
        pa.table({"row": as_arrow(table.rows[kept]), "place": as_arrow(kept)} | columns), info
    )


def _saved(key: str, build: Callable[[], tuple[pa.Table, bool]], access: Access) -> tuple[pa.Table, str]:
    """The saved table with its key. `build` also says whether what it read may change without changing `key`.

    So it is with side files in a folder whose listing has no times. They are read at every ``open``, and the
    table is saved under a digest of itself, for the workers.
    """
    build = functools.cache(build)

    def unless_unversioned() -> pa.Table:
        table, is_unversioned = build()
        return pa.table({}) if is_unversioned else table

    if (table := load_or_build(key, unless_unversioned, access.store)).schema.metadata:
        return table, key
    table = build()[0]
    key = digest(key, read_metadata(table), *table.columns)
    return load_or_build(key, lambda: table, access.store), key
