"""The class names of the splits that lie beside a folder, so that train and val number them alike."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError, SourcePermissionError
from imagedata._index import paths
from imagedata._labels.classes import composed
from imagedata._labels.folders import Layout, class_names
from imagedata._source import SPLITS, Catalog
from imagedata._storage import Storage, urls

_LOOK_DEPTH = 8  # how far into a sibling's folder an image is looked for


def sibling_classes(
    storage: Storage, url: str, own: Catalog, catalog_at: Callable[[str], Catalog]
) -> list[str]:
    """`own` is the catalog of the folder at `url`, and `catalog_at` gives that of another."""
    parent, name = urls.split(url)
    if name.lower() not in SPLITS or (own.notes["records"] and not _has_names(own)):
        return []
    try:
        folders = _subfolders(storage, parent)
    except SourcePermissionError:
        return []
    found: set[str] = set()
    for sibling in (urls.join(parent, each) for each in folders if each.lower() in SPLITS and each != name):
        try:
            quick = _from_folder_names(storage, sibling, own) if own.format == "folder" else None
            found |= _classes_of(catalog_at(sibling)) if quick is None else quick
        except SourceError as error:
            raise SourceError(
                f"{urls.shown(url)} takes its classes from the splits beside it too, but: {error} "
                "Or pass classes=, so that they are not looked at."
            ) from None
    return sorted(found)


def _subfolders(storage: Storage, url: str) -> list[str]:
    listing = storage.list(url, depth=1)
    return [
        name for name in listing["name"].filter(listing["is_dir"]).to_pylist() if not paths.is_hidden(name)
    ]


def _has_names(catalog: Catalog) -> bool:
    labelled = "label" in catalog.table.column_names
    return labelled and catalog.table["label"].type == pa.large_string() and not catalog.notes["classes"]


def _classes_of(catalog: Catalog) -> set[str]:
    if not catalog.notes["records"]:
        layout = Layout(catalog)
        return class_names(layout.counted(layout.relative()))
    names = pc.unique(catalog.table["label"]).drop_null().to_pylist() if _has_names(catalog) else []
    return set(map(composed, names))


def _from_folder_names(storage: Storage, url: str, own: Catalog) -> set[str] | None:
    """A sibling's classes without walking all its images, or None if its layout needs the walk."""
    folders = _subfolders(storage, url)
    if len(folders) < 2:
        return None if folders else set()
    tree = paths.tree(own.table["name"])
    # A name that is a class here adds nothing, so there is no need to look inside it.
    mine = {tree.folders[i].partition("/")[0] for i in np.unique(tree.folder[tree.image]).tolist()}
    return {
        composed(name)
        for name in folders
        if name in mine
        or paths.tree(storage.list(urls.join(url, name), depth=_LOOK_DEPTH)["name"]).image.any()
    }
