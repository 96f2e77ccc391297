"""Labels from the names of folders."""

import collections
import posixpath
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from imagedata._errors import printable
from imagedata._formats.field_names import quote
from imagedata._index import paths
from imagedata._labels.classes import normalise_name, sort_classes
from imagedata._labels.rules import LabelRules
from imagedata._layouts.folder_groups import LEFT_OUT, FolderGroups
from imagedata._layouts.folder_levels import (
    FolderCounts,
    class_name,
    count_by_top_folder,
    find_class_level,
    find_classes_of_splits,
    find_wrapping_folders,
    refuse_splits,
)
from imagedata._source.splits import SPLITS, are_sibling_splits, parse_split


class ClassFolders(NamedTuple):
    rows: np.ndarray  # of the catalog, in the samples' order
    labels: np.ndarray  # indices into `classes`
    classes: list[str] | None  # None if the folders are no classes
    warnings: Sequence[str] = ()  # about images that are left out
    class_warnings: Sequence[str] = ()  # shown only if the folders become the labels


def find_class_folders(
    groups: FolderGroups, rules: LabelRules, sibling_classes: Sequence[Collection[str]]
) -> ClassFolders:
    source, given = groups.catalog.name, list(map(normalise_name, rules.classes or ()))
    splits = [*sibling_classes, *_find_sibling_classes(groups)]
    beside = set().union(*splits)
    known = {*beside, *(name.strip("/").partition("/")[0] for name in given)}
    relative = _merge_shard_trees(groups, groups.relative_folders(), known)
    folders = groups.count_images(relative)
    if (level := find_class_level(folders, known)) is None:
        tops = set(count_by_top_folder(folders, ""))
        warning = (
            f"{source} has no labels: most of its images lie outside the folders {quote(sorted(tops - {''}), 3)}, "
            "so those are not taken for classes. Pass labels=False if that is right."
        )
        return ClassFolders(groups.sorted_rows(), np.empty(0), None, [warning] * (len(tops) > 2))
    if not given:
        refuse_splits(source, folders, level)
    class_warnings = [] if given else _check_other_levels(source, folders, level)
    nested = {name.strip("/"): name for name in given} if any("/" in name for name in given) else {}
    names = [_class_at(folder, level, nested) for folder in relative]
    own = {name for name, images in zip(names, groups.images, strict=True) if name and images}
    classes = sort_classes([*own, *beside], rules)
    order = {name: position for position, name in enumerate(classes)}
    rank = order | {name: position for position, name in enumerate(given)}
    rows = groups.sorted_rows(np.array([rank[name] if name in own else LEFT_OUT for name in names], np.int64))
    labels = np.array([order.get(name, 0) for name in names], np.int64)[groups.group[rows]]

    warnings = []
    if loose := sum(folders.values()) - sum(
        n for name, n in count_by_top_folder(folders, level).items() if name
    ):
        warnings.append(
            f"{source}: {loose:,} images lie outside the class folders and are left out. To take every image, "
            "without labels, pass labels=False."
        )
    if not given:
        if empty := {name for name in names if name and not paths.is_hidden(name)} - set(classes):
            warnings.append(
                f"{source}: {quote(sorted(empty), 5)} without images, and so no class. "
                "To keep an index for such a folder, pass classes=."
            )
        if added := set().union(*(split for split in splits if own.isdisjoint(split))):
            class_warnings.append(
                f"{source}: a split beside it shares no class with it, and adds {quote(sorted(added), 5)}. "
                "If those are no classes, pass classes= with those that are."
            )
        if classes != sorted(classes):
            class_warnings.append(
                f"{source}: the class folders are ordered as numbers (2 before 10), while torchvision orders "
                "them as text. To match a model that was trained with it, pass classes=sorted(dataset.classes)."
            )
    return ClassFolders(rows, labels, classes, warnings, class_warnings)


def _check_other_levels(source: str, folders: FolderCounts, level: str) -> list[str]:
    """A warning where the subfolders of the class folders look more like the classes."""
    below: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for folder, images in folders.items():
        if folder.startswith(level) and folder != level:
            top, second, *_ = folder[len(level) :].split("/")
            below[top][second] += images
    copies: dict[frozenset[tuple[str, int]], str] = {}
    for top, inside in below.items():
        twin = copies.setdefault(frozenset(inside.items()), top)
        repeats_set = len((inside.keys() - {top}) & below.keys()) > 1 and "" not in inside
        if repeats_set or (twin != top and len(inside) > 1 and "" not in inside):
            return [
                f"{source}: the folder '{printable(top)}' is taken for a class, but looks like a second copy of the "
                f"set, with {quote(sorted(inside), 3)} in it. Open one copy, by adding /{printable(level + top)} to "
                "the path. If it is a class, pass classes=."
            ]
    deeper = [(top, name) for top, inside in below.items() for name in inside]
    names = {name for _, name in deeper}
    are_initials = all(
        len(top) == 1 and name.casefold().startswith(top.casefold()) and top.isalpha() for top, name in deeper
    )
    are_words = len(below) < len(names) == len(deeper) and not any(
        re.search(r"\d|^$", name) for name in names
    )
    if len(below) > 1 and (are_initials or are_words):
        return [
            f"{source}: the classes are taken to be {quote(sorted(below), 3)}, but their subfolders may be meant. "
            f"Pass classes= with the folders that are, such as {quote(['/'.join(min(deeper))])}."
        ]
    return []


def _class_at(folder: str | None, level: str, nested: dict[str, str]) -> str:
    """A folder's class: the longest of the `nested` paths that holds it, or else its folder below `level`."""
    if not folder or not folder.startswith(level):
        return ""
    parts = [class_name(part) for part in folder[len(level) :].split("/")]
    above = ("/".join(parts[:count]) for count in range(len(parts) - 1, 0, -1))
    unknown = "/".join(parts[:-1]) if nested else parts[0]
    return next((nested[path] for path in above if path in nested), unknown)


def _find_sibling_classes(groups: FolderGroups) -> list[set[str]]:
    """The classes of the other splits in the same archives."""
    own = {posixpath.basename(inner[:-1]) for inner in groups.catalog.inner_folders}
    if not all(map(parse_split, own)):
        return []
    parts = {part for folder in groups.folders for part in folder.split("/")} - own
    others = [part for part in sorted(parts) if are_sibling_splits(part, min(own))]
    return find_classes_of_splits(
        groups.count_images(groups.relative_folders()),
        [groups.count_images(groups.relative_folders(split)) for split in others],
    )


def _merge_shard_trees(
    groups: FolderGroups, relative: list[str | None], known: Collection[str]
) -> list[str | None]:
    """The folders of several archives as one tree: without wrapping folders, or under the archives' names."""
    loose = groups.catalog.format.is_loose
    stems = [posixpath.basename(prefix[:-1]) for prefix in groups.catalog.prefixes]
    stems = stems if loose else [name.partition(".")[0] for name in stems]
    if len(stems) == 1:
        return relative
    shards: dict[int, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for (file, _), folder, images in zip(groups.pairs, relative, groups.images, strict=True):
        if images and folder is not None:
            shards[file][folder] += images
    each = [(file, folder) for (file, _), folder in zip(groups.pairs, relative, strict=True)]
    # Folders side by side are classes as they are under their parent. Archives may be mere shards.
    named = (
        normalise_name(stem) in known
        or re.fullmatch(r"n[0-9]{8}", stem)
        or (loose and stem.lower() not in SPLITS)
        for stem in map(stems.__getitem__, shards)
    )
    if all(set(folders) == {""} for folders in shards.values()) and all(named):
        return [None if folder is None else f"{stems[file]}/" for file, folder in each]
    wrappers = find_wrapping_folders(groups.catalog.name, shards, stems, known)
    return [folder and folder.removeprefix(wrappers.get(file, "")) for file, folder in each]
