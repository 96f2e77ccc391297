"""Class folders without guesses: every subfolder is a class, as in torchvision's ImageFolder."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._index import as_array, paths
from imagedata._labels.rules import LabelRules
from imagedata._layouts.class_folders import ClassFolders
from imagedata._layouts.folder_groups import FolderGroups
from imagedata._layouts.folder_levels import find_class_level


def take_subfolders_as_classes(
    groups: FolderGroups, rules: LabelRules, sibling_classes: object
) -> ClassFolders:
    """Every subfolder is a class, with images or without, and samples go by folder, then by name.

    Other splits add no classes, so `sibling_classes` is not used.
    """
    catalog, relative = groups.catalog, groups.relative_folders()
    # An archive is usually made of the folder that holds the classes, and so wraps them in it.
    level = "" if catalog.format.is_loose else find_class_level(groups.count_images(relative))
    if level is None:
        level = next(
            (folder.rpartition("/")[0].rpartition("/")[0] + "/" for folder in groups.count_images(relative)),
            "",
        )
        level = level.lstrip("/")
    inside = [
        folder[len(level) :] if folder and folder.startswith(level) and not paths.is_hidden(folder) else ""
        for folder in relative
    ]
    tops = [folder.partition("/")[0] for folder in inside]
    tops = [top.removesuffix(".tar") for top in tops] if catalog.is_stream else tops
    classes = sorted(set(tops) - {""})
    order = {name: position for position, name in enumerate(classes)}
    walk = sorted(range(len(inside)), key=lambda group: (tops[group], inside[group][:-1]))

    names = as_array(catalog.table["name"])
    suffixes = "|".join(map(re.escape, rules.subfolder_suffixes or ()))
    wanted = rf"(?i)(^|/)[^./][^/]*({suffixes})$" if suffixes else "[^/]$"
    codes = np.array([order.get(top, -1) for top in tops], np.int32)[groups.group]
    rows = np.flatnonzero(
        pc.match_substring_regex(names, wanted).to_numpy(zero_copy_only=False) & (codes >= 0)
    )
    batch = pa.record_batch(
        [pa.array(np.argsort(walk)[groups.group[rows]]), names.take(rows)], ["walk", "name"]
    )
    rows = rows[pc.sort_indices(batch, [("walk", "ascending"), ("name", "ascending")]).to_numpy()]
    return ClassFolders(rows, codes[rows].astype(np.int64), classes)
