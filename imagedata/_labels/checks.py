"""Labels that are all but surely not what the user meant are refused, and doubtful ones get a warning."""

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import ArgumentError, SourceError, printable
from imagedata._formats import column_types, field_names
from imagedata._index import as_numpy, take
from imagedata._labels import numbers
from imagedata._labels.classes import EncodedLabels
from imagedata._labels.rules import FOLDER, LabelRules
from imagedata._labels.table import ColumnValues, SampleTable

USE_PANDAS = "read it with pandas, and pass the DataFrame as labels="

_FEW = 20  # in a smaller set, a class for each sample is not suspicious
_FEW_IN_A_ROW = 8  # fewer labels than this may count up by chance


class _SeparatorGuess(NamedTuple):
    mark: str
    example: str
    is_sure: bool


def explain_empty_column(table: str, column: str) -> str:
    return (
        f"{table}: the column {field_names.quote([column])} is empty, so there are no labels. "
        "Pass label_field= with another column, or with [] if that is right."
    )


def check_label(
    table: SampleTable, name: str, column: ColumnValues, encoded: EncodedLabels, rules: LabelRules
) -> list[str]:
    """Refuse the chosen column, or return warnings, if it does not look like a label."""
    start = f"{table.name}: the label is '{printable(name)}'"
    if rules.classes and rules.dtype == "str" and name != FOLDER:
        raise ArgumentError(
            f"{start}, which label_dtype=str keeps as text, so classes= has no effect. Leave one out."
        )
    if rules.classes or rules.separator or rules.dtype == "str" or rules.subfolder_suffixes is not None:
        return []
    if column_types.is_list(encoded.labels.type):
        return []
    if column.values.type == pa.large_string() and (
        guess := _guess_separator(column.values, encoded.classes, rules)
    ):
        text = (
            f"{start}, whose cells seem to hold several labels, as '{printable(guess.example[:200])}' does. If so, "
            f'pass label_separator="{guess.mark}". If each cell is one '
            + (
                "class, pass classes= with their names."
                if encoded.classes
                else 'number, pass label_dtype="float32".'
            )
        )
        if guess.is_sure:
            raise SourceError(text)
        return [text]
    if column.classes and name != FOLDER:
        return []
    if name != FOLDER and (alike := _find_near_duplicates(encoded.classes or ())):
        return [
            f"{start}, in which {field_names.quote(alike)} are different classes. If they are one, spell them alike. "
            "Otherwise pass classes=."
        ]
    labels = as_numpy(encoded.labels)
    if labels.dtype.kind == "f":
        return []
    distinct = pc.unique(encoded.labels).to_pylist() if not encoded.classes else None
    if distinct is not None and set(distinct) == {-1, 1} and not column.values.null_count:
        return [f'{start}, in which -1 stands for no label. If it is a class, pass classes=["-1", "1"].']
    if distinct is not None and (rules.label_field is not None or field_names.is_label(name)):
        return []
    if distinct is not None and len(labels) >= _FEW_IN_A_ROW and (np.diff(labels) == 1).all():
        raise SourceError(
            f"{start}, which only counts up from {labels[0]}. Pass label_field= with another column, with "
            f'"{FOLDER}" for the class folders, with [] for no labels, or with {name!r} if that is meant.'
        )
    count = len(distinct or encoded.classes or ())
    if len(labels) >= _FEW and count > 0.9 * len(labels) and len(np.unique(labels)) > 0.9 * len(labels):
        example = field_names.quote(encoded.classes or list(map(str, distinct or ())), 2)
        if name == FOLDER:
            remedy = "Pass a list as labels=, or labels=False for none"
        else:
            remedy = (
                f"Pass label_field=, or label_dtype=str for text. To take a part of each cell, {USE_PANDAS}"
            )
        remedy += ". If they are classes, pass classes=" if encoded.classes else ""
        return [f"{start}, which gives {len(labels):,} samples {count:,} classes ({example}). {remedy}."]
    return []


def _find_near_duplicates(classes: Iterable[str]) -> list[str]:
    """Two names that differ only in case, width or a final dot. Single letters may well, as in OCR."""
    firsts: dict[str, str] = {}
    for name in classes:
        plain = unicodedata.normalize("NFKC", name).casefold().strip(" .")
        if len(plain) > 1 and firsts.setdefault(plain, name) != name:
            return [firsts[plain], name]
    return []


def _guess_separator(texts: pa.Array, classes: list[str] | None, rules: LabelRules) -> _SeparatorGuess | None:
    """A character that seems to separate several labels in one cell.

    It surely does if it is a bar, or splits a name into other names or into numbers. It may, if it splits the names
    into fewer parts than there are names, as it also does with "red car", "red bus", "blue car" and so on.
    """
    if classes is None:  # so they were read as numbers, and 0,1 as a decimal
        distinct = pc.unique(texts).drop_null()
        are_pairs = (
            numbers.match_pattern(distinct, "^[01],[01]$").all() and len(distinct) > 1 and not rules.dtype
        )
        return (
            _SeparatorGuess(",", distinct[0].as_py(), bool(numbers.match_pattern(distinct, ",1$").any()))
            if are_pairs
            else None
        )
    names = set(classes)
    for mark in "|;, ":
        split = {name: {part.strip() for part in name.split(mark)} - {""} for name in classes if mark in name}
        split = {name: parts for name, parts in split.items() if len(name.strip(mark).split(mark)) > 1}
        parts = set().union(*split.values()) | (names - split.keys())
        combined = next((name for name in split if split[name] <= names), None)
        is_sure = bool(combined) or mark == "|" or all(map(numbers.is_number, parts))
        if split and (is_sure or len(parts) < len(names)):
            return _SeparatorGuess(mark, combined or next(iter(split)), is_sure)
    return None


def check_repeats(table: SampleTable, kept: np.ndarray | None, labels: pa.Array) -> list[str]:
    """A warning if one image is listed with different labels, as in an export that has a row for each label."""
    rows = table.rows if kept is None else table.rows[kept]
    used = np.zeros(rows.max(initial=0) + 1, bool)
    used[rows] = True
    if np.count_nonzero(used) == len(rows):
        return []
    _, firsts, groups = np.unique(rows, return_index=True, return_inverse=True)
    earlier = take(labels, firsts[groups])
    if column_types.is_list(labels.type):
        mine, theirs = (as_numpy(each.flatten()).reshape(len(rows), -1) for each in (labels, earlier))
        differs = (mine != theirs).any(axis=1)
    else:
        differs = as_numpy(pc.not_equal(labels, earlier))
    differs = differs & (firsts[groups] != np.arange(len(rows)))  # NaN differs even from itself
    if not differs.any() or labels.type == pa.large_string():  # an image may well have several captions
        return []
    first = int(differs.argmax() if kept is None else kept[differs.argmax()])
    return [
        f"{table.where(first)}: '{printable(table.key(first))}' was listed before with another label, and is a "
        f"sample for each. To give it all its labels at once, {USE_PANDAS} with a list for each "
        "image: frame.groupby(path_column, as_index=False)[label_column].agg(list)."
    ]
