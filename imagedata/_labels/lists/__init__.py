"""List files, as Caffe, pandas, Kaggle and Excel write them.

The separator, the header and the column of paths are whichever make the cells name images of the
source. `text` splits the lines, `layout` makes those choices, and `table` reads the labels.
"""

import pyarrow.compute as pc

from imagedata._formats import File, Options
from imagedata._labels.classes import Rules
from imagedata._labels.finder import Finder
from imagedata._labels.listing import Listing
from imagedata._labels.lists import clean
from imagedata._labels.lists.layout import layout_of
from imagedata._labels.lists.table import Table
from imagedata._labels.lists.text import decoded, rows


def read_list(file: File, finder: Finder | None, rules: Rules, options: Options) -> Listing:
    """Without a `finder`, a path is whatever has an image's suffix."""
    ours, text = clean.stated(file, decoded(file, rules.encoding, options.limits))
    layout = layout_of(file, text, finder, options)
    as_text = rules.dtype == "str" and not (layout.by_spaces and len(layout.header or ()) > 2)
    body = layout.body(rows(file, text, layout.separator, verbatim=as_text or ours is not None))
    table = Table(file, layout, body, rules, options.limits)
    paths = table.column(layout.image, "path")
    if not ours:
        return Listing(
            pc.utf8_trim_whitespace(paths), table.labels(options.label_field), file.name, table.lines
        )
    paths = pc.replace_substring_regex(paths, r"^\./", "", max_replacements=1)
    labels = table.labels(ours.label_field if options.label_field is None else options.label_field)
    return Listing(paths, ours.restored(labels), file.name, table.lines, ours.classes)
