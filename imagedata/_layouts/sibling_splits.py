"""The class names of the splits that lie beside a source or a list, so that train and val number them alike."""

import re
from collections.abc import Callable, Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError, SourceNotFoundError
from imagedata._index import digest, load_or_build, paths, read_metadata, with_metadata
from imagedata._layouts.folder_groups import FolderGroups
from imagedata._layouts.folder_levels import FolderCounts, find_class_names, find_classes_of_splits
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
    if is_file := url == own.entries[0].url and not own.format.is_loose:
        is_cheap = not (own.format.scans_whole_file or own.files[0].compressed)
        siblings = list_sibling_splits(storage, url, folders=False) if is_cheap else []
    else:
        siblings = [] if any(own.inner_folders) else _find_sibling_urls(storage, url)
    if not siblings:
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
            if is_file:  # it is damaged or incomplete, and is compared with this one when it can be opened
                continue
            raise SourceError(
                f"{urls.for_display(url)} takes its classes from the splits beside it too, but: {error} "
                "Or pass classes=, so that they are not looked at."
            ) from None
    found = list(map(sorted, [*filter(None, stated), *find_classes_of_splits(mine, trees)]))
    if not is_file:
        return found
    return select_related(names or find_class_names(mine, set().union(*found)), found)


def select_related(own: Collection[str], others: Sequence[list[str]]) -> list[list[str]]:
    """The splits that share a class with `own`, or with one that does. The rest hold placeholders or other tasks."""
    known = set(own)
    for _ in others:
        known.update(*[names for names in others if not known.isdisjoint(names)])
    return [names for names in others if not known.isdisjoint(names)]


def list_sibling_splits(storage: Storage, url: str, *, folders: bool) -> list[str]:
    """The URLs of the folders, or else the files, whose names differ from that of `url` only in the split."""
    parent, name = urls.split(url)
    try:
        names = _list_children(storage, parent, folders=folders) if parse_split(name) else []
    except SourceError:  # a user may read a file without the right to list its folder
        return []
    return [urls.join(parent, each) for each in sorted(names) if are_sibling_splits(each, name)]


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
    return list_sibling_splits(storage, urls.join(parent, name), folders=True)


def _list_children(storage: Storage, url: str, *, folders: bool) -> list[str]:
    listing = storage.list(url, depth=1)
    names = listing["name"].filter(listing["is_dir"] if folders else pc.invert(listing["is_dir"]))
    return [name for name in names.to_pylist() if not paths.is_hidden(name)]


def _count_folders(catalog: Catalog) -> FolderCounts:
    def build() -> pa.Table:
        groups = FolderGroups(catalog)
        return with_metadata(pa.table({}), groups.count_images(groups.relative_folders()))

    return read_metadata(load_or_build(digest("folder counts", catalog.ref), build, catalog.context.store))


def _list_class_folders(storage: Storage, url: str, mine: FolderCounts) -> FolderCounts | None:
    """A sibling's class folders without a walk over all its images, or None if its layout needs the walk."""
    folders = _list_children(storage, url, folders=True)
    if len(folders) == 1:  # perhaps a wrapping one
        return None
    known = {folder.partition("/")[0] for folder in mine}  # these add no class, whatever they hold
    return {
        f"{name}/": 1
        for name in folders
        if name in known
        or paths.build_tree(storage.list(urls.join(url, name), depth=_LOOK_DEPTH)["name"]).image.any()
    }
