"""The samples and labels that a source gives by itself."""

from collections.abc import Collection, Sequence

from imagedata._errors import SourceError
from imagedata._formats.fields import listed
from imagedata._index import whole
from imagedata._labels.classes import Labelled, Rules, from_text
from imagedata._labels.folders import from_folders
from imagedata._labels.groups import Groups
from imagedata._labels.imagefolder import like_torchvision
from imagedata._labels.levels import class_level, refuse_splits
from imagedata._source import Catalog


def from_source(catalog: Catalog, rules: Rules, elsewhere: Sequence[Collection[str]]) -> Labelled:
    if catalog.notes["records"]:
        found = _from_records(catalog, rules)
    elif rules.like_torchvision:
        found = like_torchvision(Groups(catalog), rules)
    else:
        found = from_folders(Groups(catalog), rules, elsewhere)
    if not len(found.rows) and not (rules.like_torchvision and found.classes):
        held = listed(catalog.keys(catalog.inside()[:3]).to_pylist())
        raise SourceError(
            f"{catalog.name} holds no images{f', only such as {held}' if held else ''}. Check the path. "
            "Images with unusual suffixes can be listed in labels=."
        )
    return found


def _from_records(catalog: Catalog, rules: Rules) -> Labelled:
    if not catalog.notes["keyed"] and not rules.classes:
        groups = Groups(catalog)
        if (level := class_level(folders := groups.counted(groups.relative()))) is not None:
            refuse_splits(catalog.name, folders, level)
    rows = catalog.inside()
    if "label" not in catalog.table.column_names:
        return Labelled(rows, None)
    labels = whole(catalog.table["label"]).take(rows)
    if catalog.notes["untyped"]:
        labels = from_text(labels, rules, lambda i: f"{catalog.name}: {listed([catalog.key(rows[i])])}")
    return Labelled(rows, labels, catalog.notes["classes"])
