"""A list file's text, and its lines as cells."""

import csv
import io
import itertools
import re
from collections.abc import Iterator

from imagedata._errors import SourceError
from imagedata._formats import File
from imagedata._index.paths import IMAGE_SUFFIXES, is_image
from imagedata._limits import Limits

Row = tuple[int, list[str]]  # a line's number and its cells

WHOLE_LINE = ""
AFTER_SUFFIX = "suffix"  # Caffe's way: spaces separate, but not before the end of the path
SEPARATORS = (WHOLE_LINE, "\t", ",", ";", "|", AFTER_SUFFIX, " ")

_PATH_END = re.compile(rf"(?i)({'|'.join(map(re.escape, IMAGE_SUFFIXES))})\s")
_BLOCK = 1 << 22
_WIDEST_CHARACTER = 4


def decoded(file: File, encoding: str, limits: Limits) -> str:
    data, unbroken = bytearray(), 0
    while block := bytes(file.at(len(data), _BLOCK)):
        data += block
        end = max(block.rfind(b"\n"), block.rfind(b"\r"))
        unbroken = len(block) - end - 1 + (unbroken if end < 0 else 0)
        if unbroken > _WIDEST_CHARACTER * limits.line_length:  # before a file without lines fills the memory
            raise file.error(limits.refusal("line_length", f"a line has {unbroken:,} bytes or more"))
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise file.error("the list is a workbook or an archive, not text. Save it as CSV UTF-8.")
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise SourceError(
            f"{file.name}, line {line}: the text is not {encoding.removesuffix('-sig').upper()}. Save it as UTF-8, "
            'or pass encoding= with what it is, such as "cp1252" (Excel), "utf-16" or "cp932".'
        ) from None
    if "\0" in text:
        raise file.error('the list holds NUL characters. If it is UTF-16, pass encoding="utf-16-le".')
    for number, content in enumerate(_lines(text), 1):
        if len(content) > limits.line_length and len(content.rstrip("\r\n")) > limits.line_length:
            raise file.error(limits.refusal("line_length", f"line {number} has {len(content):,} characters"))
    return text


def rows(file: File, text: str, separator: str, *, verbatim: bool = False) -> Iterator[Row]:
    """The line number and the cells of each row that is not empty, without empty cells at its end.

    `verbatim` keeps the spaces in and after a cell, and all that follows a Caffe path as one cell.
    """
    for number, cells in _split(file, _lines(text), separator, verbatim):
        row = cells if verbatim else list(map(str.strip, cells))
        while row and not row[-1]:
            row.pop()
        if row and (not verbatim or any(map(str.strip, row))):
            yield number, row


def _lines(text: str) -> Iterator[str]:
    """With their ends. In blocks, since a StringIO takes four bytes for each character."""
    blocks = re.finditer(rf"(?s).{{1,{_BLOCK}}}[^\n]*\n?", text)
    return itertools.chain.from_iterable(io.StringIO(block[0], newline="") for block in blocks)


def _split(file: File, lines: Iterator[str], separator: str, verbatim: bool) -> Iterator[Row]:
    if separator == WHOLE_LINE:
        yield from enumerate(([line.rstrip("\r\n")] for line in lines), 1)
    elif separator == AFTER_SUFFIX:  # no csv dialect lets one cell hold the separator without quotes
        for number, line in enumerate(lines, 1):
            words = line.split()
            if words and not verbatim and is_image(words[0]):  # as most lines are, and twice as quick
                yield number, words
                continue
            end = _PATH_END.search(line + " ")
            path, rest = (line[: end.end(1)], line[end.end() :]) if end else ("", line)
            yield number, [path] * bool(path) + ([rest.strip()] if path and verbatim else rest.split())
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise SourceError(
                f"{file.name}, line {start}: {error}. Close each quote, and double one that is part of a text."
            ) from None
