"""List files, as Caffe, pandas, Kaggle and Excel write them.

The separator, the header and the column of paths are whichever make the cells name images of the
source. `text` splits the lines, `layout` makes those choices, and the labels are read here.
"""

from array import array

import pyarrow as pa

from imagedata._errors import SourceError
from imagedata._formats import File, Options, cells, fields
from imagedata._labels.classes import Rules, from_text
from imagedata._labels.finder import Finder
from imagedata._labels.listing import Listing
from imagedata._labels.lists import clean
from imagedata._labels.lists.layout import Layout, layout_of
from imagedata._labels.lists.text import decoded, rows

_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def read_list(file: File, finder: Finder | None, rules: Rules, options: Options) -> Listing:
    """Without a `finder`, a path is whatever has an image's suffix."""
    text = decoded(file, rules.encoding, options.limits)
    ours, text = clean.stated(file, text)
    layout = layout_of(file, text, finder, options)
    lines, body = array("q"), []
    as_text = rules.dtype == "str" and not (layout.by_spaces and len(layout.header or ()) > 2)
    for line, row in rows(file, text, layout.separator, verbatim=as_text or ours is not None):
        if line >= layout.first_line and not layout.is_aside(row):
            lines.append(line)
            body.append(row)
    if len(body) > options.limits.members:
        raise file.error(options.limits.refusal("members", f"it has {len(body):,} lines"))
    if not body:
        raise file.error("the list names no images. Check that it is the right file.")
    table = _Table(file, layout, lines, body, rules)
    paths = pa.array(
        [cell.removeprefix("./") if ours else cell.strip() for cell in table.column(layout.image, "path")],
        pa.large_string(),
    )
    labels = table.labels(ours.label_field if ours and options.label_field is None else options.label_field)
    if ours:
        labels = ours.restored(labels)
    return Listing(paths, labels, file.name, lines, ours.classes if ours else None)


class _Table:
    """The rows below the header."""

    def __init__(
        self, file: File, layout: Layout, lines: "array[int]", body: list[list[str]], rules: Rules
    ) -> None:
        self._file, self._layout, self._lines, self._rules = file, layout, lines, rules
        self._body = self._with_phrases(body) if layout.by_spaces else body
        width = len(layout.header or max(self._body, key=len))
        self._names = layout.names(width)
        for i, row in enumerate(self._body):
            if len(row) > width:
                raise self._error(
                    i,
                    f"it has {len(row)} cells, but the header {width}. Quote a text that holds the separator.",
                )

    def column(self, place: int, what: str) -> list[str]:
        column = [row[place] if place < len(row) else "" for row in self._body]
        if not all(column):
            raise self._error(
                column.index(""), f"it has no {what}, though other lines have. Add it, or remove the line."
            )
        return column

    def labels(self, wanted: str | tuple[str, ...] | None) -> pa.Array | None:
        names = self._names
        filled = {place for row in self._body for place, cell in enumerate(row) if cell}
        others = [name for place, name in enumerate(names) if place != self._layout.image and place in filled]
        if wanted is None and self._is_vector(others):
            wanted = tuple(fields.label_candidates(others))
        chosen = fields.label_fields(self._file.name, names, others, wanted)
        if isinstance(chosen, str):
            return self._typed(self.column(names.index(chosen), "label"), self._rules)
        if not chosen:
            return None
        texts = [self.column(names.index(name), f"label {fields.listed([name])}") for name in chosen]
        parts = [
            self._typed([_TRUTHS.get(cell.lower(), cell) for cell in column], Rules()) for column in texts
        ]
        return cells.vectors(parts, chosen, self._file.name)

    def _is_vector(self, others: list[str]) -> bool:
        """Unasked only where no column can be something else: bare numbers after the path, or all 0 and 1."""
        places = [self._names.index(name) for name in fields.label_candidates(others)]
        if len(places) < 2:
            return False
        values = {row[place] for row in self._body for place in places if place < len(row)} - {""}
        if self._layout.header:
            return all(
                _TRUTHS.get(value.lower(), value) in ("0", "1", "0.0", "1.0", "0,0", "1,0")
                for value in values
            )
        return self._layout.image == 0 and all(map(cells.is_number, values))

    def _with_phrases(self, body: list[list[str]]) -> list[list[str]]:
        """Between spaces, a label of several words looks like several labels. Their varying count tells."""
        image, header = self._layout.image, self._layout.header
        if len(header) != image + 2 if header else image:
            return body
        phrases = (
            self._rules.dtype == "str" or bool(header) or len({len(row) for row in body if len(row) > 1}) > 1
        )
        if self._rules.dtype != "str" and any(
            len(row) > image + 1 and cells.is_number(row[image + 1]) for row in body
        ):
            phrases = False
        return [[*row[: image + 1], " ".join(row[image + 1 :])] for row in body] if phrases else body

    def _typed(self, column: list[str], rules: Rules) -> pa.Array:
        return from_text(
            pa.array(column, pa.large_string()), rules, self._place, self._layout.separator == ";"
        )

    def _place(self, i: int) -> str:
        return f"{self._file.name}, line {self._lines[i]}"

    def _error(self, i: int, cause: str) -> SourceError:
        return SourceError(f"{self._place(i)}: {cause}")
