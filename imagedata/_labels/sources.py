"""The table that a source gives by itself: its records, or the images of its tree."""

import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pyarrow.compute as pc

from imagedata._errors import SourceError, printable
from imagedata._formats import fields
from imagedata._formats.base import DAMAGED
from imagedata._index import as_arrow, as_numpy, paths, take
from imagedata._labels.folders import ClassFolders, from_folders
from imagedata._labels.groups import Groups
from imagedata._labels.levels import check_splits, class_level
from imagedata._labels.rules import FOLDER, LabelField, Rules
from imagedata._labels.side_files import CLASS_SUFFIXES, SideFiles
from imagedata._labels.subfolders import from_subfolders
from imagedata._labels.table import Cells, Column, NoSuchColumnError, Table
from imagedata._source import Catalog
from imagedata._storage import urls

Siblings = Sequence[Collection[str]]  # the class names of each split beside the source

_JSON_LABELS = ("label", "class", "cls")
_TABLE = r"(?i)\.(csv|tsv|jsonl|parquet)$"
_LABEL_TABLE = re.compile(r"(?i)(^|/)(metadata|_classes|[^/]*labels?|[^/]*annotations?)\.\w+$")


def source_table(catalog: Catalog, rules: Rules, siblings: Siblings) -> Table:
    table = (
        _record_table(catalog, rules, siblings) if catalog.roles else _tree_table(catalog, rules, siblings)
    )
    if not len(table.rows) and not (rules.subfolder_suffixes is not None and table.folder.read().classes):
        held = fields.quote(catalog.keys(catalog.inside()[:3]).to_pylist())
        raise SourceError(
            f"{catalog.name} holds no images{f', only such as {held}' if held else ''}. Check the path. "
            "Images with unusual suffixes can be listed in labels=."
        )
    return table


def bare_table(catalog: Catalog, rows: np.ndarray, rules: Rules, siblings: Siblings) -> Table:
    """These rows with the columns that the source has for them, of which none is yet the label."""

    def read_folders() -> Cells:
        found = from_folders(Groups(catalog), rules, siblings)
        if found.classes is None:
            raise SourceError(
                f'{catalog.name} has no class folders, which label_field="{FOLDER}" asks for. If its only folder '
                "is a class, pass classes=. Otherwise leave label_field= out."
            )
        places = np.full(len(catalog.table), -1)
        places[found.rows] = np.arange(len(found.rows))
        return Cells(take(as_arrow(found.labels), places[rows]), found.classes, warnings=found.doubts)

    more: Callable[[str | None], dict[str, Column]]
    if catalog.roles:
        more, hidden = (lambda _: _record_columns(catalog, rows)), _hidden_fields(catalog)
    else:
        more, hidden = SideFiles(catalog, rows, rules).columns, []
    return Table(
        catalog.name,
        rows,
        lambda i: f"{catalog.name}: {printable(catalog.key(rows[i]))}",
        lambda i: catalog.key(rows[i]),
        {},
        more,
        Column(read_folders, "the class folders"),
        label_field=rules.label_field if rules.labelled else (),
        hidden=hidden,
    )


def _record_table(catalog: Catalog, rules: Rules, siblings: Siblings) -> Table:
    rows = catalog.inside()
    table = bare_table(catalog, rows, rules, siblings)

    def where(i: int) -> str:
        file = catalog.file_of[rows[i]]
        return f"{urls.shown(catalog.entries[file].url)}, record {rows[i] - catalog.starts[file]}"

    usable = [
        field
        for field in catalog.records.fields.values()
        if field.kind in ("text", "value") and field.name not in table.hidden
    ]
    named = [field for field in usable if field.classes and not field.is_list]
    stored = {
        field.stored_as: field.name for field in usable if field.stored_as
    }  # a sidecar renames features
    wanted = table.label_field
    return dataclasses.replace(
        table,
        where=where,
        columns=table.more_columns(None),
        label_field=stored.get(wanted, wanted)
        if isinstance(wanted, str)
        else wanted and tuple(stored.get(name, name) for name in wanted),
        candidates=[field.name for field in named or usable],
        damaged=as_numpy(catalog.table["codec"])[rows] == DAMAGED,
    )


def _hidden_fields(catalog: Catalog) -> list[str]:
    assert catalog.roles
    return [catalog.roles.image, *filter(None, [catalog.roles.key])]


def _record_columns(catalog: Catalog, rows: np.ndarray) -> dict[str, Column]:
    records = catalog.records

    def read(name: str) -> Cells:
        values, classes = records.read(name)
        return Cells(take(values, rows), classes, untyped=name in records.partitions)

    return {
        name: Column(
            functools.partial(read, name),
            f"the field '{name}' of the records",
            # TFRecord has no nulls, so there a gap is a mistake.
            nullable=catalog.format != "tfrecord" and not records.shard_without(name),
        )
        for name in records.fields
    }


def _tree_table(catalog: Catalog, rules: Rules, siblings: Siblings) -> Table:
    groups = Groups(catalog, catalog.access.options.image_field)
    if (suffix := catalog.access.options.image_field) and not groups.by_suffix:
        warnings = [
            f"{catalog.name}: image_field={suffix!r} is no file's suffix, so it has no effect. Leave it out."
        ]
    else:
        warnings = []
    if not rules.labelled:
        return dataclasses.replace(
            bare_table(catalog, groups.sorted_rows(), rules, siblings), warnings=warnings
        )
    # WebDataset's convention holds for a tar: its order is the samples', and a side file is a label unasked.
    is_stream = catalog.format == "tar"
    sides = SideFiles(
        catalog, groups.stored_rows() if groups.has_other_files else np.empty(0, np.int64), rules
    )
    wanted: LabelField | None = rules.label_field
    if wanted is None and is_stream:
        wanted = _guess_side_file(catalog, groups, sides)
    names = [wanted] if isinstance(wanted, str) else wanted or ()
    if found := [name for name in names if fields.match(sides.columns(name), name) and not name.isdigit()]:
        table = _side_file_table(catalog, groups, sides, found[0], rules, siblings)
        return dataclasses.replace(table, label_field=wanted, warnings=[*warnings, *table.warnings])
    if wanted is not None and wanted != FOLDER:
        others = fields.quote(sides.columns())
        if is_stream and others and wanted:
            raise NoSuchColumnError(
                f"{catalog.name}: label_field={wanted!r} names no field. It has {others}."
            )
        warnings.append(
            f"{catalog.name}: label_field={wanted or []!r} names no file beside the images"
            f"{f' (there are {others})' if others else ''}, so it has no effect. Leave it out, or pass "
            f'label_field="{FOLDER}" for the class folders, or labels=False for no labels.'
        )
    if (
        is_stream
        and groups.by_suffix
        and wanted != FOLDER
        and class_level(groups.counted(groups.relative())) is None
    ):
        return bare_table(catalog, groups.stored_rows(), dataclasses.replace(rules, label_field=()), siblings)
    folders = (
        from_folders(groups, rules, siblings)
        if rules.subfolder_suffixes is None
        else from_subfolders(groups, rules)
    )
    if wanted is None and rules.subfolder_suffixes is None:
        warnings += _unused_labels(catalog, groups, sides, folders)
    table = bare_table(catalog, folders.rows, rules, siblings)
    if folders.classes is None:
        label_field = FOLDER if wanted == FOLDER else ()
        return dataclasses.replace(table, label_field=label_field, warnings=[*warnings, *folders.warnings])
    cells = Cells(as_arrow(folders.labels), folders.classes, warnings=folders.doubts)
    return dataclasses.replace(
        table,
        folder=table.folder._replace(read=lambda: cells),
        more_columns=lambda name: {} if name == FOLDER else table.more_columns(name),
        label_field=FOLDER,
        warnings=[*warnings, *folders.warnings],
    )


def _guess_side_file(catalog: Catalog, groups: Groups, sides: SideFiles) -> str | None:
    if suffix := next((each for each in sides.suffixes if each in CLASS_SUFFIXES and sides.has(each)), None):
        return suffix
    field = fields.first_named(sides.json_fields, _JSON_LABELS)
    files = [
        file
        for (file, _), folder, images in zip(groups.places, groups.relative(), groups.images, strict=True)
        if images and folder is not None
    ]
    if field and len(set(files)) < len(files):
        raise SourceError(
            f"{catalog.name}: the labels may be its folders, or '{printable(field)}' in its .json members. "
            f'Pass label_field= with that name, or with "{FOLDER}".'
        )
    return field


def _side_file_table(
    catalog: Catalog, groups: Groups, sides: SideFiles, name: str, rules: Rules, siblings: Siblings
) -> Table:
    paired = sides.pair(sides.suffix_of(name))
    if len(np.unique(paired[paired >= 0])) < np.count_nonzero(paired >= 0):
        raise SourceError(
            f'{catalog.name}: its samples hold several images each. Pass image_field= with a suffix, such as "jpg".'
        )
    folders = groups.counted(groups.relative())
    level = None if rules.classes else class_level(folders)
    warnings = [] if level is None else check_splits(catalog.name, folders, level)
    if catalog.format == "zip":  # by name, as in the folder that it was made of
        table = bare_table(catalog, groups.sorted_rows(), rules, siblings)
    else:
        table = bare_table(catalog, groups.stored_rows(), rules, siblings)
        table = dataclasses.replace(table, more_columns=sides.columns)
    return dataclasses.replace(table, warnings=warnings)


def _unused_labels(catalog: Catalog, groups: Groups, sides: SideFiles, folders: ClassFolders) -> list[str]:
    """Warnings for files that look as if they hold the labels, which nobody asked for."""
    if not groups.has_other_files:
        return []
    result = "It has no labels" if folders.classes is None else "Its folders are taken for the classes"
    keys = catalog.keys(np.intersect1d(np.flatnonzero(~groups.image), catalog.inside(), assume_unique=True))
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
            f"{catalog.name} holds {fields.quote(tables, 3)}, which is not read unless it is asked for. {result}. "
            f"Pass labels= with the path of that file, or {quiet}."
        ]
    if suffix := next((each for each in CLASS_SUFFIXES if sides.has(each)), None):
        return [
            f'{catalog.name} has a .{suffix} file beside its images. {result}. Pass label_field="{suffix}", or {quiet}.'
        ]
    return []
