"""The names of splits, such as ``train``, ``seg_test`` or ``val2017``."""

import re
from typing import NamedTuple

SPLITS = ("train", "val", "valid", "validation", "test")

_SPLIT = re.compile(r"(.*[\W_])?(train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)([\W_0-9].*|set)?")


class SplitName(NamedTuple):
    kind: str  # "tra", "val" or "tes"
    frame: tuple[str, str]  # what stands before and after the word. The splits of one set share it


def parse_split(name: str) -> SplitName | None:
    match = _SPLIT.fullmatch(name.casefold())
    return SplitName(match[2][:3], (match[1] or "", match[3] or "")) if match else None


def are_sibling_splits(one: str, other: str) -> bool:
    """``seg_train`` and ``seg_test`` are, but ``bullet_train`` and ``test_tube`` are not."""
    first, second = parse_split(one), parse_split(other)
    return first is not None and second is not None and one != other and first.frame == second.frame
