"""A list's rows below the header, as columns of paths and labels."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError
from imagedata._formats import File, cells, fields
from imagedata._labels.classes import Rules, from_text
from imagedata._labels.lists.layout import Layout
from imagedata._labels.lists.text import Row
from imagedata._limits import Limits

_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_BITS = ("0", "1", "0.0", "1.0", "0,0", "1,0")
_ROWS_AT_ONCE = 1 << 16  # as Python objects, which take ten times the memory


class Table:
    def __init__(self, file: File, layout: Layout, rows: Iterator[Row], rules: Rules, limits: Limits) -> None:
        self._file, self._layout, self._rules = file, layout, rules
        self.lines, self._widths, self._cells = _gathered(file, rows, limits)
        self._starts = np.cumsum(self._widths) - self._widths
        self._phrases = layout.by_spaces and self._has_phrases()
        width = layout.image + 2 if self._phrases else len(layout.header or ()) or int(self._widths.max())
        self._names = layout.names(width)
        if not self._phrases and len(wide := np.flatnonzero(self._widths > width)):
            raise self._error(
                wide[0],
                f"it has {self._widths[wide[0]]} cells, but the header {width}. "
                "Quote a text that holds the separator.",
            )

    def column(self, place: int, what: str) -> pa.Array:
        """Raises if a row has nothing there."""
        column = self._column(place)
        if (empty := pc.index(column, "").as_py()) >= 0:
            raise self._error(
                empty, f"it has no {what}, though other lines have. Add it, or remove the line."
            )
        return column

    def labels(self, wanted: str | tuple[str, ...] | None) -> pa.Array | None:
        names = self._names
        others = [
            name for place, name in enumerate(names) if place != self._layout.image and self._is_used(place)
        ]
        if wanted is None and self._is_vector(others):
            wanted = tuple(fields.label_candidates(others))
        chosen = fields.label_fields(self._file.name, names, others, wanted)
        if isinstance(chosen, str):
            return self._typed(self.column(names.index(chosen), "label"), self._rules)
        if not chosen:
            return None
        texts = [self.column(names.index(name), f"label {fields.listed([name])}") for name in chosen]
        return cells.vectors(
            [self._typed(_as_digits(each), Rules()) for each in texts], chosen, self._file.name
        )

    def _column(self, place: int) -> pa.Array:
        if self._phrases and place > self._layout.image:
            rows = pa.LargeListArray.from_arrays(np.append(self._starts, len(self._cells)), self._cells)
            return pc.binary_join(pc.list_slice(rows, place), pa.scalar(" ", pa.large_string()))
        return self._cells.take(pa.array(self._starts + place, mask=self._widths <= place)).fill_null("")

    def _present(self, place: int) -> pa.Array:
        """A column's cells, from the rows that reach it."""
        return self._cells.take(self._starts[self._widths > place] + place)

    def _is_used(self, place: int) -> bool:
        return bool(pc.any(pc.not_equal(self._present(place), "")).as_py())

    def _is_vector(self, others: list[str]) -> bool:
        """Unasked only where no column can be something else: bare numbers after the path, or all 0 and 1."""
        columns = [self._present(self._names.index(name)) for name in fields.label_candidates(others)]
        if len(columns) < 2:
            return False
        values = pc.unique(pa.chunked_array(columns))
        if self._layout.header:
            return set(_as_digits(values).to_pylist()) <= {"", *_BITS}
        return self._layout.image == 0 and all(map(cells.is_number, set(values.to_pylist()) - {""}))

    def _has_phrases(self) -> bool:
        """Between spaces, a label of several words looks like several labels. Their varying count tells."""
        image, header = self._layout.image, self._layout.header
        if len(header) != image + 2 if header else image:
            return False
        if self._rules.dtype == "str":
            return True
        varying = len(np.unique(self._widths[self._widths > 1])) > 1
        return bool(header or varying) and not any(
            map(cells.is_number, pc.unique(self._present(image + 1)).to_pylist())
        )

    def _typed(self, column: pa.Array, rules: Rules) -> pa.Array:
        return from_text(column, rules, self._place, self._layout.separator == ";")

    def _place(self, i: int) -> str:
        return f"{self._file.name}, line {self.lines[i]}"

    def _error(self, i: int, cause: str) -> SourceError:
        return SourceError(f"{self._place(i)}: {cause}")


def _gathered(file: File, rows: Iterator[Row], limits: Limits) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    """Each row's line and its count of cells, and all cells one after another."""
    blocks, count = [], 0
    while True:
        lines, widths, texts = [], [], []
        for line, row in itertools.islice(rows, _ROWS_AT_ONCE):
            lines.append(line)
            widths.append(len(row))
            texts += row
        if not lines:
            break
        if (count := count + len(lines)) > limits.members:
            raise file.error(limits.refusal("members", f"it has {count:,} lines or more"))
        blocks.append((np.array(lines), np.array(widths), pa.array(texts, pa.large_string())))
    if not blocks:
        raise file.error("the list names no images. Check that it is the right file.")
    parts = list(zip(*blocks, strict=True))
    return np.concatenate(parts[0]), np.concatenate(parts[1]), pa.concat_arrays(parts[2])


def _as_digits(texts: pa.Array) -> pa.Array:
    """With 1 and 0 for words such as TRUE and no."""
    words, digits = (pa.array(each, pa.large_string()) for each in (_TRUTHS.keys(), _TRUTHS.values()))
    return pc.coalesce(digits.take(pc.index_in(pc.utf8_lower(texts), words)), texts)
