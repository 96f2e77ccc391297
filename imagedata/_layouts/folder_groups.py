"""A catalog's images by folder, so that rules run once for each folder and not for each image."""

import collections
import functools
import itertools
import posixpath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._index import as_array, as_arrow, as_numpy, paths, take
from imagedata._layouts.folder_levels import FolderCounts
from imagedata._source import Catalog

LEFT_OUT = -1  # as a rank

_AT_ONCE = 1 << 16  # rows
_SORTED_AT_ONCE = 1 << 13  # names, unless one class has more


class FolderGroups:
    """A catalog's images in groups, one for each folder of each file."""

    def __init__(self, catalog: Catalog, suffix: str | None = None) -> None:
        """The images are the files with any image's suffix, or with this one if some have it."""
        self.catalog = catalog
        self.folders, self.group, self.image = paths.build_tree(catalog.table["name"])
        with_suffix = _select_by_suffix(catalog, suffix) if suffix else None
        self.is_chosen_by_suffix = with_suffix is not None and bool(with_suffix.any())
        if with_suffix is not None and self.is_chosen_by_suffix:
            self.image = with_suffix
        self.pairs: list[tuple[int, str]] = []  # the file and the folder of each group
        self.images: list[int] = []  # how many each group has
        for file, rows in enumerate(itertools.starmap(slice, itertools.pairwise(catalog.starts))):
            coded = as_arrow(self.group[rows]).dictionary_encode()
            groups, folders = as_numpy(coded.indices), coded.dictionary.to_pylist()
            self.group[rows] = len(self.pairs) + groups
            self.pairs += [(file, self.folders[folder]) for folder in folders]
            self.images += np.bincount(groups[self.image[rows]], minlength=len(folders)).tolist()

    def relative_folders(self, split: str | None = None) -> list[str | None]:
        """Each group's folder inside the source, or inside its sibling `split`. None if it lies outside."""
        inners = self.catalog.inner_folders
        if split is not None:
            inners = [posixpath.join(posixpath.dirname(inner[:-1]), split, "") for inner in inners]
        return [
            name[len(inners[file]) :] if name.startswith(inners[file]) else None for file, name in self.pairs
        ]

    def count_images(self, relative: list[str | None]) -> FolderCounts:
        folders = collections.Counter[str]()
        for folder, images in zip(relative, self.images, strict=True):
            if folder is not None and images:
                folders[folder] += images
        return folders

    @property
    def has_other_files(self) -> bool:
        """Whether anything but images and folders is there."""
        names = as_array(self.catalog.table["name"])
        others = (
            names.slice(at, _AT_ONCE).filter(as_arrow(~self.image[at : at + _AT_ONCE]))
            for at in self._blocks()
        )
        return not all(pc.all(pc.ends_with(each, "/"), min_count=0).as_py() for each in others)

    @functools.cached_property
    def stored_rows(self) -> np.ndarray:
        """The rows of the source's images, in the order in which they are stored."""
        return self._rows_in(self._inside())

    def _rows_in(self, chosen: np.ndarray) -> np.ndarray:
        """The rows of the images in the chosen groups. It works in blocks, to keep NumPy's indices small."""
        rows = np.empty(sum(itertools.compress(self.images, chosen)), self.catalog.row_type)
        end = 0
        for at in self._blocks():
            found = np.flatnonzero(self.image[at : at + _AT_ONCE] & chosen[self.group[at : at + _AT_ONCE]])
            rows[end : (end := end + len(found))] = at + found
        return rows

    def _blocks(self) -> range:
        return range(0, len(self.image), _AT_ONCE)

    def _inside(self) -> np.ndarray:
        return np.array([folder is not None for folder in self.relative_folders()], bool)

    def sorted_rows(self, rank: np.ndarray | None = None) -> np.ndarray:
        """The images' rows by their group's rank, then by file and name. Of equal names, the last counts."""
        rank = np.where(self._inside(), 0, LEFT_OUT) if rank is None else rank
        rows, files = self._rows_in(rank != LEFT_OUT), len(self.catalog.files)
        major = np.maximum(rank, 0) * files + np.array([file for file, _ in self.pairs], np.int64)
        # A first pass on small integers puts each class's names side by side, where they sort in the cache.
        major = major.astype(np.min_scalar_type(major.max(initial=0)))[self.group[rows]]
        rows = rows[np.argsort(major, kind="stable")]
        major.sort(kind="stable")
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


def _select_by_suffix(catalog: Catalog, suffix: str) -> np.ndarray:
    """A mask of the files with this suffix.

    Beside ``a.png``, ``a.mask.png`` is another field of that sample, and is left out.
    """
    ending, chosen = "." + suffix.lower().lstrip("."), np.zeros(len(catalog.table), bool)
    for file, start in enumerate(catalog.starts[:-1]):
        names = enumerate(catalog.names_in(file).to_pylist(), start)
        stems = {row: name[: -len(ending)] for row, name in names if name.lower().endswith(ending)}
        plain = set(stems.values())
        for row, stem in stems.items():
            chosen[row] = stem.rpartition(".")[0] not in plain and not paths.is_hidden(stem)
    return chosen
