"""The class names of the splits that lie beside a source or a list, so that train and val number them alike."""

import contextlib
import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import ArgumentError, SourceError, SourceNotFoundError
from imagedata._formats import field_names
from imagedata._index import digest, load_or_rebuild, paths, read_metadata, with_metadata
from imagedata._labels import FOLDER, LabelRules, SampleTable, choose_labels
from imagedata._labels.table import NoSuchColumnError
from imagedata._layouts import make_source_table
from imagedata._layouts.folder_groups import FolderGroups
from imagedata._layouts.folder_levels import FolderCounts, find_class_names, find_classes_of_splits
from imagedata._lists import PathMatcher, make_list_table, read_list
from imagedata._source import Catalog, SmallFile, locate_source, open_catalog
from imagedata._source.splits import SPLITS, are_sibling_splits, parse_split
from imagedata._storage import Storage, urls

_PATTERN = re.compile(r"[*?\[{]")
_IN_PATTERN = re.compile(rf"(?<![a-z])({'|'.join(SPLITS)})(?![a-z])")
_LOOK_DEPTH = 8  # how far into a sibling's folder an image is looked for


class _Split(NamedTuple):
    """What a split's classes are made from: its folders, or else the names that occur in its label's column."""

    folders: FolderCounts | None = None
    column: str = ""
    names: Sequence[str] = ()


def find_sibling_classes(
    url: str, catalog: Catalog, list_file: SmallFile | None, rules: LabelRules
) -> list[list[str]]:
    """The class names of each other split: beside `list_file` if there is one, and else beside the source at `url`."""
    context, format = catalog.context, catalog.format
    if list_file:
        is_file, siblings = (
            True,
            []
            if list_file.member
            else _list_sibling_splits(context.storage, list_file.entry.url, folders=False),
        )
    elif is_file := url == catalog.entries[0].url and not format.is_loose:
        is_cheap = not (format.scans_whole_file or catalog.files[0].compressed)
        siblings = _list_sibling_splits(context.storage, url, folders=False) if is_cheap else []
    else:
        siblings = [] if any(catalog.inner_folders) else _find_sibling_urls(context.storage, url)
    if not siblings or (own := _read_split(catalog, list_file, rules)) == _Split():
        return []  # numbers and stated classes need no other split

    def read(sibling: str) -> _Split:
        try:
            if list_file:
                return _read_split(catalog, SmallFile.at(context, sibling), rules)
            if (
                own.folders is not None
                and format.is_loose
                and (quick := _list_class_folders(context.storage, sibling, own.folders))
            ):
                return quick
            return _read_split(open_catalog(context, locate_source(context, [sibling])), None, rules)
        except SourceError as error:
            # A file may be a download that is under way. It is compared with this one when it is opened.
            if is_file or isinstance(error, SourceNotFoundError):
                return _Split()
            raise SourceError(
                f"{urls.for_display(url)} takes its classes from the splits beside it too, but: {error} "
                "Or pass classes=, so that they are not looked at."
            ) from None

    others = list(map(read, siblings))
    found = [set(other.names) for other in others if other.names and own.column in ("", other.column)]
    if own.folders is not None:
        found += find_classes_of_splits(own.folders, [other.folders for other in others if other.folders])
    if is_file:
        found = _select_related(
            {*own.names, *find_class_names(own.folders or {}, set().union(*found))}, found
        )
    return list(map(sorted, found))


def _read_split(catalog: Catalog, list_file: SmallFile | None, rules: LabelRules) -> _Split:
    def build() -> tuple[pa.Table, bool]:
        split, is_unversioned = _Split(), False
        # A test split may lack the label's column, or some of its values.
        with contextlib.suppress(NoSuchColumnError, ArgumentError):
            lenient = dataclasses.replace(rules, missing=0)
            if (table := _make_table(catalog, list_file, lenient)) is None:
                groups = FolderGroups(catalog)
                split = _Split(groups.count_images(groups.relative_folders()))
            elif (found := choose_labels(table, lenient)).are_sorted:
                split = _Split(None, field_names.normalise("".join(found.columns)), found.classes or ())
                is_unversioned = found.is_unversioned
        return with_metadata(pa.table({}), split), is_unversioned

    key = digest("split", catalog.ref, list_file, dataclasses.asdict(rules))
    return read_metadata(load_or_rebuild(key, build, catalog.context.store)[0], _Split)


def _make_table(catalog: Catalog, list_file: SmallFile | None, rules: LabelRules) -> SampleTable | None:
    """The table of a split. None if its labels can only be its folders."""
    if list_file:
        listed = read_list(list_file, catalog.context, PathMatcher(catalog, rules.under), rules)
        for name in rules.label_names:
            if not field_names.match(listed.columns, name):
                raise NoSuchColumnError(
                    name
                )  # its rows are not matched to files, since they may lie elsewhere
        return make_list_table(catalog, listed, None, rules, [])
    if not catalog.roles and (rules.label_field == FOLDER or not (catalog.is_stream or rules.label_field)):
        return None
    table = make_source_table(catalog, rules, [])
    return None if not catalog.roles and table.label_field in (FOLDER, ()) else table


def _select_related(known: set[str], others: list[set[str]]) -> list[set[str]]:
    """The splits that share a class with `known`, or with one that does. The rest hold placeholders or other tasks."""
    for _ in others:
        known = known.union(*(names for names in others if known & names))
    return [names for names in others if known & names]


def _list_sibling_splits(storage: Storage, url: str, *, folders: bool) -> list[str]:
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
    return _list_sibling_splits(storage, urls.join(parent, name), folders=True)


def _list_children(storage: Storage, url: str, *, folders: bool) -> list[str]:
    listing = storage.list(url, depth=1)
    names = listing["name"].filter(listing["is_dir"] if folders else pc.invert(listing["is_dir"]))
    return [name for name in names.to_pylist() if not paths.is_hidden(name)]


def _list_class_folders(storage: Storage, url: str, mine: FolderCounts) -> _Split | None:
    """A sibling's class folders without a walk over all its images, or None if its layout needs the walk."""
    folders = _list_children(storage, url, folders=True)
    if len(folders) == 1:  # perhaps a wrapping one
        return None
    known = {folder.partition("/")[0] for folder in mine}  # these add no class, whatever they hold
    return _Split(
        {
            f"{name}/": 1
            for name in folders
            if name in known
            or paths.build_tree(storage.list(urls.join(url, name), depth=_LOOK_DEPTH)["name"]).image.any()
        }
    )
