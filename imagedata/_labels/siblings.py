"""The class names of the splits that lie beside a folder, so that train and val number them alike."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError, SourceNotFoundError, SourcePermissionError
from imagedata._index import paths
from imagedata._labels.classes import composed
from imagedata._labels.groups import Groups
from imagedata._labels.levels import (
    Folders,
    split_classes,
)
from imagedata._source import SPLITS, Catalog
from imagedata._storage import Storage, urls

_PATTERN = re.compile(r"[*?\[{]")
_SPLIT_FOLDER = re.compile(rf"(?i)(\w+=)?({'|'.join(SPLITS)})")
_IN_PATTERN = re.compile(rf"(?<![a-z])({'|'.join(SPLITS)})(?![a-z])")
_LOOK_DEPTH = 8  # how far into a sibling's folder an image is looked for


def sibling_classes(
    storage: Storage, url: str, own: Catalog, catalog_at: Callable[[str], Catalog]
) -> list[list[str]]:
    """The names in each other split. `own` is the catalog at `url`, and `catalog_at` gives that of another."""
    if any(inner for _, inner in own.places) or (own.notes["records"] and not _has_names(own)):
        return []
    if not (siblings := _siblings(storage, url)):
        return []
    mine = {} if own.notes["records"] else _folders(own)
    stated, trees = [], []
    for sibling in siblings:
        try:
            if own.format == "folder" and (quick := _without_walking(storage, sibling, mine)) is not None:
                trees.append(quick)
            elif not (catalog := catalog_at(sibling)).notes["records"]:
                trees.append(_folders(catalog))
            elif _has_names(catalog):
                stated.append(set(map(composed, pc.unique(catalog.table["label"]).drop_null().to_pylist())))
        except SourceNotFoundError:
            continue
        except SourceError as error:
            raise SourceError(
                f"{urls.shown(url)} takes its classes from the splits beside it too, but: {error} "
                "Or pass classes=, so that they are not looked at."
            ) from None
    return list(map(sorted, [*stated, *split_classes(mine, trees)]))


def _siblings(storage: Storage, url: str) -> list[str]:
    """For ``val``, ``val/val``, ``split=val`` or ``val/*.tar`` the other folders; for ``val-*`` other patterns."""
    parent, name = urls.split(url)
    if _PATTERN.search(name) and (split := _IN_PATTERN.search(name)) and not _PATTERN.search(parent):
        others = (
            other for other in SPLITS if not other.startswith(split[0]) and not split[0].startswith(other)
        )
        return [urls.join(parent, name[: split.start()] + other + name[split.end() :]) for other in others]
    while name and (_PATTERN.search(name) or name == urls.split(parent)[1]):
        parent, name = urls.split(parent)
    if not _SPLIT_FOLDER.fullmatch(name):
        return []
    try:
        folders = _subfolders(storage, parent)
    except (SourcePermissionError, SourceNotFoundError):
        return []
    return [urls.join(parent, each) for each in folders if _SPLIT_FOLDER.fullmatch(each) and each != name]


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
