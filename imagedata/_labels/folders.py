"""Labels from the names of folders."""

import collections
import posixpath
import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from imagedata._formats.fields import listed
from imagedata._index import as_arrow, paths
from imagedata._labels.classes import Labelled, Rules, composed, ordered
from imagedata._labels.groups import LEFT_OUT, Groups
from imagedata._labels.levels import (
    class_level,
    class_name,
    refuse_splits,
    split_classes,
    top_folders,
    wrappers_of,
)
from imagedata._source import SPLITS


def from_folders(groups: Groups, rules: Rules, elsewhere: Sequence[Collection[str]]) -> Labelled:
    catalog = groups.catalog
    splits = [*elsewhere, *_sibling_classes(groups)]
    beside = set().union(*splits)
    known = {*beside, *map(composed, rules.classes or ())}
    relative = _across_parts(groups, groups.relative(), known)
    folders = groups.counted(relative)
    level = class_level(folders, known)
    if level is None:
        rows = groups.sorted_rows(
            np.array([LEFT_OUT if folder is None else 0 for folder in relative], np.int64)
        )
        tops = top_folders(folders, "")
        note = (
            f"{catalog.name} has no labels: most of its images lie outside the folders "
            f"{listed(sorted(set(tops) - {''}), 3)}, so those are not taken for classes."
        )
        return Labelled(rows, None, warnings=(note,) if len(tops) > 2 else ())
    if not rules.classes:
        refuse_splits(catalog.name, folders, level)
    names = [_class_at(folder, level) for folder in relative]
    own = {name for name, images in zip(names, groups.images, strict=True) if name and images}
    classes = ordered([*own, *beside], rules)
    order = {name: place for place, name in enumerate(classes)}
    rank = order | {composed(name): place for place, name in enumerate(rules.classes or ())}
    rows = groups.sorted_rows(np.array([rank[name] if name in own else LEFT_OUT for name in names], np.int64))
    codes = np.array([order.get(name, 0) for name in names], np.int32)[groups.group[rows]]

    warnings = []
    if loose := sum(folders.values()) - sum(
        count for name, count in top_folders(folders, level).items() if name
    ):
        warnings.append(f"{catalog.name}: {loose:,} images lie outside the class folders and are left out.")
    if not rules.classes:
        if empty := {name for name in names if name and not paths.is_hidden(name)} - set(classes):
            warnings.append(
                f"{catalog.name}: {listed(sorted(empty), 5)} without images, and so no class. "
                "To keep an index for such a folder, pass classes=."
            )
        if added := set().union(*(split for split in splits if own.isdisjoint(split))):
            warnings.append(
                f"{catalog.name}: a split beside it shares no class with it, and adds {listed(sorted(added), 5)}. "
                "If those are no classes, pass classes= with those that are."
            )
        if classes != sorted(classes):
            warnings.append(
                f"{catalog.name}: the class folders are ordered as numbers (2 before 10), while torchvision orders "
                "them as text. To match a model that was trained with it, pass classes=sorted(dataset.classes)."
            )
    labels = pa.DictionaryArray.from_arrays(as_arrow(codes), as_arrow(classes))
    return Labelled(rows, labels, classes, tuple(warnings))


def _class_at(folder: str | None, level: str) -> str:
    inside = folder is not None and folder.startswith(level)
    return class_name(folder[len(level) :].partition("/")[0]) if folder and inside else ""


def _sibling_classes(groups: Groups) -> list[set[str]]:
    """The classes of the other splits in the same archives."""
    own = {posixpath.basename(inner[:-1]) for _, inner in groups.catalog.places}
    if not all(name.lower() in SPLITS for name in own):
        return []
    others = {
        part for folder in groups.tree.folders for part in folder.split("/") if part.lower() in SPLITS
    } - own
    trees = [groups.counted(groups.relative(split)) for split in sorted(others)]
    return split_classes(groups.counted(groups.relative()), trees)


def _across_parts(groups: Groups, relative: list[str | None], known: Collection[str]) -> list[str | None]:
    """The folders of several archives as one tree: without wrapping folders, or under the archives' names."""
    loose = groups.catalog.format == "folder"
    stems = [posixpath.basename(prefix[:-1]) for prefix, _ in groups.catalog.places]
    stems = stems if loose else [name.partition(".")[0] for name in stems]
    if len(stems) == 1:
        return relative
    parts: dict[int, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for (file, _), folder, images in zip(groups.places, relative, groups.images, strict=True):
        if images and folder is not None:
            parts[file][folder] += images
    each = [(file, folder) for (file, _), folder in zip(groups.places, relative, strict=True)]
    # Folders side by side are classes as they are under their parent. Archives may be mere shards.
    named = (
        composed(stem) in known or re.fullmatch(r"n[0-9]{8}", stem) or (loose and stem.lower() not in SPLITS)
        for stem in map(stems.__getitem__, parts)
    )
    if all(set(folders) == {""} for folders in parts.values()) and all(named):
        return [None if folder is None else f"{stems[file]}/" for file, folder in each]
    wrappers = wrappers_of(groups.catalog.name, parts, stems, known)
    return [folder and folder.removeprefix(wrappers.get(file, "")) for file, folder in each]
