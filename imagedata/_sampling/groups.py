"""The group of each sample, in arrays that take a few bytes for each."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from imagedata._dataset import Samples
from imagedata._errors import ArgumentError
from imagedata._index import digest

_AT_ONCE = (
    1 << 16
)  # samples, so that the temporary arrays stay small. Saved states hold a hash that depends on it


class Groups:
    """Groups are numbered in the order in which they first occur. Missing values form one group."""

    def __init__(self, groups: Any, samples: Samples) -> None:
        """`groups` is a value for each sample, or a column's name."""
        self.values, self.numbers = _number_groups(groups, samples)
        blocks = np.split(self.numbers, range(_AT_ONCE, samples.count, _AT_ONCE))
        self.hash = digest([digest(block.astype("<u4").data) for block in blocks])[:8]
        sizes = sum(np.bincount(block, minlength=len(self.values)) for block in blocks)
        self._bounds = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
        self._members = self._sort_by_group()

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self._bounds)

    def members(self, group: int) -> np.ndarray:
        """The indices of a group's samples, in rising order."""
        return self._members[self._bounds[group] : self._bounds[group + 1]]

    def _sort_by_group(self) -> np.ndarray:
        """A counting sort, block by block. ``argsort`` of all samples would take four times the memory."""
        members = np.empty(len(self.numbers), np.min_scalar_type(len(self.numbers)))
        free = self._bounds[:-1].copy()
        for start in range(0, len(members), _AT_ONCE):
            block = self.numbers[start : start + _AT_ONCE]
            sizes = np.bincount(block, minlength=len(free))
            shifts = np.repeat(free - (np.cumsum(sizes) - sizes), sizes)
            members[shifts + np.arange(len(block))] = start + np.argsort(block, kind="stable")
            free += sizes
        return members


def _number_groups(groups: Any, samples: Samples) -> tuple[list[Any], np.ndarray]:
    """The value of each group, and the number of each sample's group."""
    numbers: dict[Any, int] = {}
    blocks = [np.empty(0, np.uint8)]
    for values in _read_blocks(groups, samples):
        distinct, places = _find_distinct(values)
        try:
            found = [
                numbers.setdefault(None if value != value else value, len(numbers)) for value in distinct
            ]
        except (TypeError, ValueError):
            raise ArgumentError(
                "groups must hold one number or one text for each sample, not a list."
            ) from None
        blocks.append(np.array(found, np.min_scalar_type(len(numbers)))[places])
    return list(numbers), np.concatenate(blocks)


def _find_distinct(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Values in the order in which they first occur, and each sample's place among them. Objects may repeat."""
    if values.dtype == object or values.ndim > 1:
        return values.tolist(), np.arange(len(values))
    distinct, firsts, places = np.unique(values, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return distinct[order].tolist(), np.argsort(order)[places]


def _read_blocks(groups: Any, samples: Samples) -> Iterator[np.ndarray]:
    if not isinstance(groups, str) and (groups := np.asarray(groups)).shape != (samples.count,):
        raise ArgumentError(
            f"groups needs a column's name, or one value for each of the {samples.count:,} samples, not the shape "
            f"{groups.shape}. To group by rows, pass numpy.unique(rows, axis=0, return_inverse=True)[1]."
        )
    for start in range(0, samples.count, _AT_ONCE):
        stop = min(start + _AT_ONCE, samples.count)
        if isinstance(groups, str):
            yield samples.column(groups, np.arange(start, stop), "groups")
        else:
            yield groups[start:stop]
