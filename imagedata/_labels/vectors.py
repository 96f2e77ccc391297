"""Labels of several numbers: from several columns, from lists, or from several classes in one cell."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError, printable
from imagedata._formats import column_types
from imagedata._index import as_arrow, as_numpy, as_scalar
from imagedata._labels import numbers
from imagedata._labels.classes import (
    EncodedLabels,
    cast_labels,
    match_integers,
    normalise_name,
    to_class_indices,
)
from imagedata._labels.rules import LabelRules


def from_columns(
    columns: Sequence[pa.Array], names: Sequence[str], stated: list[str] | None, rules: LabelRules, where: str
) -> EncodedLabels:
    for column, name in zip(columns, names, strict=True):
        if column.type not in (pa.int64(), pa.float64()):
            raise SourceError(
                f"{where}: '{printable(name)}' does not hold a number in every row, so it cannot be part "
                "of a vector. Mend it, or leave it out of label_field=."
            )
    return _align_with_classes(
        np.stack([_fill_nulls(column, rules) for column in columns], axis=1), stated, rules, where
    )


def from_texts(
    texts: pa.Array, rules: LabelRules, sibling_classes: Collection[str], where: str
) -> EncodedLabels:
    """Encode cells that hold several labels, with `rules.separator` between them."""
    assert rules.separator
    parts = pc.split_pattern(texts, rules.separator)
    items = pc.utf8_trim_whitespace(parts.flatten())
    kept = as_numpy(pc.not_equal(items, as_scalar("")))
    counts = np.bincount(as_numpy(pc.list_parent_indices(parts))[kept], minlength=len(texts))
    items, offsets = items.filter(as_arrow(kept)), as_arrow(np.append(0, np.cumsum(counts)))
    if len(items) and numbers.are_numbers(items):
        values = numbers.parse_numbers(items, lambda _: where, decimal_comma=True)
        is_vector = len(set(counts[as_numpy(texts.is_valid())].tolist())) == 1 and numbers.are_bits(values)
        if is_vector or values.type == pa.float64():
            items = values.cast(pa.float64())
        elif rules.classes and not set(pc.unique(items).to_pylist()) <= set(rules.classes):
            items = values  # indices into the classes
    lists = pa.LargeListArray.from_arrays(offsets, items, mask=texts.is_null())
    return from_lists(lists, None, rules, sibling_classes, where)


def from_lists(
    lists: pa.Array, stated: list[str] | None, rules: LabelRules, sibling_classes: Collection[str], where: str
) -> EncodedLabels:
    """Lists of classes as vectors of 0 and 1, and lists of equally many numbers as they are."""
    items, present = lists.flatten(), as_numpy(lists.is_valid())
    lengths = pc.unique(pc.list_value_length(lists)).drop_null().to_pylist()
    is_vector = len(lengths) == 1 and lengths[0] > 0 and items.type != pa.large_string()
    # Integers beside class names are indices, unless each list holds a 0 or 1 for every class.
    if items.type == pa.int64() and (stated or rules.classes):
        is_vector = not stated and lengths == [len(rules.classes or ())] and numbers.are_bits(items)
    if is_vector:
        matrix = np.full((len(lists), lengths[0]), rules.filler or 0, np.float64)
        matrix[present] = _fill_nulls(items, rules).reshape(-1, lengths[0])
        return _align_with_classes(matrix, stated, rules, where)
    if items.type == pa.large_string() or (stated and items.type == pa.int64()):
        indices, classes = to_class_indices(items, stated, rules, sibling_classes, where)
    elif rules.classes and items.type == pa.int64():
        indices, classes = match_integers(items, list(rules.classes), where), list(rules.classes)
    else:
        raise SourceError(
            f"{where}: the labels are lists of different lengths, which do not fit in one array. If they hold "
            "the indices of classes, pass classes=. Otherwise pass label_field= with another field, or []."
        )
    codes = as_numpy(indices.fill_null(as_scalar(-1)))
    rows = np.repeat(np.flatnonzero(present), as_numpy(pc.list_value_length(lists).drop_null()))
    matrix = np.zeros((len(lists), len(classes)), np.float32)
    matrix[rows[codes >= 0], codes[codes >= 0]] = 1
    matrix[~present] = rules.filler or 0
    return _encode_matrix(matrix, classes, rules, where)._replace(are_sorted=not (stated or rules.classes))


def _fill_nulls(values: pa.Array, rules: LabelRules) -> np.ndarray:
    return np.where(as_numpy(values.is_null()), rules.filler or 0, as_numpy(values).astype(np.float64))


def _align_with_classes(
    matrix: np.ndarray, stated: list[str] | None, rules: LabelRules, where: str
) -> EncodedLabels:
    """Keep vectors as they are, or reorder their entries if the source names them and classes= gives another order."""
    stated = stated if stated and len(stated) == matrix.shape[1] else None
    classes = list(rules.classes or ()) or stated
    if stated and classes and classes != stated:
        used = np.flatnonzero(matrix.any(axis=0))
        positions = to_class_indices(
            as_arrow([normalise_name(stated[i]) for i in used]), None, rules, (), where
        )[0]
        ordered = np.zeros((len(matrix), len(classes)))
        ordered[:, as_numpy(positions)] = matrix[:, used]
        matrix = ordered
    elif classes and len(classes) != matrix.shape[1]:
        raise SourceError(
            f"{where}: the labels are vectors of {matrix.shape[1]} numbers, which the {len(classes)} names in "
            "classes= do not fit. Give a name for each, or leave it out."
        )
    return _encode_matrix(matrix, classes, rules, where)


def _encode_matrix(
    matrix: np.ndarray, classes: list[str] | None, rules: LabelRules, where: str
) -> EncodedLabels:
    if rules.dtype == "str":
        raise SourceError(
            f"{where}: the labels are vectors, which label_dtype=str does not fit. Leave it out."
        )
    if not matrix.shape[1]:
        raise SourceError(
            f"{where}: no sample has any class. Pass classes=, or label_field=[] for no labels."
        )
    return EncodedLabels(
        column_types.nest(as_arrow(cast_labels(matrix, rules.dtype, where).ravel()), matrix.shape[1:]),
        classes,
    )
