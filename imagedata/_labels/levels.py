"""Which level of a tree of folders holds the classes."""

import collections
import re
from collections.abc import Collection, Mapping, Sequence

from imagedata._errors import SourceError, printable
from imagedata._formats.fields import listed
from imagedata._labels.classes import composed
from imagedata._source import SPLITS

_LIKE_A_SPLIT = re.compile(r"(?i)(.*[\W_])?(train(ing)?|val(id(ation)?)?|test(ing)?)([\W_0-9].*|set)?")

Folders = Mapping[str, int]  # how many images each folder holds itself; "" or ending in "/"


def class_level(folders: Folders, known: Collection[str] = ()) -> str | None:
    """The folder whose subfolders are the classes, below any wrapping ones. None if there are no classes."""
    level = ""
    while True:
        tops = top_folders(folders, level)
        if tops.pop("", 0) >= tops.total():
            return None
        if len(tops) > 1 or class_name(only := next(iter(tops))) in known:
            return level
        level += only + "/"


def class_names(folders: Folders, known: Collection[str] = ()) -> set[str]:
    level = class_level(folders, known)
    return set() if level is None else {class_name(name) for name in top_folders(folders, level) if name}


def split_classes(own: Folders, others: Sequence[Folders]) -> list[set[str]]:
    """The classes of each other split. A split's only folder is no wrapping one if it is a class in another."""
    known = set().union(*map(class_names, [own, *others]))
    return [class_names(folders, known) for folders in others]


def wrappers_of(
    name: str, parts: Mapping[int, Folders], stems: list[str], known: Collection[str]
) -> dict[int, str]:
    """Each part's own wrapping folder. One that holds a single class with subfolders looks just the same."""
    unwrapped = [class_names(folders) for folders in parts.values() if class_level(folders) == ""]
    known = {*known}.union(*unwrapped)
    levels = {
        file: level for file, folders in parts.items() if (level := class_level(folders, known)) is not None
    }
    if len(set(levels.values())) < 2:
        return dict.fromkeys(parts, next(iter(levels.values()), ""))
    for file, level in levels.items():
        below = class_names(parts[file], known)
        if level not in ("", f"{stems[file]}/") and below.isdisjoint(known):
            raise SourceError(
                f"{name}: its parts start with different folders, so the classes may be those, such as "
                f"{listed([level[:-1]])}, or the ones in them, such as {listed(sorted(below), 2)}. Pass classes=."
            )
    return {file: levels.get(file, "") for file in parts}


def refuse_splits(name: str, folders: Folders, level: str) -> None:
    """A folder that is only named like a split may be a class, as a train is among vehicles."""
    named = sorted(top for top in top_folders(folders, level) if _LIKE_A_SPLIT.fullmatch(top))
    with_classes = [
        top
        for top in named
        if class_level({path: n for path, n in folders.items() if path.startswith(f"{level}{top}/")})
        is not None
    ]
    plain = [top for top in named if top.lower() in SPLITS]
    if len(plain) > 1 or len(with_classes) > 1 or set(plain) & set(with_classes):
        example = level + (with_classes or plain)[0]
        raise SourceError(
            f"{name} holds splits ({listed(named)}), not classes. Open one of them, by adding "
            f"/{printable(example)} to the path. If they are classes, pass classes=."
        )


def top_folders(folders: Folders, level: str) -> collections.Counter[str]:
    """The images under each subfolder of `level`, and under "" those that lie in it themselves."""
    tops = collections.Counter[str]()
    for folder, images in folders.items():
        if folder.startswith(level):
            tops[folder[len(level) :].partition("/")[0]] += images
    return tops


def class_name(folder: str) -> str:
    return composed(folder.removesuffix(".tar"))  # ImageNet has a tar for each class
