"""The order of classes, and one label for each sample in the form that samples carry it."""

import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError
from imagedata._formats import column_types
from imagedata._formats.field_names import quote
from imagedata._index import as_arrow, as_numpy, as_scalar
from imagedata._labels.rules import LabelRules


class EncodedLabels(NamedTuple):
    labels: pa.Array  # numbers, vectors or text, without nulls
    classes: list[str] | None
    # True if the classes are just the names that occur, so that another split may add some.
    are_sorted: bool = False


def normalise_name(name: str) -> str:
    """Compose accents, so that a class has the same name whether macOS or another system wrote it."""
    return unicodedata.normalize("NFC", name)


def sort_classes(names: Iterable[str], rules: LabelRules) -> list[str]:
    distinct = sorted(set(names))
    if not rules.sort_as_text and all(_is_digits(name) for name in distinct):
        distinct.sort(key=int)
    return distinct


def _is_digits(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) < 100


def encode_labels(
    labels: pa.Array,
    stated: list[str] | None,
    rules: LabelRules,
    sibling_classes: Collection[str],
    where: str,
) -> EncodedLabels:
    """Turn names into class indices, and cast numbers. `stated` are the class names that the source stores."""
    given, filler = list(rules.classes or ()) or None, rules.filler
    if rules.dtype == "str":
        texts = column_types.to_names(labels, stated, where) if stated else labels.cast(pa.large_string())
        no_label = "-1" if labels.type == pa.int64() and not stated else ""
        return EncodedLabels(texts.fill_null(as_scalar(no_label if filler is None else str(filler))), None)
    classes, are_sorted = given, False
    if labels.type == pa.large_string() or (stated and labels.type == pa.int64()):
        labels, classes = to_class_indices(labels, stated, rules, sibling_classes, where)
        are_sorted = not (given or stated)
    elif given and labels.type == pa.int64():
        labels = match_integers(labels, given, where)
    elif given:
        raise SourceError(f"{where}: the labels are decimals, which classes= does not fit. Leave it out.")
    values = as_numpy(labels)
    if labels.null_count:
        if classes and isinstance(filler, float):
            raise SourceError(f"{where}: the labels are classes, so missing_label= must be an integer.")
        values = np.where(as_numpy(labels.is_null()), -1 if filler is None else filler, values)
    return EncodedLabels(as_arrow(cast_labels(values, rules.dtype, where)), classes, are_sorted)


def to_class_indices(
    labels: pa.Array,
    stated: list[str] | None,
    rules: LabelRules,
    sibling_classes: Collection[str],
    where: str,
) -> tuple[pa.Array, list[str]]:
    """Names, or indices into `stated`, as indices into the classes, with those classes."""
    if stated and labels.type == pa.int64():
        values = as_numpy(labels.fill_null(as_scalar(-1)))
        column_types.check_indices(values, len(stated), where)
        classes = list(rules.classes or stated)
        if classes == stated:  # Hugging Face's ImageNet names two classes alike, and their integers must stay
            return labels, classes
        names = list(map(normalise_name, stated))
        codes = pc.if_else(labels.is_null(), labels, as_arrow(np.where(values < 0, len(names), values)))
    else:
        coded = labels.dictionary_encode()
        names, codes = list(map(normalise_name, coded.dictionary.to_pylist())), coded.indices
        classes = list(rules.classes or sort_classes([*names, *sibling_classes], rules))
    positions = {normalise_name(name): position for position, name in enumerate(classes)}
    used = [names[code] for code in pc.unique(codes).drop_null().to_pylist() if code < len(names)]
    if unknown := [name for name in used if name not in positions]:
        raise SourceError(
            f"{where}: {quote(unknown, 5)} not among the classes ({quote(classes, 5)}). "
            "Add the name to classes=, or leave its images out."
        )
    return as_arrow(np.array([*(positions.get(name, -1) for name in names), -1])).take(codes), classes


def match_integers(labels: pa.Array, given: list[str], where: str) -> pa.Array:
    """Integer labels as indices into `given`.

    They stay as written, unless they fit only as names, such as "10" and "20".
    """
    positions = {
        int(name): position for position, name in enumerate(given) if _is_digits(name.removeprefix("-"))
    }
    used = [value for value in pc.unique(labels).drop_null().to_pylist() if value != -1 or value in positions]
    if not all(value in positions for value in used) or all(positions[value] == value for value in used):
        column_types.check_indices(as_numpy(labels.drop_null()), len(given), where)
        return labels
    if max(used) < len(given) and min(positions) >= 0:
        raise SourceError(
            f"{where}: the labels {quote([str(value) for value in used], 5)} may be indices into classes= "
            "or names in it. Leave classes= out to keep them as they are."
        )
    indices = as_arrow(np.array([*(positions[value] for value in used), -1]))
    return indices.take(pc.index_in(labels, as_arrow(np.array([*used, -1]))))


def cast_labels(values: np.ndarray, dtype: str | None, where: str) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype or (np.int64 if values.dtype.kind == "i" else np.float32), copy=False)
    lost = np.isinf(cast) & ~np.isinf(values) if cast.dtype.kind == "f" else cast != values
    if lost.any():
        raise SourceError(
            f"{where}: the label {values[lost][0]} does not fit {cast.dtype}. Change label_dtype=."
        )
    return cast
