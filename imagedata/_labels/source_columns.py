"""The columns that a source has for any of its rows: fields or side files, and the class folders."""

import functools
from collections.abc import Callable, Collection, Sequence

import numpy as np

from imagedata._errors import SourceError, printable
from imagedata._index import as_arrow, take
from imagedata._labels.folders import from_folders
from imagedata._labels.groups import Groups
from imagedata._labels.rules import FOLDER, Rules
from imagedata._labels.side_files import SideFiles
from imagedata._labels.table import Cells, Column, Table
from imagedata._source import Catalog

Siblings = Sequence[Collection[str]]  # the class names of each split beside the source


def bare_table(catalog: Catalog, rows: np.ndarray, rules: Rules, siblings: Siblings) -> Table:
    """These rows with the columns that the source has for them, of which none is yet the label."""

    def read_folders() -> Cells:
        found = from_folders(Groups(catalog), rules, siblings)
        if found.classes is None:
            raise SourceError(
                f'{catalog.name} has no class folders, which label_field="{FOLDER}" asks for. If its only folder '
                "is a class, pass classes=. Otherwise leave label_field= out."
            )
        places = np.full(len(catalog.table), -1)
        places[found.rows] = np.arange(len(found.rows))
        return Cells(take(as_arrow(found.labels), places[rows]), found.classes, warnings=found.doubts)

    more: Callable[[str | None], dict[str, Column]]
    if catalog.roles:
        more, hidden = (lambda _: _record_columns(catalog, rows)), _hidden_fields(catalog)
    else:
        more, hidden = SideFiles(catalog, rows, rules).columns, []
    return Table(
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


def _record_columns(catalog: Catalog, rows: np.ndarray) -> dict[str, Column]:
    records = catalog.records

    def read(name: str) -> Cells:
        values, classes = records.read(name)
        is_all = len(rows) == len(values) and bool((rows[:-1] < rows[1:]).all())
        return Cells(values if is_all else take(values, rows), classes, untyped=name in records.partitions)

    return {
        name: Column(
            functools.partial(read, name),
            f"the field '{name}' of the records",
            nullable=records.is_nullable(name),
        )
        for name in records.fields
    }
