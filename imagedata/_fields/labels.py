"""Plain labels, which no step changes: a class, several classes, numbers or a text."""

import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._fields.base import Field
from imagedata._formats import column_types
from imagedata._index import Texts, as_array, as_numpy

NO_LABEL = np.int64(-1)


class Labels(Field):
    """The label column of the dataset index. Without one, every label is -1."""

    def __init__(self, column: pa.ChunkedArray | None, classes: list[str] | None) -> None:
        self.exist = column is not None
        self.classes = classes if self.exist else None
        self._numbers: np.ndarray | None = None
        self._texts: Texts | None = None
        if column is None:
            return
        labels = as_array(column)
        if labels.type == pa.large_string():
            self._texts = Texts(labels)
        elif pa.types.is_fixed_size_list(labels.type):
            self._numbers = as_numpy(labels.flatten()).reshape(len(labels), -1)
        else:
            self._numbers = as_numpy(labels)

    @property
    def name(self) -> str:  # type: ignore[override]
        if self.classes:
            return f"{len(self.classes):,} classes"
        if (numbers := self._numbers) is None:
            return self.form
        return f"{numbers.dtype} {'vectors' if numbers.ndim > 1 else 'labels'}"

    @property
    def form(self) -> str:
        if (numbers := self._numbers) is None:
            return "text labels" if self.exist else "no labels"
        if self.classes:
            return "named classes" if numbers.ndim == 1 else "several named classes for each sample"
        if numbers.ndim > 1:
            return f"vectors of {numbers.shape[1]} numbers"
        return "floats as labels" if numbers.dtype.kind == "f" else "integer labels without names"

    def __getitem__(self, sample_id: int) -> Any:
        if (numbers := self._numbers) is None:
            return NO_LABEL if self._texts is None else self._texts[sample_id]
        if numbers.ndim == 1 and self._new_numbers is None:
            return numbers[sample_id]
        return self.take(np.array([sample_id]))[0]

    def take(self, sample_ids: np.ndarray | range) -> np.ndarray:
        """Text comes as objects. Stored numbers are not copied for a range."""
        if self._texts is not None:
            return np.array([self._texts[at] for at in sample_ids], object)
        if self._numbers is None:
            return np.full(len(sample_ids), NO_LABEL)
        chosen = slice(sample_ids.start, sample_ids.stop) if isinstance(sample_ids, range) else sample_ids
        labels = self._numbers[chosen]
        if labels.ndim == 1 or self._new_numbers is None:
            return self._renumber(labels)
        widened = np.zeros((len(labels), len(self.classes or ())), labels.dtype)  # a 0 or 1 for each class
        widened[:, self._new_numbers] = labels
        return widened


def name_label(label: Any, classes: list[str] | None) -> Any:
    """The label in plain values, with names in place of class numbers."""
    label = np.asarray(label).tolist()
    if classes and isinstance(label, list) and set(label) <= {0, 1}:
        return list(itertools.compress(classes, label))
    return classes[int(label)] if classes and label in range(len(classes)) else label


def to_stored_labels(labels: np.ndarray, source: str) -> pa.Array:
    """The labels as a packed set holds them."""
    if labels.dtype == object:
        return pa.array(labels, pa.large_string())
    column = column_types.nest(pa.array(labels.ravel()), list(labels.shape[1:]))
    return column_types.to_stored_labels(column, source)
