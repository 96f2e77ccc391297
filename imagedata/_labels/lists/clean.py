"""The list file that ``verify`` writes: CSV in which no cell is a formula to a spreadsheet.

Version 1 starts with the one cell ``# imagedata {"version": 1, "classes": ..., "text": ..., "columns": ...}``.
Paths start with ``./``. Classes are written as integers, and text labels between apostrophes.
"""

import csv
import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._formats import File

_MARK = "# imagedata "
_VERSION = 1


class Stated(NamedTuple):
    classes: list[str] | None
    text: bool
    label_field: str | tuple[str, ...]

    def restored(self, labels: pa.Array | None) -> pa.Array | None:
        if labels is None or not self.text or labels.type != pa.large_string():
            return labels
        return pc.utf8_slice_codeunits(labels, 1, -1)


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


def stated(file: File, text: str) -> tuple[Stated | None, str]:
    """What the first line of such a list says, and the text with that line emptied."""
    if not (match := re.match(rf'"{_MARK}([^\r\n]*)"[,;\t]*', text)):
        return None, text
    try:
        about = json.loads(match[1].replace('""', '"'))
        if about["version"] != _VERSION:
            raise file.error(
                f"it is version {about['version']!r} of verify's list. Upgrade imagedata to read it."
            )
        columns, classes = (
            tuple(map(str, about["columns"])),
            about["classes"] and list(map(str, about["classes"])),
        )
        return Stated(classes, about["text"], "label" if columns == ("label",) else columns), text[
            match.end() :
        ]
    except (json.JSONDecodeError, KeyError, TypeError):
        raise file.error("its first line, which verify wrote, is damaged. Run verify again.") from None
