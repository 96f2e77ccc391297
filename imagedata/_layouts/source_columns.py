"""The columns that a source has for any of its rows: fields or side files, and the class folders."""

import functools
from collections.abc import Callable, Collection, Sequence

import numpy as np

from imagedata._errors import SourceError, printable
from imagedata._index import as_arrow, take
from imagedata._labels.rules import FOLDER, LabelRules
from imagedata._labels.table import Column, ColumnValues, SampleTable
from imagedata._layouts.class_folders import find_class_folders
from imagedata._layouts.folder_groups import FolderGroups
from imagedata._layouts.side_files import SideFiles
from imagedata._source import Catalog

SiblingClasses = Sequence[Collection[str]]  # the class names of each split beside the source


def make_base_table(
    catalog: Catalog, rows: np.ndarray, rules: LabelRules, siblings: SiblingClasses
) -> SampleTable:
    """A table of these rows with the columns that the source has for them. No label is chosen yet."""

    def read_folders() -> ColumnValues:
        found = find_class_folders(FolderGroups(catalog), rules, siblings)
        if found.classes is None:
            raise SourceError(
                f'{catalog.name} has no class folders, which label_field="{FOLDER}" asks for. If its only folder '
                "is a class, pass classes=. Otherwise leave label_field= out."
            )
        positions = np.full(len(catalog.table), -1)
        positions[found.rows] = np.arange(len(found.rows))
        return ColumnValues(
            take(as_arrow(found.labels), positions[rows]), found.classes, warnings=found.class_warnings
        )

    more: Callable[[str | None], dict[str, Column]]
    if catalog.roles:
        more, hidden = (lambda _: _make_record_columns(catalog, rows)), _hidden_fields(catalog)
    else:
        more, hidden = SideFiles(catalog, rows, rules).columns, []
    return SampleTable(
        catalog.name,
        rows,
        lambda i: f"{catalog.name}: {printable(catalog.key(rows[i]))}",
        lambda i: catalog.key(rows[i]),
        {},
        more,
        Column(read_folders, "the class folders"),
        label_field=rules.label_field if rules.labelled else (),
        hidden=hidden,
    )


def _hidden_fields(catalog: Catalog) -> list[str]:
    assert catalog.roles
    return [catalog.roles.image, *filter(None, [catalog.roles.key])]


def _make_record_columns(catalog: Catalog, rows: np.ndarray) -> dict[str, Column]:
    records = catalog.records

    def read(name: str) -> ColumnValues:
        values, classes, categories = records.read(name)
        is_all = len(rows) == len(values) and bool((rows[:-1] < rows[1:]).all())
        return ColumnValues(
            values if is_all else take(values, rows),
            classes,
            untyped=name in records.partitions,
            categories=categories,
        )

    return {
        name: Column(functools.partial(read, name), f"the field '{name}' of the records")
        for name in records.fields
    }
