"""The names of splits, such as ``train``, ``seg_test`` or ``val2017``."""

import re
from typing import NamedTuple

SPLITS = ("train", "val", "valid", "validation", "test")

_WORD = r"(train|val|test)(?:ing|id|idation)?"
_SPLIT = re.compile(rf"(.*[\W_])?{_WORD}([\W_0-9].*|set)?")


class SplitName(NamedTuple):
    kind: str  # "train", "val" or "test"
    surroundings: tuple[str, str]  # the text before and after that word, which sibling splits share


def parse_split(name: str) -> SplitName | None:
    match = _SPLIT.fullmatch(name.casefold())
    return SplitName(match[2], (match[1] or "", match[3] or "")) if match else None


def mask_splits(url: str) -> str:
    """The URL with a star for each split that it names, which makes it equal for sibling splits."""
    return re.sub(rf"(?i)(?<![a-z]){_WORD}(set)?(?![a-z])", "*", url)


def are_sibling_splits(one: str, other: str) -> bool:
    """``seg_train`` and ``seg_test`` are, but ``bullet_train`` and ``test_tube`` are not."""
    first, second = parse_split(one), parse_split(other)
    return (
        first is not None
        and second is not None
        and one != other
        and first.surroundings == second.surroundings
    )
