"""A list of images with its columns, from a file or from memory, joined to the source's rows."""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._errors import SourceError, SourceNotFoundError, printable
from imagedata._formats import field_names
from imagedata._labels import checks, numbers
from imagedata._labels.rules import LabelField, LabelRules
from imagedata._labels.table import Column, SampleTable
from imagedata._layouts import SiblingClasses, make_base_table
from imagedata._limits import Limits
from imagedata._lists.path_matcher import AMBIGUOUS, PathMatcher
from imagedata._source import Catalog


class ImageList(NamedTuple):
    name: str
    paths: pa.Array
    where: Callable[[int], str]  # names a row for a message
    columns: dict[str, Column]
    path_column: str
    candidates: list[str]  # the columns whose type a label can have
    has_header: bool = True
    label_field: LabelField | None = None  # where the list itself says which is the label


def make_distinct(headings: list[str]) -> list[str]:
    """Give each heading that repeats the number of its column, so that an option can name it."""
    uses = collections.Counter(headings)
    return [name if uses[name] == 1 else f"{name}#{number}" for number, name in enumerate(headings, 1)]


def check_row_count(name: str, count: int, limits: Limits) -> None:
    if not count:
        raise SourceError(f"{name}: the list names no images. Check that it is the right file.")
    limits.check("members", count, "it has {:,} rows", name)


def make_list_table(
    catalog: Catalog,
    image_list: ImageList,
    matcher: PathMatcher | None,
    rules: LabelRules,
    siblings: SiblingClasses,
) -> SampleTable:
    """Join a list to the catalog. `matcher` is None if the catalog was made from this list, row for row."""
    rows, warnings = np.arange(len(image_list.paths)), list[str]()
    if matcher:
        rows, warnings = _find_rows(image_list, matcher, catalog.name)
    source = make_base_table(catalog, rows, rules, siblings)
    table = dataclasses.replace(
        source,
        name=image_list.name,
        where=image_list.where,
        columns=image_list.columns,
        hidden=[image_list.path_column, *(name for name in source.hidden if name not in image_list.columns)],
        warnings=warnings,
    )
    if table.label_field is not None:
        return table
    if image_list.label_field is not None:
        return dataclasses.replace(table, label_field=image_list.label_field)
    candidates = _find_filled_candidates(image_list, warnings)
    return dataclasses.replace(
        table,
        candidates=candidates,
        label_field=_guess_vector_columns(image_list, candidates),
        warnings=warnings,
    )


def _find_rows(image_list: ImageList, matcher: PathMatcher, source: str) -> tuple[np.ndarray, list[str]]:
    rows, warnings = matcher.add_foreign_paths(
        image_list.name,
        image_list.paths,
        matcher.rows(image_list.paths),
        lambda folder: os.path.isabs(folder) and os.path.isdir(folder),
    )
    if not len(failed := np.flatnonzero(rows < 0)):
        return rows, warnings
    first = int(failed[0])
    path, line = image_list.paths[first].as_py(), image_list.where(first)
    if rows[first] == AMBIGUOUS:
        raise SourceError(
            f"{line}: '{printable(path)}' fits several images of {source}, such as "
            f"{field_names.quote(matcher.find_same_names(path)[:2])}. Give its whole path, or open the folder that "
            "is meant."
        )
    more = f", nor are {len(failed) - 1:,} more of the {len(rows):,} listed" if len(failed) > 1 else ""
    raise SourceNotFoundError(
        f"{line}: '{printable(path[:500])}' is not in {source}{more}. {matcher.suggest_key(path)} "
        "Mend the list, or open the folder that its paths start in."
    )


def _find_filled_candidates(image_list: ImageList, warnings: list[str]) -> list[str]:
    """The columns that hold anything. Where the one that is named as the label is empty, no other takes its place."""

    @functools.cache
    def is_empty(name: str) -> bool:
        values = image_list.columns[name].read().values
        return values.null_count == len(values)

    named = [name for name in image_list.candidates if field_names.is_label(name)]
    filled = [name for name in named or image_list.candidates if not is_empty(name)]
    empty = [
        name for name in field_names.find_label_candidates(named or image_list.candidates) if is_empty(name)
    ]
    if empty and image_list.has_header and not field_names.find_label_candidates(filled):
        warnings.append(checks.explain_empty_column(image_list.name, empty[0]))
    return filled


def _guess_vector_columns(image_list: ImageList, candidates: list[str]) -> tuple[str, ...] | None:
    """The columns that can only be one label together: bare numbers after the path, or all 0 and 1."""
    chosen = field_names.find_label_candidates(candidates)
    if len(chosen) < 2:
        return None

    def holds(name: str, test: Callable[[pa.Array], bool]) -> bool:
        return test(image_list.columns[name].read().values)

    if not image_list.has_header:
        is_first = next(iter(image_list.columns)) == image_list.path_column
        return (
            tuple(chosen) if is_first and all(holds(name, numbers.are_numbers) for name in chosen) else None
        )
    if not all(holds(name, numbers.are_bits) for name in chosen):
        return None
    # Among classes, a column of 0 and 1 that is named "key" or "note" is one more class.
    others = [name for name in candidates if field_names.normalise(name) not in field_names.BOOKKEEPING]
    return tuple(name for name in others if name in chosen or holds(name, numbers.are_bits))
