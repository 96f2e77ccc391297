"""The files beside each image as columns: ``name.txt`` or ``name.cls``, and each field of ``name.json``."""

import collections
import functools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SampleError, SourceError, printable
from imagedata._formats import cells, fields
from imagedata._formats.base import CONTENT
from imagedata._index import as_array, as_numpy, paths, take
from imagedata._labels.rules import Rules
from imagedata._labels.table import Cells, Column
from imagedata._source import Catalog, Reader
from imagedata._storage.spans import UNKNOWN, UNSTAMPED

CLASS_SUFFIXES = ("cls", "class", "label")  # WebDataset's, whose text is a number or a name

_JSON = "json"
_NONE = -1


class SideFiles:
    """Those of the images in the catalog's `rows`."""

    def __init__(self, catalog: Catalog, rows: np.ndarray, rules: Rules) -> None:
        self._catalog, self._rows, self._rules = catalog, rows, rules
        self._pairs: dict[str, np.ndarray] = {}

    def first(self, count: int) -> "SideFiles":
        """Those of the first images, for a look that reads few files."""
        return SideFiles(self._catalog, self._rows[:count], self._rules)

    def columns(self, wanted: str | None = None) -> dict[str, Column]:
        """All of them, or perhaps only the one `wanted`. A suffix wins over a field of the same name."""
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
        """Of the files that are no images, in the order in which they first occur."""
        names = take(self._catalog.table["name"], self._others)
        found = pc.extract_regex(names, r"\.(?P<suffix>[^./]+)$").drop_null().field(0)
        return pc.unique(pc.utf8_lower(found)).to_pylist()

    def has(self, suffix: str) -> bool:
        return suffix.rpartition(".")[2] in self.suffixes and bool((self.pair(suffix) != _NONE).any())

    @functools.cached_property
    def json_fields(self) -> list[str]:
        names: dict[str, None] = {}
        for _, _, content in self._contents(_JSON) if self.has(_JSON) else ():
            try:
                names |= dict.fromkeys(_parse_json(content))
            except (ValueError, RecursionError):
                continue  # it is an error only for whoever reads a field
        return list(names)

    def pair(self, suffix: str) -> np.ndarray:
        """For each image, the catalog's row of its file with this suffix, or -1."""
        if suffix not in self._pairs:
            catalog, found = self._catalog, np.full(len(self._rows), _NONE)
            names = take(catalog.table["name"], self._others)
            sides = self._others[as_numpy(pc.ends_with(names, f".{suffix}", ignore_case=True))]
            for file, places in self._by_file(self._rows):
                own = sides[slice(*np.searchsorted(sides, catalog.starts[file : file + 2]))]
                stems = [name[: -len(suffix) - 1] for name in take(catalog.table["name"], own).to_pylist()]
                images = take(catalog.table["name"], self._rows[places]).to_pylist()
                found[places] = _match(images, dict(zip(stems, own.tolist(), strict=True)))
            self._pairs[suffix] = found
        return self._pairs[suffix]

    def suffix_of(self, name: str) -> str:
        """Of the files that hold a column."""
        return suffix if self.has(suffix := name.lower().lstrip(".")) else _JSON

    @functools.cached_property
    def _others(self) -> np.ndarray:
        is_other = ~paths.have_image_suffix(as_array(self._catalog.table["name"]))
        is_other[self._rows] = False  # a list may name images with any suffix
        return np.flatnonzero(is_other)

    def _by_file(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each of the catalog's files, with the places of those rows that lie in it."""
        files = self._catalog.file_of[rows]
        order = np.argsort(files, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(files[order])) + 1) if len(rows) else ():
            yield int(files[places[0]]), places

    def _contents(self, suffix: str) -> Iterator[tuple[int, int, bytes]]:
        """The place of each image that has such a file, and that file's row and bytes."""
        catalog, reader = self._catalog, Reader(self._catalog)
        paired = np.flatnonzero(self.pair(suffix) != _NONE)
        for file, places in self._by_file(sides := self.pair(suffix)[paired]):
            rows, contents = sides[places], [None] * len(places)
            if catalog.format != "folder":
                scan = catalog.scanner.scan(catalog.entries[file]).rows
                if CONTENT in scan.column_names:
                    contents = take(scan[CONTENT], rows - catalog.starts[file]).to_pylist()
            fetched = reader.read_members(
                [row for row, data in zip(rows.tolist(), contents, strict=True) if data is None]
            )
            try:
                for place, row, data in zip(paired[places].tolist(), rows.tolist(), contents, strict=True):
                    yield place, row, next(fetched) if data is None else data
            except SampleError as error:
                raise SourceError(str(error)) from None

    def _column(self, suffix: str, name: str) -> Column:
        origin = f"the .{suffix} file beside each image"
        origin = origin if suffix == name else f"the field '{name}' of {origin}"
        stamps = as_numpy(self._catalog.table["check"])[self.pair(suffix)]
        unversioned = self._catalog.format == "folder" and bool(np.isin(stamps, (UNKNOWN, UNSTAMPED)).any())
        return Column(functools.partial(self._read, suffix, name), origin, unversioned=unversioned)

    def _read(self, suffix: str, name: str) -> Cells:
        values: list[Any] = [None] * len(self._rows)
        is_class = name.rpartition(".")[2] in CLASS_SUFFIXES
        for place, row, content in self._contents(suffix):
            try:
                value = (
                    _parse_json(content).get(name)
                    if suffix == _JSON
                    else content.decode(self._rules.encoding).strip("\r\n")
                )
            except (ValueError, RecursionError) as error:
                raise SourceError(
                    f"{self._catalog.name}: {printable(self._catalog.names[row])} cannot be read ({error}). Mend it, "
                    "or pass encoding= if its text is not UTF-8, or labels=False for no labels."
                ) from None
            values[place] = str(value).strip() if is_class and isinstance(value, str | int | float) else value
        try:
            column = cells.simplify(pa.array(values))
        except (pa.ArrowException, OverflowError, UnicodeError):
            raise SourceError(
                f"{self._catalog.name}: the values of {fields.quote([name])} are of mixed types. Write them alike."
            ) from None
        return Cells(column, untyped=is_class and column.type == pa.large_string())


def _parse_json(content: bytes) -> dict[str, Any]:
    value = json.loads(content)
    return value if isinstance(value, dict) else {_JSON: value}


def _match(images: list[str], sides: dict[str, int]) -> list[int]:
    """Each image's side file, among those whose names without the suffix are `sides`.

    The longest start of the image's name, up to a dot, counts: ``a.rgb.png`` belongs to ``a.cls``. Failing that,
    both names end at their first dot, as in WebDataset, if that leaves no other image or file to choose.
    """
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
