"""Class folders by the rules of torchvision's ImageFolder, where those differ from ours."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._index import paths, whole
from imagedata._labels.classes import Labelled, Rules
from imagedata._labels.groups import Groups
from imagedata._labels.levels import (
    class_level,
)

SUFFIXES = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def like_torchvision(groups: Groups, rules: Rules) -> Labelled:
    """Every subfolder is a class, with images or without, and samples go by folder, then by name."""
    catalog, relative = groups.catalog, groups.relative()
    # torchvision opens no archives, so it has no rule against their wrapping folders.
    level = "" if catalog.format == "folder" else class_level(groups.counted(relative))
    if level is None:
        level = next(
            (folder.rpartition("/")[0].rpartition("/")[0] + "/" for folder in groups.counted(relative)), ""
        )
        level = level.lstrip("/")
    inside = [
        folder[len(level) :] if folder and folder.startswith(level) and not paths.is_hidden(folder) else ""
        for folder in relative
    ]
    tops = [folder.partition("/")[0] for folder in inside]
    tops = [top.removesuffix(".tar") for top in tops] if catalog.format == "tar" else tops
    classes = sorted(set(tops) - {""})
    order = {name: place for place, name in enumerate(classes)}
    walk = sorted(range(len(inside)), key=lambda group: (tops[group], inside[group][:-1]))

    names = whole(catalog.table["name"])
    wanted = (
        "[^/]$" if rules.every_file else rf"(?i)(^|/)[^./][^/]*({'|'.join(SUFFIXES).replace('.', '[.]')})$"
    )
    codes = np.array([order.get(top, -1) for top in tops], np.int32)[groups.group]
    rows = np.flatnonzero(
        pc.match_substring_regex(names, wanted).to_numpy(zero_copy_only=False) & (codes >= 0)
    )
    batch = pa.record_batch(
        [pa.array(np.argsort(walk)[groups.group[rows]]), names.take(rows)], ["walk", "name"]
    )
    rows = rows[pc.sort_indices(batch, [("walk", "ascending"), ("name", "ascending")]).to_numpy()]
    return Labelled(
        rows, pa.DictionaryArray.from_arrays(codes[rows], pa.array(classes, pa.large_string())), classes
    )
