"""Which separator a text list has, where its header is, and which rows are comments."""

import collections
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from imagedata._formats import field_names
from imagedata._index import as_scalar
from imagedata._index.paths import is_image
from imagedata._labels.numbers import is_number
from imagedata._labels.rules import LabelRules
from imagedata._lists.image_list import make_distinct
from imagedata._lists.path_column import (
    HEADING,
    MOST_COLUMNS,
    SNIFFED_ROWS,
    PathScore,
    choose_path_column,
)
from imagedata._lists.path_matcher import PathMatcher
from imagedata._lists.text import AFTER_SUFFIX, SEPARATORS, Grid, split, split_lines

NumberedRows = list[tuple[int, list[str]]]  # each line's number and cells

_HEAD = re.compile(rf"(?:[\r\n]*[^\r\n]+){{0,{4 * SNIFFED_ROWS}}}")
_LIKE_A_PATH = re.compile(r"\S*/\S*\.\w{2,5}|\S+\.(?!name|path|id)[A-Za-z]\w{1,3}")


class TextLayout(NamedTuple):
    separator: str
    header: list[str] | None = None
    image: int = 0  # the column of paths
    first_line: int = 1  # below the titles and the header
    comments_end: float = 0  # the line up to which any row that starts with # and names no image is a comment

    @property
    def by_spaces(self) -> bool:
        return self.separator in (AFTER_SUFFIX, " ")

    def names(self, width: int) -> list[str]:
        """What options call the columns: their headings, or else "1", "2"..."""
        return make_distinct(self.header or [str(number + 1) for number in range(width)])

    def select_body(self, grid: Grid) -> Grid:
        """The rows that are samples: not titles, comments or the header, which recurs where lists were concatenated."""
        kept, firsts = grid.lines >= self.first_line, grid.column(0)
        for i in pc.indices_nonzero(pc.starts_with(firsts, "#")).to_pylist():
            row = grid.row(i)
            is_label = 0 < self.image < len(row) and not self.by_spaces  # as in a set of characters
            is_tight = grid.lines[i] < self.comments_end and not any(map(is_image, row))
            kept[i] &= is_label or not (is_tight or _is_comment(row))
        if self.header and self.image < len(self.header):
            again = pc.equal(grid.column(self.image), as_scalar(self.header[self.image]))
            for i in pc.indices_nonzero(again).to_pylist():
                kept[i] &= grid.row(i) != self.header
        return grid.select(kept)


def _is_comment(row: list[str]) -> bool:
    """Whether a row is a comment. A leading # is not enough, since a file's name may start with one."""
    return (
        row[0].startswith("#") and not any(map(is_image, row)) and (len(row) == 1 or not row[0][1:2].strip())
    )


def detect_layout(
    name: str, text: str, matcher: PathMatcher | None, rules: LabelRules, image_field: str | None
) -> TextLayout:
    head = text[: _HEAD.match(text, 0, 1 << 22).end()]  # type: ignore[union-attr]
    grids = {separator: split(None, head, split_lines(head), separator) for separator in SEPARATORS}
    tops: dict[str, NumberedRows] = {
        separator: [(int(line), grid.row(i)) for i, line in enumerate(grid.lines[:SNIFFED_ROWS])]
        for separator, grid in grids.items()
    }
    seen = {cell for top in tops.values() for _, row in top for cell in row[:MOST_COLUMNS] if cell}
    known = matcher.select_known(seen) if matcher else set()

    def score(top: NumberedRows) -> list[PathScore]:
        rows = [row for _, row in top if not _is_comment(row)]
        positions = range(min(max((len(row) for _, row in top), default=1), MOST_COLUMNS))
        return [
            PathScore.of({row[position] for row in rows if position < len(row)}, known)
            for position in positions
        ]

    scores = {separator: score(top) for separator, top in tops.items()}
    separator = max(SEPARATORS, key=lambda each: max(scores[each])[:3])
    if not any(best := max(scores[separator])):
        return TextLayout(next((each for each in "\t,;" if each in text[:1000]), AFTER_SUFFIX))
    top, image = tops[separator], scores[separator].index(best)

    def names_image(row: list[str]) -> bool:
        """Whether a row names an image.

        A count of lines above the table, as CelebA has, does not, even if an image has that name.
        """
        if image >= len(row) or _is_comment(row):
            return False
        is_count = best.paths and len(row) == 1 and row[0].isdigit()
        return is_image(row[image]) or (row[image] in known and not is_count)

    def is_stray(row: list[str]) -> bool:
        """Whether a row looks like a sample although it names no known image.

        Without a matcher, ending in a number is enough.
        """
        return bool(_LIKE_A_PATH.fullmatch(row[image])) or (matcher is None and is_number(row[-1]))

    start = [names_image(row) for _, row in top].index(True)
    asked = {
        field_names.normalise(word)
        for word in (image_field, *rules.label_names)
        if word and not word.isdigit()
    }
    header, first_line = _find_header(top, start, image, is_stray, asked)
    layout = TextLayout(separator, header, image, first_line, np.inf if best.paths_found else top[start][0])
    names = layout.names(len(scores[separator]))
    return layout._replace(
        image=choose_path_column(name, names, scores[separator], bool(header), rules, image_field)
    )


def _find_header(
    top: NumberedRows, start: int, image: int, is_stray: Callable[[list[str]], bool], asked: set[str]
) -> tuple[list[str] | None, int]:
    """The header above the row `start`, and the line after it. A row whose image is missing is never a title."""

    def has_headings(row: list[str]) -> bool:
        words = map(field_names.normalise, row)
        return any(word in asked or HEADING.fullmatch(word) or field_names.is_label(word) for word in words)

    line, data = top[start][0], [row for _, row in top[start:]]
    width = collections.Counter(map(len, data)).most_common(1)[0][0]
    above, has_suffix = top[:start], is_image(data[0][image])
    # CelebA gives the path no heading.
    if above and not image and width > 4 and len(above[-1][1]) == width - 1:
        above[-1] = (above[-1][0], ["path", *above[-1][1]])
    # A comment is the header only if it fits the columns, as NumPy writes it.
    above = [
        (n, row)
        for n, row in above
        if not row[0].startswith("#")
        or (row[0] != "#" and len(row) == width and (has_suffix or has_headings(row)))
    ]
    above = [(n, [row[0].lstrip("# "), *row[1:]]) for n, row in above if len(row) >= max(width, image + 1)]
    if has_suffix:  # so a row above the first is no data, unless it has some other suffix
        line = next((number for number, row in above if is_stray(row)), line)
        rows = [row for number, row in above if number < line]
        fitting = [row for row in rows if row[image] and (len(row) == width or asked)]
        named = list(filter(has_headings, rows))  # a row of units may follow it
        return (named or fitting or [None])[-1], line  # type: ignore[list-item]
    if headed := [(number, row) for number, row in above if has_headings(row)]:
        return headed[-1][1], headed[-1][0] + 1
    if len(above) == 1 and width > 1:
        row, values = above[0][1], {cell for row in data for cell in row}
        if not any(cell in values or is_number(cell) for cell in row) and not re.search(r"\d", row[image]):
            return row, line
    return None, above[0][0] if above else line
