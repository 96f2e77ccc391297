"""Which level of a tree of folders holds the classes."""

import collections
from collections.abc import Collection, Mapping, Sequence

from imagedata._errors import SourceError, printable
from imagedata._formats.field_names import quote
from imagedata._labels.classes import normalise_name
from imagedata._source.splits import SPLITS, are_sibling_splits, parse_split

FolderCounts = Mapping[str, int]  # how many images each folder holds itself; "" or ending in "/"


def find_class_level(folders: FolderCounts, known: Collection[str] = ()) -> str | None:
    """The folder whose subfolders are the classes, below any wrapping ones. None if there are no classes."""
    level = ""
    while True:
        tops = count_by_top_folder(folders, level)
        if tops.pop("", 0) >= tops.total():
            return None
        if len(tops) > 1 or class_name(only := next(iter(tops))) in known:
            return level
        level += only + "/"


def find_class_names(folders: FolderCounts, known: Collection[str] = ()) -> set[str]:
    level = find_class_level(folders, known)
    return (
        set() if level is None else {class_name(name) for name in count_by_top_folder(folders, level) if name}
    )


def find_classes_of_splits(own: FolderCounts, others: Sequence[FolderCounts]) -> list[set[str]]:
    """The classes of each other split. A split's only folder is no wrapping one if it is a class in another."""
    known = set().union(*map(find_class_names, [own, *others]))
    return [find_class_names(folders, known) for folders in others]


def find_wrapping_folders(
    name: str, shards: Mapping[int, FolderCounts], stems: list[str], known: Collection[str]
) -> dict[int, str]:
    """For each shard of a source, the folder that merely wraps its classes.

    A shard that holds a single class with subfolders looks just the same, so that case is refused unless other shards
    settle it.
    """
    unwrapped = [find_class_names(folders) for folders in shards.values() if find_class_level(folders) == ""]
    known = {*known}.union(*unwrapped)
    levels = {
        file: level
        for file, folders in shards.items()
        if (level := find_class_level(folders, known)) is not None
    }
    if len(set(levels.values())) < 2:
        return dict.fromkeys(shards, next(iter(levels.values()), ""))
    for file, level in levels.items():
        below = find_class_names(shards[file], known)
        if level not in ("", f"{stems[file]}/") and below.isdisjoint(known):
            raise SourceError(
                f"{name}: its shards start with different folders, so the classes may be those, such as "
                f"{quote([level[:-1]])}, or the ones in them, such as {quote(sorted(below), 2)}. Pass classes=."
            )
    return {file: levels.get(file, "") for file in shards}


def refuse_splits(name: str, folders: FolderCounts, level: str) -> None:
    """Refuse to take folders for classes that all but surely are splits.

    A folder that is only named like a split may be a class, as a train is among vehicles.
    """
    splits = {
        top: split for top in sorted(count_by_top_folder(folders, level)) if (split := parse_split(top))
    }
    with_classes = [
        top
        for top in splits
        if find_class_level({path: n for path, n in folders.items() if path.startswith(f"{level}{top}/")})
        is not None
    ]
    plain = [top for top in splits if top.lower() in SPLITS]
    paired = [top for top in splits if any(are_sibling_splits(top, other) for other in splits)]
    if (
        len(plain) > 1
        or len({splits[top].kind for top in with_classes}) > 1
        or set(plain) & set(with_classes)
        or len(paired) > len(count_by_top_folder(folders, level)) / 2
    ):
        example = printable(level + (with_classes or plain or paired)[0])
        raise SourceError(
            f"{name} holds splits ({quote(splits)}), not classes. Open one of them, by adding /{example} to the "
            "path. If they are classes, pass classes=."
        )


def count_by_top_folder(folders: FolderCounts, level: str) -> collections.Counter[str]:
    """The images under each subfolder of `level`, and under "" those that lie in it themselves."""
    tops = collections.Counter[str]()
    for folder, images in folders.items():
        if folder.startswith(level):
            tops[folder[len(level) :].partition("/")[0]] += images
    return tops


def class_name(folder: str) -> str:
    return normalise_name(folder.removesuffix(".tar"))  # ImageNet has a tar for each class
