"""Which column of a list holds the paths."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from imagedata._errors import SourceError
from imagedata._formats import field_names
from imagedata._index.paths import is_image
from imagedata._labels.rules import Rules

LOOK_AT = 200  # rows, from the top
MOST_COLUMNS = 64  # in which paths are looked for
HEADING = re.compile(r"(.*(id|file|path|name|image|img|photo|picture|key|url)s?)")

_ROW_NUMBERS = ("", "unnamed0", "index")  # pandas' index, which may look like ids


class Score(NamedTuple):
    """How well a column names images. Bare ids count last, since labels such as 0 and 1 may fit some too."""

    paths_found: int
    paths: int
    found: int
    distinct: int

    @classmethod
    def of(cls, cells: set[str], known: Collection[str]) -> "Score":
        suffixed, found = set(filter(is_image, cells)), cells.intersection(known)
        return cls(len(suffixed & found), len(suffixed), len(found), len(cells) * bool(found))


def choose_path_column(
    where: str,
    names: Sequence[str],
    scores: Sequence[Score],
    has_header: bool,
    rules: Rules,
    wanted: str | None,
) -> int:
    if wanted is not None:
        return names.index(field_names.find(where, names, wanted, "image_field"))
    places = [place for place, score in enumerate(scores[: len(names)]) if any(score)]
    plain = [field_names.normalise(name) for name in names]
    if has_header:
        other = {*_ROW_NUMBERS, *map(field_names.normalise, rules.label_names)}
        places = [p for p in places if plain[p] not in other and not field_names.is_label(plain[p])] or places
        if not any(scores[place].paths_found for place in places):  # so ids, perhaps beside URLs
            places = [p for p in places if scores[p].found and HEADING.fullmatch(plain[p])] or places
    if any(scores[place].paths for place in places):
        best = max(scores[place][:2] for place in places)
        places = [place for place in places if scores[place][:2] == best]
    elif places and all(scores[places[0]].distinct > scores[place].distinct for place in places[1:]):
        places = places[:1]  # ids, before labels that happen to fit some images too
    usual = [
        place
        for place in places or range(len(names))
        if plain[place] in (*field_names.KEY, *field_names.IMAGE)
    ]
    if len(places) > 1 and len(usual) != 1:
        raise SourceError(
            f"{where}: the columns {field_names.quote([names[place] for place in places])} each name images. "
            "Pass image_field= with one of them."
        )
    return (usual or places or [0])[0]
