"""A list file's text, and its lines as cells.

Arrow's and pandas' CSV readers want equally long rows and lose the line numbers, so lines are split here.
"""

import csv
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError
from imagedata._index import Texts, as_arrow, as_numpy, as_scalar, paths, take
from imagedata._limits import Limits

WHOLE_LINE = ""
AFTER_SUFFIX = "suffix"  # Caffe's way: spaces separate, but not before the end of the path
SEPARATORS = (WHOLE_LINE, "\t", ",", ";", "|", AFTER_SUFFIX, " ")

_PATH = rf"(?i)^(?P<path>(?:.*?(?:{'|'.join(map(re.escape, paths.IMAGE_SUFFIXES))})(?:[\s\p{{Z}}]|$))?)(?P<rest>.*)"
_ROWS_AT_ONCE = 1 << 16  # only this many are Python objects at a time, which take ten times the memory
_WIDEST_CHARACTER = 4


class Grid(NamedTuple):
    """The rows that are not empty, without the empty cells at their ends."""

    lines: np.ndarray
    starts: np.ndarray  # of each row among the cells
    widths: np.ndarray
    cells: pa.Array

    def column(self, position: int) -> pa.Array:
        return take(self.cells, np.where(self.widths > position, self.starts + position, -1))

    def row(self, i: int) -> list[str]:
        return self.cells.slice(self.starts[i], self.widths[i]).to_pylist()

    def select(self, kept: np.ndarray) -> "Grid":
        return Grid(self.lines[kept], self.starts[kept], self.widths[kept], self.cells)


def decode(name: str, blocks: Iterable[bytes], encoding: str, limits: Limits) -> str:
    data, unbroken = bytearray(), 0
    for block in blocks:
        data += block
        end = max(block.rfind(b"\n"), block.rfind(b"\r", -limits.line_length))
        unbroken = len(block) - end - 1 + (unbroken if end < 0 else 0)
        # Stop before a file without lines fills the memory. JSON often has none, and is told that it is JSON.
        if not data.startswith((b"{", b"[")):
            limits.check(
                "line_length", unbroken // _WIDEST_CHARACTER, "a line has {:,} characters or more", name
            )
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise SourceError(
            f"{name}: the list is a workbook or an archive, not text. Save a workbook as CSV UTF-8. For a list in "
            "an archive, add its name to the path."
        )
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise SourceError(
            f"{name}, line {line}: the text is not {encoding.removesuffix('-sig').upper()}. Save it as UTF-8, "
            'or pass encoding= with what it is, such as "cp1252" (Excel), "utf-16" or "cp932".'
        ) from None
    if "\0" in text:
        raise SourceError(
            f'{name}: the list holds NUL characters. If it is UTF-16, pass encoding="utf-16-le".'
        )
    return text


def split_lines(text: str) -> pa.Array:
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    return pc.split_pattern(as_arrow([text]), "\n").flatten()


def split(name: str | None, text: str, lines: pa.Array, separator: str, *, verbatim: bool = False) -> Grid:
    """Split lines into cells. `verbatim` keeps spaces, and makes one cell of all that follows a Caffe path.

    Without a `name` for the message, a wrong quote only ends the rows.
    """
    numbers = np.arange(1, len(lines) + 1)
    if separator == WHOLE_LINE:
        rows = pa.LargeListArray.from_arrays(as_arrow(np.arange(len(lines) + 1)), lines)
    elif separator == AFTER_SUFFIX:
        rows = _split_after_suffix(lines, verbatim)
    elif separator == " " or (rows := _split_simply(lines, separator, '"' in text)) is None:
        numbers, rows = _split_quoted(name, text, separator)
    offsets = as_numpy(rows.offsets).astype(np.int64)
    cells = trimmed = rows.values if separator == AFTER_SUFFIX else pc.utf8_trim_whitespace(rows.values)
    filled = np.flatnonzero(np.diff(Texts(trimmed).bounds))
    has_text = np.diff(np.searchsorted(filled, offsets)) > 0
    if verbatim:
        filled = np.flatnonzero(np.diff(Texts(cells := rows.values).bounds))
    ends = filled[np.searchsorted(filled, offsets[1:][has_text]) - 1] + 1
    return Grid(numbers[has_text], offsets[:-1][has_text], ends - offsets[:-1][has_text], cells)


def _split_after_suffix(lines: pa.Array, verbatim: bool) -> pa.Array:
    lines = pc.utf8_trim_whitespace(lines)
    is_ascii = Texts(lines).data.max(initial=0) < 128  # which splits in half the time
    rows = pc.ascii_split_whitespace(lines) if is_ascii else pc.utf8_split_whitespace(lines)
    is_plain = paths.have_image_suffix(take(rows.values, as_numpy(rows.offsets)[:-1])) & (not verbatim)
    if not len(others := np.flatnonzero(~is_plain & (np.diff(as_numpy(rows.offsets)) > 1))):
        return rows
    path, rest = map(pc.utf8_trim_whitespace, pc.extract_regex(take(lines, others), _PATH).flatten())
    nul, has_path = as_scalar("\0"), pc.not_equal(path, as_scalar(""))
    words = pc.binary_join(pc.utf8_split_whitespace(rest), nul)
    joined = pc.if_else(has_path, pc.binary_join_element_wise(path, rest if verbatim else words, nul), words)
    order = np.arange(len(lines))
    order[others] = len(lines) + np.arange(len(others))
    return take(pa.concat_arrays([rows, pc.split_pattern(joined, "\0")]), order)


def _split_simply(lines: pa.Array, separator: str, has_quotes: bool) -> pa.Array | None:
    """Split with Arrow, which is quick. None if any quotes hold a separator, a line break or a quote."""
    rows = pc.split_pattern(lines, separator)
    cells = pc.ascii_ltrim(rows.values, " ")
    if has_quotes:
        if not pc.all(pc.match_substring_regex(cells, r'^("[^"]*"$|[^"]|$)')).as_py():
            return None
        cells = pc.if_else(pc.starts_with(cells, '"'), pc.ascii_trim(cells, '"'), cells)
    return pa.LargeListArray.from_arrays(rows.offsets.cast(pa.int64()), cells)


def _split_quoted(name: str | None, text: str, separator: str) -> tuple[np.ndarray, pa.Array]:
    lines = (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    numbers, offsets, cells, blocks = [1], [0], list[str](), []
    try:
        for row in reader:
            numbers.append(reader.line_num + 1)
            offsets.append(offsets[-1] + len(row))
            cells += row
            if len(numbers) % _ROWS_AT_ONCE == 0:
                blocks.append(as_arrow(cells))
                cells = []
    except csv.Error as error:
        if name:
            raise SourceError(
                f"{name}, line {numbers[-1]}: {error}. Close each quote, and double one that is part of a text."
            ) from None
    rows = pa.LargeListArray.from_arrays(
        as_arrow(np.array(offsets)), pa.concat_arrays([*blocks, as_arrow(cells)])
    )
    return np.array(numbers[:-1], np.int64), rows
