"""The labels of several datasets, brought to one form."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from imagedata._dataset.samples import Samples
from imagedata._errors import ArgumentError


class JoinedLabels:
    """Named classes are joined by name, in the order in which they appear. So the first part keeps its numbers."""

    def __init__(self, parts: Sequence[Samples]) -> None:
        first = parts[0]
        for part in parts:
            _check_joinable(first, part)
        self.classes: list[str] | None = first.classes
        # For each part, the new number of each of its classes.
        self._numbers: list[np.ndarray | None] = [None] * len(parts)
        if any(part.classes != first.classes for part in parts):
            for part in parts:
                _check_renumberable(part)
            self.classes = list(dict.fromkeys(name for part in parts for name in part.classes or ()))
            numbers = {name: number for number, name in enumerate(self.classes)}
            self._numbers = [np.array([numbers[name] for name in part.classes or ()]) for part in parts]
        empties = [part.labels(slice(0)) for part in parts]
        self._dtype = None if isinstance(empties[0], list) else self._widen(np.result_type(*empties))

    def convert(self, part: int, labels: Any) -> np.ndarray:
        """Convert some labels of one part to the joined dtype and class numbers. Text comes as objects."""
        labels = np.array(labels, object if self._dtype is None else self._dtype)
        if (numbers := self._numbers[part]) is None:
            return labels
        if labels.ndim > 1:  # a 0 or 1 for each class
            widened = np.zeros((len(labels), len(self.classes or ())), labels.dtype)
            widened[:, numbers] = labels
            return widened
        return _renumber(labels, numbers)

    def convert_boxes(self, part: int, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        """One sample's box fields, with its "labels" converted to the joined class numbers."""
        if (numbers := self._numbers[part]) is None:
            return fields
        labels = fields["labels"]
        return {**fields, "labels": _renumber(labels.astype(self._widen(labels.dtype)), numbers)}

    def _widen(self, dtype: np.dtype) -> np.dtype:
        """The dtype, or int64 if the joined classes are too many for it."""
        is_narrow = dtype.kind in "iu" and len(self.classes or ()) > np.iinfo(dtype).max + 1
        return np.dtype(np.int64) if is_narrow else dtype


def _renumber(labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    is_class = (labels >= 0) & (labels < len(numbers))  # the number put in for a missing label stays
    labels[is_class] = numbers[labels[is_class].astype(np.int64)]
    return labels


def _check_joinable(first: Samples, other: Samples) -> None:
    if _describe(other) == _describe(first):
        return
    if first.target_kind != other.target_kind:
        remedy = "Open all with masks, all with boxes, or all with neither"
    elif first.target_kind == "masks":
        remedy = "Open them with the same mask_fill=, label_dtype= and classes="
    else:
        remedy = "Open them so that they agree, such as with classes= to name numbered classes"
        remedy += "" if first.target_kind else ", with label_field= or label_dtype=, or all with labels=False"
    raise ArgumentError(
        f"concat cannot join the labels of {first.name}, which has {_describe(first)}, and of {other.name}, "
        f"which has {_describe(other)}. {remedy}."
    )


def _check_renumberable(part: Samples) -> None:
    if part.target_kind == "masks":
        cause = "a mask's values are delivered as stored, so concat cannot join different classes"
    elif len(set(part.classes or ())) < len(part.classes or ()):
        cause = f"two classes of {part.name} have one name, so concat cannot join them by name"
    else:
        return
    raise ArgumentError(f"{cause}. Open all sets with the same classes=.")


def _describe(part: Samples) -> str:
    """A part's kind of labels, in words. Parts can be joined if their descriptions are equal."""
    if part.target_kind:
        form = f" of {part.mask_dtype} that are filled with {part.mask_fill}," * (part.target_kind == "masks")
        return f"{part.target_kind}{form} with {'named' if part.classes else 'numbered'} classes"
    if not part.has_labels:
        return "no labels"
    labels = part.labels(slice(0))
    if isinstance(labels, list):
        return "text labels"
    if part.classes:
        return "named classes" if labels.ndim == 1 else "several named classes for each sample"
    if labels.ndim > 1:
        return f"vectors of {labels.shape[1]} numbers"
    return "floats as labels" if labels.dtype.kind == "f" else "integer labels without names"
