"""The class names of the splits that lie beside a folder, so that train and val number them alike."""

import re
from collections.abc import Callable

from imagedata._errors import SourceError, SourceNotFoundError, SourcePermissionError
from imagedata._index import paths
from imagedata._layouts.folder_groups import FolderGroups
from imagedata._layouts.folder_levels import FolderCounts, find_classes_of_splits
from imagedata._source import Catalog
from imagedata._source.splits import SPLITS, are_sibling_splits, parse_split
from imagedata._storage import Storage, urls

_PATTERN = re.compile(r"[*?\[{]")
_IN_PATTERN = re.compile(rf"(?<![a-z])({'|'.join(SPLITS)})(?![a-z])")
_LOOK_DEPTH = 8  # how far into a sibling's folder an image is looked for


def find_sibling_classes(
    url: str,
    own: Catalog,
    catalog_at: Callable[[str], Catalog],
    names_in: Callable[[Catalog], list[str] | None],
) -> list[list[str]]:
    """The names in each other split of `own`, which is the catalog at `url`.

    `names_in` gives the class names in a catalog's label column, or None if its labels are its folders.
    """
    storage = own.context.storage
    if any(own.inner_folders) or not (siblings := _find_sibling_urls(storage, url)):
        return []
    if (names := names_in(own)) == []:  # numbers need no classes, so no other split is scanned for them
        return []
    mine = _count_folders(own) if names is None else {}
    stated, trees = [], []
    for sibling in siblings:
        try:
            is_plain = names is None and own.format.is_loose
            if is_plain and (quick := _list_class_folders(storage, sibling, mine)) is not None:
                trees.append(quick)
            elif (theirs := names_in(catalog := catalog_at(sibling))) is None:
                trees += [_count_folders(catalog)] if names is None else []
            else:
                stated.append(set(theirs))
        except SourceNotFoundError:
            continue
        except SourceError as error:
            raise SourceError(
                f"{urls.for_display(url)} takes its classes from the splits beside it too, but: {error} "
                "Or pass classes=, so that they are not looked at."
            ) from None
    return list(map(sorted, [*filter(None, stated), *find_classes_of_splits(mine, trees)]))


def _find_sibling_urls(storage: Storage, url: str) -> list[str]:
    """The URLs of the other splits beside `url`.

    They are folders for ``val``, ``val/val``, ``split=val`` or ``val/*.tar``, and patterns for ``val-*``.
    """
    parent, name = urls.split(url)
    if _PATTERN.search(name) and (split := _IN_PATTERN.search(name)) and not _PATTERN.search(parent):
        others = (
            other for other in SPLITS if not other.startswith(split[0]) and not split[0].startswith(other)
        )
        return [urls.join(parent, name[: split.start()] + other + name[split.end() :]) for other in others]
    while name and (_PATTERN.search(name) or name == urls.split(parent)[1]):
        parent, name = urls.split(parent)
    if not parse_split(name):
        return []
    try:
        folders = _list_subfolders(storage, parent)
    except (SourcePermissionError, SourceNotFoundError):
        return []
    return [urls.join(parent, each) for each in sorted(folders) if are_sibling_splits(each, name)]


def _list_subfolders(storage: Storage, url: str) -> list[str]:
    listing = storage.list(url, depth=1)
    return [
        name for name in listing["name"].filter(listing["is_dir"]).to_pylist() if not paths.is_hidden(name)
    ]


def _count_folders(catalog: Catalog) -> FolderCounts:
    groups = FolderGroups(catalog)
    return groups.count_images(groups.relative_folders())


def _list_class_folders(storage: Storage, url: str, mine: FolderCounts) -> FolderCounts | None:
    """A sibling's class folders without a walk over all its images, or None if its layout needs the walk."""
    folders = _list_subfolders(storage, url)
    if len(folders) == 1:  # perhaps a wrapping one
        return None
    known = {folder.partition("/")[0] for folder in mine}  # these add no class, whatever they hold
    return {
        f"{name}/": 1
        for name in folders
        if name in known
        or paths.build_tree(storage.list(urls.join(url, name), depth=_LOOK_DEPTH)["name"]).image.any()
    }
