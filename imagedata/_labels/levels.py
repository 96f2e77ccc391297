"""Which level of a tree of folders holds the classes."""

import collections
from collections.abc import Collection, Mapping, Sequence

from imagedata._errors import SourceError, printable
from imagedata._formats.fields import listed
from imagedata._labels.classes import composed
from imagedata._source import SPLITS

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


def split_classes(splits: Sequence[Folders]) -> set[str]:
    """The classes of all splits. A split's only folder is no wrapping one if it is a class in another."""
    known = set().union(*map(class_names, splits))
    return set().union(*(class_names(folders, known) for folders in splits))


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
    splits = sorted(top for top in top_folders(folders, level) if top.lower() in SPLITS)
    # One alone may be a class, as among vehicles, unless it has classes of its own.
    below = top_folders(folders, f"{level}{splits[0]}/") if splits else collections.Counter()
    if len(splits) > 1 or (len(below) > 1 and "" not in below):
        raise SourceError(
            f"{name} holds splits ({listed(splits)}), not classes. Open one of them, such as "
            f"{name}/{printable(level + splits[0])}. If they are classes, pass classes=."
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
