"""The usual names of the fields that hold the image, the label and the key."""

import re
from collections.abc import Collection, Sequence

from imagedata._errors import SourceError, printable

IMAGE = (
    *("image", "img", "imageencoded", "encoded", "imageraw", "imgraw", "imagebytes", "imagedata"),
    *("jpeg", "jpg", "png", "content", "data", "bytes", "pixels"),
)
KEY = (
    *("key", "path", "filepath", "imagepath", "imgpath", "filename", "imagefilename", "file", "fname"),
    *("imagename", "imagefile", "imageid", "imagekey", "url", "imageurl", "origin"),
)
IMAGE_PATHS = ("path", "origin")  # in an image's struct
HEIGHT = ("height", "imageheight", "rows")
WIDTH = ("width", "imagewidth", "cols")
CHANNELS = ("depth", "channels", "nchannels", "imagechannels", "imagedepth")
SHAPE = ("shape", "imageshape", "datashape")
DTYPE = ("dtype", "imagedtype", "datadtype")
OBJECT_CLASS = (
    *(
        "label",
        "labels",
        "class",
        "classname",
        "category",
        "categories",
        "categoryname",
        "labelname",
        "classes",
    ),
    *("categoryid", "classid", "labelid", "cls", "name", "type", "celltype", "object", "target"),
)
BOOKKEEPING = ("", "id", "index", "idx", "unnamed0", "indexlevel0", "split", "fold", "kfold", "subset", "set")

PANDAS_INDEX = re.compile(r"__index_level_\d+__")  # the column in which Arrow keeps a DataFrame's index
_LABEL = ("label", "labels", "imageclasslabel", "imagelabel")
_LIKE_A_LABEL = ("class", "cls", "target", "category", "classid", "classname", "labelid", "labelname")
_NO_LABEL = (
    *(*KEY, *HEIGHT, *WIDTH, *CHANNELS, *SHAPE, *DTYPE, *BOOKKEEPING),
    *("remark", "remarks", "note", "notes", "comment", "comments"),
    *("length", "size", "modificationtime", "format", "imageformat", "imagecolorspace", "imagedata"),
)


def normalise(name: str) -> str:
    """A name without the letter case, spaces and punctuation that vary between writers."""
    return re.sub(r"[\W_]+", "", name.casefold())


def find_by_usual_name(names: Collection[str], words: Sequence[str]) -> str | None:
    """The name that matches the earliest of `words`, whatever its case and punctuation."""
    by_word = {normalise(name): name for name in names}
    return next((by_word[word] for word in words if word in by_word), None)


def match(names: Collection[str], wanted: str) -> list[str]:
    """The fields that a user's word may mean: by name, in any letter case, or else by number from 1."""
    matches = [name for name in names if name == wanted]
    matches = matches or [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    return matches or [name for number, name in enumerate(names, 1) if str(number) == wanted]


def find(where: str, names: Collection[str], wanted: str, option: str) -> str:
    """The one field that the user named."""
    if len(matches := match(names, wanted)) != 1:
        count = "several fields" if matches else "no field"
        raise SourceError(f"{where}: {option}={wanted!r} names {count}. It has {quote(names) or 'none'}.")
    return matches[0]


def is_label(name: str) -> bool:
    return normalise(name) in (*_LABEL, *_LIKE_A_LABEL)


def find_label_candidates(names: Sequence[str]) -> list[str]:
    """The names that may be the label's: the most usual ones, or else all that are not plainly something else."""
    for words in (_LABEL, _LIKE_A_LABEL):
        if named := [name for name in names if normalise(name) in words]:
            return named
    return [name for name in names if normalise(name) not in _NO_LABEL]


def quote(names: Collection[str], most: int = 20) -> str:
    """Names for a message."""
    shown = ", ".join(f"'{printable(name[:200])}'" for name in list(names)[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
