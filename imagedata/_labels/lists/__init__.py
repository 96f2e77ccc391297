"""List files: text as Caffe, pandas, Kaggle and Excel write it, JSON Lines, and Parquet.

The separator, the header and the column of paths are whichever make the cells name images of the source.
`text` splits the lines, `layout` and `path_column` make those choices, and `delimited` gives the columns.
"""

import itertools
import re

from imagedata._labels.finder import Finder
from imagedata._labels.listing import Listing
from imagedata._labels.lists import delimited, frames, text
from imagedata._labels.rules import Rules
from imagedata._source import Access, SmallFile

_JSON = re.compile(r'\s*(?:(?:#|//|```).*\n\s*)*(\{\s*["}]|\[\s*[\[{"])')


def read_list(
    file: SmallFile, access: Access, finder: Finder | None, rules: Rules, image_field: str | None
) -> Listing:
    """Without a `finder`, a path is whatever has an image's suffix."""
    blocks, limits = file.blocks(access), access.options.limits
    blocks = itertools.chain([head := next(blocks, b"")], blocks)
    if head.startswith(b"PAR1\x15"):
        return frames.from_parquet(file.name, b"".join(blocks), limits).listing(finder, rules, image_field)
    content = text.decode(file.name, blocks, rules.encoding, limits)
    if _JSON.match(content):
        return frames.from_json(file.name, content, limits).listing(finder, rules, image_field)
    return delimited.read(file.name, content, finder, rules, image_field, limits)
