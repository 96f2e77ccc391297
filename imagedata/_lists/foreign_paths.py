"""Finds the file that a path means although it starts in the folders of another machine."""

import contextlib
import posixpath
import re
from collections.abc import Iterable

import pyarrow.compute as pc

from imagedata._errors import SourceError
from imagedata._index.paths import shared_start
from imagedata._source import Catalog
from imagedata._storage import urls

_ROOTED = re.compile(r"(\w+:|\.\.)?/")  # it starts at a root, a drive, a server or a folder above
_SPLIT = re.compile(r"(?i)(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")


class ForeignPaths:
    def __init__(self, catalog: Catalog, wrapper: str, folders: Iterable[str]) -> None:
        """`wrapper` is the folder that holds all images, and `folders` are all that the source has."""
        self._catalog, self._wrapper = catalog, wrapper
        self._inside = {name for folder in folders for name in folder.split("/")}
        self._beside: dict[str, bool] = {}

    def find(self, path: str, keys: list[str]) -> tuple[list[int], bool]:
        """The positions of the keys that share its longest ending, and whether a folder is part of that ending."""
        parts = path.split("/")[::-1]
        places = [f"{self._catalog.name}/{key}".split("/")[::-1] for key in keys]
        shared = [len(shared_start([parts, place])) for place in places]
        most = max(shared, default=0)
        found = [
            at
            for at, key in enumerate(keys)
            if shared[at] == most
            and not self._means_other_file(path, parts[most:], key, places[at][most:], most)
        ]
        return found, most > 1

    def _means_other_file(self, path: str, theirs: list[str], key: str, ours: list[str], shared: int) -> bool:
        """Whether the path names a file that is missing here. `theirs` and `ours` are the folders above the ending
        that it shares with the key, the nearest first.
        """
        if not theirs:
            return False
        splits = [{word.lower() for word in _SPLIT.findall("/".join(side[:2]))} for side in (theirs, ours)]
        if all(splits) and splits[0].isdisjoint(splits[1]):
            return True
        if shared <= key.count("/") and theirs[0] in self._inside:
            return True
        if _ROOTED.match(path):
            return False
        if shared <= key.removeprefix(self._wrapper).count("/"):
            return True
        return shared <= key.count("/") + 1 and self._is_beside_source(theirs[0])

    def _is_beside_source(self, name: str) -> bool:
        """Whether a folder of this name lies beside the one that was opened."""
        if name not in self._beside:
            catalog, (above, own) = self._catalog, posixpath.split(self._catalog.inner_folders[0][:-1])
            start = posixpath.join(above, name, "")
            self._beside[name] = bool(own) and pc.any(pc.starts_with(catalog.names_in(0), start)).as_py()
            if catalog.format.is_loose and name.strip("."):
                above = urls.split(catalog.entries[0].url.removesuffix("/"))[0]
                with contextlib.suppress(SourceError):
                    self._beside[name] = catalog.context.storage.stat(urls.join(above, name)).is_dir
        return self._beside[name]
