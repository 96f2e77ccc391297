"""Which column of a list holds the paths."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from imagedata._errors import SourceError
from imagedata._formats import field_names
from imagedata._index.paths import is_image
from imagedata._labels.rules import LabelRules

SNIFFED_ROWS = 200  # the layout is guessed from this many rows at the top
MOST_COLUMNS = 64  # paths are looked for in this many columns
HEADING = re.compile(r"(.*(id|file|path|name|image|img|photo|picture|key|url)s?)")

_ROW_NUMBERS = ("", "unnamed0", "index")  # pandas' index, which may look like ids


class PathScore(NamedTuple):
    """How well a column names images. Bare ids count last, since labels such as 0 and 1 may fit some too."""

    paths_found: int
    paths: int
    found: int
    distinct: int

    @classmethod
    def of(cls, cells: set[str], known: Collection[str]) -> "PathScore":
        suffixed, found = set(filter(is_image, cells)), cells.intersection(known)
        return cls(len(suffixed & found), len(suffixed), len(found), len(cells) * bool(found))


def choose_path_column(
    where: str,
    names: Sequence[str],
    scores: Sequence[PathScore],
    has_header: bool,
    rules: LabelRules,
    wanted: str | None,
) -> int:
    if wanted is not None:
        return names.index(field_names.find(where, names, wanted, "image_field"))
    column_indices = [column_index for column_index, score in enumerate(scores[: len(names)]) if any(score)]
    plain = [field_names.normalise(name) for name in names]
    if has_header:
        other = {*_ROW_NUMBERS, *map(field_names.normalise, rules.label_names)}
        column_indices = [
            p for p in column_indices if plain[p] not in other and not field_names.is_label(plain[p])
        ] or column_indices
        if not any(
            scores[column_index].paths_found for column_index in column_indices
        ):  # so ids, perhaps beside URLs
            column_indices = [
                p for p in column_indices if scores[p].found and HEADING.fullmatch(plain[p])
            ] or column_indices
    if any(scores[column_index].paths for column_index in column_indices):
        best = max(scores[column_index][:2] for column_index in column_indices)
        column_indices = [column_index for column_index in column_indices if scores[column_index][:2] == best]
    elif column_indices and all(
        scores[column_indices[0]].distinct > scores[column_index].distinct
        for column_index in column_indices[1:]
    ):
        column_indices = column_indices[:1]  # ids, before labels that happen to fit some images too
    usual = [
        column_index
        for column_index in column_indices or range(len(names))
        if plain[column_index] in (*field_names.KEY, *field_names.IMAGE)
    ]
    if len(column_indices) > 1 and len(usual) != 1:
        raise SourceError(
            f"{where}: the columns {field_names.quote([names[column_index] for column_index in column_indices])} "
            "each name images. Pass image_field= with one of them."
        )
    return (usual or column_indices or [0])[0]
