"""Labels from the names of folders."""

import collections
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError, printable
from imagedata._formats.fields import listed
from imagedata._index import as_arrow, as_numpy, paths, whole
from imagedata._labels.classes import Labelled, Rules, composed, ordered
from imagedata._source import SPLITS, Catalog

Folders = Mapping[str, int]  # how many images each folder holds itself; "" or ending in "/"

_LEFT_OUT = -1


class Layout:
    """A catalog's images in groups, one for each folder of each file."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.tree = tree = paths.tree(catalog.table["name"])
        self.files = as_numpy(catalog.table["file"])
        if len(catalog.places) == 1:
            pairs, self.group = np.arange(len(tree.folders)), tree.folder
        else:
            pairs, self.group = np.unique(
                self.files * np.int64(len(tree.folders)) + tree.folder, return_inverse=True
            )
        self.groups = [
            (pair // len(tree.folders), tree.folders[pair % len(tree.folders)]) for pair in pairs.tolist()
        ]
        self.images = np.bincount(self.group[tree.image], minlength=len(pairs)).tolist()

    def relative(self, split: str | None = None) -> list[str | None]:
        """Each group's folder inside the source, or inside its sibling `split`. None if it lies outside."""
        inners = [inner for _, inner in self.catalog.places]
        if split is not None:
            inners = [posixpath.join(posixpath.dirname(inner[:-1]), split, "") for inner in inners]
        return [
            name[len(inners[file]) :] if name.startswith(inners[file]) else None for file, name in self.groups
        ]

    def counted(self, relative: list[str | None]) -> Folders:
        folders = collections.Counter[str]()
        for folder, images in zip(relative, self.images, strict=True):
            if folder is not None and images:
                folders[folder] += images
        return folders


def from_folders(layout: Layout, rules: Rules, elsewhere: Collection[str]) -> Labelled:
    catalog = layout.catalog
    beside = {*elsewhere, *_sibling_classes(layout)}
    known = {*beside, *map(composed, rules.classes or ())}
    relative = _across_parts(layout, layout.relative(), known)
    folders = layout.counted(relative)
    level = class_level(folders, known)
    if level is None:
        rows = _sorted(
            layout, np.array([_LEFT_OUT if folder is None else 0 for folder in relative], np.int64)
        )
        tops = _tops(folders, "")
        note = (
            f"{catalog.name} has no labels: most of its images lie outside the folders "
            f"{listed(sorted(set(tops) - {''}), 3)}, so those are not taken for classes."
        )
        return Labelled(rows, None, warnings=(note,) if len(tops) > 2 else ())
    if not rules.classes:
        _refuse_splits(catalog.name, folders, level)
    names = [_class_at(folder, level) for folder in relative]
    own = {name for name, images in zip(names, layout.images, strict=True) if name and images}
    classes = ordered([*own, *beside], rules)
    order = {name: place for place, name in enumerate(classes)}
    rank = order | {composed(name): place for place, name in enumerate(rules.classes or ())}
    rows = _sorted(layout, np.array([rank[name] if name in own else _LEFT_OUT for name in names], np.int64))
    codes = np.array([order.get(name, 0) for name in names], np.int32)[layout.group[rows]]

    warnings = []
    if loose := sum(folders.values()) - sum(count for name, count in _tops(folders, level).items() if name):
        warnings.append(f"{catalog.name}: {loose:,} images lie outside the class folders and are left out.")
    if not rules.classes:
        if empty := {name for name in names if name and not paths.is_hidden(name)} - set(classes):
            warnings.append(
                f"{catalog.name}: {listed(sorted(empty), 5)} without images, and so no class. "
                "To keep an index for such a folder, pass classes=."
            )
        if classes != sorted(classes):
            warnings.append(
                f"{catalog.name}: the class folders are ordered as numbers (2 before 10), while torchvision orders "
                "them as text. To match a model that was trained with it, pass classes=sorted(dataset.classes)."
            )
    labels = pa.DictionaryArray.from_arrays(as_arrow(codes), as_arrow(classes))
    return Labelled(rows, labels, classes, tuple(warnings))


def class_level(folders: Folders, known: Collection[str] = ()) -> str | None:
    """The folder whose subfolders are the classes, below any wrapping ones. None if there are no classes."""
    level = ""
    while True:
        tops = _tops(folders, level)
        if tops.pop("", 0) >= tops.total():
            return None
        if len(tops) > 1 or _class_name(only := next(iter(tops))) in known:
            return level
        level += only + "/"


def class_names(folders: Folders, known: Collection[str] = ()) -> set[str]:
    level = class_level(folders, known)
    return set() if level is None else {_class_name(name) for name in _tops(folders, level) if name}


def split_classes(splits: Sequence[Folders]) -> set[str]:
    """The classes of all splits. A split's only folder is no wrapping one if it is a class in another."""
    known = set().union(*map(class_names, splits))
    return set().union(*(class_names(folders, known) for folders in splits))


def _tops(folders: Folders, level: str) -> collections.Counter[str]:
    """The images under each subfolder of `level`, and under "" those that lie in it themselves."""
    tops = collections.Counter[str]()
    for folder, images in folders.items():
        if folder.startswith(level):
            tops[folder[len(level) :].partition("/")[0]] += images
    return tops


def _class_name(folder: str) -> str:
    return composed(folder.removesuffix(".tar"))  # ImageNet has a tar for each class


def _class_at(folder: str | None, level: str) -> str:
    inside = folder is not None and folder.startswith(level)
    return _class_name(folder[len(level) :].partition("/")[0]) if folder and inside else ""


def _sibling_classes(layout: Layout) -> set[str]:
    """The classes of the other splits in the same archives."""
    if not all(posixpath.basename(inner[:-1]).lower() in SPLITS for _, inner in layout.catalog.places):
        return set()
    spellings = {
        part for folder in layout.tree.folders for part in folder.split("/") if part.lower() in SPLITS
    }
    return split_classes([layout.counted(layout.relative(split)) for split in spellings])


def _across_parts(layout: Layout, relative: list[str | None], known: Collection[str]) -> list[str | None]:
    """The folders of several archives as one tree: without wrapping folders, or under the archives' names."""
    stems = [posixpath.basename(prefix[:-1]).partition(".")[0] for prefix, _ in layout.catalog.places]
    if len(stems) == 1:
        return relative
    parts: dict[int, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for (file, _), folder, images in zip(layout.groups, relative, layout.images, strict=True):
        if images and folder is not None:
            parts[file][folder] += images
    each = [(file, folder) for (file, _), folder in zip(layout.groups, relative, strict=True)]
    named = (composed(stems[file]) in known or re.fullmatch(r"n[0-9]{8}", stems[file]) for file in parts)
    if all(set(folders) == {""} for folders in parts.values()) and all(named):
        return [None if folder is None else f"{stems[file]}/" for file, folder in each]
    wrappers = _wrappers(layout.catalog.name, parts, stems, known)
    return [folder and folder.removeprefix(wrappers.get(file, "")) for file, folder in each]


def _wrappers(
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


def _refuse_splits(name: str, folders: Folders, level: str) -> None:
    splits = sorted(top for top in _tops(folders, level) if top.lower() in SPLITS)
    # One alone may be a class, as among vehicles, unless it has classes of its own.
    below = _tops(folders, f"{level}{splits[0]}/") if splits else collections.Counter()
    if len(splits) > 1 or (len(below) > 1 and "" not in below):
        raise SourceError(
            f"{name} holds splits ({listed(splits)}), not classes. Open one of them, such as "
            f"{name}/{printable(level + splits[0])}. If they are classes, pass classes=."
        )


def _sorted(layout: Layout, rank: np.ndarray) -> np.ndarray:
    """The images' rows by their group's rank, then by file and name. Of equal names, the last counts."""
    rows = np.flatnonzero(layout.tree.image & (rank != _LEFT_OUT)[layout.group])
    files = len(layout.catalog.places)
    major = (rank * files + np.array([file for file, _ in layout.groups], np.int64))[layout.group[rows]]
    # A first pass on small integers puts each class's names side by side, where they sort in the cache.
    coarse = np.argsort(major.astype(np.min_scalar_type(major.max(initial=0))), kind="stable")
    rows, major = rows[coarse], major[coarse]
    names = whole(layout.catalog.table["name"]).take(as_arrow(rows))
    batch = pa.record_batch([as_arrow(major), names], ["major", "name"])
    order = pc.sort_indices(batch, [("major", "ascending"), ("name", "ascending")])
    names, rows = names.take(order), rows[as_numpy(order)]
    last = np.ones(len(rows), bool)
    last[:-1] = as_numpy(pc.not_equal(names[:-1], names[1:])) | (major[:-1] != major[1:])
    return rows[last]
