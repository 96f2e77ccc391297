"""A catalog's images by folder, so that rules run once for each folder and not for each image."""

import collections
import posixpath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._index import as_arrow, as_numpy, paths, whole
from imagedata._labels.levels import (
    Folders,
)
from imagedata._source import Catalog

LEFT_OUT = -1  # as a rank


class Groups:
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
        self.places = [  # the file and the folder of each group
            (pair // len(tree.folders), tree.folders[pair % len(tree.folders)]) for pair in pairs.tolist()
        ]
        self.images = np.bincount(self.group[tree.image], minlength=len(pairs)).tolist()

    def relative(self, split: str | None = None) -> list[str | None]:
        """Each group's folder inside the source, or inside its sibling `split`. None if it lies outside."""
        inners = [inner for _, inner in self.catalog.places]
        if split is not None:
            inners = [posixpath.join(posixpath.dirname(inner[:-1]), split, "") for inner in inners]
        return [
            name[len(inners[file]) :] if name.startswith(inners[file]) else None for file, name in self.places
        ]

    def counted(self, relative: list[str | None]) -> Folders:
        folders = collections.Counter[str]()
        for folder, images in zip(relative, self.images, strict=True):
            if folder is not None and images:
                folders[folder] += images
        return folders

    def sorted_rows(self, rank: np.ndarray) -> np.ndarray:
        """The images' rows by their group's rank, then by file and name. Of equal names, the last counts."""
        rows = np.flatnonzero(self.tree.image & (rank != LEFT_OUT)[self.group])
        files = len(self.catalog.places)
        major = (rank * files + np.array([file for file, _ in self.places], np.int64))[self.group[rows]]
        # A first pass on small integers puts each class's names side by side, where they sort in the cache.
        coarse = np.argsort(major.astype(np.min_scalar_type(major.max(initial=0))), kind="stable")
        rows, major = rows[coarse], major[coarse]
        names = whole(self.catalog.table["name"]).take(as_arrow(rows))
        batch = pa.record_batch([as_arrow(major), names], ["major", "name"])
        order = pc.sort_indices(batch, [("major", "ascending"), ("name", "ascending")])
        names, rows = names.take(order), rows[as_numpy(order)]
        last = np.ones(len(rows), bool)
        last[:-1] = as_numpy(pc.not_equal(names[:-1], names[1:])) | (major[:-1] != major[1:])
        return rows[last]
