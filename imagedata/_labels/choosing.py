"""Picks the label among a table's columns, and applies the rule for samples that lack it."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import ArgumentError, SourceError, printable
from imagedata._formats import column_types, field_names
from imagedata._index import as_arrow, as_numpy, take
from imagedata._labels import checks, list_cells, numbers, vectors
from imagedata._labels.classes import EncodedLabels, encode_labels
from imagedata._labels.rules import LabelField, LabelRules
from imagedata._labels.table import Column, ColumnValues, SampleTable


class ChosenLabels(NamedTuple):
    kept: np.ndarray | None  # the table's samples that were not dropped; None for all
    labels: pa.Array | None
    classes: list[str] | None
    columns: dict[str, Column]  # those that the labels came from
    warnings: list[str]
    are_sorted: bool = False  # whether the classes are merely the names that occur

    @property
    def origin(self) -> str | None:
        """Where the labels came from, for people."""
        origins = [column.origin for column in self.columns.values()]
        return origins[0] + f", and {len(origins) - 1} more" * (len(origins) > 1) if origins else None

    @property
    def is_unversioned(self) -> bool:
        return any(column.unversioned for column in self.columns.values())


def choose_labels(
    table: SampleTable, rules: LabelRules, sibling_classes: Collection[str] = ()
) -> ChosenLabels:
    """Pick and encode the labels of a table's samples. `sibling_classes` are the class names in the other splits."""
    chosen = _choose_label_field(table)
    found = [table.find(name, "label_field") for name in ([chosen] if isinstance(chosen, str) else chosen)]
    read = [_read_labels(table, column, rules) for _, column in found]
    warnings = [text for each in read for text in each.warnings]
    if table.label_field is None and found and read[0].values.null_count == len(table.rows):
        found, warnings = [], [checks.explain_empty_column(table.name, found[0][0])]
    if not found:
        _refuse_label_options(table, rules)
        return ChosenLabels(None, None, list(rules.classes or ()) or None, {}, warnings)
    kept = _check_missing(table, found, read, rules)
    if kept is not None:
        read = [each._replace(values=take(each.values, kept)) for each in read]

    def where(i: int) -> str:
        return table.where(i if kept is None else int(kept[i]))

    if isinstance(chosen, str):
        column = _apply_categories(read[0], rules)
        encoded = _encode_column(column, rules, sibling_classes, table.name, where)
        warnings += checks.check_label(table, found[0][0], column, encoded, rules)
    elif rules.separator:
        raise SourceError(
            f"{table.name}: label_separator= splits one column, but the label has {len(found)}."
        )
    else:
        columns = [_as_numbers(each, where) for each in read]
        encoded = vectors.from_columns(
            columns, [name for name, _ in found], read[0].classes, rules, table.name
        )
    warnings += checks.check_repeats(table, kept, encoded.labels)
    return ChosenLabels(kept, encoded.labels, encoded.classes, dict(found), warnings, encoded.are_sorted)


def _choose_label_field(table: SampleTable) -> LabelField:
    """The column that the user named, or else the only candidate or the one with a usual name."""
    if table.label_field is not None:
        return table.label_field
    if len(chosen := field_names.find_label_candidates(table.candidates)) > 1:
        raise SourceError(
            f"{table.name}: {field_names.quote(chosen)} could each be the label. Pass label_field= with one of them, "
            "a list of them for a vector, or [] for no labels."
        )
    return chosen[0] if chosen else ()


def _refuse_label_options(table: SampleTable, rules: LabelRules) -> None:
    given = {
        "label_separator": rules.separator,
        "missing_label": rules.missing != "error",
        "label_dtype": rules.dtype,
    }
    if option := next(filter(given.get, given), None):
        raise ArgumentError(
            f"{table.name} gives no labels, so {option}= has no effect. Leave it out, or name them with label_field=."
        )


def _read_labels(table: SampleTable, column: Column, rules: LabelRules) -> ColumnValues:
    found = column.read()
    values = column_types.as_labels(found.values, table.name)
    if (
        rules.dtype != "str" or rules.missing != "error"
    ):  # an empty caption is a label, unless a rule is given for it
        values = numbers.blanks_as_nulls(values)
    if rules.dtype != "str" and values.type == pa.large_string():
        if found.untyped and rules.missing != "error":
            values = numbers.gaps_as_nulls(values)
        values = list_cells.parse(values, rules.classes or (), table.where)
    return found._replace(values=values, untyped=found.untyped and values.type == pa.large_string())


def _apply_categories(column: ColumnValues, rules: LabelRules) -> ColumnValues:
    """A categorical column as indices into its categories, unless an option says what its values are."""
    if not column.categories or rules.classes or rules.separator or rules.dtype == "str":
        return column
    if column_types.is_list(column.values.type):
        return column
    indices = pc.index_in(column.values.cast(pa.large_string()), as_arrow(column.categories))
    return ColumnValues(indices.cast(pa.int64()), column.categories)


def _check_missing(
    table: SampleTable, found: Sequence[tuple[str, Column]], read: Sequence[ColumnValues], rules: LabelRules
) -> np.ndarray | None:
    """Refuse samples without a label, unless the rules say what to do. If some are dropped, return those to keep."""
    dropped = np.zeros(len(table.rows), bool)
    for (name, _), each in zip(found, read, strict=True):
        missing = _is_missing(each.values)
        if rules.missing == "drop":
            dropped |= missing
        if table.damaged is not None:
            missing = missing & ~table.damaged
        if missing.any() and rules.missing == "error":
            first, count = int(missing.argmax()), int(missing.sum())
            others = f", nor have {count - 1:,} more of the {len(missing):,} samples" if count > 1 else ""
            raise SourceError(
                f"{table.where(first)}: it has no label in '{printable(name)}'{others}. Add it, or "
                'pass missing_label= with "drop" or with the number to put there.'
            )
    if dropped.all() and len(dropped):
        raise SourceError(
            f"{table.name}: no sample has a label. Check label_field=, or pass [] for no labels."
        )
    return np.flatnonzero(~dropped) if dropped.any() else None


def _is_missing(values: pa.Array) -> np.ndarray:
    missing = as_numpy(values.is_null()).copy()
    if column_types.is_list(values.type) and (items := values.flatten()).null_count:
        missing[as_numpy(pc.list_parent_indices(values).filter(items.is_null()))] = True
    return missing


def _encode_column(
    column: ColumnValues,
    rules: LabelRules,
    sibling_classes: Collection[str],
    name: str,
    where: Callable[[int], str],
) -> EncodedLabels:
    values = column.values
    if rules.separator:
        if column_types.is_list(values.type):
            raise SourceError(f"{name}: the labels are lists already. Leave label_separator= out.")
        texts = column_types.to_names(values, column.classes, name) if column.classes else values
        return vectors.from_texts(texts.cast(pa.large_string()), rules, sibling_classes, name)
    if column_types.is_list(values.type):
        return vectors.from_lists(values, column.classes, rules, sibling_classes, name)
    if column.untyped and rules.dtype != "str":
        # Beside classes=, only plain integers may be indices: 007 is a name.
        distinct = pc.unique(values).drop_null() if rules.classes else None
        if distinct is None or numbers.match_pattern(distinct, "^-?(0|[1-9][0-9]*)$").all():
            values = numbers.parse_numbers(values, where, decimal_comma=column.decimal_comma)
    return encode_labels(values, column.classes, rules, sibling_classes, name)


def _as_numbers(column: ColumnValues, where: Callable[[int], str]) -> pa.Array:
    if not column.untyped:
        return column.values
    texts = numbers.booleans_as_digits(column.values)
    return numbers.parse_numbers(texts, where, decimal_comma=column.decimal_comma)
