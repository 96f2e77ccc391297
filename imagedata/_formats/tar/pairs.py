"""WebDataset's pairs: ``name.jpg`` with its label in ``name.cls``, or in a field of ``name.json``."""

import json
from collections.abc import Container
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._errors import printable
from imagedata._formats import cells, fields
from imagedata._formats.base import Options
from imagedata._formats.file import File
from imagedata._index import paths, with_notes

_LABEL_SUFFIXES = (".cls", ".class", ".label")
_JSON_FIELDS = ("label", "class", "cls")


def wanted_sidecars(options: Options) -> tuple[str, ...]:
    """The suffixes of the members that may hold the labels."""
    wanted = options.label_field
    if wanted is None:
        return (*_LABEL_SUFFIXES, ".json")
    names = [wanted] if isinstance(wanted, str) else wanted
    return (*(f".{name.lower()}" for name in names), ".json") if names else ()


def paired(table: pa.Table, sidecars: dict[int, bytes], file: File, options: Options) -> pa.Table:
    """The images in the shard's order with their labels, or the table as it is if it holds no pairs."""
    if not sidecars and not options.image_field and not options.label_field:
        return table
    names = table["name"].to_pylist()
    beside: dict[str, dict[str, int]] = {}
    for row in sidecars:
        stem, _, suffix = names[row].rpartition(".")
        beside.setdefault(stem, {})[suffix.lower()] = row
    stems = {row: _sample(stem, beside) for row, stem in _image_stems(table, names, options).items()}
    records: dict[str, dict[str, Any]] = {stem: {} for stem in stems.values()}
    for stem, record in records.items():
        # JSON first, so that a member of its own wins over a field of the same name.
        for suffix, row in sorted(beside.get(stem, {}).items(), key=lambda item: item[0] != "json"):
            record.update(_values(names[row], suffix, sidecars[row], file))
    known = dict.fromkeys(name for record in records.values() for name in record)
    if options.label_field is not None:
        chosen: Any = fields.label_fields(file.name, known, [], options.label_field)
    elif not (
        chosen := next((name for stem in records for name in beside.get(stem, ()) if name != "json"), ())
    ):
        chosen = fields.usual(known, _JSON_FIELDS) or ()
        if chosen and len({stem.rpartition("/")[0] for stem in records}) > 1:
            raise file.error(
                f"the labels may be its folders, or '{printable(chosen)}' in its .json members. "
                "Pass label_field= with that name, or [] for the folders."
            )
    if not chosen and not options.image_field:
        return table
    if len(records) < len(stems):
        raise file.error(
            'its samples hold several images each. Pass image_field= with a suffix, such as "jpg".'
        )
    samples = with_notes(table.take(np.array(list(stems), np.int64)), records=True)
    if not chosen:
        return samples
    images = [names[row] for row in stems]
    columns = [
        _column(name, images, list(records.values()), file)
        for name in ([chosen] if isinstance(chosen, str) else chosen)
    ]
    if not isinstance(chosen, str):
        return samples.append_column("label", cells.vectors(columns, chosen, file.name))
    untyped = f".{chosen}" in _LABEL_SUFFIXES and cells.is_text(columns[0].type)
    return with_notes(samples.append_column("label", columns[0]), untyped=untyped)


def _sample(stem: str, labelled: Container[str]) -> str:
    """The longest start of a name, up to a dot, that has a label: ``a.rgb.png`` belongs to ``a.cls``."""
    shorter = stem
    while shorter not in labelled and "." in shorter.rpartition("/")[2]:
        shorter = shorter.rpartition(".")[0]
    return shorter if shorter in labelled else stem


def _image_stems(table: pa.Table, names: list[str], options: Options) -> dict[int, str]:
    if options.image_field is None:
        rows = np.flatnonzero(paths.tree(table["name"]).image).tolist()
        return {row: names[row].rpartition(".")[0] for row in rows}
    ending = "." + options.image_field.lower().lstrip(".")
    stems = {row: name[: -len(ending)] for row, name in enumerate(names) if name.lower().endswith(ending)}
    plain = set(stems.values())  # beside a.png, a.mask.png is another field of the sample a
    return {
        row: stem
        for row, stem in stems.items()
        if stem.rpartition(".")[0] not in plain and not paths.is_hidden(stem)
    }


def _values(name: str, suffix: str, content: bytes, file: File) -> dict[str, Any]:
    try:
        if suffix != "json":
            return {suffix: content.decode("utf-8-sig").strip("\r\n")}
        value = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise file.error(
            f"{printable(name)} cannot be read ({error}). Mend it, or pass label_field=[] for no labels."
        ) from None
    return value if isinstance(value, dict) else {"json": value}


def _column(field: str, images: list[str], records: list[dict[str, Any]], file: File) -> pa.Array:
    for image, record in zip(images, records, strict=True):
        if record.get(field) is None:
            raise file.error(
                f"{printable(image)} has no '{printable(field)}' label, though other images have. Add it, or pass "
                "label_field=[] for no labels."
            )
    values = [record[field] for record in records]
    if f".{field}" in _LABEL_SUFFIXES:
        values = [str(value).strip() if isinstance(value, str | int | float) else value for value in values]
    try:
        return cells.uniform(pa.array(values), file.name)
    except (pa.ArrowException, OverflowError):
        raise file.error(f"the '{printable(field)}' labels are of mixed types. Write them alike.") from None
