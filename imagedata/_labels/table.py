"""Samples with columns, whatever they came from."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._errors import SourceError
from imagedata._formats import field_names
from imagedata._labels.rules import FOLDER, LabelField


class ColumnValues(NamedTuple):
    """A column's values, with a null where a sample has none."""

    values: pa.Array
    classes: list[str] | None = None  # the names that its integers stand for, in the source's order
    untyped: bool = False  # whether it is text that may spell numbers
    decimal_comma: bool = False  # whether a comma in such a number surely marks decimals
    warnings: Sequence[str] = ()  # shown only if this column is chosen as the label
    categories: list[str] | None = None  # all values that it may have, as text and in their stated order


class Column(NamedTuple):
    read: Callable[[], ColumnValues]
    origin: str  # for people, such as "the column 'breed' of train.csv"
    unversioned: bool = False  # whether its values may change without any sign in the catalog


class NoSuchColumnError(SourceError):
    """An option names no column."""


@dataclasses.dataclass(frozen=True)
class SampleTable:
    name: str  # for messages
    rows: np.ndarray  # each sample's row in the catalog
    where: Callable[[int], str]  # a sample's line, row or record, for a message
    key: Callable[[int], str]
    columns: dict[str, Column]
    # The source's own columns, which may be costly to list. Given a name, it may leave out all others.
    more_columns: Callable[[str | None], dict[str, Column]]
    folder: Column  # the class folders
    label_field: LabelField | None = None  # what the user stated, or what the layout leaves no doubt about
    candidates: Sequence[str] = ()  # otherwise, the columns that may be the label
    hidden: Sequence[str] = ()  # the columns of the images and their keys
    damaged: np.ndarray | None = None  # samples that can never be delivered, and so need no label
    warnings: Sequence[str] = ()

    def names(self) -> list[str]:
        return [name for name in self.columns | self.more_columns(None) if name and name not in self.hidden]

    def find(self, wanted: str, option: str) -> tuple[str, Column]:
        """The column that a user's word means, with its name."""
        if field_names.match(self.columns, wanted):
            name = field_names.find(self.name, self.columns, wanted, option)
            return name, self.columns[name]
        if (more := self.more_columns(wanted)) and not wanted.isdigit() and field_names.match(more, wanted):
            name = field_names.find(self.name, more, wanted, option)
            return name, more[name]
        if wanted.casefold() == FOLDER:
            return FOLDER, self.folder
        names = field_names.quote(self.columns | self.more_columns(None)) or "none"
        raise NoSuchColumnError(f"{self.name}: {option}={wanted!r} names no field. It has {names}.")
