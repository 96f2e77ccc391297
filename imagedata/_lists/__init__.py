"""List files: text as Caffe, pandas, Kaggle and Excel write it, JSON Lines, and Parquet.

The separator, the header and the column of paths are whichever make the cells name images of the source.
`text` splits the lines, `layout` and `path_column` make those choices, and `delimited` gives the columns.
`typed_files` and `frames` handle lists whose columns have types. Each gives an `ImageList`.
"""

import itertools
import re

from imagedata._errors import SourceError
from imagedata._labels.rules import LabelRules
from imagedata._lists import delimited, text, typed_files
from imagedata._lists.frames import Frame
from imagedata._lists.image_list import ImageList, make_list_table
from imagedata._lists.path_matcher import PathMatcher
from imagedata._source import ReadContext, SmallFile

__all__ = ["Frame", "ImageList", "PathMatcher", "make_list_table", "read_list"]

_JSON = re.compile(r'\s*(?:(?:#|//|```).*\n\s*)*(\{\s*["}]|\[\s*[\[{"])')


def read_list(
    source: SmallFile | Frame, context: ReadContext, matcher: PathMatcher | None, rules: LabelRules
) -> ImageList:
    """Read a list of any kind. Without a `matcher`, whatever has an image's suffix counts as a path."""
    # Records have an image field of their own, and then the option is theirs.
    image_field = None if matcher and matcher.catalog.roles else context.options.image_field
    if isinstance(source, Frame):
        return source.to_image_list(matcher, rules, image_field)
    blocks, limits = source.blocks(context), context.options.limits
    blocks = itertools.chain([head := next(blocks, b"")], blocks)
    if head.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        reader = "open_file" if head.startswith(b"ARROW1") else "open_stream"
        raise SourceError(
            f"{source.name}: a file in Arrow's format is not read as labels= or boxes=. Pass "
            f"pyarrow.ipc.{reader}(path).read_all() in place of its path."
        )
    if head.startswith(b"PAR1\x15"):
        frame = typed_files.read_parquet(source.name, b"".join(blocks), limits)
    elif _JSON.match(content := text.decode(source.name, blocks, rules.encoding, limits)):
        frame = typed_files.read_json_lines(source.name, content, limits)
    else:
        return delimited.read(source.name, content, matcher, rules, image_field, limits)
    return frame.to_image_list(matcher, rules, image_field)
