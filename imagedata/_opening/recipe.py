"""From ``open``'s arguments to the index. A copy of a dataset on another host follows the same recipe."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import numpy as np
import pyarrow as pa

from imagedata._annotations import SamplesToPair, TargetOptions, locate_targets, point_out_objects
from imagedata._dataset.index import DatasetIndex, IndexInfo, TableInputs
from imagedata._errors import SourceError, SourceNotFoundError
from imagedata._formats import field_names, folder
from imagedata._index import as_arrow, digest, load_or_rebuild, with_metadata
from imagedata._labels import FOLDER, LabelRules, SampleTable, choose_labels
from imagedata._layouts import make_source_table
from imagedata._lists import Frame, ImageList, PathMatcher, make_list_table, read_list
from imagedata._opening.pairing import pair_targets
from imagedata._opening.sibling_classes import find_sibling_classes
from imagedata._opening.targets import complete_target_options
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
    targets: TargetOptions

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
        rules = self.rules
        if complete_target_options(self.targets, catalog, rules):
            rules = dataclasses.replace(rules, labelled=False, label_field=())
        if self.labels is None:
            return make_source_table(catalog, rules, inputs.siblings)
        matcher = PathMatcher(catalog, self.rules.under) if inputs.walked else None
        image_list = self._read_list(catalog.context, inputs.list_file, matcher)
        return make_list_table(catalog, image_list, matcher, rules, inputs.siblings)

    def _read_list(
        self, context: ReadContext, file: SmallFile | None, matcher: PathMatcher | None
    ) -> ImageList:
        source = file or self.labels
        assert isinstance(source, SmallFile | Frame)
        return read_list(source, context, matcher, self.rules)

    def _index_without_walking(
        self, context: ReadContext, list_file: SmallFile | None
    ) -> DatasetIndex | None:
        """The index of a list over a folder that is not walked, or None if this is not such a case."""
        if self.walk == "always" or self.targets or len(self.sources) > 1:
            return None
        try:
            if not (root := locate_path(context.storage, self.sources[0]).entry).is_dir:
                return None
            image_list = self._read_list(context, list_file, None)
            if self.walk == "if needed":  # for ids without a suffix, or a folder of shards
                context.storage.stat(folder.make_url(root.url, image_list.paths[0].as_py()))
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
        rules = self.rules
        is_settled = rules.classes or rules.dtype == "str" or rules.subfolder_suffixes is not None
        if is_settled or not rules.labelled or self.targets:
            return []
        if self.labels is not None and (rules.label_field != FOLDER or catalog.roles):
            return find_sibling_classes(self.sources[0], catalog, list_file, rules) if list_file else []
        return find_sibling_classes(self.sources[0], catalog, None, rules) if len(self.sources) == 1 else []

    def _make_index(
        self,
        catalog: Catalog,
        inputs: TableInputs,
        warnings: list[str],
        make_table: Callable[[], SampleTable],
    ) -> DatasetIndex:
        targets = complete_target_options(self.targets, catalog, self.rules)
        located = locate_targets(targets, catalog)

        def build() -> tuple[pa.Table, bool]:
            table = make_table()
            refuse_unused_options(catalog, self.labels, self.rules, targets)
            all_warnings = [*warnings, *catalog.warnings, *table.warnings]
            info = IndexInfo(None, [], None, all_warnings, catalog.ref, inputs)
            if located:
                is_listed, everything = self.labels is not None, np.arange(len(table.rows))
                samples = SamplesToPair(
                    catalog, table, everything, self.rules, is_listed, targets.keep_unpaired
                )
                paired = pair_targets(located, samples, targets)
                info = info._replace(
                    classes=paired[-1].classes,
                    label_columns=[each.info.field or "" for each in paired],
                    warnings=[*all_warnings, *(text for each in paired for text in each.warnings)],
                    targets=[each.info for each in paired],
                )
                columns = {name: column for each in paired for name, column in each.columns.items()}
                return _make_index_table(table, paired[-1].kept, columns, info), paired[-1].is_unversioned
            found = choose_labels(table, self.rules, set().union(*inputs.siblings))
            if self.rules.labelled and self.rules.label_field is None:
                all_warnings += point_out_objects(table, found.labels is not None)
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
            dataclasses.asdict(catalog.context.options),
            dataclasses.asdict(self.rules),
            targets.to_json(),
        ]
        versions = [inputs, frame, [each.version for each in located]]
        key = digest("labelled", catalog.ref, options, warnings, versions)
        return DatasetIndex(
            *load_or_rebuild(key, build, catalog.context.store),
            catalog,
            [each.catalog for each in located],
        )


def _make_index_table(
    table: SampleTable, kept: np.ndarray | None, columns: dict[str, pa.Array], info: IndexInfo
) -> pa.Table:
    if kept is None or len(kept) == len(table.rows):
        rows = {"row": as_arrow(table.rows)}
    else:
        rows = {"row": as_arrow(table.rows[kept]), "place": as_arrow(kept)}
    return with_metadata(pa.table(rows | columns), info)
