"""A list of images with its columns, from a file or from memory, joined to the source's rows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._errors import SourceError, SourceNotFoundError, printable
from imagedata._formats import field_names
from imagedata._labels import numbers
from imagedata._labels.finder import AMBIGUOUS, Finder
from imagedata._labels.rules import LabelField, Rules
from imagedata._labels.source_columns import Siblings, bare_table
from imagedata._labels.table import Column, NoSuchColumnError, Table
from imagedata._source import Catalog


class Listing(NamedTuple):
    name: str
    paths: pa.Array
    where: Callable[[int], str]  # names a row for a message
    columns: dict[str, Column]
    path_column: str
    candidates: list[str]  # the columns whose type a label can have
    has_header: bool = True
    label_field: LabelField | None = None  # where the list itself says which is the label
    is_pairs: bool = False


def listed_table(
    catalog: Catalog, listing: Listing, finder: Finder | None, rules: Rules, siblings: Siblings
) -> Table:
    """Without a `finder`, the catalog was made from this list, row for row."""
    rows = np.arange(len(listing.paths)) if finder is None else _find_rows(listing, finder, catalog.name)
    source = bare_table(catalog, rows, rules, siblings)
    table = dataclasses.replace(
        source,
        name=listing.name,
        where=listing.where,
        columns=listing.columns,
        hidden=[listing.path_column, *(name for name in source.hidden if name not in listing.columns)],
    )
    warnings = []
    if listing.is_pairs and rules.label_field:
        try:
            table.find(rules.label_names[0], "label_field")
        except NoSuchColumnError as error:
            warnings.append(f"{error} So it has no effect: leave it out.")
            table = dataclasses.replace(table, label_field=None)
    if table.label_field is not None:
        return table
    if listing.label_field is not None:
        return dataclasses.replace(table, label_field=listing.label_field, warnings=warnings)
    candidates = _filled_candidates(listing, warnings)
    return dataclasses.replace(
        table, candidates=candidates, label_field=_vector(listing, candidates), warnings=warnings
    )


def _find_rows(listing: Listing, finder: Finder, source: str) -> np.ndarray:
    rows = finder.rows(listing.paths)
    if not len(failed := np.flatnonzero(rows < 0)):
        return rows
    first = int(failed[0])
    path, place = listing.paths[first].as_py(), listing.where(first)
    if rows[first] == AMBIGUOUS:
        raise SourceError(
            f"{place}: '{printable(path)}' fits several images of {source}, such as "
            f"{field_names.quote(finder.namesakes(path)[:2])}. Give its whole path, or open the folder that is meant."
        )
    more = f", nor are {len(failed) - 1:,} more of the {len(rows):,} listed" if len(failed) > 1 else ""
    raise SourceNotFoundError(
        f"{place}: '{printable(path[:500])}' is not in {source}{more}. {finder.hint(path)} "
        "Mend the list, or open the folder that its paths start in."
    )


def _filled_candidates(listing: Listing, warnings: list[str]) -> list[str]:
    """The columns that hold anything. Where the one that is named as the label is empty, no other takes its place."""

    @functools.cache
    def is_empty(name: str) -> bool:
        values = listing.columns[name].read().values
        return values.null_count == len(values)

    named = [name for name in listing.candidates if field_names.is_label(name)]
    filled = [name for name in named or listing.candidates if not is_empty(name)]
    empty = [
        name for name in field_names.find_label_candidates(named or listing.candidates) if is_empty(name)
    ]
    if empty and listing.has_header and not field_names.find_label_candidates(filled):
        warnings.append(
            f"{listing.name}: the column {field_names.quote(empty[:1])} is empty, so there are no labels. "
            "Pass label_field= with another column, or with [] if that is right."
        )
    return filled


def _vector(listing: Listing, candidates: list[str]) -> tuple[str, ...] | None:
    """Unasked only where no column can be something else: bare numbers after the path, or all 0 and 1."""
    chosen = field_names.find_label_candidates(candidates)
    if len(chosen) < 2:
        return None

    def holds(name: str, test: Callable[[pa.Array], bool]) -> bool:
        return test(listing.columns[name].read().values)

    if not listing.has_header:
        is_first = next(iter(listing.columns)) == listing.path_column
        return (
            tuple(chosen) if is_first and all(holds(name, numbers.are_numbers) for name in chosen) else None
        )
    if not all(holds(name, numbers.are_bits) for name in chosen):
        return None
    # Among classes, a column of 0 and 1 that is named "key" or "note" is one more class.
    others = [name for name in candidates if field_names.normalise(name) not in field_names.BOOKKEEPING]
    return tuple(name for name in others if name in chosen or holds(name, numbers.are_bits))
