"""A text list's rows below the header, as columns."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError
from imagedata._index import Texts, as_arrow, as_numpy, as_scalar, take
from imagedata._labels.numbers import blanks_as_nulls, is_number
from imagedata._labels.rules import LabelRules
from imagedata._labels.table import Column, ColumnValues
from imagedata._limits import Limits
from imagedata._lists import clean
from imagedata._lists.image_list import ImageList, check_row_count
from imagedata._lists.layout import TextLayout, detect_layout
from imagedata._lists.path_matcher import PathMatcher
from imagedata._lists.text import Grid, split, split_lines


def read(
    name: str,
    text: str,
    matcher: PathMatcher | None,
    rules: LabelRules,
    image_field: str | None,
    limits: Limits,
) -> ImageList:
    ours, text = clean.read_first_line(name, text)
    lines = split_lines(text)
    for i in np.flatnonzero(np.diff(Texts(lines).bounds) > limits.line_length):
        limits.check("line_length", len(lines[i].as_py()), f"line {i + 1} has {{:,}} characters", name)
    layout = detect_layout(name, text, matcher, rules, image_field)
    as_text = rules.dtype == "str" and not (layout.by_spaces and len(layout.header or ()) > 2)
    grid = layout.select_body(
        split(name, text, lines, layout.separator, verbatim=as_text or ours is not None)
    )
    del lines  # so that their memory serves the columns
    check_row_count(name, len(grid.lines), limits)

    def where(i: int) -> str:
        return f"{name}, line {grid.lines[i]}"

    has_phrases = _has_phrases(grid, layout, rules)
    names = layout.names(layout.image + 2 if has_phrases else int(grid.widths.max()))
    if not has_phrases and len(wide := np.flatnonzero(grid.widths > len(names))):
        cause = f"it has {grid.widths[wide[0]]} cells, but the header {len(names)}"
        raise SourceError(f"{where(wide[0])}: {cause}. Quote a text that holds the separator.")

    @functools.cache
    def cells(position: int) -> ColumnValues:
        joiner = " " if layout.by_spaces else layout.separator
        values = (
            _join_rest_of_row(grid, position, joiner)
            if has_phrases and position > layout.image
            else grid.column(position)
        )
        found = ColumnValues(blanks_as_nulls(values), untyped=True, decimal_comma=layout.separator == ";")
        return ours.restore(names[position], found, where) if ours else found

    paths = blanks_as_nulls(
        pc.utf8_trim_whitespace(grid.column(layout.image)) if as_text else grid.column(layout.image)
    )
    if paths.null_count:
        line = where(int(as_numpy(paths.is_null()).argmax()))
        raise SourceError(f"{line}: it has no path, though other lines have. Add it, or remove the line.")
    columns = {
        heading: Column(functools.partial(cells, position), f"the column '{heading}' of {name}")
        for position, heading in enumerate(names)
    }
    others = [
        heading
        for position, heading in enumerate(names)
        if position != layout.image and not heading.startswith("#")
    ]
    image_list = ImageList(name, paths, where, columns, names[layout.image], others, bool(layout.header))
    if ours:
        return image_list._replace(
            paths=pc.replace_substring_regex(paths, r"^\./", "", max_replacements=1),
            label_field=ours.label_field,
        )
    return image_list


def _has_phrases(grid: Grid, layout: TextLayout, rules: LabelRules) -> bool:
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


def _join_rest_of_row(grid: Grid, position: int, joiner: str) -> pa.Array:
    counts = np.maximum(grid.widths - position, 0)
    offsets = np.append(0, np.cumsum(counts))
    cells = take(
        grid.cells, np.arange(offsets[-1]) + np.repeat(grid.starts + position - offsets[:-1], counts)
    )
    return pc.binary_join(pa.LargeListArray.from_arrays(as_arrow(offsets), cells), as_scalar(joiner))
