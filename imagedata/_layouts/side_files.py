"""The files beside each image as columns: ``name.txt`` or ``name.cls``, and each field of ``name.json``."""

import collections
import contextlib
import functools
import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError, printable
from imagedata._formats import column_types, field_names
from imagedata._formats.base import CONTENT
from imagedata._index import as_array, as_arrow, as_numpy, lookup, paths, take
from imagedata._labels.rules import LabelRules
from imagedata._labels.table import Column, ColumnValues
from imagedata._source import Catalog, CatalogReader
from imagedata._storage.spans import UNKNOWN, UNSTAMPED

CLASS_SUFFIXES = ("cls", "class", "label")  # WebDataset's, whose text is a number or a name

_JSON = "json"
_JSON_LABELS = ("label", "class", "cls")
_NONE = -1
_AT_ONCE = 1 << 16  # names
_READ_AT_ONCE = 1 << 14  # files


class SideFiles:
    """The side files of the images in the catalog's `rows`."""

    def __init__(self, catalog: Catalog, rows: np.ndarray, rules: LabelRules) -> None:
        self._catalog, self._rows, self._rules = catalog, rows, rules
        self._names = as_array(catalog.table["name"])
        self._pairs: dict[str, np.ndarray] = {}

    def first(self, count: int) -> "SideFiles":
        """The side files of only the first `count` images, for a quick look."""
        return SideFiles(self._catalog, self._rows[:count], self._rules)

    def columns(self, wanted: str | None = None) -> dict[str, Column]:
        """All columns, or only the one `wanted` if that is a suffix.

        A suffix wins over a JSON field of the same name.
        """
        if wanted is not None and self.has(suffix := wanted.lower().lstrip(".")):
            return {wanted: self._column(suffix, suffix)}
        if wanted is not None:
            return {name: self._column(_JSON, name) for name in self.json_fields}
        suffixes = {
            suffix: self._column(suffix, suffix)
            for suffix in self.suffixes
            if suffix != _JSON and self.has(suffix)
        }
        return {name: self._column(_JSON, name) for name in self.json_fields} | suffixes

    @functools.cached_property
    def suffixes(self) -> list[str]:
        """The suffixes of the files that are no images, in the order in which they first occur."""
        found: dict[str, None] = {}
        for start in range(0, len(self._is_other), _AT_ONCE):
            names = self._names.slice(start, _AT_ONCE).filter(
                as_arrow(self._is_other[start : start + _AT_ONCE])
            )
            found |= dict.fromkeys(pc.unique(pc.utf8_lower(pc.unique(paths.suffixes(names)))).to_pylist())
        return [suffix for suffix in found if suffix]

    def has(self, suffix: str) -> bool:
        return suffix.rpartition(".")[2] in self.suffixes and bool((self.find_rows(suffix) != _NONE).any())

    @functools.cached_property
    def json_fields(self) -> list[str]:
        names: dict[str, None] = {}
        for _, _, contents in self._contents(_JSON) if self.has(_JSON) else ():
            for content in pc.unique(contents).to_pylist():
                # One that cannot be read is an error only for whoever reads a field.
                with contextlib.suppress(ValueError, RecursionError):
                    names |= dict.fromkeys(self._parse_json(content))
        return list(names)

    def find_json_label(self) -> str | None:
        """The field of the .json files that is named like a label."""
        self.require_readable_json()
        return field_names.find_by_usual_name(self.json_fields, _JSON_LABELS)

    def require_readable_json(self) -> None:
        """Raise if the .json files have no fields because none of them can be read."""
        if self.has(_JSON) and not self.json_fields:
            self._read(_JSON, _JSON)

    def find_rows(self, suffix: str) -> np.ndarray:
        """For each image, the catalog's row of its file with this suffix, or -1."""
        if suffix not in self._pairs:
            catalog = self._catalog
            found = np.full(len(self._rows), _NONE, catalog.row_type)
            for file, positions in self._by_file():
                start, names = catalog.starts[file], catalog.names_in(file)
                is_side = as_numpy(pc.ends_with(names, f".{suffix}", ignore_case=True))
                sides = np.flatnonzero(is_side & self._is_other[start : start + len(names)])
                stems = paths.shorten(take(names, sides), len(suffix.encode()) + 1)
                matched = _match(take(names, self._rows[positions] - start), stems)
                found[positions] = np.append(start + sides, np.int64(_NONE))[matched]
            self._pairs[suffix] = found
        return self._pairs[suffix]

    def suffix_of(self, name: str) -> str:
        """The suffix of the files that hold a column."""
        return suffix if self.has(suffix := name.lower().lstrip(".")) else _JSON

    @functools.cached_property
    def _is_other(self) -> np.ndarray:
        """For each row of the catalog, whether it may be a side file."""
        is_other = ~paths.have_image_suffix(self._names)
        is_other[self._rows] = False  # a list may name images with any suffix
        return is_other

    def _by_file(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each of the catalog's files that has some of the images, with their positions."""
        rows = self._rows
        order = None if (rows[:-1] <= rows[1:]).all() else np.argsort(rows, kind="stable")
        bounds = np.searchsorted(rows, np.array(self._catalog.starts, rows.dtype), sorter=order).tolist()
        for file, (start, stop) in enumerate(itertools.pairwise(bounds)):
            if start < stop:
                yield file, np.arange(start, stop) if order is None else np.sort(order[start:stop])

    def _contents(self, suffix: str) -> Iterator[tuple[np.ndarray, np.ndarray, pa.Array]]:
        """Yield in batches the positions of the images that have such a file, with those files' rows and bytes."""
        catalog, reader, pairs = self._catalog, CatalogReader(self._catalog), self.find_rows(suffix)
        for file, of_file in self._by_file():
            paired = of_file[pairs[of_file] != _NONE]
            scan = None if catalog.format.is_loose else catalog.scanner.scan(catalog.entries[file]).rows
            for positions in (paired[at : at + _READ_AT_ONCE] for at in range(0, len(paired), _READ_AT_ONCE)):
                rows, contents = pairs[positions], pa.nulls(len(positions), pa.large_binary())
                if scan is not None and CONTENT in scan.column_names:
                    contents = take(scan[CONTENT], rows - catalog.starts[file])
                if contents.null_count:
                    fetched = list(reader.read_members(rows[as_numpy(contents.is_null())].tolist()))
                    contents = pc.replace_with_mask(
                        contents, contents.is_null(), pa.array(fetched, contents.type)
                    )
                yield positions, rows, contents

    def _column(self, suffix: str, name: str) -> Column:
        origin = f"the .{suffix} file beside each image"
        origin = origin if suffix == name else f"the field '{name}' of {origin}"
        unversioned = self._catalog.format.is_loose and bool(
            np.isin(
                as_numpy(self._catalog.table["check"])[self.find_rows(suffix)], (UNKNOWN, UNSTAMPED)
            ).any()
        )
        return Column(functools.partial(self._read, suffix, name), origin, unversioned=unversioned)

    def _read(self, suffix: str, name: str) -> ColumnValues:
        """Read one column. Equal files are parsed once and equal values held once, since a set has few classes."""
        is_class = name.rpartition(".")[2] in CLASS_SUFFIXES
        values: list[Any] = []
        known: dict[str | int, int] = {}  # positions in `values`
        codes = np.full(len(self._rows), _NONE, self._catalog.row_type)

        @functools.lru_cache(_READ_AT_ONCE)
        def add(content: bytes) -> int:
            value = self._parse(content, suffix, name)
            value = str(value).strip() if is_class and isinstance(value, str | int | float) else value
            code = known.setdefault(value, len(values)) if type(value) in (str, int) else len(values)
            if code == len(values):
                values.append(value)
            return code

        for positions, rows, contents in self._contents(suffix):
            coded, found = contents.dictionary_encode(), list[int]()
            try:
                for content in coded.dictionary.to_pylist():
                    found.append(add(content))
            except (ValueError, RecursionError) as error:
                row = rows[as_numpy(coded.indices) == len(found)][0]
                raise SourceError(
                    f"{self._catalog.name}: {printable(self._catalog.names[row])} cannot be read ({error}). Mend it, "
                    "or pass encoding= if its text is not UTF-8, or labels=False for no labels."
                ) from None
            codes[positions] = np.array(found)[as_numpy(coded.indices)]
        try:
            column = take(column_types.simplify(pa.array(values)), codes)
        except (pa.ArrowException, OverflowError, UnicodeError):
            raise SourceError(
                f"{self._catalog.name}: the values of {field_names.quote([name])} are of mixed types. Write them alike."
            ) from None
        return ColumnValues(column, untyped=is_class and column.type == pa.large_string())

    def _parse(self, content: bytes, suffix: str, name: str) -> Any:
        if suffix == _JSON:
            return self._parse_json(content).get(name)
        return content.decode(self._rules.encoding).strip("\r\n")

    def _parse_json(self, content: bytes) -> dict[str, Any]:
        encoding = self._rules.encoding  # given bytes, the parser tells UTF-8 from UTF-16 by itself
        value = json.loads(content if encoding == "utf-8-sig" else content.decode(encoding))
        return value if isinstance(value, dict) else {_JSON: value}


def _match(images: pa.Array, sides: pa.Array) -> np.ndarray:
    """The position of each image's side file among `sides`, which are names without the suffix. Or else -1.

    The longest start of the image's name, up to a dot, counts: ``a.rgb.png`` belongs to ``a.cls``. Failing that,
    both names end at their first dot, as in WebDataset, if that leaves no other image or file to choose.
    """
    found = lookup.lookup(images, sides)
    found = np.where(found == _NONE, lookup.lookup(paths.without_image_suffix(images), sides), found)
    if not len(sides) or (found != _NONE).all():
        return found
    return np.array(_match_further(images.to_pylist(), {name: n for n, name in enumerate(sides.to_pylist())}))


def _match_further(images: list[str], sides: dict[str, int]) -> list[int]:
    """The slow path of `_match`, for images that match only once more than their suffix is cut off."""
    found = []
    for name in images:
        while name not in sides and "." in name.rpartition("/")[2]:
            name = name.rpartition(".")[0]
        found.append(sides.get(name, _NONE))
    if _NONE in found and (spare := set(sides.values()) - set(found)):
        uses = collections.Counter(map(_up_to_first_dot, [*set(images), *sides]))
        keyed = {
            key: row
            for stem, row in sides.items()
            if row in spare and uses[key := _up_to_first_dot(stem)] == 2
        }
        found = [
            keyed.get(_up_to_first_dot(name), _NONE) if row == _NONE else row
            for name, row in zip(images, found, strict=True)
        ]
    return found


def _up_to_first_dot(path: str) -> str:
    folder, slash, name = path.rpartition("/")
    return folder + slash + name.partition(".")[0]
