"""Lists that were written into the cells of a text file, as pandas writes Python's lists and NumPy's arrays."""

import ast
import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError, printable
from imagedata._formats import column_types
from imagedata._index import as_numpy
from imagedata._labels.numbers import match_pattern

_TEXT = r"""'(?:[^'\\\n]|\\[^\n])*'|"(?:[^"\\\n]|\\[^\n])*" """.strip()
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_WORDS = {"True": 1, "False": 0, "true": 1, "false": 0, "None": None, "null": None, "nan": None, "NaN": None}
_VALUE = "|".join([_TEXT, _NUMBER, *_WORDS])
# NumPy's scalars show their type, as in np.int64(3) and np.True_.
_ITEM = rf"(?:np\.\w+\((?:{_VALUE})\)|np\.(?:True|False)_|{_VALUE})"
_ITEMS = rf"\s*{_ITEM}(?:[,\s]+{_ITEM})*[,\s]*"
_BRACKETS = rf"\[(?:{_ITEMS})?\]"
_LIST = rf"^(?:{_BRACKETS}|tensor\({_BRACKETS}\)|\((?:\s*{_ITEM},(?:{_ITEMS})?)?\)|\{{{_ITEMS}\}}|set\(\))$"
_START = rf"^\[[\s\[]*{_ITEM}[,\s]"  # of one that is cut off, abridged with dots, or nested
_TOKEN = re.compile(rf"np\.\w+\(|({_VALUE})")


def parse(texts: pa.Array, classes: Collection[str], where: Callable[[int], str]) -> pa.Array:
    """The cells as lists if that is what they spell, or else as they are. `where(i)` names a cell."""
    coded = texts.dictionary_encode()
    distinct = coded.dictionary
    is_list = match_pattern(distinct, _LIST)
    is_like_list = is_list | match_pattern(distinct, _START)
    if not is_like_list.any() or is_like_list[as_numpy(coded.indices.drop_null())].mean() < 0.5:
        return texts
    if classes and set(distinct.to_pylist()) <= set(classes):
        return texts
    bad = int(np.argmin(is_list))
    try:
        if is_list.all():
            lists = pa.array(
                [
                    [_parse_value(each) for each in _TOKEN.findall(cell) if each]
                    for cell in distinct.to_pylist()
                ]
            )
            return column_types.as_labels(lists, where(0)).take(coded.indices)
        cause = "is no whole and flat list, though the column holds lists"
    except (pa.ArrowException, OverflowError, SyntaxError, ValueError):
        cause = "starts a column of lists that are not all of numbers or all of names"
    raise SourceError(
        f"{where(pc.index(texts, distinct[bad]).as_py())}: '{printable(str(distinct[bad])[:200])}' {cause}. Pass the "
        "DataFrame that was saved as labels=. To keep the cells as they are, pass label_dtype=str or classes=."
    )


def _parse_value(text: str) -> Any:
    if text[0] in "'\"":
        return ast.literal_eval(text)  # it is one quoted text, so this only undoes the escapes
    if text in _WORDS:
        return _WORDS[text]
    return int(text) if text.lstrip("+-").isdigit() else float(text)
