"""The order of classes, and labels in the form that samples carry them."""

import dataclasses
import unicodedata
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError
from imagedata._formats import cells
from imagedata._formats.fields import listed
from imagedata._index import as_arrow, as_numpy


@dataclasses.dataclass(frozen=True)
class Rules:
    """The arguments of ``open``, and the adapters' variations, that shape the labels."""

    classes: tuple[str, ...] | None = None
    dtype: str | None = None  # "str", or a NumPy name
    encoding: str = "utf-8-sig"
    under: str = ""  # a folder in which listed paths are looked for first
    like_torchvision: bool = False  # ImageFolder's rules for classes, and its order of samples
    every_file: bool = False  # for ImageFolder's is_valid_file, which sees files of any suffix


class Labelled(NamedTuple):
    rows: np.ndarray  # of the catalog
    labels: pa.Array | None  # int64, float64, vectors, or names as text or as a dictionary
    classes: list[str] | None = None  # in the order that the source states; integers index them
    warnings: tuple[str, ...] = ()


def composed(name: str) -> str:
    """A class is the same whether a Mac or anything else wrote its accents."""
    return unicodedata.normalize("NFC", name)


def ordered(names: Iterable[str], rules: Rules) -> list[str]:
    distinct = sorted(set(names))
    if not rules.like_torchvision and all(_is_digits(name) for name in distinct):
        distinct.sort(key=int)
    return distinct


def _is_digits(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) < 100


def from_text(
    texts: pa.Array, rules: Rules, where: Callable[[int], str], decimal_comma: bool = False
) -> pa.Array:
    """Labels that were written as text: numbers if they look like it, unless the rules want names."""
    names = rules.classes and not pc.all(pc.match_substring_regex(texts, "^-?(0|[1-9][0-9]*)$")).as_py()
    return texts if rules.dtype == "str" or names else cells.typed(texts, where, decimal_comma=decimal_comma)


def encoded(found: Labelled, rules: Rules, elsewhere: Collection[str], where: str) -> Labelled:
    """Names as indices into the classes, and numbers in their dtype. `elsewhere` are sibling splits' names."""
    labels, stated, given = found.labels, found.classes, rules.classes and list(rules.classes)
    if labels is None:
        return found._replace(classes=given or None)
    if labels.type == pa.int64():
        labels = labels.fill_null(-1)
        if stated:
            labels = cells.as_names(labels, stated, where)
        elif given:
            labels = _integers_among(labels, given, where)
    is_names = pa.types.is_dictionary(labels.type) or labels.type == pa.large_string()
    if rules.dtype == "str":
        if pa.types.is_fixed_size_list(labels.type):
            raise SourceError(f"{where}: the labels are vectors, which label_dtype=str does not fit.")
        return found._replace(labels=labels.cast(pa.large_string()).fill_null(""), classes=None)
    if is_names:
        coded = labels.dictionary_encode()
        names = [composed(name) for name in coded.dictionary.to_pylist()]
        if stated and set(names) <= set(map(composed, stated)):
            classes = given or stated
        else:
            classes = given or ordered([*names, *elsewhere], rules)
        labels = _indices(coded, names, classes, where)
        labels = labels.fill_null(-1) if labels.null_count else labels
    elif given and labels.type != pa.int64():
        raise SourceError(f"{where}: the labels are decimals or vectors, which classes= does not fit.")
    else:
        classes = given or None  # type: ignore[assignment]
    return found._replace(labels=_in_dtype(labels, rules.dtype, where), classes=classes)


def _integers_among(labels: pa.Array, given: list[str], where: str) -> pa.Array:
    """Integers stay as written. Only where they cannot be indices are they classes that are named by digits."""
    used = [value for value in pc.unique(labels).to_pylist() if value != -1]
    places = {int(name): place for place, name in enumerate(given) if _is_digits(name)}
    if all(value in places for value in used) and any(places[value] != value for value in used):
        if max(used) < len(given):
            raise SourceError(
                f"{where}: the labels {listed([str(value) for value in used], 5)} may be indices into classes= "
                "or names in it. Leave classes= out to keep them as they are."
            )
        return (
            pa.array([places[value] for value in used], pa.int64())
            .take(pc.index_in(labels, pa.array(used)))
            .fill_null(-1)
        )
    cells.check_range(labels.to_numpy(), len(given), where)
    return labels


def _indices(coded: pa.DictionaryArray, names: list[str], classes: list[str], where: str) -> pa.Array:
    if names == classes:  # Hugging Face's ImageNet names two classes alike, and their integers must stay
        return coded.indices.cast(pa.int64())
    places = {composed(name): place for place, name in enumerate(classes)}
    used = pc.unique(coded.indices).drop_null().to_pylist()
    if unknown := [names[code] for code in used if names[code] not in places]:
        raise SourceError(
            f"{where}: {listed(unknown, 5)} not among the classes ({listed(classes, 5)}). "
            "Add the name to classes=, or leave its images out."
        )
    return pa.array([places.get(name, -1) for name in names], pa.int64()).take(coded.indices)


def _in_dtype(labels: pa.Array, dtype: str | None, where: str) -> pa.Array:
    if pa.types.is_fixed_size_list(labels.type):
        return pa.FixedSizeListArray.from_arrays(
            _in_dtype(labels.flatten(), dtype, where), labels.type.list_size
        )
    if labels.null_count:
        raise SourceError(
            f"{where}: some decimal labels are missing (null). Fill them in or drop their rows."
        )
    values = as_numpy(labels)
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype or (np.int64 if values.dtype.kind == "i" else np.float32), copy=False)
    lost = np.isinf(cast) & ~np.isinf(values) if cast.dtype.kind == "f" else cast != values
    if lost.any():
        raise SourceError(
            f"{where}: the label {values[lost][0]} does not fit {cast.dtype}. Change label_dtype=."
        )
    return as_arrow(cast)
