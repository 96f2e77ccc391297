"""The list file that ``verify`` writes: CSV in which no cell is a formula to a spreadsheet.

Version 1 starts with the one cell ``# imagedata {"version": 1, "classes": ..., "text": ..., "columns": ...}``.
Paths start with ``./``. Classes are written as integers, and text labels between apostrophes.
"""

import csv
import json
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow.compute as pc

from imagedata._errors import SourceError
from imagedata._labels.numbers import parse_numbers
from imagedata._labels.rules import LabelField
from imagedata._labels.table import ColumnValues

_MARK = "# imagedata "
_VERSION = 1


class FirstLine(NamedTuple):
    classes: list[str] | None
    text: bool
    label_field: LabelField

    def restore(self, name: str, cells: ColumnValues, where: Callable[[int], str]) -> ColumnValues:
        """A label's column as it was before it was written."""
        if name not in ([self.label_field] if isinstance(self.label_field, str) else self.label_field):
            return cells
        if self.text:
            return ColumnValues(pc.utf8_slice_codeunits(cells.values, 1, -1))
        return ColumnValues(
            parse_numbers(cells.values, where, decimal_comma=cells.decimal_comma), self.classes
        )


def write(out: TextIO, keys: Iterable[str], labels: np.ndarray | None, classes: list[str] | None) -> None:
    text = labels is not None and labels.dtype.kind == "O"
    columns = (
        []
        if labels is None
        else ["label"]
        if labels.ndim == 1
        else [f"label{i}" for i in range(labels.shape[1])]
    )
    writer = csv.writer(out)
    writer.writerow(
        [_MARK + json.dumps({"version": _VERSION, "classes": classes, "text": text, "columns": columns})]
    )
    writer.writerow(["path", *columns])
    for i, key in enumerate(keys):
        values: Any = [] if labels is None else [f"'{labels[i]}'"] if text else np.atleast_1d(labels[i])
        writer.writerow([f"./{key}", *map(str, values)])


def read_first_line(name: str, text: str) -> tuple[FirstLine | None, str]:
    """What the first line of such a list says, and the text with that line emptied."""
    if not (match := re.match(rf'"{_MARK}([^\r\n]*)"[,;\t]*', text)):
        return None, text
    try:
        about = json.loads(match[1].replace('""', '"'))
        if about["version"] != _VERSION:
            raise SourceError(
                f"{name}: it is version {about['version']!r} of verify's list. Upgrade imagedata to read it."
            )
        columns = tuple(map(str, about["columns"]))
        classes = about["classes"] and list(map(str, about["classes"]))
        first = FirstLine(classes, about["text"], "label" if columns == ("label",) else columns)
    except (json.JSONDecodeError, KeyError, TypeError):
        raise SourceError(
            f"{name}: its first line, which verify wrote, is damaged. Run verify again."
        ) from None
    return first, text[match.end() :]
