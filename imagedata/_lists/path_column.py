"""Which column of a list holds the paths."""

import re
from collections.abc import Callable, Collection, Sequence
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
    plain = [field_names.normalise(name) for name in names]
    found = {at: score for at, score in enumerate(scores[: len(names)]) if any(score)}

    def prefer(test: Callable[[int], object]) -> dict[int, PathScore]:
        return {at: score for at, score in found.items() if test(at)} or found

    if has_header:
        other = {*_ROW_NUMBERS, *map(field_names.normalise, rules.label_names)}
        found = prefer(lambda at: plain[at] not in other and not field_names.is_label(plain[at]))
        if not any(score.paths_found for score in found.values()):  # so ids, perhaps beside URLs
            found = prefer(lambda at: scores[at].found and HEADING.fullmatch(plain[at]))
    if any(score.paths for score in found.values()):
        best = max(score[:2] for score in found.values())
        found = prefer(lambda at: scores[at][:2] == best)
    elif found:  # ids come before labels that happen to fit some images too
        first, *others = found
        if all(scores[first].distinct > scores[at].distinct for at in others):
            return first
    usual = [at for at in found or range(len(names)) if plain[at] in (*field_names.KEY, *field_names.IMAGE)]
    if len(found) > 1 and len(usual) != 1:
        raise SourceError(
            f"{where}: the columns {field_names.quote([names[at] for at in found])} each name images. "
            "Pass image_field= with one of them."
        )
    return [*usual, *found, 0][0]
