"""The table of a tree of images, whose labels are its class folders or the files beside the images."""

import dataclasses
import re

import numpy as np
import pyarrow.compute as pc

from imagedata._errors import ArgumentError, SourceError, printable
from imagedata._formats import field_names
from imagedata._index import as_arrow, paths
from imagedata._labels.rules import FOLDER, LabelRules
from imagedata._labels.table import ColumnValues, NoSuchColumnError, SampleTable
from imagedata._layouts import mask_checks
from imagedata._layouts.class_folders import ClassFolders, find_class_folders
from imagedata._layouts.folder_groups import FolderGroups
from imagedata._layouts.folder_levels import find_class_level, refuse_splits
from imagedata._layouts.side_files import CLASS_SUFFIXES, SideFiles
from imagedata._layouts.source_columns import SiblingClasses, make_base_table
from imagedata._layouts.strict_folders import take_subfolders_as_classes
from imagedata._source import Catalog

_PROBE = 20  # so many side files are read to see whether they hold labels
_TABLE = r"(?i)\.(csv|tsv|jsonl|parquet)$"
_LABEL_TABLE = re.compile(r"(?i)(metadata|(^|/)_classes|labels?|annotations?|ground_?truth)\.\w+$")


def make_tree_table(catalog: Catalog, rules: LabelRules, siblings: SiblingClasses) -> SampleTable:
    suffix = catalog.context.options.image_field
    groups = FolderGroups(catalog, suffix)
    if suffix and not groups.is_chosen_by_suffix:
        raise ArgumentError(
            f"{catalog.name}: image_field={suffix!r} is no file's suffix, so it has no effect. Leave it out."
        )
    if rules.labelled:
        return _make_labelled_table(groups, rules, siblings)
    return make_base_table(catalog, groups.sorted_rows(), rules, siblings)


def _make_labelled_table(groups: FolderGroups, rules: LabelRules, siblings: SiblingClasses) -> SampleTable:
    catalog, wanted = groups.catalog, rules.label_field
    images = groups.stored_rows if groups.has_other_files else np.empty(0, np.int64)
    sides = SideFiles(catalog, images, rules)
    # A tar follows WebDataset's convention: samples keep their stored order, and a side file is the default label.
    if wanted is None and catalog.is_stream:
        wanted = _guess_side_file(catalog, groups, sides)
    for name in [wanted] if isinstance(wanted, str) else wanted or ():
        if not name.isdigit() and field_names.match(sides.columns(name), name):
            table = _make_side_file_table(catalog, groups, sides, name, rules, siblings)
            return dataclasses.replace(table, label_field=wanted)
    folders = (find_class_folders if rules.subfolder_suffixes is None else take_subfolders_as_classes)(
        groups, rules, siblings
    )
    table = _make_folder_table(groups, folders, rules, siblings)
    if wanted == ():
        return dataclasses.replace(table, label_field=())
    if wanted == FOLDER or (wanted is None and rules.subfolder_suffixes is not None):
        return table
    if wanted is not None:
        sides.require_readable_json()
        others = field_names.quote(sides.columns())
        raise NoSuchColumnError(
            f"{catalog.name}: label_field={wanted!r} names no field or file beside the images. It has "
            f'{others or "none"}. Pass label_field="{FOLDER}" for the class folders, or labels=False for no labels.'
        )
    if not (groups.is_chosen_by_suffix or rules.classes):
        mask_checks.refuse_masks_among_samples(catalog, folders)
    warnings = _check_unused_labels(catalog, groups, sides, folders)
    return dataclasses.replace(table, warnings=[*warnings, *table.warnings])


def _make_folder_table(
    groups: FolderGroups, folders: ClassFolders, rules: LabelRules, siblings: SiblingClasses
) -> SampleTable:
    catalog = groups.catalog
    if (
        catalog.is_stream and groups.is_chosen_by_suffix and rules.label_field != FOLDER
    ):  # so it is a WebDataset
        text = (
            f"{catalog.name}: with image_field=, a tar's folders are not taken for classes. Pass "
            f'label_field="{FOLDER}" for them, or [] for no labels.'
        )
        warnings = [text] if folders.classes and rules.label_field is None else []
        table = make_base_table(catalog, groups.stored_rows, rules, siblings)
        return dataclasses.replace(table, label_field=(), warnings=warnings)
    if folders.classes is None:
        table = make_base_table(catalog, folders.rows, rules, siblings)
        label_field = FOLDER if rules.label_field == FOLDER else ()  # which then explains that there are none
        return dataclasses.replace(table, label_field=label_field, warnings=folders.warnings)
    table = make_base_table(catalog, folders.rows, rules, siblings)
    cells = ColumnValues(as_arrow(folders.labels), folders.classes, warnings=folders.class_warnings)
    return dataclasses.replace(
        table,
        folder=table.folder._replace(read=lambda: cells),
        more_columns=lambda name: {} if name == FOLDER else table.more_columns(name),
        label_field=FOLDER,
        warnings=folders.warnings,
    )


def _guess_side_file(catalog: Catalog, groups: FolderGroups, sides: SideFiles) -> str | None:
    if suffix := next((each for each in sides.suffixes if each in CLASS_SUFFIXES and sides.has(each)), None):
        return suffix
    field = sides.find_json_label()
    files = [
        file
        for (file, _), folder, images in zip(
            groups.pairs, groups.relative_folders(), groups.images, strict=True
        )
        if images and folder is not None
    ]
    if field and len(set(files)) < len(files):
        raise SourceError(
            f"{catalog.name}: the labels may be its folders, or '{printable(field)}' in its .json members. "
            f'Pass label_field= with that name, or with "{FOLDER}".'
        )
    return field


def _make_side_file_table(
    catalog: Catalog,
    groups: FolderGroups,
    sides: SideFiles,
    name: str,
    rules: LabelRules,
    siblings: SiblingClasses,
) -> SampleTable:
    paired = sides.find_rows(sides.suffix_of(name))
    if _has_repeats(paired, len(catalog.table)):
        raise SourceError(
            f'{catalog.name}: its samples hold several images each. Pass image_field= with a suffix, such as "jpg".'
        )
    folders = groups.count_images(groups.relative_folders())
    if not rules.classes and (level := find_class_level(folders)) is not None:
        refuse_splits(catalog.name, folders, level)
    if not catalog.is_stream:
        return make_base_table(catalog, groups.sorted_rows(), rules, siblings)
    table = make_base_table(catalog, groups.stored_rows, rules, siblings)
    return dataclasses.replace(table, more_columns=sides.columns)


def _has_repeats(rows: np.ndarray, count: int) -> bool:
    """Whether any of these rows, which lie below `count`, occurs twice. -1 may."""
    used = np.zeros(count + 1, bool)
    used[rows] = True
    return bool(np.count_nonzero(used[:-1]) < np.count_nonzero(rows >= 0))


def _check_unused_labels(
    catalog: Catalog, groups: FolderGroups, sides: SideFiles, folders: ClassFolders
) -> list[str]:
    """Warnings for files that look as if they hold the labels, which nobody asked for."""
    if not groups.has_other_files:
        return []
    result = "It has no labels" if folders.classes is None else "Its folders are taken for the classes"
    keys = catalog.keys(
        np.intersect1d(np.flatnonzero(~groups.image), catalog.rows_in_source(), assume_unique=True)
    )
    tables = [
        key
        for key in keys.filter(pc.match_substring_regex(keys, _TABLE)).to_pylist()
        if not paths.is_hidden(key)
    ]
    tables = [key for key in tables if _LABEL_TABLE.search(key)] or (
        tables if folders.classes is None else []
    )
    quiet = (
        "labels=False for no labels" if folders.classes is None else f'label_field="{FOLDER}" for the folders'
    )
    if tables:
        return [
            f"{catalog.name} holds {field_names.quote(tables, 3)}, which is not read unless it is asked for. {result}. "
            f"Pass labels= with the path of that file, or {quiet}."
        ]
    if suffix := next((each for each in CLASS_SUFFIXES if sides.has(each)), None):
        return [
            f'{catalog.name} has a .{suffix} file beside its images. {result}. Pass label_field="{suffix}", or {quiet}.'
        ]
    if folders.classes is None and (field := sides.first(_PROBE).find_json_label()):
        return [
            f"{catalog.name} has '{printable(field)}' in the .json files beside its images. {result}. Pass "
            f"label_field={field!r}, or {quiet}."
        ]
    return []
