"""A catalog's images by folder, so that rules run once for each folder and not for each image."""

import collections
import posixpath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._index import as_arrow, as_numpy, paths, take
from imagedata._labels.levels import Folders
from imagedata._source import Catalog

LEFT_OUT = -1  # as a rank

_SORTED_AT_ONCE = 1 << 13  # names, unless one class has more


class Groups:
    """A catalog's images in groups, one for each folder of each file."""

    def __init__(self, catalog: Catalog, suffix: str | None = None) -> None:
        """The images are the files with any image's suffix, or with this one if some have it."""
        self.catalog = catalog
        self.tree = tree = paths.tree(catalog.table["name"])
        with_suffix = _with_suffix(catalog, suffix) if suffix else None
        self.by_suffix = with_suffix is not None and bool(with_suffix.any())
        self.image = with_suffix if with_suffix is not None and self.by_suffix else tree.image
        if len(catalog.affixes) == 1:
            pairs, self.group = np.arange(len(tree.folders)), tree.folder
        else:
            pairs, self.group = np.unique(
                catalog.file_of * np.int64(len(tree.folders)) + tree.folder, return_inverse=True
            )
        self.pairs = [  # the file and the folder of each group
            (pair // len(tree.folders), tree.folders[pair % len(tree.folders)]) for pair in pairs.tolist()
        ]
        self.images = np.bincount(self.group[self.image], minlength=len(pairs)).tolist()

    def relative(self, split: str | None = None) -> list[str | None]:
        """Each group's folder inside the source, or inside its sibling `split`. None if it lies outside."""
        inners = [inner for _, inner in self.catalog.affixes]
        if split is not None:
            inners = [posixpath.join(posixpath.dirname(inner[:-1]), split, "") for inner in inners]
        return [
            name[len(inners[file]) :] if name.startswith(inners[file]) else None for file, name in self.pairs
        ]

    def counted(self, relative: list[str | None]) -> Folders:
        folders = collections.Counter[str]()
        for folder, images in zip(relative, self.images, strict=True):
            if folder is not None and images:
                folders[folder] += images
        return folders

    @property
    def has_other_files(self) -> bool:
        """Whether anything but images and folders is there."""
        others = take(self.catalog.table["name"], np.flatnonzero(~self.image))
        return not pc.all(pc.ends_with(others, "/"), min_count=0).as_py()

    def stored_rows(self) -> np.ndarray:
        """The rows of the source's images, in the order in which they are stored."""
        return np.flatnonzero(self.image & self._inside()[self.group])

    def _inside(self) -> np.ndarray:
        return np.array([folder is not None for folder in self.relative()], bool)

    def sorted_rows(self, rank: np.ndarray | None = None) -> np.ndarray:
        """The images' rows by their group's rank, then by file and name. Of equal names, the last counts."""
        rank = np.where(self._inside(), 0, LEFT_OUT) if rank is None else rank
        rows = np.flatnonzero(self.image & (rank != LEFT_OUT)[self.group])
        files = len(self.catalog.affixes)
        major = (rank * files + np.array([file for file, _ in self.pairs], np.int64))[self.group[rows]]
        # A first pass on small integers puts each class's names side by side, where they sort in the cache.
        coarse = np.argsort(major.astype(np.min_scalar_type(major.max(initial=0))), kind="stable")
        rows, major = rows[coarse], major[coarse]
        starts = np.unique(np.searchsorted(major, major[::_SORTED_AT_ONCE]))[1:]
        blocks = zip(np.split(rows, starts), np.split(major, starts), strict=True)
        return np.concatenate([self._sort_by_name(*block) for block in blocks])

    def _sort_by_name(self, rows: np.ndarray, major: np.ndarray) -> np.ndarray:
        names = take(self.catalog.table["name"], rows)
        batch = pa.record_batch([as_arrow(major), names], ["major", "name"])
        order = pc.sort_indices(batch, [("major", "ascending"), ("name", "ascending")])
        names, rows = names.take(order), rows[as_numpy(order)]
        last = np.ones(len(rows), bool)
        last[:-1] = as_numpy(pc.not_equal(names[:-1], names[1:])) | (major[:-1] != major[1:])
        return rows[last]


def _with_suffix(catalog: Catalog, suffix: str) -> np.ndarray:
    """Beside ``a.png``, ``a.mask.png`` is another field of the sample ``a``, and no image with the suffix png."""
    ending, chosen = "." + suffix.lower().lstrip("."), np.zeros(len(catalog.table), bool)
    for file, start in enumerate(catalog.starts[:-1]):
        names = enumerate(catalog.names_in(file).to_pylist(), start)
        stems = {row: name[: -len(ending)] for row, name in names if name.lower().endswith(ending)}
        plain = set(stems.values())
        for row, stem in stems.items():
            chosen[row] = stem.rpartition(".")[0] not in plain and not paths.is_hidden(stem)
    return chosen
