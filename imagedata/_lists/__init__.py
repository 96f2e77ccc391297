"""List files: text as Caffe, pandas, Kaggle and Excel write it, JSON Lines, and Parquet.

The separator, the header and the column of paths are whichever make the cells name images of the source.
`text` splits the lines, `layout` and `path_column` make those choices, and `delimited` gives the columns.
`typed_files` and `frames` handle lists whose columns have types. Each gives an `ImageList`.
"""

import itertools
import re

from imagedata._labels.rules import LabelRules
from imagedata._lists import delimited, text, typed_files
from imagedata._lists.frames import Frame
from imagedata._lists.image_list import ImageList, make_list_table
from imagedata._lists.path_matcher import PathMatcher
from imagedata._source import ReadContext, SmallFile

__all__ = ["Frame", "ImageList", "PathMatcher", "make_list_table", "read_list"]

_JSON = re.compile(r'\s*(?:(?:#|//|```).*\n\s*)*(\{\s*["}]|\[\s*[\[{"])')


def read_list(
    file: SmallFile,
    context: ReadContext,
    matcher: PathMatcher | None,
    rules: LabelRules,
    image_field: str | None,
) -> ImageList:
    """Read a list file of any kind. Without a `matcher`, whatever has an image's suffix counts as a path."""
    blocks, limits = file.blocks(context), context.options.limits
    blocks = itertools.chain([head := next(blocks, b"")], blocks)
    if head.startswith(b"PAR1\x15"):
        return typed_files.read_parquet(file.name, b"".join(blocks), limits).to_image_list(
            matcher, rules, image_field
        )
    content = text.decode(file.name, blocks, rules.encoding, limits)
    if _JSON.match(content):
        return typed_files.read_json_lines(file.name, content, limits).to_image_list(
            matcher, rules, image_field
        )
    return delimited.read(file.name, content, matcher, rules, image_field, limits)
