"""The table that a source gives by itself: its records, or the images of its tree."""

import dataclasses

from imagedata._errors import SourceError
from imagedata._formats import field_names
from imagedata._formats.base import DAMAGED
from imagedata._index import as_numpy
from imagedata._labels.rules import LabelRules
from imagedata._labels.table import SampleTable
from imagedata._layouts import mask_checks
from imagedata._layouts.source_columns import SiblingClasses, make_base_table
from imagedata._layouts.tree_table import make_tree_table
from imagedata._source import Catalog
from imagedata._storage import urls


def make_source_table(catalog: Catalog, rules: LabelRules, siblings: SiblingClasses) -> SampleTable:
    table = (
        _make_record_table(catalog, rules, siblings)
        if catalog.roles
        else make_tree_table(catalog, rules, siblings)
    )
    if not len(table.rows) and not (rules.subfolder_suffixes is not None and table.folder.read().classes):
        held = field_names.quote(catalog.keys(catalog.rows_in_source()[:3]).to_pylist())
        raise SourceError(
            f"{catalog.name} holds no images{f', only such as {held}' if held else ''}. Check the path. "
            "Images with unusual suffixes can be listed in labels=."
        )
    return table


def _make_record_table(catalog: Catalog, rules: LabelRules, siblings: SiblingClasses) -> SampleTable:
    rows = catalog.rows_in_source()
    table = make_base_table(catalog, rows, rules, siblings)

    def where(i: int) -> str:
        file = catalog.file_of[rows[i]]
        return f"{urls.for_display(catalog.entries[file].url)}, record {rows[i] - catalog.starts[file]}"

    known = catalog.records.fields
    usable = [
        field
        for field in known.values()
        if field.kind in ("text", "value") and field.name not in table.hidden
    ]
    named = [field for field in usable if field.classes and not field.is_list]
    table = dataclasses.replace(
        table,
        where=where,
        columns=table.more_columns(None),
        candidates=[field.name for field in named or usable],
        damaged=(as_numpy(catalog.table["codec"]) == DAMAGED)[rows],
    )
    if not (names := [catalog.records.current_name(name) for name in rules.label_names]):
        is_guess = rules.labelled and rules.label_field is None
        return dataclasses.replace(table, warnings=mask_checks.check_records(catalog) if is_guess else [])
    return dataclasses.replace(
        table, label_field=names[0] if isinstance(rules.label_field, str) else tuple(names)
    )
