"""From ``open``'s arguments to the index. A copy of a dataset on another host follows the same recipe."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Literal

import numpy as np
import pyarrow as pa

from imagedata._annotations import TargetOptions, locate_targets
from imagedata._dataset.index import DatasetIndex, IndexInfo, TableInputs
from imagedata._errors import ArgumentError, SourceError, SourceNotFoundError
from imagedata._formats import field_names, folder
from imagedata._index import CatalogRow, as_arrow, digest, load_or_build, read_metadata, with_metadata
from imagedata._labels import FOLDER, LabelRules, SampleTable, choose_labels
from imagedata._labels.table import NoSuchColumnError
from imagedata._layouts import make_source_table
from imagedata._layouts.sibling_splits import find_sibling_classes, list_sibling_splits, select_related
from imagedata._lists import Frame, ImageList, PathMatcher, make_list_table, read_list
from imagedata._opening.unused_options import refuse_unused_options
from imagedata._source import (
    Catalog,
    ReadContext,
    SmallFile,
    locate_path,
    locate_source,
    make_unwalked_catalog,
    open_catalog,
)

Walk = Literal["always", "never", "if needed"]  # a folder for which a list is given


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The arguments of ``open`` that decide which samples there are, and the steps from those to the index."""

    sources: list[str]
    labels: str | Frame | None  # the URL of a list file, or the user's table
    rules: LabelRules
    walk: Walk
    targets: TargetOptions | None = None

    def load_or_build_index(self, context: ReadContext) -> DatasetIndex:
        list_file = self._find_list_file(context)
        if self.labels is not None and (index := self._index_without_walking(context, list_file)):
            return index
        list_url = None if self.labels is None else self.labels if isinstance(self.labels, str) else ""
        located = locate_source(context, self.sources, list_url)
        catalog = open_catalog(context, located)
        inputs = TableInputs(list_file, self._find_sibling_classes(catalog, list_file))
        index = self._make_index(catalog, inputs, located.warnings, lambda: self._make_table(catalog, inputs))
        pa.default_memory_pool().release_unused()  # or every forked worker would inherit what the build used
        return index

    def rebuild_table(self, index: DatasetIndex) -> SampleTable:
        """Make the table of columns that `index` was built from again."""
        return self._make_table(index.catalog, index.info.inputs)

    def _find_list_file(self, context: ReadContext) -> SmallFile | None:
        if not isinstance(self.labels, str):
            return None
        if (file := SmallFile.at(context, self.labels)).entry.is_dir:
            raise SourceError(
                f"{file.name} is a folder, but labels= takes a list file. A folder of masks goes in masks=, "
                "and one of XML or YOLO files in boxes=."
            )
        return file

    def _make_table(self, catalog: Catalog, inputs: TableInputs) -> SampleTable:
        # Masks or boxes are the labels, so the table only gives the images and the other columns.
        rules = (
            dataclasses.replace(self.rules, labelled=False, label_field=()) if self.targets else self.rules
        )
        if self.labels is None:
            return make_source_table(catalog, rules, inputs.siblings)
        matcher = PathMatcher(catalog, self.rules.under) if inputs.walked else None
        image_list = self._read_image_list(catalog.context, inputs.list_file, matcher, _path_field(catalog))
        return make_list_table(catalog, image_list, matcher, rules, inputs.siblings)

    def _read_image_list(
        self,
        context: ReadContext,
        file: SmallFile | None,
        matcher: PathMatcher | None,
        image_field: str | None,
    ) -> ImageList:
        if file:
            return read_list(file, context, matcher, self.rules, image_field)
        assert isinstance(self.labels, Frame)
        return self.labels.to_image_list(matcher, self.rules, image_field)

    def _index_without_walking(
        self, context: ReadContext, list_file: SmallFile | None
    ) -> DatasetIndex | None:
        """The index of a list over a folder that is not walked, or None if this is not such a case."""
        if self.walk == "always" or self.targets or len(self.sources) > 1:
            return None
        try:
            if not (root := locate_path(context.storage, self.sources[0]).entry).is_dir:
                return None
            image_list = self._read_image_list(context, list_file, None, context.options.image_field)
            if self.walk == "if needed":  # for ids without a suffix, or a folder of shards
                context.storage.stat(
                    folder.make_span(root.url, image_list.paths[0].as_py(), CatalogRow(0, 0, 0, 0, 0, 0)).url
                )
        except SourceError as error:
            if self.walk == "never" and not isinstance(error, SourceNotFoundError):
                raise
            return None
        if not all(field_names.match(image_list.columns, name) for name in self.rules.label_names):
            return None  # class folders and side files are only seen in a walk
        catalog = make_unwalked_catalog(context, root, image_list.paths)
        inputs = TableInputs(list_file, [], walked=False)
        return self._make_index(
            catalog, inputs, [], lambda: make_list_table(catalog, image_list, None, self.rules, [])
        )

    def _find_sibling_classes(self, catalog: Catalog, list_file: SmallFile | None) -> list[list[str]]:
        rules, context = self.rules, catalog.context
        is_settled = rules.classes or rules.dtype == "str" or rules.subfolder_suffixes is not None
        if is_settled or not rules.labelled or self.targets:
            return []
        if self.labels is not None and (rules.label_field != FOLDER or catalog.roles):
            return self._read_sibling_lists(catalog, list_file) if list_file else []
        if len(self.sources) > 1:
            return []

        def catalog_at(url: str) -> Catalog:
            return open_catalog(context, locate_source(context, [url]))

        return find_sibling_classes(self.sources[0], catalog, catalog_at, self._read_class_names)

    def _read_sibling_lists(self, catalog: Catalog, own: SmallFile) -> list[list[str]]:
        """The class names that lists such as ``val.csv`` beside ``train.csv`` hold in the same column."""
        context, rules = catalog.context, dataclasses.replace(self.rules, missing="drop")
        files = []
        for url in [] if own.member else list_sibling_splits(context.storage, own.entry.url, folders=False):
            with contextlib.suppress(SourceError):
                files.append(SmallFile.at(context, url))

        def read(file: SmallFile) -> tuple[list[str], list[str]]:
            """The label's columns and its sorted names. A list that cannot be read says so when it is opened."""
            with contextlib.suppress(SourceError, ArgumentError):
                listed = self._read_image_list(
                    context, file, PathMatcher(catalog, rules.under), _path_field(catalog)
                )
                if all(field_names.match(listed.columns, name) for name in rules.label_names):
                    found = choose_labels(make_list_table(catalog, listed, None, rules, []), rules)
                    return list(
                        map(field_names.normalise, found.columns)
                    ), found.classes or [] if found.are_sorted else []
            return [], []

        def build() -> pa.Table:
            columns, names = read(own)
            others = [theirs for same, theirs in map(read, files if names else ()) if same == columns]
            return with_metadata(pa.table({}), select_related(names, others))

        key = digest("sibling lists", catalog.ref, dataclasses.asdict(rules), own, files)
        return read_metadata(load_or_build(key, build, context.store)) if files else []

    def _read_class_names(self, catalog: Catalog) -> list[str] | None:
        """The names in a split's label column, if they alone make its classes. None if its labels are folders."""
        if not catalog.roles and (
            self.rules.label_field == FOLDER or (not catalog.is_stream and not self.rules.label_field)
        ):
            return None

        def build() -> tuple[pa.Table, bool]:
            rules = dataclasses.replace(self.rules, missing=-1)  # a test split may well lack labels
            try:
                table = make_source_table(catalog, rules, [])
                found = (
                    None
                    if table.label_field in (FOLDER, ()) and not catalog.roles
                    else choose_labels(table, rules)
                )
            except NoSuchColumnError:
                return with_metadata(pa.table({}), []), False
            names = found and (found.classes if found.are_sorted else [])
            return with_metadata(pa.table({}), names), bool(found and found.is_unversioned)

        key = digest("class names", catalog.ref, dataclasses.asdict(self.rules))
        return read_metadata(_load_or_build_with_key(key, build, catalog.context)[0])

    def _make_index(
        self,
        catalog: Catalog,
        inputs: TableInputs,
        warnings: list[str],
        make_table: Callable[[], SampleTable],
    ) -> DatasetIndex:
        located = locate_targets(self.targets, catalog) if self.targets else None

        def build() -> tuple[pa.Table, bool]:
            table = make_table()
            refuse_unused_options(catalog, self.labels, self.rules, self.targets)
            all_warnings = [*warnings, *catalog.warnings, *table.warnings]
            info = IndexInfo(None, [], None, all_warnings, catalog.ref, inputs)
            if located:
                kept, columns, target_info, classes, more = located.pair_with_samples(
                    catalog, table, self.rules, self.labels is not None
                )
                info = info._replace(
                    classes=classes,
                    label_columns=[target_info.field or ""],
                    warnings=[*all_warnings, *more],
                    targets=[target_info],
                )
                return _make_index_table(table, kept, columns, info), False
            found = choose_labels(table, self.rules, set().union(*inputs.siblings))
            info = info._replace(
                classes=found.classes,
                label_columns=list(found.columns),
                label_origin=found.origin,
                warnings=[*all_warnings, *found.warnings],
            )
            columns = {} if found.labels is None else {"label": found.labels}
            return _make_index_table(table, found.kept, columns, info), found.is_unversioned

        frame = self.labels.digest() if isinstance(self.labels, Frame) else None
        options = [
            each and dataclasses.asdict(each) for each in (catalog.context.options, self.rules, self.targets)
        ]
        versions = [inputs, frame, located and located.version]
        key = digest("labelled", catalog.ref, options, warnings, versions)
        return DatasetIndex(
            *_load_or_build_with_key(key, build, catalog.context),
            catalog,
            [located.catalog] if located else [],
        )


def _path_field(catalog: Catalog) -> str | None:
    """The column of a list that image_field= names. Records have an image field, and then the option is theirs."""
    return None if catalog.roles else catalog.context.options.image_field


def _make_index_table(
    table: SampleTable, kept: np.ndarray | None, columns: dict[str, pa.Array], info: IndexInfo
) -> pa.Table:
    if kept is None or len(kept) == len(table.rows):
        return with_metadata(pa.table({"row": as_arrow(table.rows)} | columns), info)
    return with_metadata(
        pa.table({"row": as_arrow(table.rows[kept]), "place": as_arrow(kept)} | columns), info
    )


def _load_or_build_with_key(
    key: str, build: Callable[[], tuple[pa.Table, bool]], context: ReadContext
) -> tuple[pa.Table, str]:
    """Load or build a table, and return it with its key. `build` also says whether its input is unversioned.

    Unversioned inputs are side files in a folder whose listing has no times. They are read at every ``open``, and the
    table is saved under a digest of itself, for the workers.
    """
    build = functools.cache(build)

    def unless_unversioned() -> pa.Table:
        table, is_unversioned = build()
        return pa.table({}) if is_unversioned else table

    if (table := load_or_build(key, unless_unversioned, context.store)).schema.metadata:
        return table, key
    table = build()[0]
    key = digest(key, read_metadata(table), *table.columns)
    return load_or_build(key, lambda: table, context.store), key
