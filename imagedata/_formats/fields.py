"""Which of a record's fields, or a table's columns, is the image, the label or the key.

A field is chosen unasked only where there is one candidate, or one with a usual name.
"""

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
HEIGHT = ("height", "imageheight", "rows")
WIDTH = ("width", "imagewidth", "cols")
CHANNELS = ("depth", "channels", "nchannels", "imagechannels", "imagedepth")
SHAPE = ("shape", "imageshape", "datashape")
DTYPE = ("dtype", "imagedtype", "datadtype")

_LABEL = ("label", "labels", "imageclasslabel", "imagelabel")
_LIKE_A_LABEL = ("class", "cls", "target", "category", "classid", "classname", "labelid", "labelname")
_NO_LABEL = (
    *(*KEY, *HEIGHT, *WIDTH, *CHANNELS, *SHAPE, *DTYPE),
    *("", "id", "index", "idx", "unnamed0", "indexlevel0", "split", "fold", "kfold", "subset", "set"),
    *("remark", "remarks", "note", "notes", "comment", "comments"),
    *("length", "size", "modificationtime", "format", "imageformat", "imagecolorspace", "imagedata"),
)


def plain(name: str) -> str:
    """A name without the letter case, spaces and punctuation that vary between writers."""
    return re.sub(r"[\W_]+", "", name.casefold())


def usual(names: Collection[str], words: Sequence[str]) -> str | None:
    """The name that stands earliest among `words`."""
    by_word = {plain(name): name for name in names}
    return next((by_word[word] for word in words if word in by_word), None)


def find(where: str, names: Collection[str], wanted: str, option: str) -> str:
    """The field that the user named, in any letter case."""
    matches = [name for name in names if name == wanted]
    matches = matches or [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    if len(matches) != 1:
        count = "several fields" if matches else "no field"
        raise SourceError(f"{where}: {option}={wanted!r} names {count}. It has {listed(names) or 'none'}.")
    return matches[0]


def image_field(where: str, names: Collection[str], candidates: Sequence[str], wanted: str | None) -> str:
    if wanted is not None:
        return find(where, names, wanted, "image_field")
    named = [name for name in candidates if plain(name) in IMAGE]
    if len(chosen := named or candidates) != 1:
        cause = f"{listed(chosen)} could each be the image" if chosen else "no field holds images"
        raise SourceError(f"{where}: {cause}. Pass image_field= with one of {listed(names)}.")
    return chosen[0]


def is_label(name: str) -> bool:
    return plain(name) in (*_LABEL, *_LIKE_A_LABEL)


def label_candidates(candidates: Sequence[str]) -> list[str]:
    """Those with the most usual names, or else all that are not plainly something else."""
    for words in (_LABEL, _LIKE_A_LABEL):
        if named := [name for name in candidates if plain(name) in words]:
            return named
    return [name for name in candidates if plain(name) not in _NO_LABEL]


def label_fields(
    where: str, names: Collection[str], candidates: Sequence[str], wanted: str | tuple[str, ...] | None
) -> str | tuple[str, ...]:
    """One field, several for a vector, or none."""
    if isinstance(wanted, str):
        return find(where, names, wanted, "label_field")
    if wanted is not None:
        return tuple(find(where, names, name, "label_field") for name in wanted)
    if len(chosen := label_candidates(candidates)) > 1:
        raise SourceError(
            f"{where}: {listed(chosen)} could each be the label. Pass label_field= with one of them, "
            "a list of them for a vector, or [] for no labels."
        )
    return chosen[0] if chosen else ()


def key_field(
    where: str, names: Collection[str], candidates: Sequence[str], wanted: str | None
) -> str | None:
    return usual(candidates, KEY) if wanted is None else find(where, names, wanted, "key_field")


def listed(names: Collection[str], most: int = 20) -> str:
    """Names for a message."""
    shown = ", ".join(f"'{printable(name[:200])}'" for name in list(names)[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
