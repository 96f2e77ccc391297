"""A text list's rows below the header, as columns."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError
from imagedata._index import Texts, as_arrow, as_numpy, as_scalar, take
from imagedata._labels.finder import Finder
from imagedata._labels.listing import Listing
from imagedata._labels.lists import clean
from imagedata._labels.lists.layout import Layout, layout_of
from imagedata._labels.lists.text import Grid, split, split_lines
from imagedata._labels.numbers import blanks_as_nulls, is_number
from imagedata._labels.rules import Rules
from imagedata._labels.table import Cells, Column
from imagedata._limits import Limits


def read(
    name: str, text: str, finder: Finder | None, rules: Rules, image_field: str | None, limits: Limits
) -> Listing:
    ours, text = clean.read_first_line(name, text)
    lines = split_lines(text)
    for i in np.flatnonzero(np.diff(Texts(lines).bounds) > limits.line_length):
        if (length := len(lines[i].as_py())) > limits.line_length:
            raise SourceError(
                f"{name}: {limits.explain_excess('line_length', f'line {i + 1} has {length:,} characters')}"
            )
    layout = layout_of(name, text, finder, rules, image_field)
    as_text = rules.dtype == "str" and not (layout.by_spaces and len(layout.header or ()) > 2)
    grid = layout.body(split(name, text, lines, layout.separator, verbatim=as_text or ours is not None))
    del lines  # so that their memory serves the columns
    if not len(grid.lines):
        raise SourceError(f"{name}: the list names no images. Check that it is the right file.")
    if len(grid.lines) > limits.members:
        raise SourceError(f"{name}: {limits.explain_excess('members', f'it has {len(grid.lines):,} lines')}")

    def where(i: int) -> str:
        return f"{name}, line {grid.lines[i]}"

    has_phrases = _has_phrases(grid, layout, rules)
    names = layout.names(layout.image + 2 if has_phrases else int(grid.widths.max()))
    if not has_phrases and len(wide := np.flatnonzero(grid.widths > len(names))):
        cause = f"it has {grid.widths[wide[0]]} cells, but the header {len(names)}"
        raise SourceError(f"{where(wide[0])}: {cause}. Quote a text that holds the separator.")

    @functools.cache
    def cells(place: int) -> Cells:
        joiner = " " if layout.by_spaces else layout.separator
        values = _rest(grid, place, joiner) if has_phrases and place > layout.image else grid.column(place)
        found = Cells(blanks_as_nulls(values), untyped=True, decimal_comma=layout.separator == ";")
        return ours.restore(names[place], found, where) if ours else found

    paths = blanks_as_nulls(
        pc.utf8_trim_whitespace(grid.column(layout.image)) if as_text else grid.column(layout.image)
    )
    if paths.null_count:
        line = where(int(as_numpy(paths.is_null()).argmax()))
        raise SourceError(f"{line}: it has no path, though other lines have. Add it, or remove the line.")
    columns = {
        heading: Column(functools.partial(cells, place), f"the column '{heading}' of {name}")
        for place, heading in enumerate(names)
    }
    others = [
        heading
        for place, heading in enumerate(names)
        if place != layout.image and not heading.startswith("#")
    ]
    listing = Listing(name, paths, where, columns, names[layout.image], others, bool(layout.header))
    if ours:
        return listing._replace(
            paths=pc.replace_substring_regex(paths, r"^\./", "", max_replacements=1),
            label_field=ours.label_field,
        )
    return listing


def _has_phrases(grid: Grid, layout: Layout, rules: Rules) -> bool:
    """Whether all that follows the path is one cell. Between spaces, words in varying numbers are a name."""
    image, header = layout.image, layout.header
    if len(header) != image + 2 if header else image:
        return False
    if rules.separator and (
        rules.separator == layout.separator or (layout.by_spaces and not rules.label_field)
    ):
        return True
    if not layout.by_spaces or grid.widths.max() <= image + 2:
        return layout.by_spaces and rules.dtype == "str"
    varying = len(np.unique(grid.widths[grid.widths > 1])) > 1
    firsts = pc.unique(grid.column(image + 1)).drop_null().to_pylist()
    return rules.dtype == "str" or (bool(header or varying) and not any(map(is_number, firsts)))


def _rest(grid: Grid, place: int, joiner: str) -> pa.Array:
    counts = np.maximum(grid.widths - place, 0)
    offsets = np.append(0, np.cumsum(counts))
    cells = take(grid.cells, np.arange(offsets[-1]) + np.repeat(grid.starts + place - offsets[:-1], counts))
    return pc.binary_join(pa.LargeListArray.from_arrays(as_arrow(offsets), cells), as_scalar(joiner))
