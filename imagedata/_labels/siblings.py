"""The class names of the splits that lie beside a folder, so that train and val number them alike."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError, SourcePermissionError
from imagedata._index import paths
from imagedata._labels.classes import composed
from imagedata._labels.groups import Groups
from imagedata._labels.levels import (
    Folders,
    split_classes,
)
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
    mine = {} if own.notes["records"] else _folders(own)
    names, splits = set[str](), [mine]
    for sibling in (urls.join(parent, each) for each in folders if each.lower() in SPLITS and each != name):
        try:
            if own.format == "folder" and (quick := _without_walking(storage, sibling, mine)) is not None:
                splits.append(quick)
            elif not (catalog := catalog_at(sibling)).notes["records"]:
                splits.append(_folders(catalog))
            elif _has_names(catalog):
                names.update(map(composed, pc.unique(catalog.table["label"]).drop_null().to_pylist()))
        except SourceError as error:
            raise SourceError(
                f"{urls.shown(url)} takes its classes from the splits beside it too, but: {error} "
                "Or pass classes=, so that they are not looked at."
            ) from None
    return sorted(names | split_classes(splits))


def _subfolders(storage: Storage, url: str) -> list[str]:
    listing = storage.list(url, depth=1)
    return [
        name for name in listing["name"].filter(listing["is_dir"]).to_pylist() if not paths.is_hidden(name)
    ]


def _has_names(catalog: Catalog) -> bool:
    labelled = "label" in catalog.table.column_names
    return labelled and catalog.table["label"].type == pa.large_string() and not catalog.notes["classes"]


def _folders(catalog: Catalog) -> Folders:
    groups = Groups(catalog)
    return groups.counted(groups.relative())


def _without_walking(storage: Storage, url: str, mine: Folders) -> Folders | None:
    """A sibling's class folders without a walk over all its images, or None if its layout needs the walk."""
    folders = _subfolders(storage, url)
    if len(folders) == 1:  # perhaps a wrapping one
        return None
    known = {folder.partition("/")[0] for folder in mine}  # these add no class, whatever they hold
    return {
        f"{name}/": 1
        for name in folders
        if name in known
        or paths.tree(storage.list(urls.join(url, name), depth=_LOOK_DEPTH)["name"]).image.any()
    }
