"""Which separator a list has, where its header is, and which column holds the paths."""

import collections
import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from imagedata._errors import SourceError
from imagedata._formats import File, Options, cells, fields
from imagedata._index.paths import is_image
from imagedata._labels.finder import Finder
from imagedata._labels.lists.text import AFTER_SUFFIX, SEPARATORS, Row, rows

Rows = list[Row]

_LOOK_AT = 200  # rows, from the top
_MOST_COLUMNS = 64  # in which paths are looked for
_HEADING = re.compile(r"(.*(id|file|path|name|image|img|photo|picture|key|url)s?)")
_LIKE_A_PATH = re.compile(r"\S*/\S*\.\w{2,5}|\S+\.(?!name|path|id)[A-Za-z]\w{1,3}")
_ROW_NUMBERS = ("", "unnamed0", "index")  # pandas' index, which may look like ids


class _Score(NamedTuple):
    """How well a column names images. Bare ids count last, since labels such as 0 and 1 may fit some too."""

    paths_found: int
    paths: int
    found: int
    distinct: int


class Layout(NamedTuple):
    separator: str
    header: list[str] | None
    image: int  # the column of paths
    first_line: int

    @property
    def by_spaces(self) -> bool:
        return self.separator in (AFTER_SUFFIX, " ")

    def names(self, width: int) -> list[str]:
        """What options call the columns: their headings, or else "1", "2"..."""
        if self.header is None:
            return [str(place + 1) for place in range(width)]
        uses = collections.Counter(self.header)
        return [
            name if uses[name] == 1 or not name else f"{name}#{place + 1}"
            for place, name in enumerate(self.header)
        ]

    def body(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Without what stands above the samples, comments, and the header again where lists were joined."""
        _, header, image, first_line = self
        for row in rows:
            line, texts = row
            if texts[0].startswith("#") and _is_comment(texts):
                is_label = 0 < image < len(texts) and not self.by_spaces  # as in a set of characters
                if not is_label:
                    continue
            if line >= first_line and texts != header:
                yield row


def _is_comment(row: list[str]) -> bool:
    """Not every # starts one: a file's name may."""
    return (
        row[0].startswith("#") and not any(map(is_image, row)) and (len(row) == 1 or not row[0][1:2].strip())
    )


def layout_of(file: File, text: str, finder: Finder | None, options: Options) -> Layout:
    tops = {separator: _top(file, text, separator) for separator in SEPARATORS}
    seen = {cell for top in tops.values() for _, row in top for cell in row[:_MOST_COLUMNS] if cell}
    known = finder.known(seen) if finder else set()

    def score(top: Rows, place: int) -> _Score:
        column = {row[place] for _, row in top if place < len(row) and not _is_comment(row)}
        suffixed = set(filter(is_image, column))
        return _Score(
            len(suffixed & known), len(suffixed), len(column & known), len(column) * bool(column & known)
        )

    scores = {
        separator: [
            score(top, place)
            for place in range(min(max((len(row) for _, row in top), default=1), _MOST_COLUMNS))
        ]
        for separator, top in tops.items()
    }
    separator = max(SEPARATORS, key=lambda each: max(scores[each])[:3])
    if not any(best := max(scores[separator])):
        separator = next((each for each in "\t,;" if each in text[:1000]), AFTER_SUFFIX)
        return Layout(separator, None, 0, 1)
    top, image = tops[separator], scores[separator].index(best)

    def names_image(row: list[str]) -> bool:
        """A count of lines above a table, as CelebA has, may be some image's name too."""
        is_count = best.paths and len(row) == 1 and row[0].isdigit()
        return is_image(row[image]) or (row[image] in known and not is_count)

    def is_stray(row: list[str]) -> bool:
        """Without the source's names to go by, a row that ends in a label may name a file without a suffix."""
        return bool(_LIKE_A_PATH.fullmatch(row[image])) or (finder is None and cells.is_number(row[-1]))

    header, first_line = _header(top, image, names_image, is_stray, options)
    layout = Layout(separator, header, image, first_line)
    return layout._replace(image=_image_column(file, layout, scores[separator], options))


def _top(file: File, text: str, separator: str) -> Rows:
    top: Rows = []
    with contextlib.suppress(SourceError):  # the wrong separator may well misread quotes
        top.extend(itertools.islice(rows(file, text[: 1 << 22], separator), _LOOK_AT))
    return top


def _header(
    top: Rows,
    image: int,
    names_image: Callable[[list[str]], bool],
    is_stray: Callable[[list[str]], bool],
    options: Options,
) -> tuple[list[str] | None, int]:
    """The header and the line after it. A row whose image is missing must never pass for a title."""
    naming = (image < len(row) and not _is_comment(row) and names_image(row) for _, row in top)
    start = list(naming).index(True)
    line, data = top[start][0], [row for _, row in top[start:]]
    width = collections.Counter(map(len, data)).most_common(1)[0][0]
    if (
        start and not image and width > 4 and len(top[start - 1][1]) == width - 1
    ):  # CelebA gives the path no heading
        top = [*top[: start - 1], (top[start - 1][0], ["path", *top[start - 1][1]]), *top[start:]]
    above = [(number, row) for number, row in top[:start] if len(row) >= width and len(row) > image]
    above = [(number, [row[0].lstrip("# "), *row[1:]]) for number, row in above if row[0] != "#"]
    if is_image(data[0][image]):  # so a row above it is no data, unless it has some other suffix
        if strays := [number for number, row in above if is_stray(row)]:
            line = strays[0]
            above = [(number, row) for number, row in above if number < line]
        fitting = [row for _, row in above if row[image] and (len(row) == width or options.label_field)]
        named = [row for _, row in above if _has_headings(row, options)]  # a row of units may follow it
        return (named or fitting or [None])[-1], line  # type: ignore[list-item]
    headed = [(number, row) for number, row in above if _has_headings(row, options)]
    if headed:
        return headed[-1][1], headed[-1][0] + 1
    values = {cell for row in data for cell in row}
    if len(above) == 1 and width > 1:
        row = above[0][1]
        like_data = any(cell in values or cells.is_number(cell) for cell in row) or re.search(
            r"\d", row[image]
        )
        if not like_data:
            return row, line
    return None, above[0][0] if above else line


def _has_headings(row: list[str], options: Options) -> bool:
    asked = options.image_field and fields.plain(options.image_field)
    words = [fields.plain(cell) for cell in row]
    return any(word == asked or _HEADING.fullmatch(word) or fields.is_label(word) for word in words)


def _image_column(file: File, layout: Layout, scores: list[_Score], options: Options) -> int:
    names = layout.names(len(scores))
    if options.image_field is not None:
        return names.index(fields.find(file.name, names, options.image_field, "image_field"))
    places = [place for place, score in enumerate(scores[: len(names)]) if any(score)]
    if layout.header:
        wanted = options.label_field or ()
        labels = {fields.plain(name) for name in ([wanted] if isinstance(wanted, str) else wanted)}
        plain = [fields.plain(name) for name in names]
        places = [
            p for p in places if plain[p] not in (*_ROW_NUMBERS, *labels) and not fields.is_label(plain[p])
        ] or places
        if not any(scores[place].paths_found for place in places):  # so ids, perhaps beside URLs
            places = [p for p in places if scores[p].found and _HEADING.fullmatch(plain[p])] or places
    if any(scores[place].paths for place in places):
        best = max(scores[place][:2] for place in places)
        places = [place for place in places if scores[place][:2] == best]
    elif places and all(scores[places[0]].distinct > scores[place].distinct for place in places[1:]):
        places = places[:1]  # ids, before labels that happen to fit some images too
    usual = [place for place in places if fields.plain(names[place]) in (*fields.KEY, *fields.IMAGE)]
    if len(places) > 1 and len(usual) != 1:
        raise file.error(
            f"the columns {fields.listed([names[place] for place in places])} each name images. "
            "Pass image_field= with one of them."
        )
    return (usual or places or [layout.image])[0]
