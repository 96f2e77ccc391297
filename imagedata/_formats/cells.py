"""Labels that were written as text, or in many types, as one column."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError, printable

_INTEGER = r"^[+-]?[0-9]{1,18}$"
_DECIMAL = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$"
_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2},[0-9]{3}$"
# Numbers in which the marks between thousands cannot be taken for anything else, and those marks.
_GROUPED = {
    r"^[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+\.[0-9]+$": ",",
    r"^[+-]?[1-9][0-9]{0,2}(\.[0-9]{3})+,[0-9]+$": r"\.",
    "^[+-]?[1-9][0-9]{0,2}(['\xa0\u202f][0-9]{3})+([.,][0-9]+)?$": "['\xa0\u202f]",
}
_NO_VALUE = r"(?i)^(#?n/?a|nan|null|none|-?inf|\?|-|#[a-z/0]+[!?])$"


def _matching(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).fill_null(True).to_numpy(zero_copy_only=False)


def is_number(text: str) -> bool:
    return re.match(_DECIMAL, text) is not None


def typed(texts: pa.Array, where: Callable[[int], str], *, decimal_comma: bool = False) -> pa.Array:
    """Integers if all cells are, else decimals if all are, else the texts. `where(i)` names a cell."""
    numbers = pc.replace_substring(texts, "\u2212", "-")
    for grouped, mark in _GROUPED.items():
        if (marked := _matching(numbers, grouped)).sum() > texts.null_count:
            numbers = pc.if_else(marked, pc.replace_substring_regex(numbers, mark, ""), numbers)
    if _matching(numbers, _INTEGER).all():
        return pc.utf8_ltrim(numbers, "+").cast(pa.int64())
    decimal = _matching(numbers, _DECIMAL)
    if decimal.all():
        commas = _matching(numbers, ",")
        doubtful = commas.any() and (not decimal_comma or _matching(numbers, r"\.").any())
        if doubtful and _matching(numbers, _THOUSANDS)[commas].all():
            at = int(commas.argmax())
            raise SourceError(
                f"{where(at)}: the comma in the label {texts[at]} may mark decimals or thousands. "
                "Write it with a decimal point, or without the comma."
            )
        return pc.utf8_ltrim(pc.replace_substring(numbers, ",", "."), "+").cast(pa.float64())
    if decimal.sum() > texts.null_count:
        # Taken as class names, the numbers would all shift.
        at = int(decimal.argmin())
        found = f"{where(at)}: the label '{printable(str(texts[at])[:200])}' stands among numbers"
        if _matching(texts, _NO_VALUE)[~decimal].all() or decimal.mean() > 0.5:
            raise SourceError(
                f"{found}. Mend the line; or, if the labels are names, pass classes= or label_dtype=str."
            )
    return texts


def vectors(columns: Sequence[pa.Array], names: Sequence[str], where: str) -> pa.Array:
    """Columns of numbers, side by side."""
    for column, name in zip(columns, names, strict=True):
        if column.null_count or not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            raise SourceError(
                f"{where}: '{printable(name)}' does not hold a number in every row, so it cannot be part "
                "of a vector. Mend it, or leave it out of label_field=."
            )
    values = np.stack([column.to_numpy() for column in columns], axis=1).astype(np.float64)
    return pa.FixedSizeListArray.from_arrays(values.ravel(), len(columns))


def uniform(labels: pa.Array, where: str) -> pa.Array:
    """Any writer's labels as int64, float64, large_string, or vectors of float64. Nulls stay."""
    kind, types = labels.type, pa.types
    try:
        if types.is_dictionary(kind):
            return uniform(labels.dictionary_decode(), where)
        if types.is_integer(kind) or types.is_boolean(kind) or types.is_null(kind):
            return labels.cast(pa.int64())
        if types.is_floating(kind) or types.is_decimal(kind):
            return labels.cast(pa.float64())
        if is_text(kind) or is_binary(kind):
            return labels.cast(pa.large_string())
        if is_list(kind):
            lengths = pc.unique(pc.list_value_length(labels)).to_pylist()
            values = labels.flatten().cast(pa.float64())
            if len(lengths) == 1 and lengths[0] and not values.null_count:
                return pa.FixedSizeListArray.from_arrays(values, lengths[0])
            raise SourceError(
                f"{where}: the labels are lists of different lengths, which do not fit in one array. "
                "Pass label_field= with another field, or [] for no labels."
            )
        cause = f"they are of type {kind}"
    except pa.ArrowException as error:
        cause = printable(str(error))
    raise SourceError(
        f"{where}: the labels are not numbers, UTF-8 text or vectors of numbers ({cause}). "
        "Pass label_field= with another field, or [] for no labels."
    )


def as_names(labels: pa.Array, stated: list[str], where: str) -> pa.Array:
    """Integers as a dictionary of the names that they index. -1 is no label."""
    values = labels.fill_null(-1).to_numpy()
    check_range(values, len(stated), where)
    return pa.DictionaryArray.from_arrays(
        pa.array(values, mask=values < 0), pa.array(stated, pa.large_string())
    )


def check_range(values: np.ndarray, count: int, where: str) -> None:
    if len(outside := values[(values < -1) | (values >= count)]):
        raise SourceError(
            f"{where}: the label {outside[0]} is no index into the {count} classes. Give a name for every "
            "label from 0 up."
        )


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
