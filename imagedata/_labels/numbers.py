"""Numbers that were written as text."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError, printable
from imagedata._index import as_arrow, as_numpy, as_scalar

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
_BOOLEANS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_BIT = rf"(?i)^([01](\.0+|,00?)?(e[+-]?0+)?|{'|'.join(_BOOLEANS)})$"


def is_number(text: str) -> bool:
    return re.match(_DECIMAL, text) is not None


def match_pattern(texts: pa.Array, pattern: str) -> np.ndarray:
    """Which texts match. A null does not."""
    return as_numpy(pc.and_kleene(texts.is_valid(), pc.match_substring_regex(texts, pattern)))


def are_numbers(texts: pa.Array) -> bool:
    return bool(match_pattern(pc.unique(texts).drop_null(), _DECIMAL).all())


def are_bits(values: pa.Array) -> bool:
    """Whether all values that are there are 0 or 1, or words for them."""
    if pa.types.is_nested(values.type) or values.type == pa.large_binary():
        return False
    return bool(match_pattern(pc.unique(values).drop_null().cast(pa.large_string()), _BIT).all())


def booleans_as_digits(texts: pa.Array) -> pa.Array:
    """Replace words such as TRUE and no with 1 and 0."""
    positions = pc.index_in(pc.utf8_lower(texts), as_arrow(list(_BOOLEANS)))
    return pc.coalesce(as_arrow(list(_BOOLEANS.values())).take(positions), texts)


def gaps_as_nulls(texts: pa.Array) -> pa.Array:
    """Replace words such as NA with nulls, if all other cells are numbers."""
    marked = pc.if_else(as_arrow(match_pattern(texts, _NO_VALUE)), pa.nulls(len(texts), texts.type), texts)
    return marked if marked.null_count < len(marked) and are_numbers(marked) else texts


def parse_numbers(texts: pa.Array, where: Callable[[int], str], *, decimal_comma: bool = False) -> pa.Array:
    """Integers if all cells are, else decimals if all are, else the texts. `where(i)` names a cell."""
    coded = texts.dictionary_encode()
    distinct = coded.dictionary

    def first(mask: np.ndarray) -> tuple[str, str]:
        text = distinct[int(mask.argmax())]
        return where(pc.index(texts, text).as_py()), printable(str(text)[:200])

    numbers = pc.replace_substring(distinct, "\u2212", "-")
    for grouped, mark in _GROUPED.items():
        if (marked := match_pattern(numbers, grouped)).any():
            numbers = pc.if_else(as_arrow(marked), pc.replace_substring_regex(numbers, mark, ""), numbers)
    if match_pattern(numbers, _INTEGER).all():
        return pc.utf8_ltrim(numbers, "+").cast(pa.int64()).take(coded.indices)
    decimal = match_pattern(numbers, _DECIMAL)
    if decimal.all():
        commas = match_pattern(numbers, ",")
        doubtful = commas.any() and (not decimal_comma or match_pattern(numbers, r"\.").any())
        if doubtful and match_pattern(numbers, _THOUSANDS)[commas].all():
            raise SourceError(
                "{}: the comma in the label {} may mark decimals or thousands. "
                "Write it with a decimal point, or without the comma.".format(*first(commas))
            )
        numbers = pc.utf8_ltrim(pc.replace_substring(numbers, ",", "."), "+")
        return numbers.cast(pa.float64()).take(coded.indices)
    # Taken as class names, the numbers would all shift.
    if decimal.any() and match_pattern(distinct, _NO_VALUE)[~decimal].all():
        remedy = 'If it marks a missing label, pass missing_label= with "drop" or a number'
    elif decimal[as_numpy(coded.indices.drop_null())].mean() > 0.5:
        remedy = "Mend the line; or, if it holds several labels, pass label_separator="
    else:
        return texts
    line, text = first(~decimal)
    raise SourceError(
        f"{line}: the label '{text}' stands among numbers. {remedy}. If the labels are names, pass classes= "
        "or label_dtype=str."
    )


def blanks_as_nulls(values: pa.Array) -> pa.Array:
    """Empty text and NaN as nulls."""
    if values.type == pa.large_string():
        blank = pc.equal(values, as_scalar(""))
    elif pa.types.is_floating(values.type):
        blank = pc.is_nan(values.cast(pa.float64()))
    else:
        return values
    return pc.if_else(blank, pa.nulls(len(values), values.type), values) if pc.any(blank).as_py() else values
